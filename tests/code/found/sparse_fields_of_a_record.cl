// The last block of the record was moved back, found too sparse to load, and moved back again for ever.
kernel void every_other(global const int *in, global int *o) {
    int x = get_global_id(0);
    o[x] = in[x * 11] + in[x * 11 + 2] + in[x * 11 + 4] + in[x * 11 + 6];
}
// run: in=list(range(176)) -> o=[44 * x + 12 for x in range(16)]
