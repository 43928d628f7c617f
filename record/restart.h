/* Syscalls that a signal or the tracer has interrupted. */
#pragma once

#include "record/tracer.h"

/* Whether the thread's last call is one that any stop ends with EINTR. */
bool restart_fails_without_handler(const struct thread *thread);
/* Under ptrace even an ignored signal interrupts a call, and some fail with EINTR at any
 * interruption. For a thread on its way out of one, leaves that to a real handler. */
void restart_hide_interruption(struct thread *thread);
bool restart_can_shorten(enum syscall_id id);
/* At the entry of the next try, takes the time already waited off its timeout. */
void restart_shorten_timeout(struct thread *thread);
/* Where recording begins or ends: a continued poll would write to the wrong one of the program's
 * buffer and our scratch, so it begins afresh. */
void restart_poll_afresh(struct thread *thread);
/* Moves the thread's view to where it goes on if no handler runs. True if that changed it. */
bool restart_rewind_view(struct thread *thread);
