/* The tightly coupled memories of Arm's MPS3 board with the AN547 image. */
MEMORY {
    code (rx) : ORIGIN = 0x00000000, LENGTH = 512K
    data (rw) : ORIGIN = 0x20000000, LENGTH = 512K
}
ENTRY(reset)
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > code
    .bss : { bss_start = .; *(.bss*) bss_end = .; } > data
    /DISCARD/ : { *(.ARM.exidx*) }
}
stack_top = ORIGIN(data) + LENGTH(data);
