// Kernels that check themselves. `i` is the work-item's id, and `zero` is 0, so that little folds away.
// Any OpenCL 1.2 compiler can run this file: `tools/shipped_kernels.py` runs it on PoCL.
#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define TEST(name) \
    void name##_body(global int *out, global uchar *room, int i, int zero); \
    kernel void name(global int *out, global uchar *room, int zero) { \
        int i = get_global_id(0); \
        name##_body(out + 2 * i, room + 256 * i, i, zero); \
    } \
    void name##_body(global int *out, global uchar *room, int i, int zero)
// Counts the checks, and keeps the line of the first that fails.
#define CHECK(condition) do { out[0]++; if (!(condition) && !out[1]) out[1] = __LINE__; } while (0)
#define offsetof(T, member) ((size_t)&((T *)0)->member)

typedef struct { char c; float3 v; short s; } Padded;
typedef struct __attribute__((packed)) { char c; int n; short s; } Packed;
typedef int __attribute__((aligned(16))) Wide;
typedef int Loose __attribute__((aligned(1)));
typedef struct { char c; Wide w; char d; Loose l; int e __attribute__((aligned(32))); } Aligned;
typedef struct { char c; } __attribute__((aligned(8))) Roomy;
typedef struct { int n; short rest[]; } Flexible;
#pragma pack(push, 2)
typedef struct { char c; long n; } PackedByPragma;
#pragma pack(pop)
typedef struct { char c; long n; } AfterPragma;
enum Colour { RED, GREEN = 5, BLUE, LAST = BLUE * 2 };
enum __attribute__((packed)) Small { TINY = 200 };
_Static_assert(offsetof(Padded, s) == 32, "a 3-vector is as large as a 4-vector");

TEST(layout) {
    CHECK(sizeof(Padded) == 48 && offsetof(Padded, v) == 16 && __alignof__(Padded) == 16);
    CHECK(sizeof(Packed) == 7 && offsetof(Packed, s) == 5);
    CHECK(sizeof(Wide) == 4 && __alignof__(Wide) == 16 && __alignof__(Loose) == 1);
    CHECK(offsetof(Aligned, w) == 16 && offsetof(Aligned, l) == 21 && offsetof(Aligned, e) == 32);
    CHECK(sizeof(Aligned) == 64 && sizeof(Roomy[3]) == 24 && sizeof(Flexible) == 4);
    CHECK(sizeof(PackedByPragma) == 10 && sizeof(AfterPragma) == 16);
    CHECK(sizeof(enum Colour) == 4 && sizeof(enum Small) == 1 && LAST == 12);
    CHECK(sizeof(long16) == 128 && sizeof(bool) == 1 && sizeof(global int *) == sizeof(size_t) && sizeof("ab") == 3);
    CHECK(vec_step(char3) == 4 && vec_step(zero++) == 1 && sizeof(zero++) == 4 && zero == 0);
    char by_offset[__builtin_offsetof(Packed, s)];
    CHECK(sizeof by_offset == 5);
    global Packed *p = (global Packed *)room;
    p[1].n = 0x01020304 + i;
    CHECK(room[8] == 4 + i && room[11] == 1 && room[7] == 0 && room[12] == 0);
    global Flexible *f = (global Flexible *)(room + 64);
    f->rest[3 + zero] = 7;
    CHECK(room[74] == 7);
}

typedef struct { int a[3]; float2 v; struct { short x, y; } point; } Nested;
typedef struct { int a[100]; } Large;
typedef union { float f; uint u; uchar b[4]; ushort2 h; } Bits;

static Nested shifted(Nested n, int by) { n.a[by % 3] += by; n.point.y = by; return n; }
static inline Large filled(int start) { Large l; for (int j = 0; j < 100; j++) l.a[j] = start + j; return l; }
int spoil(Large l, int at) { l.a[at] = -1; return l.a[at] + l.a[99]; }

TEST(structs) {
    Nested n = {{1, 2, 3}, (float2)(4, 5), {6, 7}}, m = shifted(n, i);
    CHECK(n.a[i % 3] == i % 3 + 1 && n.point.y == 7 && m.a[i % 3] == i % 3 + 1 + i && m.point.y == i && m.v.y == 5);
    CHECK(shifted(shifted(n, 1), 4).a[1] == 7);
    CHECK((i & 1 ? n : m).point.y == (i & 1 ? 7 : i));
    n = (Nested){.point = {n.point.y, n.point.x}};
    CHECK(n.point.x == 7 && n.point.y == 6 && n.a[2] == 0);
    global Nested *stored = (global Nested *)room;
    stored[1] = stored[0] = m;
    stored[1].v.x += 1;
    CHECK(stored[1].v.x == 5 && stored->v.x == 4 && stored[1].point.y == i);
    Large l = filled(i);
    CHECK(spoil(l, i) == i + 98 && l.a[i] == 2 * i);
    Bits bits = {1.0f};
    CHECK(bits.u == 0x3f800000 && bits.b[3 - (i & 1)] == (i & 1 ? 0x80 : 0x3f) && bits.h.y == 0x3f80);
    struct { int tag; union { int n; struct { short low, high; }; }; } both = {1, {0x00050004 + i}};
    CHECK(both.low == 4 + i && both.high == 5);
}

constant int PRIMES[] = {2, 3, 5, [6] = 17, 19};
constant Nested TABLE[2] = {{1, 2, 3, (float2)(4.0f), 5, 6}, [1].point.y = 9, [1].a = {7, 8}};
constant float4 QUARTERS = (float4)(1, 2, 3, 4) / 4;
constant char WORDS[][6] = {"one", {"three"}, {'s', 'i', 'x'}};
constant char *constant NAMES[] = {"red", "green", 0, WORDS[1] + 2};
constant int *constant SECOND = &PRIMES[1];
typedef struct { constant int *values; int count; } Run;
constant Run RUNS[] = {{PRIMES, 3}, {PRIMES + 6, 2}, {TABLE[1].a, 2}};
extern constant int LATER[];
int later(int at) { return LATER[at]; }
constant int LATER[] = {10, 20, 30};
extern constant int LATER[3];

TEST(constant_tables) {
    CHECK(sizeof PRIMES == 32 && PRIMES[3 + i % 3] == 0 && PRIMES[7 + zero] == 19);
    CHECK(TABLE[zero].v.y == 4 && TABLE[zero].point.y == 6 && TABLE[1].a[i % 3] == (i % 3 < 2 ? 7 + i % 3 : 0));
    CHECK(TABLE[1].point.y == 9 && QUARTERS.z == 0.75f && all(QUARTERS.hi == (float2)(0.75f, 1)));
    CHECK(sizeof WORDS == 18 && WORDS[i % 3][2] == "erx"[i % 3] && WORDS[0][5] == 0);
    CHECK(NAMES[i & 1][2] == (i & 1 ? 'e' : 'd') && !NAMES[2 + zero] && *NAMES[3] == 'r');
    CHECK(SECOND[i & 1] == (i & 1 ? 5 : 3) && *SECOND == 3 && SECOND - PRIMES == 1 && SECOND == PRIMES + 1 + zero);
    Run run = RUNS[i % 3];
    int sum = 0;
    for (int j = 0; j < run.count; j++) sum += run.values[j];
    CHECK(sum == (i % 3 == 0 ? 10 : i % 3 == 1 ? 36 : 15));
    CHECK(later(i % 3) == 10 * (i % 3 + 1));
}

TEST(initialisers) {
    int grid[2][3] = {1, 2, 3, i}, sparse[] = {[4] = i, 1, [0] = 2}, scalar = {i};
    CHECK(grid[1][0] == i && grid[1][1 + (i & 1)] == 0 && sizeof sparse == 24 && sparse[5] == 1 && scalar == i);
    Nested again = {.a = {1, 2, 3}, .a = {4}, .point.x = 1, 2};
    CHECK(again.a[0] == 4 && again.a[1] == 0 && again.point.y == 2);
    char text[] = {"hi"}, exact[2] = "hi", longer[5] = "a\x41\101";
    CHECK(sizeof text == 3 && exact[1] == 'i' && longer[1] == 'A' && longer[2] == 'A' && longer[4] == 0);
    float4 braces = {(float2)(1, 2), 3, i}, splats[2] = {1, 2};
    CHECK(braces.w == i && splats[1].z == 2);
    int *literal = (private int[]){i, 5};
    literal[1]++;
    CHECK(literal[0] + literal[1] == i + 6 && ((Bits){.u = 7}).b[0] == 7);
    for (int j = 0; j < 2 + zero; j++) {
        int fresh[4] = {j};
        CHECK(fresh[1 + i % 3] == 0);
        fresh[1 + i % 3] = 9;
    }
    const int count = 3;
    int sized[count + 1];
    CHECK(sizeof sized == 16);
}

typedef struct Link { struct Link *next; int value; } Link;
typedef struct { global uchar *start; int *counter; } Cursor;
void put(Cursor *c, uchar byte) { c->start[(*c->counter)++] = byte; }
void swap(int **p, int **q) { int *t = *p; *p = *q; *q = t; }
int trace(int m[][2]) { return m[0][0] + (*(m + 1))[1]; }

TEST(pointers) {
    Link c = {0, 3}, b = {&c, i}, a = {&b, 1};
    int sum = 0;
    for (Link *p = i & 1 ? &a : &b; p; p = p->next) sum += p->value;
    CHECK(sum == 3 + i + (i & 1));
    int count = 1;
    Cursor cursor = {room, &count};
    put(&cursor, 8), put(&cursor, 9);
    CHECK(count == 3 && room[1] == 8 && 2[room] == 9);
    int x = 1, y = 2, *both[] = {&x, &y};
    swap(both, both + 1);
    *both[i & 1] += 10;
    CHECK(x == (i & 1 ? 11 : 1) && y == (i & 1 ? 2 : 12));
    int m[2][2] = {{1, 2}, {3, i}}, (*row)[2] = m;
    CHECK(trace(m) == 1 + i && (*++row)[0] == 3 && &m[1][1] - &m[0][0] == 3);
    global short *s = (global short *)room, *end = s + 8;
    CHECK(s < end && end > s && !(end <= s) && s - end == -8 && s != end && (global uchar *)end == room + 16);
    uintptr_t address = (uintptr_t)(room + 5);
    *(global uchar *)((address + 15) & ~(uintptr_t)15) = 77;
    CHECK(room[16] == 77 && address % 4 == 1 && (size_t)end - (size_t)s == 16 && (size_t)(global int *)0 == 0);
    global void *opaque = room;
    CHECK(((global uchar *)opaque)[16] == 77 && opaque && !!opaque && (bool)opaque && opaque != NULL);
    CHECK((m[1] >= m[0] && m[1] < m[0] + 4) && !(&x >= m[0] && &x < m[0] + 4) && &x != m[0]);
    float f = 1;
    ((uchar *)&f)[3] |= 0x80;
    CHECK(f == -1);
    volatile int v = i;
    volatile global int *shared = (volatile global int *)(room + 32);
    *shared = v++;
    CHECK(*shared + v == 2 * i + 1);
}

int classify(int n) {
    int steps = 0;
    switch (n) {
        int skipped;
    case 0: steps += 1;
    case 1: steps += 10; break;
    default: steps += 100;
    case 2: { skipped = 1000; steps += skipped; } break;
    case 5 ... 7: return -1;
    case BLUE + 2: case 'a':;
    }
    return steps;
}

TEST(switches) {
    const int expected[] = {11, 10, 1000, 1100, 1100, -1, -1, -1, 0, 1100};
    CHECK(classify(i % 10) == expected[i % 10]);
    int sum = 0;
    for (int j = 0; j < i; j++) {
        switch (j & 3) {
        case 0: continue;
        case 1: switch (j) { case 5: sum += 100; break; } sum++; break;
        case 2: if (j > 8) break; sum += 2;
        }
        sum += 10;
    }
    int plain = 0;
    for (int j = 0; j < i; j++) plain += j % 4 ? 10 + (j % 4 == 1) + 100 * (j == 5) + 2 * (j == 2 || j == 6) : 0;
    CHECK(sum == plain);
    switch ((long)i << 32) { case 0: sum = 0; break; case 1L << 32: sum = 1; break; default: sum = i; }
    switch ((char)(200 + zero)) { case 200: sum = -1; }
    switch (i) ;
    CHECK(sum == i);
}

TEST(gotos) {
    int found = -1, n = 0, rounds = 0;
    for (int y = 0; y < 8; y++)
        for (int x = 0; x < 8; x++)
            if (8 * y + x == i) { found = 10 * y + x; goto done; }
    found = -2;
done:
    CHECK(found == i / 8 * 10 + i % 8);
again:
    n += 2;
    if (n < i) goto again;
    CHECK(n == max(2, (i + 1) & ~1));
    if (i & 1) goto second;
first:
    rounds += 1;
second:
    rounds += 10;
    if (rounds < 30) goto first;
    CHECK(rounds == 33 - (i & 1));
    goto past;
    int passed = 5;
past:
    passed = i;
    do { if (passed > 3) continue; passed += 100; } while (0);
    CHECK(passed == (i > 3 ? i : i + 100));
}

int duff(int count) {
    int sum = 0, rounds = (count + 3) / 4;
    switch (count % 4) {
    case 0: do { sum += 1000;
    case 3:      sum += 100;
    case 2:      if (1) { sum += 10;
    case 1:      sum += 1; }
            } while (--rounds > 0);
    }
    return sum;
}

TEST(jumps_into_blocks) {
    int n = i + 1, tests = 0, path = 0, j = 5;
    CHECK(duff(n) == n / 4 * 1111 + (n % 4 == 3 ? 111 : n % 4 == 2 ? 11 : n % 4));
    if (i % 3 == 0) goto in_else;
    if (i % 3 == 1) goto in_loop;
    if (++tests == 1) {
        path += 1;
        for (j = 0; tests++, j < 7; j++) {
            int fresh = 10;
            path += fresh;
        in_loop:
            path += 100;
        }
    } else if (++tests) {
        path = -1;
    in_else:
        path += 1000;
    }
    CHECK(path == (i % 3 == 0 ? 1000 : i % 3 == 1 ? 210 : 771) && tests == (i % 3 == 0 ? 0 : i % 3 == 1 ? 2 : 9));
    path = 0;
    if (i & 1) { other_arm: path += 1; } else { path += 10; if (i & 2) goto other_arm; }
    switch (tests = i & 4) { case 0: path += 100; break; case 4: { in_switch: path += 1000; } }
    if (path == 110 && (tests = 7)) goto in_switch;
    CHECK(path == (i & 1 ? 1 : i & 2 ? 11 : 10) + (i & 4 ? 1000 : i & 3 ? 100 : 1100) && tests == (i & 7 ? i & 4 : 7));
}

TEST(scalars) {
    uchar c = 250 + zero;
    CHECK(c + 10 == 260 && (c += 10) == 4 && -c == -4 && ~c == -5 && sizeof(+c) == 4 && (char)(c + 200) == -52);
    CHECK(-1 + zero > 1u && -1L + zero < 1u && sizeof(1 ? c : c) == 4 && sizeof(2147483648) == 8 && sizeof(0xffffffff) == 4);
    CHECK((-7 + zero) / 2 == -3 && (-7 + zero) % 2 == -1 && (-8 + zero) >> 1 == -4 && 1 << (33 + zero) == 2);
    bool b = 0.5f + zero;
    b += 2;
    CHECK(b == 1 && (bool)(256 + zero) && true + true == 2);
    int n = i;
    n *= 1.5f;
    CHECK(n == 3 * i / 2 && (n = 1, n + 1) == 2 && (n++ || n++) && n == 2 && !(zero && n++) && n == 2);
    CHECK((zero ?: i) == i && (n++ ?: 7) == 2 && n == 3 && ({ int t = i; t * t; }) == i * i);
    CHECK(0x1.8p1f == 3 && 017 == 15 && '\n' == 10 && '\377' == -1 && 1e2f == 100 && .5 + 5. == 5.5 && 0.1f != 0.1);
    CHECK(isnan(NAN) && INFINITY > FLT_MAX && FLT_EPSILON == 0x1p-23f && DBL_MIN == 0x1p-1022 && M_PI_F == (float)M_PI);
    CHECK(INT_MIN < 0 && UINT_MAX + 1 == 0 && LONG_MAX + 1UL == LONG_MIN && __func__[0] == 's');
}

typedef float Quad __attribute__((ext_vector_type(4)));

TEST(vectors) {
    int4 v = (int4)(i, (int2)(1, 2), 3);
    v.xw = v.wx;
    v.hi.x += 10;
    v.s01 *= 2;
    CHECK(all(v == (int4)(6, 2, 12, i)) && v.odd.y == i && v.zzyx.lo.y == 12 && (int4)(1, 2, 3, 4).wzyx.x == 4);
    CHECK(all((v > 5 ? v : -v).xyz == (int3)(6, -2, 12)) && (v == v).x == -1 && (!v).y == 0 && (v && 1).x == -1);
    int8 w = (int8)(v, v.wzyx);
    w.even++;
    CHECK(w.s6 == 3 && w.s7 == 6 && (int16)(w, w).sF == 6 && ((int16)(w, w) << 1).sa == 26 && v[i & 3] == ((int[]){6, 2, 12, i})[i & 3]);
    uchar4 bytes = (uchar4)(200 + zero);
    CHECK((bytes + bytes).x == 144 && (bytes >> 9).x == 100 && ((uchar4)true).y == 255 && sizeof(bytes < bytes) == 4);
    global float4 *stored = (global float4 *)room;
    stored->zx = (float2)(1, 2);
    stored->hi.y = i;
    CHECK(all(*stored == (float4)(2, 0, 1, i)) && ((Quad)(1, 2, 3, 4) * 2).w == 8);
    CHECK(all(shuffle(v, (uint2)(6, 1)) == (int2)(12, 2)) && shuffle2(v, -v, (uint8)(i)).s5 == (i & 4 ? -1 : 1) * v[i & 3]);
    CHECK(all(shuffle((char16)(1, 2, 3, 4, 5, 6, 7, 8, (char8)(9)), (uchar2)(i, 255)) == (char2)(min(i % 16 + 1, 9), 9)));
}

int __attribute__((overloadable)) kind(int x) { return 1; }
int __attribute__((overloadable)) kind(float x) { return 2; }
int __attribute__((overloadable)) kind(float4 x) { return 3; }
int __attribute__((overloadable)) kind(global uchar *p) { return 4; }
int __attribute__((overloadable)) kind(uchar *p) { return 5; }
int __attribute__((overloadable)) length(Link link) { return link.value; }
int mul_fix(int a, int b, int c);
typedef int Count;
typedef void None;
int nothing(None) { return sizeof(struct { Count Count; Count other; }); }

TEST(functions) {
    uchar c = i;
    CHECK(kind(c) == 1 && kind(1.0f) == 2 && kind((float4)0) == 3 && kind(room) == 4 && kind(&c) == 5);
    CHECK(length((Link){0, i}) == i && mul_fix(i, 2, 3) == i + 5);
    int min = 3, Count = 4;
    { typedef short min; min m = -1; CHECK(sizeof m == 2); }
    __typeof__(c) twin = 256 + zero;
    CHECK(min * Count == 12 && twin == 0 && nothing() == 8 && (sizeof(int[]){1, 2}) == 8 && sizeof "\u00e9" == 3);
    struct Link;
    struct Link *hiding;
    struct Link { char only; } inner = {5};
    hiding = &inner;
    CHECK(hiding->only == 5);
    CHECK(__builtin_ctz(8 << i % 8) == 3 + i % 8 && __builtin_clzl(1 + zero) == 63 && __builtin_popcount(zero - 1) == 32);
    CHECK(__builtin_bswap32(0x01020300 + i) == 0x00030201 + (i << 24) && __builtin_inff() > FLT_MAX);
}

int mul_fix(int a, int b, int c) { return a + b + c; }

typedef int4 Four;
typedef struct Ring { constant struct Ring *next; int value; } Ring;
constant Ring ring = {&ring, 7};

TEST(scopes) {
    int n = i;
    enum { N = 4 };
    {
        int before = n, n = 5, N[N];
        const int sizes[2] = {sizeof sizes, 1}, mixed[2] = {sizeof mixed, n};
        CHECK(before == i && n == 5 && sizeof N == 16 && sizes[0] == 8 && mixed[0] + mixed[1] == 13);
    }
    CHECK(ring.next[zero].next->value == 7);
    { typedef int Four; typedef int2 Count; CHECK((Four)(1, n) == n && (Count)(1, n).x == 1); }
    Four q = (Four)(1, 2, 3, n), r = (__typeof__(q))(q.wz, 5, 6);
    CHECK(q.x == 1 && r.x == n && r.y == 3 && r.z == 5 && (Count)(1, n) == n);
    for (int k = 0; k < 9; ({ if (++k == 2) break; })) n++;
    CHECK(n == i + 2 && *&(int){n} == n && fract(2.25f + zero, &(float){0}) == 0.25f);
}

TEST(initialisers_read_earlier_members) {
    typedef struct { int a, b; } Two;
    Two s = {.a = i, .b = s.a + 1}, reversed = {.b = reversed.a, .a = i}, literal = (Two){i, literal.a};
    int t[3] = {i, t[0] + 1, t[1] + 1};
    const int fixed[3] = {i, fixed[0] + 1, fixed[1] + 1};
    CHECK(s.b == i + 1 && reversed.b == i && literal.b == i && t[2] == i + 2 && fixed[2] == i + 2);
    struct { Two in, copy; int4 v; union { int n; uchar low; } u; int sum, *p, via; } all = {
        {i, all.in.a * 2}, all.in, (int4)(all.copy.b), {all.v.w + 256}, all.u.low, &all.sum, *all.p};
    CHECK(all.copy.b == 2 * i && all.v.x == 2 * i && all.sum == 2 * i && all.via == 2 * i);
    for (int k = 0; k < 3 + zero; k++) {
        Two rows[2] = {{k, rows[0].a + i}, (Two){rows[0].b, rows[1].a}};
        CHECK(rows[1].b == k + i);
    }
}

TEST(later_initialisers_win) {
    struct { char s[4], t[4]; } text = {.s = "abc", .s = "x", .t = "abc", .t[1] = 'y'};
    union { int pair[2]; struct { int a, b; } s; } either = {.s.a = 1, .s.b = 2, .pair[0] = i};
    int rows[2][2] = {{1, 2}, {3, 4}, [0] = {5}, [1][0] = 6};
    CHECK(text.s[0] == 'x' && text.s[2] == 0 && text.t[1] == 'y' && text.t[2] == 'c');
    CHECK(either.pair[0] == i && either.pair[1] == 0);
    CHECK(rows[0][0] == 5 && rows[0][1] == 0 && rows[1][0] == 6 && rows[1][1] == 4);
}
