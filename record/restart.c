#include "record/restart.h"

#include "arch/arch.h"
#include "arch/traps.h"
#include "record/process.h"
#include "record/stub_state.h"

#include <errno.h>
#include <sys/syscall.h>

#define EPOLL_TIMEOUT_ARG 3
/* A call whose timeout begins anew at each try would never end among periodic signals. */
#define MAX_FULL_RETRIES 16

static enum syscall_id last_call(const struct thread *thread)
{
    const struct syscall_info *info =
        arch_host()->syscall_by_number(native_syscall_number(&thread->tracee.registers));
    return info ? info->id : SYSCALL_UNKNOWN;
}

static void set_result(struct thread *thread, int64_t result)
{
    native_set_syscall_result(&thread->tracee.registers, result);
    thread->tracee.registers_changed = true;
}

bool restart_fails_without_handler(const struct thread *thread)
{
    switch (last_call(thread)) {
    case SYSCALL_EPOLL_WAIT:
    case SYSCALL_EPOLL_PWAIT:
    case SYSCALL_EPOLL_PWAIT2:
    case SYSCALL_RT_SIGTIMEDWAIT:
    case SYSCALL_SEMOP:
    case SYSCALL_SEMTIMEDOP:
    case SYSCALL_FALLOCATE: /* on hugetlbfs, and on tmpfs in older kernels */
    /* These on a socket with a timeout. */
    case SYSCALL_READ:
    case SYSCALL_READV:
    case SYSCALL_WRITE:
    case SYSCALL_WRITEV:
    case SYSCALL_ACCEPT:
    case SYSCALL_ACCEPT4:
    case SYSCALL_RECVFROM:
    case SYSCALL_RECVMSG:
    case SYSCALL_RECVMMSG:
    case SYSCALL_SENDTO:
    case SYSCALL_SENDMSG:
        return true;
    default:
        return false;
    }
}

bool restart_can_shorten(enum syscall_id id)
{
    return id == SYSCALL_EPOLL_WAIT || id == SYSCALL_EPOLL_PWAIT;
}

/* The tracer interrupts the stub's calls, and a file system such as FUSE may give up on one. */
static bool may_be_retried(const struct thread *thread)
{
    uint64_t number = native_syscall_number(&thread->tracee.registers);
    return restart_fails_without_handler(thread) ||
           (stub_rules_cover(number) && last_call(thread) != SYSCALL_CLOSE);
}

void restart_hide_interruption(struct thread *thread)
{
    struct call *call = &thread->call;
    enum syscall_id id = last_call(thread);
    if (native_syscall_result(&thread->tracee.registers) == RESTART_UNLESS_HANDLED)
        return;
    if (native_syscall_result(&thread->tracee.registers) != -EINTR || call->skipped ||
        thread->process->own_filter || !may_be_retried(thread) ||
        (call->retries >= MAX_FULL_RETRIES && !restart_can_shorten(id))) {
        call->retries = 0;
        return;
    }
    if (call->retries++ == 0)
        call->first_started_ns = call->started_ns;
    set_result(thread, RESTART_UNLESS_HANDLED);
}

void restart_shorten_timeout(struct thread *thread)
{
    struct call *call = &thread->call;
    int timeout_ms = (int)call->args[EPOLL_TIMEOUT_ARG];
    if (!call->retries || timeout_ms <= 0 || !restart_can_shorten(call->id))
        return;
    uint64_t waited_ms = (call->started_ns - call->first_started_ns) / NS_PER_MS;
    call->kernel_args[EPOLL_TIMEOUT_ARG] =
        (uint64_t)timeout_ms - min_u64(waited_ms, (uint64_t)timeout_ms);
}

void restart_poll_afresh(struct thread *thread)
{
    struct native_registers *registers = &thread->tracee.registers;
    if (native_syscall_result(registers) != RESTART_BY_CONTINUING)
        return;
    const struct syscall_info *continued = thread->call.outputs.info;
    if (last_call(thread) == SYSCALL_RESTART_SYSCALL && continued && continued->id == SYSCALL_POLL)
        native_set_syscall_number(registers, thread->call.continued_number);
    if (last_call(thread) == SYSCALL_POLL)
        set_result(thread, RESTART_UNLESS_HANDLED);
}

bool restart_rewind_view(struct thread *thread)
{
    uint64_t number = native_syscall_number(&thread->view);
    int64_t result = native_syscall_result(&thread->view);
    if (!restart_is_asked(result) || !arch_host()->syscall_by_number(number))
        return false;
    native_rewind_syscall(&thread->view,
                          result == RESTART_BY_CONTINUING ? SYS_restart_syscall : number);
    thread->saved_stale = true;
    return true;
}
