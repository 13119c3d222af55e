// Bytes between the lanes may be another thread's, so they are never loaded and stored back.
kernel void mirrored(global uchar *o, int w) {
    int x = get_global_id(0), y = get_global_id(1);
    o[2 * (w - 1 - x) + y] = y + 1;
}
// run: o=[0] * 200 w=100 global=(100, 2) -> o=[1, 2] * 100
// ir vectorise: !load\s@o

kernel void one_channel(global uchar *o) { o[2 * get_global_id(0)] = 7; }
// run: o=[1] * 200 global=100 -> o=[7, 1] * 100
// ir vectorise: !load\s@o

kernel void last_lane(global uchar4 *o) { o[get_global_id(0)].w = 7; }
// run: o=[1, 2, 3, 4] * 100 global=100 -> o=[1, 2, 3, 7] * 100
// ir vectorise: !load\s@o

kernel void three_lanes(global uchar4 *o, global const uchar4 *a) { o[get_global_id(0)].xyz = a[get_global_id(0)].zyx; }
kernel void padding(global uchar3 *o, global const uchar3 *a) { o[get_global_id(0)] = a[get_global_id(0)].zyx; }
// run: o=[9] * 400 a=[1, 2, 3, 4] * 100 global=100 -> o=[3, 2, 1, 9] * 100
// ir vectorise: !load\s@o

kernel void lanes_that_share_a_place(global ushort *o) { o[(long)get_global_id(0) * 9 % 2 * 4 + 2] = 1; }
// run: o=[0] * 8 global=200 -> o=[0, 0, 1, 0] * 2
