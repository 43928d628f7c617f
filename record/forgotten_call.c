#include "record/forgotten_call.h"

#include "arch/arch.h"
#include "arch/traps.h"
#include "model/scope.h"
#include "record/process.h"
#include "record/procfs.h"
#include "record/restart.h"

#include <errno.h>
#include <sys/ptrace.h>

struct shown_call {
    uint64_t number;
    uint64_t args[SYSCALL_ARG_COUNT];
    vaddr sp;
    vaddr pc;
};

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
    struct shown_call call;
    if (native_habits.forgets_calls && read_call(thread->tracee.tid, &call))
        thread->call.pc = call.pc;
}

/* No handler has run since the thread was seen waiting there, so the EINTR is our doing. The kernel
 * shows its copy of the first argument only for a thread that has a syscall number. */
static void rewind_if_failed(struct thread *thread)
{
    struct tracee *tracee = &thread->tracee;
    struct native_registers *registers = &tracee->registers;
    if (native_pc(registers) != thread->call.pc || native_syscall_result(registers) != -EINTR ||
        tracee->stop != TRACEE_AT_TRAP || tracee->signal)
        return;
    struct shown_call call;
    native_set_syscall_number(registers, native_syscall_register(registers));
    if (!restart_fails_without_handler(thread) || !native_registers_set(tracee->tid, registers) ||
        !read_call(tracee->tid, &call)) {
        native_set_syscall_number(registers, NATIVE_NO_SYSCALL);
    } else {
        native_set_syscall_arg(registers, 0, call.args[0]);
        native_rewind_syscall(registers, native_syscall_register(registers));
    }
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
