// What would be lifted as data stays plain in an address, so that the loads stay wide.

kernel void rounded_half(global const int *a, global int *out)
{
    ushort x = get_global_id(0) & 0x7FFF;
    out[get_global_id(0)] = a[(x + 1) >> 1];
}
// run: a=[5, 6, 7] -> out=[5, 6, 6, 7]
// ir: !shr_round !average

__attribute__((reqd_work_group_size(4, 1, 1)))
kernel void border(global const int *a, global int *out)
{
    int x = get_local_id(0);
    out[x] = a[x > 0 ? x - 1 : 0];
}
// run: a=[5, 6, 7, 8] -> out=[5, 5, 6, 7]
// ir: !sub_sat

kernel void chosen_border(global const int *a, global int *out)
{
    int x = get_global_id(0), left = x - 1;
    out[x] = a[left < 0 ? 0 : left >= 1000 ? 999 : left];
}
// run: a=[5, 6, 7, 8] -> out=[5, 5, 6, 7]
// ir: !select
// asm avx2: !gather
