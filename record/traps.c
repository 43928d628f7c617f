#include "record/traps.h"

#include "arch/code_traps.h"
#include "arch/traps.h"
#include "record/call.h"
#include "record/process.h"
#include "record/segment.h"
#include "record/signals.h"

static bool flip(struct thread *thread, bool on, bool only_lasting, struct error *err)
{
    const struct trap_switch *row;
    for (size_t i = 0; (row = native_trap_switch(&thread->process->tracer->cpu, i)); i++) {
        struct injected_call call = {
            .number = row->number,
            .args = {row->option, on ? row->on : row->off},
        };
        if ((row->survives_exec || !only_lasting) && (thread->execed || !row->only_at_exec) &&
            !tracee_call(&thread->tracee, &call, NULL, err))
            return error_wrap(err, "cannot switch the trapping of instructions");
    }
    return true;
}

bool traps_arm(struct thread *thread, struct error *err)
{
    thread->traps_armed = true;
    return flip(thread, true, false, err);
}

bool traps_disarm(struct thread *thread, struct error *err)
{
    if (thread->traps_armed && !flip(thread, false, false, err))
        return false;
    thread->traps_armed = false;
    return true;
}

bool traps_disarm_for_exec(struct thread *thread, struct error *err)
{
    return flip(thread, false, true, err);
}

bool traps_switched_by(const struct thread *thread, bool *off)
{
    const struct call *call = &thread->call;
    const struct trap_switch *row;
    for (size_t i = 0; (row = native_trap_switch(&thread->process->tracer->cpu, i)); i++) {
        if (call->number == row->number && call->args[0] == row->option) {
            *off = call->args[1] == row->off;
            return true;
        }
    }
    return false;
}

static bool repair(struct thread *thread, int number, struct error *err)
{
    return signals_repair(thread, number, thread->signal_mask & signal_bit(number), err);
}

static bool answer_denied_call(struct thread *thread, const siginfo_t *info, struct error *err)
{
    struct process *process = thread->process;
    struct tracee *tracee = &thread->tracee;
    int error = denials_error(&process->tracer->denials, (uint64_t)info->si_syscall);
    if (native_habits.forgets_calls)
        native_set_syscall_number(&tracee->registers, (uint64_t)info->si_syscall);
    native_set_syscall_result(&tracee->registers, -error);
    tracee->registers_changed = true;
    tracee->signal = 0;
    return process->phase != PROCESS_RECORDED ||
           (repair(thread, SIGSYS, err) && call_adopt_refused(thread, err));
}

bool traps_emulate(struct thread *thread, const siginfo_t *info, bool *emulated, struct error *err)
{
    struct process *process = thread->process;
    struct tracee *tracee = &thread->tracee;
    *emulated = info->si_signo == SIGSYS && info->si_code > 0 && info->si_errno == DENIAL_MARK;
    if (*emulated)
        return answer_denied_call(thread, info, err);
    bool by_switch = info->si_signo == SIGSEGV && info->si_code == SI_KERNEL && thread->traps_armed;
    if (!by_switch && (info->si_signo != code_trap_signal || info->si_code != code_trap_cause))
        return true;

    uint8_t code[NATIVE_MAX_INSTRUCTION];
    struct event event = {
        .kind = EVENT_INSTRUCTION,
        .time_ns = process->tracer->now_ns,
        .instruction.pc = native_pc(&tracee->registers),
    };
    size_t size = tracee_read_some(tracee->memory, event.instruction.pc, code, sizeof code);
    if (!code_trap_undo(code, size) && !thread->traps_armed)
        return true;
    *emulated = native_emulate(&process->tracer->cpu, (struct span){code, size}, &tracee->registers,
                               event.instruction.outputs);
    if (!*emulated)
        return true;
    tracee->registers_changed = true;
    tracee->signal = 0;
    segment_log(process, &event);
    thread_rest(thread);
    return repair(thread, info->si_signo, err);
}
