/* The stub as cmake/stub.cmake has built it. */
#ifdef __x86_64__
        .section .rodata
        .balign 8
        .globl x86_stub_image, x86_stub_image_end
x86_stub_image:
        .incbin STUB_IMAGE
x86_stub_image_end:
#endif
        .section .note.GNU-stack, "", %progbits
