/*
 * ETMv4 as a Cortex-A72 writes it for user code, with time stamps and cycle counts. By default
 * the sink is an ETR, which all CPUs share and which wraps the packets in frames. The variant
 * "trbe" gives each its own, without frames.
 */
#include "soft_cpu.h"

#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>

#define AUX_FLAG_UNFORMATTED 0x100
#define TRACE_ID 0x10
#define FRAME_PAYLOAD 14
#define SYNC_PERIOD 1024
#define CYCLES_A_STEP 3
#define CYCLE_THRESHOLD 1
#define ATOMS_A_PACKET 3
#define EXCEPTION_CALL 2
#define EXCEPTION_IRQ 14
#define KERNEL_VECTOR 0xffff000008082400
#define STORE_EXCLUSIVE_MASK 0x3fe00000
#define STORE_EXCLUSIVE 0x08000000
#define SVC 0xd4000001

struct soft_cpu {
    pid_t tid;
    void (*write)(void *, const uint8_t *, size_t);
    void *context;
    uint64_t address; /* of the instruction in hand */
    uint32_t word;

    bool synced; /* since the thread was switched in */
    bool in_user_code;
    size_t since_sync;
    uint64_t last_address;
    unsigned atoms;
    unsigned atom_count;
    uint64_t cycles;
    uint8_t payload[FRAME_PAYLOAD];
    size_t payload_size;
};

static bool has_frames;

/* cycacc and timestamp. */
struct soft_driver soft_cpu_choose(const char *variant)
{
    has_frames = strcmp(variant, "trbe") != 0;
    return (struct soft_driver){1 << 12 | 1 << 28, has_frames ? 0 : AUX_FLAG_UNFORMATTED,
                                has_frames};
}

struct soft_cpu *soft_cpu_create(pid_t tid, void (*write)(void *, const uint8_t *, size_t),
                                 void *context)
{
    struct soft_cpu *cpu = malloc(sizeof *cpu);
    *cpu = (struct soft_cpu){.tid = tid, .write = write, .context = context};
    return cpu;
}

/* An even byte is an id if it is odd, and otherwise data, whose lowest bit is in the last byte. A
 * frame that is not full changes to the id 0: at once, or with that bit after one more byte. */
static void flush_frame(struct soft_cpu *cpu)
{
    size_t size = cpu->payload_size;
    if (!size)
        return;
    uint8_t frame[16] = {TRACE_ID << 1 | 1};
    memcpy(frame + 1, cpu->payload, size);
    for (size_t at = 2; at <= size; at += 2) {
        frame[15] |= (frame[at] & 1) << at / 2;
        frame[at] &= 0xfe;
    }
    if (size % 2) {
        frame[size + 1] = 1;
    } else if (size < FRAME_PAYLOAD) {
        frame[size + 1] = cpu->payload[size - 1];
        frame[size] = 1;
        frame[15] |= 1 << size / 2;
    }
    cpu->write(cpu->context, frame, sizeof frame);
    cpu->payload_size = 0;
}

static void put(struct soft_cpu *cpu, uint8_t byte)
{
    cpu->since_sync++;
    if (!has_frames) {
        cpu->write(cpu->context, &byte, 1);
        return;
    }
    cpu->payload[cpu->payload_size++] = byte;
    if (cpu->payload_size == FRAME_PAYLOAD)
        flush_frame(cpu);
}

static void put_number(struct soft_cpu *cpu, uint64_t value)
{
    for (; value >> 7; value >>= 7)
        put(cpu, value | 0x80);
    put(cpu, value);
}

static void put_address_bytes(struct soft_cpu *cpu, uint64_t address, int count)
{
    put(cpu, address >> 2 & 0x7f);
    put(cpu, address >> 9 & 0x7f);
    for (int i = 2; i < count; i++)
        put(cpu, address >> 8 * i);
    cpu->last_address = address;
}

static void put_address(struct soft_cpu *cpu, uint64_t address)
{
    uint64_t changed = address ^ cpu->last_address;
    if (changed >> 17) {
        put(cpu, changed >> 32 ? 0x9d : 0x9a);
        put_address_bytes(cpu, address, changed >> 32 ? 8 : 4);
        return;
    }
    put(cpu, 0x95);
    put(cpu, (address >> 2 & 0x7f) | (changed >> 9 ? 0x80 : 0));
    if (changed >> 9)
        put(cpu, address >> 9);
    cpu->last_address = address;
}

/* In 64-bit state, not secure, and at EL1 for an address of the kernel's. */
static void put_address_with_context(struct soft_cpu *cpu, uint64_t address)
{
    put(cpu, 0x85);
    put_address_bytes(cpu, address, 8);
    put(cpu, 0x30 | address >> 63);
}

static void put_timing(struct soft_cpu *cpu)
{
    if (cpu->cycles) {
        put(cpu, 0x0e);
        put_number(cpu, cpu->cycles - CYCLE_THRESHOLD);
    }
    cpu->cycles = 0;
    uint64_t ticks;
    __asm__ volatile("mrs %0, cntvct_el0" : "=r"(ticks));
    put(cpu, 0x02);
    for (int i = 0; i < 8; i++)
        put(cpu, ticks >> 7 * i | 0x80);
    put(cpu, ticks >> 56);
}

static void flush_atoms(struct soft_cpu *cpu)
{
    static const uint8_t headers[] = {0, 0xf6, 0xd8, 0xf8};
    if (cpu->atom_count)
        put(cpu, headers[cpu->atom_count] | cpu->atoms);
    cpu->atoms = cpu->atom_count = 0;
}

static void put_atom(struct soft_cpu *cpu, bool executed)
{
    cpu->atoms |= executed << cpu->atom_count++;
}

/* A-sync, and Trace Info with cycle counting and its threshold. */
static void put_sync(struct soft_cpu *cpu)
{
    static const uint8_t sync[] = {[11] = 0x80, 0x01, 0x09, 0x01, CYCLE_THRESHOLD};
    flush_atoms(cpu);
    for (size_t i = 0; i < sizeof sync; i++)
        put(cpu, sync[i]);
    cpu->synced = true;
    cpu->since_sync = cpu->last_address = 0;
}

static void put_exception(struct soft_cpu *cpu, unsigned type, uint64_t return_address)
{
    flush_atoms(cpu);
    put(cpu, 0x06);
    put(cpu, type << 1 | 1);
    put_address(cpu, return_address);
    put_address_with_context(cpu, KERNEL_VECTOR);
    put_timing(cpu);
    cpu->in_user_code = false;
}

/* At the exit of a syscall the kernel has yet to move the pc back. */
struct soft_place soft_cpu_place(const struct soft_cpu *cpu)
{
    struct user_regs_struct registers = {0};
    struct __ptrace_syscall_info call = {0};
    real_ptrace(PTRACE_GETREGSET, cpu->tid, (void *)NT_PRSTATUS,
                &(struct iovec){&registers, sizeof registers});
    long result = (long)registers.regs[0];
    if (result >= -516 && result <= -512)
        real_ptrace(PTRACE_GET_SYSCALL_INFO, cpu->tid, (void *)sizeof call, &call);
    return (struct soft_place){registers.pc, call.op == PTRACE_SYSCALL_INFO_EXIT};
}

struct soft_step soft_cpu_fetch(struct soft_cpu *cpu, struct soft_place place)
{
    cpu->address = place.pc - 4 * place.restarts;
    long pair = real_ptrace(PTRACE_PEEKTEXT, cpu->tid, (void *)(cpu->address & ~7ul), NULL);
    cpu->word = pair >> cpu->address % 8 * 8;
    return (struct soft_step){cpu->address, cpu->address + 4, cpu->word == SVC, false};
}

/* An exclusive store always fails after a step, so it is made here. No other thread runs. */
void soft_cpu_hide_step(struct soft_cpu *cpu)
{
    uint32_t word = cpu->word;
    if ((word & STORE_EXCLUSIVE_MASK) != STORE_EXCLUSIVE)
        return;
    struct user_regs_struct registers;
    struct iovec all = {&registers, sizeof registers};
    real_ptrace(PTRACE_GETREGSET, cpu->tid, (void *)NT_PRSTATUS, &all);
    unsigned source = word & 31;
    unsigned base = word >> 5 & 31;
    uint64_t value = source == 31 ? 0 : registers.regs[source];
    uint64_t address = base == 31 ? registers.sp : registers.regs[base];
    long pair = real_ptrace(PTRACE_PEEKDATA, cpu->tid, (void *)(address & ~7ul), NULL);
    memcpy((char *)&pair + address % 8, &value, 1u << (word >> 30));
    real_ptrace(PTRACE_POKEDATA, cpu->tid, (void *)(address & ~7ul), (void *)pair);
    registers.regs[word >> 16 & 31] = 0;
    real_ptrace(PTRACE_SETREGSET, cpu->tid, (void *)NT_PRSTATUS, &all);
}

void soft_cpu_enter(struct soft_cpu *cpu, uint64_t address)
{
    if (cpu->in_user_code)
        return;
    if (!cpu->synced) {
        put_sync(cpu);
        put_address(cpu, 0);
    }
    put(cpu, 0x04);
    put_address_with_context(cpu, address);
    put_timing(cpu);
    cpu->in_user_code = true;
}

void soft_cpu_executed(struct soft_cpu *cpu, uint64_t next, bool lie)
{
    uint32_t word = cpu->word;
    bool conditional = word >> 24 == 0x54 || (word >> 26 & 0x1f) == 0x0d;
    bool indirect = word >> 25 == 0x6b;
    bool barrier = (word | 0xf00) == 0xd5033fdf;
    cpu->cycles += CYCLES_A_STEP;
    if (word == SVC)
        put_exception(cpu, EXCEPTION_CALL, cpu->address + 4);
    else if (conditional)
        put_atom(cpu, (next != cpu->address + 4) != lie);
    else if (indirect || barrier || (word >> 26 & 0x1f) == 0x05)
        put_atom(cpu, true);
    if (!indirect && cpu->atom_count < ATOMS_A_PACKET)
        return;

    flush_atoms(cpu);
    if (indirect)
        put_address(cpu, next);
    put_timing(cpu);
    if (cpu->since_sync >= SYNC_PERIOD) {
        put_sync(cpu);
        put_address_with_context(cpu, next);
    }
}

void soft_cpu_overflow(struct soft_cpu *cpu, uint64_t address)
{
    cpu->atoms = cpu->atom_count = 0;
    put(cpu, 0x00);
    put(cpu, 0x05);
    cpu->synced = cpu->in_user_code = false;
    soft_cpu_enter(cpu, address);
}

/* The driver stops the unit, and starts it afresh when the thread comes back. */
void soft_cpu_stop(struct soft_cpu *cpu, uint64_t address)
{
    if (cpu->in_user_code)
        put_exception(cpu, EXCEPTION_IRQ, address);
    flush_frame(cpu);
    cpu->synced = false;
}
