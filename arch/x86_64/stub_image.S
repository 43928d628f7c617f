/* The stub as cmake/stub.cmake has built it. */
        .section .rodata
        .balign 8
        .globl x86_stub_image, x86_stub_image_end
x86_stub_image:
        .incbin STUB_IMAGE
x86_stub_image_end:
        .section .note.GNU-stack, "", %progbits
