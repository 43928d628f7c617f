#include "record/transfer.h"

#include "arch/traps.h"
#include "model/scope.h"
#include "record/process.h"
#include "record/signals.h"

#include <sys/socket.h>
#include <sys/syscall.h>

enum {
    DESCRIPTOR_ARG,
    BUFFER_ARG,
    SIZE_ARG,
    FLAGS_ARG
};

/* On other sockets a short result is a whole message. */
static bool is_stream_socket(pid_t pid, int descriptor)
{
    SCOPED(fd_close) int process = (int)syscall(SYS_pidfd_open, pid, 0);
    SCOPED(fd_close) int copy = (int)syscall(SYS_pidfd_getfd, process, descriptor, 0);
    int type = 0;
    socklen_t size = sizeof type;
    return getsockopt(copy, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type == SOCK_STREAM;
}

static bool waits_for_all(const struct thread *thread)
{
    const struct call *call = &thread->call;
    if (call->id != SYSCALL_RECVFROM)
        return call->id == SYSCALL_WRITE || call->id == SYSCALL_SENDTO;
    return (call->args[FLAGS_ARG] & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL &&
           is_stream_socket(thread->group, (int)call->args[DESCRIPTOR_ARG]);
}

/* The signals that wait for the thread, if it ignores them all. */
static uint64_t needless_signals(const struct thread *thread)
{
    struct procfs_status status;
    if (!procfs_status(thread->tracee.tid, &status))
        return 0;
    uint64_t pending = status.pending_signals & ~status.blocked_signals;
    return pending & ~signals_ignored(&status) ? 0 : pending;
}

static void skip_bytes(const struct call *call, struct native_registers *registers, uint64_t count)
{
    native_set_syscall_arg(registers, BUFFER_ARG, call->kernel_args[BUFFER_ARG] + count);
    native_set_syscall_arg(registers, SIZE_ARG, call->kernel_args[SIZE_ARG] - count);
}

static bool send_rest(struct thread *thread, struct error *err)
{
    struct call *call = &thread->call;
    struct native_registers registers = call->entered;
    skip_bytes(call, &registers, call->transferred);
    bool ok = tracee_reenter(&thread->tracee, call->entry_stop, &registers, err);
    signals_set_mask(thread, thread->signal_mask | call->held_signals);
    if (ok)
        thread_resume(thread);
    return ok;
}

static void join_tries(struct thread *thread, uint64_t total)
{
    struct call *call = &thread->call;
    skip_bytes(call, &thread->tracee.registers, 0);
    native_set_syscall_result(&thread->tracee.registers, (int64_t)total);
    thread->tracee.registers_changed = true;
    signals_set_mask(thread, thread->signal_mask);
    call->transferred = call->held_signals = 0;
}

bool transfer_review(struct thread *thread, bool *goes_on, struct error *err)
{
    struct call *call = &thread->call;
    *goes_on = false;
    if (thread->tracee.stop != TRACEE_AT_EXIT || !call->submitted || call->skipped)
        return true;

    int64_t result = native_syscall_result(&thread->tracee.registers);
    uint64_t total = call->transferred + (result > 0 ? (uint64_t)result : 0);
    bool cut_short = total && total < call->args[SIZE_ARG] &&
                     (result > 0 || restart_is_asked(result)) &&
                     thread->process->phase == PROCESS_RECORDED && waits_for_all(thread);
    uint64_t needless = cut_short ? needless_signals(thread) : 0;
    if (needless) {
        call->transferred = total;
        call->held_signals |= needless;
        *goes_on = true;
        return send_rest(thread, err);
    }
    if (call->transferred)
        join_tries(thread, total);
    return true;
}
