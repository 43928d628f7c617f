#include "arch/x86_64/pt/decoder.h"
#include "arch/x86_64/pt/reader.h"

#include <stdlib.h>

struct pt_follower {
    struct trace_follower follower;
    struct pt_reader reader;
    bool running;
    bool lost;
};

static struct pt_follower *pt_follower(struct trace_follower *follower)
{
    return CONTAINER_OF(follower, struct pt_follower, follower);
}

static void destroy(struct trace_follower *follower)
{
    pt_reader_deinit(&pt_follower(follower)->reader);
    free(pt_follower(follower));
}

static void publish_time(struct pt_follower *self)
{
    self->follower.ticks = self->reader.ticks;
    self->follower.cycles += self->reader.cycles;
    self->reader.cycles = 0;
}

/* Takes events until one of this type has been taken, or a branch is next. */
static bool take_events_through(struct pt_follower *self, int type)
{
    for (const struct pt_event *event; !self->lost && (event = pt_reader_event(&self->reader));) {
        self->lost = event->type == ptev_overflow || event->type == ptev_stop;
        if (self->lost)
            break;
        pt_reader_take_event(&self->reader);
        if (event->type == ptev_enabled || event->type == ptev_disabled ||
            event->type == ptev_async_disabled)
            self->running = event->type == ptev_enabled;
        if ((int)event->type == type)
            return true;
    }
    return false;
}

static enum trace_answer branch(struct trace_follower *follower, bool conditional, vaddr *target)
{
    const int no_type = -1;
    struct pt_follower *self = pt_follower(follower);
    take_events_through(self, no_type);
    enum pt_answer answer = PT_OTHER;
    if (!self->lost)
        answer =
            conditional ? pt_reader_taken(&self->reader) : pt_reader_target(&self->reader, target);
    if (answer == PT_OTHER) {
        if (self->lost || pt_reader_failed(&self->reader))
            return TRACE_LOST;
        return pt_reader_ended(&self->reader) ? TRACE_ENDED : TRACE_OTHER_KIND;
    }
    publish_time(self);
    if (conditional)
        return answer == PT_YES ? TRACE_TAKEN : TRACE_NOT_TAKEN;
    return answer == PT_YES ? TRACE_TARGET : TRACE_LOST;
}

static void leave(struct trace_follower *follower)
{
    if (take_events_through(pt_follower(follower), ptev_disabled))
        publish_time(pt_follower(follower));
}

static void resume(struct trace_follower *follower)
{
    struct pt_follower *self = pt_follower(follower);
    if (self->running || take_events_through(self, ptev_enabled))
        publish_time(self);
}

/* What comes before `begin` is there only for its sync point, and may have overflowed. */
static void skip_lead_in(struct pt_follower *self, size_t begin)
{
    struct pt_reader *reader = &self->reader;
    while (reader->status >= 0 && !pt_reader_ended(reader)) {
        vaddr target;
        const struct pt_event *event = pt_reader_event(reader);
        if (event) {
            pt_reader_take_event(reader);
            self->running = event->type == ptev_enabled && reader->offset > begin;
            self->lost = event->type == ptev_overflow && reader->offset > begin;
        } else if (reader->offset > begin) {
            self->lost = true;
        } else if (pt_reader_taken(reader) == PT_OTHER &&
                   pt_reader_target(reader, &target) == PT_OTHER) {
            self->lost = !pt_reader_ended(reader);
        }
        if (self->running || self->lost)
            break;
    }
    reader->cycles = 0;
}

bool pt_follow(const struct trace_format *format, struct span packets, size_t begin,
               struct trace_follower **out, struct error *err)
{
    static const struct trace_follower_ops ops = {destroy, branch, leave, resume};
    struct pt_follower *self = calloc(1, sizeof *self);
    if (!self)
        return error_no_memory(err);
    if (!pt_reader_init(&self->reader, &format->pt, packets, err)) {
        free(self);
        return false;
    }
    vaddr ip;
    self->follower.ops = &ops;
    self->lost = !pt_reader_sync(&self->reader, &ip);
    skip_lead_in(self, begin);
    *out = &self->follower;
    return true;
}
