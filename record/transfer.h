/* Under ptrace even an ignored signal wakes a thread, so a blocking write would return with only a
 * part of its bytes written. The rest follows before the program or the log learns of it. */
#pragma once

#include "record/tracer.h"

/* For each stop. Sets *goes_on if the thread is back in its call, and the stop is to be forgotten.
 */
MUST_CHECK bool transfer_review(struct thread *thread, bool *goes_on, struct error *err);
