/* What a reading command is about: one process of a recording, and a cursor in its run. */
#pragma once

#include "cli/command.h"
#include "model/target.h"

struct subject {
    struct recording *recording;
    const struct process_info *process;
    struct target *target; /* of whichever kind the recording calls for */
};

/* Follows DIR, --pid and -j, and warns of a recording that was cut short. The cursor is at the
 * start. *subject begins as all zero, and wants subject_deinit whatever the result. */
MUST_CHECK bool subject_init(struct subject *subject, const struct invocation *call,
                             struct error *err);
void subject_deinit(struct subject *subject);

/* What --at means: where it says, else the end if a signal killed the process, else the start. */
struct where subject_at(const struct subject *subject, const struct invocation *call);
/* subject_init, and then the cursor goes there. */
MUST_CHECK bool subject_init_at(struct subject *subject, const struct invocation *call,
                                struct error *err);
