/*
 * Attaching interrupts the syscalls that threads wait in. Where the kernel forgets such a call
 * before the thread stops (see native_habits), these bring the thread to that call's exit, so that
 * it goes on waiting as if nothing had happened. Elsewhere they do nothing.
 */
#pragma once

#include "record/tracer.h"

/* After the thread is seized, and before it is interrupted. */
void forgotten_call_note(struct thread *thread);
/* At its first stop. */
void forgotten_call_recover(struct thread *thread);
