#include "cli/subject.h"

#include "cli/recordings.h"
#include "replay/timeline.h"

static bool create_target(struct subject *subject, unsigned jobs, struct error *err)
{
    struct timeline *timeline;
    if (!timeline_create(subject->recording, subject->process, jobs, &timeline, err))
        return false;
    subject->target = timeline_target(timeline);
    return true;
}

bool subject_init(struct subject *subject, const struct invocation *call, struct error *err)
{
    return recordings_open(call->recording, &subject->recording, err) &&
           recording_find_process(subject->recording, call->pid, &subject->process, err) &&
           create_target(subject, call->jobs, err);
}

void subject_deinit(struct subject *subject)
{
    target_destroy(&subject->target);
    recording_close(&subject->recording);
}

struct where subject_at(const struct subject *subject, const struct invocation *call)
{
    if (call->at.given)
        return call->at.where;
    bool killed = subject->process->end.kind == PROCESS_KILLED;
    return (struct where){.kind = killed ? WHERE_END : WHERE_START};
}

bool subject_init_at(struct subject *subject, const struct invocation *call, struct error *err)
{
    return subject_init(subject, call, err) &&
           subject->target->ops->seek(subject->target, subject_at(subject, call), err);
}
