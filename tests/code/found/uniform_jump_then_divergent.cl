// A jump that all lanes take leaves a construct, which only a later jump shows to be divergent.
kernel void leave(global const int *a, global int *o, int u) {
    size_t x = get_global_id(0);
    switch (u) {
    case 3:
        return;
    case 4:
        if (a[x]) break;
        o[x] = 5;
    }
    o[x] += 1;
}
// each: a=[0, 1] u=3 -> o=[0, 0]
// each: a=[0, 1] u=4 -> o=[6, 1]

kernel void stay_away(global const int *a, global int *o, int u, int v) {
    size_t x = get_global_id(0);
    if (a[x] == 2) return;
    if (v) {
        do {
            if (u) return;
            if (a[x]) break;
            o[x] = 5;
        } while (0);
    }
    o[x] += 1;
}
// each: a=[0, 1, 2] u=1 v=1 -> o=[0, 0, 0]
// each: a=[0, 1, 2] u=0 v=1 -> o=[6, 1, 0]
