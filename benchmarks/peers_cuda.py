"""The workloads as CuPy RawKernels: the same source, respelt as CUDA C++, with restrict pointers and no checks."""

import re

import workloads

PRELUDE = """
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
#define AXIS(v, d) (d == 0 ? v.x : d == 1 ? v.y : v.z)
#define get_local_id(d) AXIS(threadIdx, d)
#define get_group_id(d) AXIS(blockIdx, d)
#define get_local_size(d) AXIS(blockDim, d)
#define get_global_size(d) (AXIS(gridDim, d) * AXIS(blockDim, d))
#define get_global_id(d) (get_group_id(d) * get_local_size(d) + get_local_id(d))
#define barrier(flags) __syncthreads()
#define LANES(T, v, f) make_##T##4(f(v.x), f(v.y), f(v.z), f(v.w))
int clamp(int x, int low, int high) { return min(max(x, low), high); }
char convert_char_sat(int x) { return clamp(x, -128, 127); }
uchar convert_uchar_sat(int x) { return clamp(x, 0, 255); }
short convert_short_sat(int x) { return clamp(x, -32768, 32767); }
uchar convert_uchar_sat_rte(float x) { return min(__float2uint_rn(x), 255u); }
short add_sat(short a, short b) { return convert_short_sat(a + b); }
char4 as_char4(int x) { return make_char4(x, x >> 8, x >> 16, x >> 24); }
uint4 convert_uint4(uchar4 v) { return LANES(uint, v, ); }
uchar4 convert_uchar4(uint4 v) { return LANES(uchar, v, ); }
uint4 operator*(uint4 v, uint k) { return LANES(uint, v, k *); }
uint4 operator+(uint4 v, uint k) { return LANES(uint, v, k +); }
uint4 operator/(uint4 v, uint k) { return make_uint4(v.x / k, v.y / k, v.z / k, v.w / k); }
uint4 operator+(uint4 a, uint4 b) { return make_uint4(a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w); }
int3 operator>>(int3 v, int n) { return make_int3(v.x >> n, v.y >> n, v.z >> n); }
uchar3 convert_uchar3_sat(int3 v) { return make_uchar3(clamp(v.x, 0, 255), clamp(v.y, 0, 255), clamp(v.z, 0, 255)); }
uchar3 vload3(size_t i, const uchar *p) { return ((const uchar3 *)p)[i]; }
void vstore3(uchar3 v, size_t i, uchar *p) { ((uchar3 *)p)[i] = v; }
float4 normalize(float4 v) {
    float scale = 1.0f / sqrtf(v.x * v.x + v.y * v.y + v.z * v.z);
    return make_float4(v.x * scale, v.y * scale, v.z * scale, 0.0f);
}
"""
RESPELLINGS = {
    r"#pragma OPENCL.*": "",
    r"\b(__)?constant (\w+ \*)": r"const \2",
    r"\b(__)?constant\b": "__device__ const",
    r"\b(__)?global\b": "",
    r"\b(__)?local\b": "__shared__",
    r"\b(?:__)?kernel ([^)]*)": lambda match: 'extern "C" __global__ ' + match[1].replace("*", "*__restrict__ "),
    r"\(int3\)\(": "make_int3(",
    r"\bfloat3\b": "float4",
}
THREADS = 256


def translate(name):
    """Return the source and NVRTC's options."""
    text = source = workloads.source(name)
    for pattern, replacement in RESPELLINGS.items():
        text = re.sub(pattern, replacement, text)
    return PRELUDE + text, ("-default-device", *["--fmad=false"] * ("FP_CONTRACT OFF" in source))


def prepare(name, case, arguments):
    """Return a function that starts the kernel on CuPy arrays. Blocks tile the range, as the source has no guard."""
    import cupy

    source, options = translate(name)
    kernel, block, room = cupy.RawKernel(source, name, options), [], THREADS
    for size in case.global_size:
        block.append(next(n for n in (*range(room - room % 32, 0, -32), *range(room, 0, -1)) if not size % n))
        room //= block[-1]
    block = tuple(case.local_size or block)
    grid = tuple(size // threads for size, threads in zip(case.global_size, block, strict=True))
    return lambda: kernel(grid, block, arguments)
