/* At a stop: taking the thread out of the stub, and the stub's log into the recording. */
#include "record/call.h"
#include "record/process.h"
#include "record/segment.h"
#include "record/stub_state.h"
#include "record/syscall_notes.h"

static bool damaged(const struct process *process, struct error *err)
{
    return error_set(err, "process %d has overwritten the recorder's stub at %#x", process->pid,
                     STUB_CODE);
}

static bool read_stub(const struct process *process, vaddr address, void *out, size_t size,
                      struct error *err)
{
    return tracee_read(&process->memory, address, out, size) ||
           error_from_errno(err, "cannot read the stub of process %d", process->pid);
}

/* A program in a time namespace has a clock of its own. */
static uint64_t recording_time(const struct tracer *tracer, uint64_t monotonic_ns)
{
    return monotonic_ns ? min_u64(monotonic_ns - tracer->started_ns, tracer->now_ns) : 0;
}

static void log_syscall(struct process *process, vaddr pc, const struct stub_syscall *call)
{
    struct event event = {
        .kind = EVENT_SYSCALL,
        .time_ns = recording_time(process->tracer, call->started_ns),
        .syscall = {.number = call->number,
                    .pc = pc,
                    .result = call->result,
                    .duration_ns = call->duration_ns},
    };
    memcpy(event.syscall.args, call->args, sizeof call->args);
    segment_log(process, &event);
}

static bool log_item(struct process *process, const struct stub_item *item, struct span bytes)
{
    struct event_sink sink = segment_sink(process);
    switch (item->kind) {
    case ITEM_SYSCALL:
        if (bytes.size != sizeof(struct stub_syscall))
            return false;
        log_syscall(process, item->address, (const struct stub_syscall *)bytes.data);
        return true;
    case ITEM_INSTRUCTION:
        segment_log(process,
                    &(struct event){.kind = EVENT_INSTRUCTION, .instruction.pc = item->address});
        return true;
    case ITEM_WRITE:
        segment_log(process, &(struct event){.kind = EVENT_WRITE, .write = {item->address, bytes}});
        return true;
    case ITEM_ARGUMENT:
        segment_log(process,
                    &(struct event){.kind = EVENT_NOTE,
                                    .note = {NOTE_ARGUMENT, (uint32_t)item->address, bytes}});
        return true;
    case ITEM_SIGNAL_MASK:
        process->holder->signal_mask = item->address;
        return true;
    case ITEM_OUTPUT:
        syscall_note_text((uint32_t)item->address, bytes, &sink);
        return true;
    }
    return false;
}

static bool drain(struct process *process, uint32_t used, struct error *err)
{
    static uint64_t copy[STUB_LOG_BYTES / sizeof(uint64_t)];
    if (!used)
        return true;
    if (used > sizeof copy)
        return damaged(process, err);
    if (!read_stub(process, STUB_LOG, copy, used, err))
        return false;

    for (struct cursor items = cursor_over((struct span){(const uint8_t *)copy, used});
         items.left;) {
        const struct stub_item *item = (const void *)cursor_take(&items, sizeof *item);
        const uint8_t *bytes = item ? cursor_take(&items, stub_padded(item->size)) : NULL;
        if (!bytes || !log_item(process, item, (struct span){bytes, item->size}))
            return damaged(process, err);
    }
    return stub_write_area(process, offsetof(struct stub_area, used), &(uint32_t){0},
                           sizeof(uint32_t), err);
}

static const struct stub_site *site_of_slot(const struct stub *stub, vaddr address)
{
    VEC_EACH (site, &stub->sites)
        if (address - site->slot < STUB_SLOT_BYTES)
            return site;
    return NULL;
}

/* The site whose first of two patches is at `pc`. Other code may have replaced it since. */
static const struct stub_site *site_of_hop(const struct process *process, vaddr pc)
{
    VEC_EACH (site, &process->stub->sites) {
        const struct stub_patch *hop = &site->patches[0];
        uint8_t bytes[sizeof hop->bytes];
        if (hop->address == pc && site->patches[1].size &&
            tracee_read(&process->memory, pc, bytes, hop->size) &&
            memcmp(bytes, hop->bytes, hop->size) == 0)
            return site;
    }
    return NULL;
}

static bool settle(struct thread *thread, struct stub_debt debt, uint64_t started_ns,
                   struct error *err)
{
    struct process *process = thread->process;
    if (debt.kind == STUB_OWES_INSTRUCTION) {
        segment_log(process, &(struct event){.kind = EVENT_INSTRUCTION, .instruction.pc = debt.pc});
        segment_log_memory(process, debt.written);
    }
    if (debt.kind == STUB_HAS_LOGGED_SYSCALL)
        thread_rest(thread);
    if (debt.kind != STUB_OWES_SYSCALL)
        return true;

    /* It has slept after all, as the opening of a FIFO can. Its next try is the tracer's. */
    if (restart_is_asked(native_syscall_result(&thread->tracee.registers)))
        stub_pass_next_call(process);
    const struct tracer *tracer = process->tracer;
    return call_adopt(thread, started_ns ? recording_time(tracer, started_ns) : tracer->now_ns,
                      err);
}

bool stub_stopped(struct thread *thread, struct error *err)
{
    struct process *process = thread->process;
    struct native_registers *registers = &thread->tracee.registers;
    if (!process->stub)
        return true;

    vaddr pc = native_pc(registers);
    bool inside = range_contains((struct range){STUB_CODE, STUB_RULES}, pc);
    union stub_page page;
    if (!read_stub(process, STUB_AREA, &page,
                   inside ? sizeof page : offsetof(struct stub_area, descriptors), err))
        return false;

    const struct stub_site *site =
        site_of_slot(process->stub, inside ? stub_current_slot(&page, registers) : pc);
    if (inside && !site)
        return damaged(process, err);
    if (!site)
        site = site_of_hop(process, pc);
    struct stub_debt debt = {.kind = STUB_OWES_NOTHING};
    if (site) {
        debt = stub_unwind(site, &page, registers);
        /* At once: if it were killed with its old registers, we would log the same call again. */
        if (!native_registers_set(thread->tracee.tid, registers))
            return error_from_errno(err, "cannot move thread %d out of the stub",
                                    thread->tracee.tid);
    }
    process->stub->switches.skip_next = page.area.switches.skip_next;
    /* It may have used up that wish, and been stopped on its way to the call. */
    if (thread->postponed && !thread->tracee.in_syscall)
        stub_pass_next_call(process);
    return drain(process, page.area.used, err) && settle(thread, debt, page.area.started_ns, err);
}
