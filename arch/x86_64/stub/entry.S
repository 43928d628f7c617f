/*
 * The way into the stub and out of it. It never touches the program's stack, and at each of its
 * instructions stub_unwind can tell the program's registers.
 */
#include "arch/x86_64/stub/layout.h"

        .section .header, "a"
entry_pointer:
        .quad entry, frame_whole, returned, result_kept

/* The pattern of a slot. */
slot:
        .nops SLOT_DISPLACED_BYTES
        mov %rcx, SAVED_RCX
        lea slot(%rip), %rcx
        .org slot + SLOT_RCX_TAKEN
        jmp *entry_pointer
        .org slot + SLOT_TRACED_CALL
        syscall
        mov slot + SLOT_DATA(%rip), %rcx
        jmp *%rcx
        .org slot + SLOT_DATA

        .section .entry, "ax"
entry:
        mov %rsp, SAVED_RSP
        mov $STUB_STACK_TOP, %esp
        pushfq
        .irp register, r9, r8, r10, rdx, rsi, rdi, rax, r11, r15, r14, r13, r12, rbp, rbx, rcx
        push %\register
        .endr
        movl $STUB_BEGUN, STUB_AREA_PHASE
frame_whole:
        cld
        call result_kept /* a return, for the sake of Intel PT: see pt_reader_skip_stub */
        mov %rsp, %rdi
        call stub_visit
        .irp register, rcx, rbx, rbp, r12, r13, r14, r15, r11, rax, rdi, rsi, rdx, r10, r8, r9
        pop %\register
        .endr
        popfq
        mov EXIT_RAX, %rax
        mov EXIT_RCX, %rcx
        mov EXIT_R11, %r11
        mov SAVED_RSP, %rsp
        jmp *EXIT_PC

        .globl stub_make_call
stub_make_call:
        mov %rdi, %rax
        mov %rsi, %rcx
        mov 0(%rcx), %rdi
        mov 8(%rcx), %rsi
        mov 16(%rcx), %rdx
        mov 24(%rcx), %r10
        mov 32(%rcx), %r8
        mov 40(%rcx), %r9
        syscall
returned:
        mov %rax, STUB_AREA_RESULT
        movl $STUB_RETURNED, STUB_AREA_PHASE
result_kept:
        ret

        .globl stub_ask_kernel
stub_ask_kernel:
        mov %rdi, %rax
        mov %rsi, %rdi
        mov %rdx, %rsi
        mov %rcx, %rdx
        mov %r8, %r10
        syscall
        ret

        .section .note.GNU-stack, "", @progbits
