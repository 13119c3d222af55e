// Work-items go back different numbers of times, and then all meet at the same barrier.
// targets: interp host neon
#define START local int t[32]; int l = get_local_id(0), k = 0
#define WAIT barrier(CLK_LOCAL_MEM_FENCE)

kernel void after(global int *o) {
    START;
again:
    if (++k <= l % 3) goto again;
    t[l] = k;
    WAIT;
    o[l] = t[(l + 1) % 24];
}

kernel void in_an_arm(global int *o) {
    START;
again:
    if (get_num_groups(0) == 1) {
        if (++k <= l % 3) goto again;
        t[l] = k;
        WAIT;
    }
    o[l] = t[(l + 1) % 24];
}

kernel void in_an_inner_loop(global int *o) {
    START;
again:
    if (++k <= l % 3) goto again;
    for (int turn = 0; turn < 25; turn++) {
        t[l] = k;
        WAIT;
        k = t[(l + 1) % 24];
        WAIT;
    }
    o[l] = k;
}
// run: global=24 local=24 -> o=[2, 3, 1] * 8

kernel void between_two(global int *o) {
    START;
first:
    if (++k <= l % 3) goto first;
    t[l] = k;
    WAIT;
    int sum = 0;
second:
    sum += t[(l + 1) % 24];
    if (--k) goto second;
    WAIT;
    t[l] = sum;
    WAIT;
    o[l] = t[(l + 1) % 24];
}
// run: global=24 local=24 -> o=[6, 3, 2] * 8

kernel void around_it_too(global int *o) {
    START;
    int rounds = 0, total = 0;
outer:
    k = 0;
inner:
    if (++k <= (l + rounds) % 3) goto inner;
    t[l] = k;
    WAIT;
    total = 10 * total + t[(l + 1) % 24];
    WAIT;
    if (++rounds < 3) goto outer;
    o[l] = total;
}
// run: global=24 local=24 -> o=[231, 312, 123] * 8

kernel void the_last_to_go_back_return(global int *o) {
    START;
again:
    t[l] = ++k;
    if (k == 4) return;
    if (l % 2) goto again;
    WAIT;
    o[l] = t[l + 1];
}
// run: global=24 local=24 -> o=[4, 0] * 12
