#include "record/forgotten_call.h"

#include "arch/arch.h"
#include "arch/traps.h"
#include "model/scope.h"
#include "record/process.h"
#include "record/procfs.h"
#include "record/restart.h"

#include <errno.h>
#include <sys/ptrace.h>

/* False for a thread that runs, or is in no syscall. */
static bool read_call(pid_t tid, struct shown_call *out)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!procfs_read(tid, "syscall", &text))
        return false;
    uint64_t words[sizeof *out / sizeof(uint64_t)];
    char *next = (char *)text.data;
    for (size_t i = 0; i < COUNT_OF(words); i++) {
        const char *word = next;
        words[i] = strtoull(word, &next, 0);
        if (next == word)
            return false;
    }
    memcpy(out, words, sizeof *out);
    return true;
}

void forgotten_call_note(struct thread *thread)
{
    struct procfs_status status;
    if (native_habits.forgets_calls && procfs_status(thread->tracee.tid, &status) &&
        read_call(thread->tracee.tid, &thread->seen_call))
        thread->seen_sleeps = status.sleeps;
}

/* Whether it has just left the call that it was seen waiting in, and not a later one. */
static bool left_seen_call(const struct thread *thread)
{
    const struct native_registers *registers = &thread->tracee.registers;
    const struct shown_call *call = &thread->seen_call;
    bool same = native_pc(registers) == call->pc && native_sp(registers) == call->sp &&
                native_syscall_register(registers) == call->number;
    for (size_t i = 1; i < SYSCALL_ARG_COUNT; i++)
        same &= native_syscall_arg(registers, i) == call->args[i];
    struct procfs_status status;
    return same && procfs_status(thread->tracee.tid, &status) &&
           status.sleeps <= thread->seen_sleeps + 1; /* this stop counts as one */
}

/* No handler has run since the thread was seen waiting there, so the EINTR is our doing. It has
 * taken the place of the first argument. */
static void rewind_if_failed(struct thread *thread)
{
    struct tracee *tracee = &thread->tracee;
    struct native_registers *registers = &tracee->registers;
    if (native_syscall_result(registers) != -EINTR || tracee->stop != TRACEE_AT_TRAP ||
        tracee->signal || !left_seen_call(thread))
        return;
    native_set_syscall_number(registers, thread->seen_call.number);
    if (!restart_fails_without_handler(thread)) {
        native_set_syscall_number(registers, NATIVE_NO_SYSCALL);
        return;
    }
    native_set_syscall_arg(registers, 0, thread->seen_call.args[0]);
    native_rewind_syscall(registers, thread->seen_call.number);
    tracee->registers_changed = true;
}

static bool may_wait(uint64_t number)
{
    const struct syscall_info *info = arch_host()->syscall_by_number(number);
    return info && (info->commands || (info->traits & SYSCALL_MAY_BLOCK) ||
                    info->id == SYSCALL_RESTART_SYSCALL);
}

void forgotten_call_recover(struct thread *thread)
{
    struct tracee *tracee = &thread->tracee;
    struct error ignored;
    if (!native_habits.forgets_calls ||
        (tracee->memory->fd < 0 && !tracee_memory_open(tracee->memory, tracee->tid, &ignored)))
        return;
    rewind_if_failed(thread);
    uint64_t number = native_syscall_register(&tracee->registers);
    bool suspended = tracee->stop == TRACEE_AT_TRAP && tracee->signal;
    if (!may_wait(number) || !tracee_may_be_rewound(tracee) || !tracee_try_call(tracee, &ignored))
        return;

    /* It may have gone on through restart_syscall, which does not tell what it stands for. */
    native_set_syscall_number(&tracee->registers, number);
    tracee->registers_changed = true;
    if (suspended) {
        ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
        tracee_resume(tracee, PTRACE_CONT);
        UNUSED bool lives = tracee_wait(tracee, &ignored);
    }
}
