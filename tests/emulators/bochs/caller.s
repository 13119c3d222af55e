# The start of each program: it calls the kernel as the thread pool does, and keeps what came of that.
#
# rdi points to the kernel's five arguments. After them go its result, and which parts of registers are still in use.

        .intel_syntax noprefix
        .globl memset

        mov rbx, rdi
        call poll
        mov rdi, [rbx]
        mov rsi, [rbx + 8]
        mov rdx, [rbx + 16]
        mov rcx, [rbx + 24]
        mov r8, [rbx + 32]
        lea rax, [rip + poll]
        mov [r8 + 8 * POLL_WORD], rax
        call kernel
        mov [rbx + 40], eax
        mov ecx, 1
        xgetbv
        mov [rbx + 48], eax
        int RETURNED

# Like any function, these two may leave anything in the vector and mask registers.
memset: mov r8, rdi
        mov eax, esi
        mov rcx, rdx
        rep stosb
        call poll
        mov rax, r8
        ret

poll:   vzeroupper
        mov eax, 0x9E3779B9
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7
        kmovd k\n, eax
        .endr
        .irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
        vpbroadcastd xmm\n, eax
        .endr
        .irp n, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31
        vpbroadcastd zmm\n, eax
        .endr
        xor eax, eax
        ret
