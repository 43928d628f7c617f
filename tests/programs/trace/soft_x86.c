/* Intel PT. The variant "atom" holds targets back behind later branch bits, as such cores do. */
#include "soft_cpu.h"
#include "soft_pt.h"

#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <x86intrin.h>

#define TRAP_FLAG 0x100
#define SYSCALL_BYTES 2
#define OPCODE_PUSHF 0x9c

struct soft_cpu {
    pid_t tid;
    struct soft_pt pt;
    struct soft_instruction instruction;
};

static bool is_atom;

/* pt, cyc, mtc, tsc, noretcomp and branch; mtc_period 3, cyc_thresh 8 and psb_period 2, the nearest
 * to yore's wishes that the capabilities allow. */
struct soft_driver soft_cpu_choose(const char *variant)
{
    is_atom = !strcmp(variant, "atom");
    return (struct soft_driver){.config = 0x2e03 | 3 << 14 | 8 << 19 | 2 << 24};
}

static uint64_t read_ticks(void)
{
    return __rdtsc();
}

struct soft_cpu *soft_cpu_create(pid_t tid, void (*write)(void *, const uint8_t *, size_t),
                                 void *context)
{
    struct soft_cpu *cpu = malloc(sizeof *cpu);
    *cpu = (struct soft_cpu){tid, {write, context, read_ticks, 1024, false, true, is_atom}};
    return cpu;
}

static struct user_regs_struct registers_of(pid_t tid)
{
    struct user_regs_struct registers = {0};
    real_ptrace(PTRACE_GETREGS, tid, NULL, &registers);
    return registers;
}

struct soft_place soft_cpu_place(const struct soft_cpu *cpu)
{
    struct user_regs_struct registers = registers_of(cpu->tid);
    /* After a step over popf, the kernel takes its own trap flag for the program's. */
    if (registers.eflags & TRAP_FLAG) {
        registers.eflags &= ~TRAP_FLAG;
        real_ptrace(PTRACE_SETREGS, cpu->tid, NULL, &registers);
    }
    long result = (long)registers.rax;
    return (struct soft_place){registers.rip,
                               (long)registers.orig_rax >= 0 && result >= -516 && result <= -512};
}

struct soft_step soft_cpu_fetch(struct soft_cpu *cpu, struct soft_place place)
{
    cpu->instruction = soft_instruction_at(cpu->tid, place.pc - place.restarts * SYSCALL_BYTES);
    return (struct soft_step){cpu->instruction.address, cpu->instruction.end,
                              cpu->instruction.category == ZYDIS_CATEGORY_SYSCALL,
                              cpu->instruction.category == ZYDIS_CATEGORY_STRINGOP};
}

void soft_cpu_hide_step(struct soft_cpu *cpu)
{
    const struct soft_instruction *instruction = &cpu->instruction;
    if (instruction->category != ZYDIS_CATEGORY_PUSH ||
        (uint8_t)real_ptrace(PTRACE_PEEKTEXT, cpu->tid, (void *)instruction->address, NULL) !=
            OPCODE_PUSHF)
        return;
    void *top = (void *)registers_of(cpu->tid).rsp;
    long flags = real_ptrace(PTRACE_PEEKDATA, cpu->tid, top, NULL);
    real_ptrace(PTRACE_POKEDATA, cpu->tid, top, (void *)(flags & ~TRAP_FLAG));
}

void soft_cpu_enter(struct soft_cpu *cpu, uint64_t address)
{
    soft_pt_enter(&cpu->pt, address);
}

void soft_cpu_executed(struct soft_cpu *cpu, uint64_t next, bool lie)
{
    soft_pt_step(&cpu->pt, &cpu->instruction, next, lie);
}

void soft_cpu_overflow(struct soft_cpu *cpu, uint64_t address)
{
    soft_pt_overflow(&cpu->pt, address);
}

void soft_cpu_stop(struct soft_cpu *cpu, uint64_t address)
{
    soft_pt_interrupt(&cpu->pt, address);
}
