/* Starts a Cortex-M55 with no library, and talks to the host by semihosting. */
#include "board.h"

#include <stdint.h>

extern char bss_start[], bss_end[], stack_top[];
int main(void);

static void ask_host(int request, const void *argument)
{
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
}

void print(const char *text)
{
    ask_host(0x04, text);
}

void print_number(int number)
{
    char digit[] = {(char)('0' + (number < 0 ? -number : number) % 10), 0};
    if (number <= -10 || number >= 10)
        print_number(number / 10);
    else if (number < 0)
        print("-");
    print(digit);
}

static void stop(int status)
{
    ask_host(0x20, (int[]){0x20026, status});
}

static void fault(void)
{
    stop(2);
}

void reset(void)
{
    *(volatile uint32_t *)0xE000ED88 = 0xF << 20; /* This turns on the FPU and Helium. */
    __asm__ volatile("dsb\n isb");
    for (volatile char *byte = bss_start; byte < bss_end; byte++)
        *byte = 0;
    stop(main());
}

__attribute__((used, section(".vectors"))) static void *const vectors[] = {stack_top, reset, fault, fault};
