# The whole firmware of the emulated PC. `machine.py` describes the disk, and defines the capitals that are not set here.
#
# For ever: stop in Bochs's debugger; copy the disk to memory; run the program in ring 3 until any interrupt;
# copy the results back.

        .intel_syntax noprefix

        .set STACK, 0x80000
        .set CHUNK, 0x10000             # One DMA transfer.
        .set ATA, 0x1F0
        .set BUS_MASTER, 0xC000
        .set READ_DMA, 0xC8
        .set WRITE_DMA, 0xCA
        .set APIC, 0xFEE00000
        .set KERNEL_CODE, 8
        .set USER_CODE, 16 + 3
        .set USER_DATA, 24 + 3
        .set TASK, 32

        .macro put port, register, value
        mov \register, \value
        mov dx, \port
        out dx, \register
        .endm

        .macro set_bits register, bits
        mov ecx, \register
        rdmsr
        or eax, \bits
        wrmsr
        .endm

        .code16
rom:    xor si, si                      # The CPU writes to its tables, so move to RAM.
        mov di, offset rom
        mov cx, 0x4000
        rep movsb es:[di], cs:[si]
        lgdt [gdt_register]
        mov eax, 0x40620                # XSAVE, SSE with its exceptions, and PAE
        mov cr4, eax
        mov eax, offset top_pages
        mov cr3, eax
        set_bits 0xC0000080, 0x100      # Long mode
        mov eax, 0x80000033             # Paging, protection and the FPU
        mov cr0, eax
        .byte 0x66, 0xEA                # A far jump
        .long long_mode
        .word KERNEL_CODE

        .code64
long_mode:
        mov esp, STACK
        lidt [rip + idt_register]
        mov ax, TASK
        ltr ax
        xor ecx, ecx
        xor edx, edx
        mov eax, 0xE7                   # x87, SSE, AVX, and the three parts of AVX-512
        xsetbv
        put 0xCF8, eax, 0x80000920      # The IDE controller is PCI function 1.1. Give it ports, and the bus.
        put 0xCFC, eax, BUS_MASTER
        put 0xCF8, eax, 0x80000904
        put 0xCFC, eax, 5
        mov ebp, APIC
        mov dword ptr [rbp + 0xF0], 0x1FF
        mov dword ptr [rbp + 0x320], TIMED_OUT
        mov dword ptr [rbp + 0x3E0], 0xB  # The timer counts single instructions.

serve:  xchg bx, bx
        mov ebx, READ_DMA
        xor esi, esi
        mov edi, CHUNK
        call transfer
        mov edi, [ARENA + LOAD_END]
        call transfer
        mov rax, cr3
        mov cr3, rax
        mov eax, [ARENA + MOST_INSTRUCTIONS]
        mov [rbp + 0x380], eax
        push USER_DATA
        push [ARENA + STACK_POINTER]
        push 0x202                      # Interrupts are on.
        push USER_CODE
        push PROGRAM
        mov rdi, [ARENA + CALL]
        iretq

stopped:
        pop [ARENA + VECTOR]
        mov rax, [STACK - 40]
        mov [ARENA + INSTRUCTION], rax
        mov rax, cr2
        mov [ARENA + ADDRESS], rax
        mov esp, STACK
        mov ebp, APIC
        mov dword ptr [rbp + 0x380], 0
        mov dword ptr [rbp + 0xB0], 0   # The end of an interrupt, if it was the timer's
        mov ebx, WRITE_DMA
        xor esi, esi
        mov edi, CHUNK
        call transfer
        mov esi, [ARENA + STORE_BEGIN]
        and esi, -CHUNK
        mov edi, [ARENA + LOAD_END]
        call transfer
        jmp serve

# Do the command in bl on each chunk of the arena from esi up to edi.
transfer:
        cmp esi, edi
        jae 2f
        lea eax, [rsi + ARENA]
        mov [rip + region], eax
        put BUS_MASTER + 4, eax, "offset region"
        put BUS_MASTER + 2, al, 6       # Forget the last transfer's end.
        put ATA + 6, al, 0xE0
        put ATA + 2, al, CHUNK >> 9
        mov ecx, esi
        shr ecx, 9
        put ATA + 3, al, cl
        put ATA + 4, al, ch
        shr ecx, 16
        put ATA + 5, al, cl
        put ATA + 7, al, bl
        cmp bl, READ_DMA
        sete cl
        lea ecx, [8 * rcx + 1]          # The direction, and "go"
        put BUS_MASTER, al, cl
        mov dx, BUS_MASTER + 2
1:      in al, dx
        test al, 4
        jz 1b
        put BUS_MASTER, al, 0
        add esi, CHUNK
        jmp transfer
2:      ret

        .balign 8
handlers:
        .set vector, 0
        .rept TIMED_OUT + 1
        push vector
        jmp stopped
        .balign 8
        .set vector, vector + 1
        .endr

idt:    .set vector, 0
        .rept TIMED_OUT + 1
        .word handlers + 8 * vector, KERNEL_CODE, 0xEE00, 0
        .quad 0
        .set vector, vector + 1
        .endr

gdt:    .quad 0, 0x00209A0000000000, 0x0020FA0000000000, 0x0000F20000000000
        .word 103, task, 0x8900, 0
        .quad 0

region: .long 0, 1 << 31                # The only one, of 64 KiB
task:   .long 0, STACK
        .fill 96

gdt_register:
        .word TASK + 15
        .long gdt
idt_register:
        .word 16 * TIMED_OUT + 15
        .quad idt

# Ring 0 has the first and the fourth gibibyte as they are. Ring 3 has what the arena's own tables map in the second.
        .balign 4096
top_pages:
        .quad gibibytes + 7
        .balign 4096
gibibytes:
        .quad 0x83, ARENA + DIRECTORY + 7, 0, 0xC0000083

        .org 0xFFF0                     # Where the CPU starts
        .code16
        jmp rom + 0x10000               # The offset wraps.
        .org 0x10000
