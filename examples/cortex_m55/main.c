/* Filters a slow square wave with a fast one on top, in blocks of 32 samples, and prints the peaks of each block. */
#include "board.h"
#include "low_pass.h"

enum { TAPS = 32, BLOCK = 32, BLOCKS = 6 };

static const int16_t taps[TAPS] = {
    18,   72,   158,  275,  417,  580,  757,  943,  1129, 1308, 1473, 1617, 1735, 1822, 2040, 2040,
    2040, 2040, 1822, 1735, 1617, 1473, 1308, 1129, 943,  757,  580,  417,  275,  158,  72,   18,
};
static int16_t state[TAPS - 1 + BLOCK], in[BLOCK], out[BLOCK];

/* One work-item does a whole block. The kernel needs no scratch memory, as LC_SCRATCH_low_pass is 0. */
static lc_status filter(int count)
{
    static const lc_range one = {1, {1}, {0}, {0}};
    return lc_run_low_pass(&one, 0, 1, NULL, 0, state, TAPS - 1 + BLOCK, taps, TAPS, in, BLOCK, out, BLOCK, count);
}

int main(void)
{
    for (int block = 0; block < BLOCKS; block++) {
        int least = INT16_MAX, most = INT16_MIN;
        for (int i = 0; i < BLOCK; i++)
            in[i] = (int16_t)((block < BLOCKS / 2 ? 12000 : -12000) + (i % 2 ? 9000 : -9000));
        if (filter(BLOCK).code != LC_DONE)
            return 1;
        for (int i = 0; i < BLOCK; i++) {
            least = out[i] < least ? out[i] : least;
            most = out[i] > most ? out[i] : most;
        }
        print("from "), print_number(least), print(" to "), print_number(most), print("\n");
    }

    /* A block that is too long is reported, and nothing outside the arrays is touched. */
    lc_status status = filter(BLOCK + 1);
    print(status.file), print(":"), print_number(status.line), print(": index "), print_number((int)status.index);
    print(" is outside "), print(status.what), print("\n");
    print("the kernel's stack: "), print_number(LC_STACK_low_pass), print(" bytes\n");
    return status.code != LC_OUT_OF_BOUNDS;
}
