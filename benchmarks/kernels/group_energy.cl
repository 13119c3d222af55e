// The energy of each frame of 256 samples, by a tree reduction in local memory.
kernel void group_energy(global const short *samples, global uint *energy)
{
    local uint partial[256];
    uint me = get_local_id(0);
    int s = samples[get_global_id(0)];
    partial[me] = s * s >> 8;
    for (uint half_width = get_local_size(0) / 2; half_width > 0; half_width >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < half_width)
            partial[me] += partial[me + half_width];
    }
    if (me == 0)
        energy[get_group_id(0)] = partial[0];
}
