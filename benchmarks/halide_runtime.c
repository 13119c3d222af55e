/* As much of Halide's runtime as a pipeline needs on one thread, with no C library. */
#include <stddef.h>
#include <stdint.h>

typedef struct { int32_t min, extent, stride; uint32_t flags; } Dimension;
typedef struct {
    uint64_t device;
    void *interface, *host;
    uint64_t flags;
    uint32_t type;
    int32_t dimensions;
    Dimension *dimension;
    void *padding;
} Buffer;

int halide_do_par_for(void *context, int (*task)(void *, int, void *), int first, int count, void *closure)
{
    for (int i = first; i < first + count; i++)
        task(context, i, closure);
    return 0;
}

static _Alignas(128) char heap[1 << 24];
static size_t used;

void *malloc(size_t size) { return heap + (used += (size + 383) & -128) - ((size + 383) & -128); }
void *halide_malloc(void *context, size_t size) { return malloc(size); }
void free(void *memory) {}
void halide_free(void *context, void *memory) {}
int qurt_hvx_lock(int mode) { return 0; }
int qurt_hvx_unlock(void) { return 0; }
void *HAP_request_VTCM(unsigned size, unsigned single) { __builtin_trap(); }
int HAP_release_VTCM(void *memory) { __builtin_trap(); }
void halide_error(void *context, const char *message) { __builtin_trap(); }
char *halide_string_to_string(char *to, char *end, const char *text) { __builtin_trap(); }
int halide_msan_annotate_memory_is_initialized(void *context, const void *memory, uint64_t size) { return 0; }

void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((volatile char *)to)[i] = ((const char *)from)[i];
    return to;
}

void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(volatile uint64_t *to, const uint64_t *from, size_t size)
{
    for (size_t i = 0; i < size / 8; i++)
        to[i] = from[i];
}
