/* A flat image at STUB_CODE, with no variables but those of struct stub_area. */
SECTIONS
{
    . = 0x70000000;
    .text : { *(.header) *(.entry) *(.text*) *(.rodata*) }
    ASSERT(. <= 0x70002000, "the stub runs into its rules")
    .data : { *(.data*) *(.bss*) }
    ASSERT(SIZEOF(.data) == 0, "the stub's code is mapped read-only")
    /DISCARD/ : { *(.note*) *(.comment) *(.eh_frame*) }
}
