/* Instructions whose outcome replay cannot compute are made to trap, and the tracer performs them.
 */
#pragma once

#include "record/tracer.h"

#include <signal.h>

MUST_CHECK bool traps_arm(struct thread *thread, struct error *err);
MUST_CHECK bool traps_disarm(struct thread *thread, struct error *err);
/* A program that we cannot record could not be freed of them after its exec. */
MUST_CHECK bool traps_disarm_for_exec(struct thread *thread, struct error *err);
/* Whether the program's own call would flip one of our switches, and whether to off. */
bool traps_switched_by(const struct thread *thread, bool *off);

/* If the signal is one of our traps: drops it, performs and logs the instruction, and leaves the
 * thread at rest after it. */
MUST_CHECK bool traps_emulate(struct thread *thread, const siginfo_t *info, bool *emulated,
                              struct error *err);
