/* Enough of OpenCL C for Clang to compile the kernels of this folder as C. */
#include <stddef.h>
#include <stdint.h>

#define global
#define get_global_id(axis) id##axis
#define sqrt __builtin_sqrtf
#define uint uint32_t
#define long int64_t

#define CLAMPED(x, most) ({ __auto_type v = (x); v < -most - 1 ? -most - 1 : v > most ? most : v; })
#define convert_short_sat(x) CLAMPED(x, 32767)
#define convert_char_sat(x) CLAMPED(x, 127)
