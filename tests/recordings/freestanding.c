/*
 * The program of the kept recordings. It has no C library, so that they are small, and it leaves
 * most kinds of event in the log: inputs, mappings, trapped instructions, a handled signal, a loop
 * long enough to be cut, and a crash. It prints `answer`, which depends on all of them.
 */
#include <cpuid.h>
#include <linux/mman.h>
#include <stdint.h>
#include <sys/syscall.h>

#define SIGILL 4
#define SA_RESTORER 0x04000000
#define SA_RESETHAND 0x80000000
#define UD2_BYTES 2
#define CONTEXT_RIP 21

volatile uint64_t answer;

static long kernel(long number, long a, long b, long c, long d)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = -1, r9 __asm__("r9") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

static void skip_instruction(int signal, void *info, uint64_t *context)
{
    (void)info;
    answer += signal;
    context[CONTEXT_RIP] += UD2_BYTES;
}

__attribute__((naked)) static void return_from_handler(void)
{
    __asm__("mov %0, %%eax; syscall" : : "i"(SYS_rt_sigreturn));
}

static void print_answer(void)
{
    char text[17] = {[16] = '\n'};
    for (int i = 0; i < 16; i++)
        text[i] = "0123456789abcdef"[answer >> (60 - 4 * i) & 15];
    kernel(SYS_write, 1, (long)text, sizeof text, 0);
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
    uint64_t *page =
        (uint64_t *)kernel(SYS_mmap, 0, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS);
    kernel(SYS_getrandom, (long)page, 64, 0, 0);
    kernel(SYS_mprotect, (long)page, 4096, PROT_READ, 0);
    answer = __builtin_ia32_rdtsc() + __get_cpuid_max(0, 0);

    uint64_t action[4] = {(uint64_t)skip_instruction, SA_RESTORER | SA_RESETHAND,
                          (uint64_t)return_from_handler};
    kernel(SYS_rt_sigaction, SIGILL, (long)action, 0, sizeof(uint64_t));
    __asm__ volatile("ud2");

    /* Only moves and additions, which set the flags alike on every vendor's CPU. */
    for (uint64_t i = 0; i < 20000000; i++)
        answer += page[(uint8_t)i] + i;
    print_answer();
    kernel(SYS_munmap, (long)page, 4096, 0, 0);
    *page = answer;
}
