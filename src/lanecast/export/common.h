#ifndef $guard
#define $guard

#include <stddef.h>
#include <stdint.h>

/* The range of a launch, x first. Axes past `dimensions` are ignored. A local size of all zeros is the default. */
typedef struct lc_range {
    int dimensions;
    int64_t global_size[3], local_size[3], global_offset[3];
} lc_range;

typedef enum lc_code {
    LC_DONE,
    LC_OUT_OF_BOUNDS, /* `index` is outside the array `what`, which has `length` elements. */
    LC_CHECK_FAILED,  /* `what` is the message. `index` stands for its {0}, and `length` for its {1}. */
    LC_BAD_ARGUMENT   /* Nothing has run. `what` names the cause. */
} lc_code;

/* `file`, `line` and `work_item` locate a fault. */
typedef struct lc_status {
    lc_code code;
    int line;
    const char *file, *what;
    int64_t index, length, work_item[3];
} lc_status;

/* The rest of this block serves the functions below it. */

typedef struct lc_site {
    lc_code code;
    int line;
    const char *file, *what;
    int64_t element_bytes;
    int spare_bits; /* These low bits of the extent that a fault reports are no part of it. */
} lc_site;

static inline lc_status lc_result(lc_code code, const char *what)
{
    lc_status status = {code, 0, "", what, 0, 0, {0, 0, 0}};
    return status;
}

/* Divides numbers that are not negative. On a 32-bit chip, C's own 64-bit division would need a large library routine. */
static inline int64_t lc_divide(int64_t a, int64_t b)
{
#if PTRDIFF_MAX > INT32_MAX
    return a / b;
#else
    uint64_t whole = (uint64_t)a, rest = 0;
    int bit;
    if (!((a | b) >> 32))
        return (uint32_t)a / (uint32_t)b;
    for (bit = 0; bit < 64; bit++) {
        rest = rest << 1 | whole >> 63;
        whole <<= 1;
        if (rest >= (uint64_t)b) {
            rest -= (uint64_t)b;
            whole++;
        }
    }
    return (int64_t)whole;
#endif
}

static inline int lc_is_multiple(int64_t a, int64_t b)
{
    return lc_divide(a, b) * b == a;
}

/* Returns whether the product of numbers that are not negative is over `most`. */
static inline int lc_exceeds(int64_t a, int64_t b, int64_t most)
{
    return (a | b) >> 31 ? b && a > lc_divide(most, b) : (int64_t)(int32_t)a * (int32_t)b > most;
}

enum { LC_NO_GROUPS, LC_SEES_GROUPS, LC_BY_GROUPS }; /* Whether a kernel can tell its groups, and runs whole ones. */

/* Fills the block's first words, and returns how many groups or work-items there are, or -1 for a bad range. */
static inline int64_t lc_start(int64_t *block, const lc_range *range, const int64_t required[3], int groups)
{
    int64_t items = 1, group = 1, count = 1;
    int axis, is_given = 0, is_empty = 0;
    if (range->dimensions < 1 || range->dimensions > 3)
        return -1;
    for (axis = 0; axis < range->dimensions; axis++) {
        is_given |= range->local_size[axis] != 0;
        is_empty |= range->global_size[axis] == 0;
    }
    for (axis = 0; axis < 3; axis++) {
        int is_used = axis < range->dimensions;
        int64_t size = is_used ? range->global_size[axis] : 1, offset = is_used ? range->global_offset[axis] : 0;
        int64_t local = is_given ? (is_used ? range->local_size[axis] : 1) : required[axis] ? required[axis] : 1;
        if (size < 0 || lc_exceeds(size, items, $most_items) || offset < 0 || offset > $most_items - size)
            return -1;
        if (groups && !is_given && !required[0] && !axis && size)
            for (local = size < $default_group ? size : $default_group; !lc_is_multiple(size, local); local--)
                ;
        if (local < 1 || lc_exceeds(local, group, $most_group_items) || (required[axis] && local != required[axis]))
            return -1;
        if (!lc_is_multiple(size, local) && !is_empty)
            return -1;
        items *= size ? size : 1;
        group *= local;
        count *= groups == LC_BY_GROUPS ? lc_divide(size, local) : size;
        block[$global_size + axis] = size;
        block[$local_size + axis] = local;
        block[$global_offset + axis] = offset;
        block[$num_groups + axis] = lc_divide(size, local);
    }
    block[$work_dim] = range->dimensions;
    return count;
}

static inline int lc_is_small(const int64_t *block)
{
    int axis, is_small = 1;
    for (axis = 0; axis < 3; axis++)
        is_small &= block[$global_size + axis] + block[$global_offset + axis] < $small_range;
    return is_small;
}

static inline int lc_is_within(int64_t value, int64_t least, int64_t greatest)
{
    return least <= value && value <= greatest;
}

static inline void lc_put_value(int64_t *words, const void *value, size_t size)
{
    while (size--)
        ((unsigned char *)words)[size] = ((const unsigned char *)value)[size];
}

/* Returns the product, or -1 if a factor is negative or the product is more than any array has. */
static inline int64_t lc_times(int64_t a, int64_t b)
{
    return a < 0 || b < 0 || lc_exceeds(a, b, PTRDIFF_MAX < $most_bytes ? PTRDIFF_MAX : $most_bytes) ? -1 : a * b;
}

static inline int lc_put_array(int64_t *words, const void *array, int64_t bytes)
{
    words[0] = (int64_t)(uintptr_t)array;
    words[1] = bytes;
    return bytes == 0 || (bytes > 0 && array);
}

static inline int lc_are_apart(const int64_t *a, const int64_t *b)
{
    return (uintptr_t)(b[0] - a[0]) >= (uintptr_t)a[1] && (uintptr_t)(a[0] - b[0]) >= (uintptr_t)b[1];
}

static inline int64_t lc_aligned(int64_t bytes)
{
    return (bytes + ($scratch_alignment - 1)) & -$scratch_alignment;
}

/* The caller may flush denormals, or round otherwise than to nearest. Kernels run in the mode that IEEE 754 asks for:
 * the bits LC_FLOAT_CONTROL of the chip's mode are LC_EXACT_FLOATS. */
#if defined(__x86_64__) || defined(__i386__)
#define LC_READ_MODE(mode) __asm__ volatile("stmxcsr %0" : "=m"(mode))
#define LC_WRITE_MODE(mode) __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory")
enum { LC_FLOAT_CONTROL = 0xFFC0, LC_EXACT_FLOATS = 0x1F80 };
#elif defined(_M_X64)
#include <xmmintrin.h>
#define LC_READ_MODE(mode) ((mode) = _mm_getcsr())
#define LC_WRITE_MODE(mode) _mm_setcsr((unsigned)(mode))
enum { LC_FLOAT_CONTROL = 0xFFC0, LC_EXACT_FLOATS = 0x1F80 };
#elif defined(__aarch64__)
#define LC_READ_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define LC_WRITE_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
enum { LC_FLOAT_CONTROL = 0x7FFFFFF, LC_EXACT_FLOATS = 0 };
#elif defined(__arm__) && defined(__ARM_FP)
#define LC_READ_MODE(mode) __asm__ volatile("vmrs %0, fpscr" : "=r"(mode))
#define LC_WRITE_MODE(mode) __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory")
enum { LC_FLOAT_CONTROL = 0x7C80000, LC_EXACT_FLOATS = 0 };
#elif defined(__hexagon__)
#define LC_READ_MODE(mode) __asm__ volatile("%0 = usr" : "=r"(mode))
#define LC_WRITE_MODE(mode) __asm__ volatile("usr = %0" : : "r"(mode) : "memory")
enum { LC_FLOAT_CONTROL = 0xC00000, LC_EXACT_FLOATS = 0 };
#elif defined(__riscv_flen)
#define LC_READ_MODE(mode) __asm__ volatile("frrm %0" : "=r"(mode))
#define LC_WRITE_MODE(mode) __asm__ volatile("fsrm %0" : : "r"(mode) : "memory")
enum { LC_FLOAT_CONTROL = 7, LC_EXACT_FLOATS = 0 };
#else
#define LC_READ_MODE(mode) ((mode) = 0)
#define LC_WRITE_MODE(mode) ((void)(mode))
enum { LC_FLOAT_CONTROL = 0, LC_EXACT_FLOATS = 0 };
#endif

#ifdef __cplusplus
extern "C"
#endif
typedef int32_t lc_entry(const int64_t *block, int64_t begin, int64_t end, void *scratch, int64_t *fault);

static inline int32_t lc_call(lc_entry *entry, const int64_t *block, int64_t begin, int64_t end, void *scratch,
                              int64_t *fault)
{
    uintptr_t callers = 0, exact;
    int32_t outcome;
    LC_READ_MODE(callers);
    exact = (callers & ~(uintptr_t)LC_FLOAT_CONTROL) | LC_EXACT_FLOATS;
    if (exact != callers)
        LC_WRITE_MODE(exact);
    outcome = entry(block, begin, end, scratch, fault);
    if (exact != callers)
        LC_WRITE_MODE(callers);
    return outcome;
}

/* Most ranges on a microcontroller are one row from 0. This test is all that they need, and a constant one folds it. */
static inline int lc_is_line(const lc_range *range)
{
    return range->dimensions == 1 && !(range->local_size[0] | range->global_offset[0]);
}

static inline int64_t lc_count_line(const lc_range *range)
{
    return (uint64_t)range->global_size[0] <= (uint64_t)$most_items ? range->global_size[0] : -1;
}

/* Calls a microcontroller's code for at most `most` work-items of one row at a time. That code takes ids along x as its
 * slice, and finds the row's other ids in place of the offsets. `begin` moves past the work-items that are done. */
static inline int32_t lc_call_by_rows(lc_entry *entry, int64_t *block, int32_t most, int64_t *begin, int64_t end,
                                      void *scratch, int64_t *fault)
{
    int64_t *ids = block + $global_offset;
    int32_t width = (int32_t)block[$global_size], height = (int32_t)block[$global_size + 1];
    int32_t top = (int32_t)ids[1], front = (int32_t)ids[2], done = (int32_t)*begin, outcome = 0;
    while (done < (int32_t)end) {
        int32_t row = done / width, x = (int32_t)ids[0] + done % width, count = width - done % width;
        count = count < most ? count : most;
        count = count < (int32_t)end - done ? count : (int32_t)end - done;
        ids[1] = top + row % height;
        ids[2] = front + row / height;
        if ((outcome = lc_call(entry, block, x, x + count, scratch, fault)) != 0) {
            if (most == 1)
                fault[3] = x;
            fault[4] = ids[1];
            fault[5] = ids[2];
            break;
        }
        done += count;
    }
    *begin = done;
    ids[1] = top;
    ids[2] = front;
    return outcome;
}

static inline lc_status lc_fault(const lc_site *sites, const int64_t *words)
{
    const lc_site *site = &sites[words[0]];
    lc_status status = {site->code, site->line, site->file, site->what, words[1], words[2], {words[3], words[4], words[5]}};
    if (status.code == LC_OUT_OF_BOUNDS) {
        /* An access that starts inside an array is reported at its first element outside. */
        int64_t extent = words[2] >> site->spare_bits, byte = words[1] < 0 || words[1] > extent ? words[1] : extent;
        status.index = byte < 0 ? ~lc_divide(~byte, site->element_bytes) : lc_divide(byte, site->element_bytes);
        status.length = lc_divide(extent, site->element_bytes);
    }
    return status;
}

#endif
