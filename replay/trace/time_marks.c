#include "replay/trace/time_marks.h"

bool time_marks_add(time_marks *marks, struct time_mark mark)
{
    if (marks->count)
        mark.time_ns = max_u64(mark.time_ns, marks->items[marks->count - 1].time_ns);
    return VEC_PUSH(marks, mark);
}

static const struct time_mark *last_mark_up_to(const time_marks *marks, uint64_t steps)
{
    size_t low = 0;
    size_t high = marks->count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (marks->items[middle].steps <= steps)
            low = middle;
        else
            high = middle;
    }
    return &marks->items[low];
}

struct marked_time time_marks_at(const time_marks *marks, uint64_t steps)
{
    const struct time_mark *before = last_mark_up_to(marks, steps);
    const struct time_mark *last = &marks->items[marks->count - 1];
    struct marked_time result = {before->time_ns, 0, before->measured};
    if (before == last || steps < before->steps)
        return result;
    const struct time_mark *after = before + 1;
    result.time_ns += (uint64_t)((unsigned __int128)(after->time_ns - before->time_ns) *
                                 (steps - before->steps) / (after->steps - before->steps));
    /* Where cores ran at once, another's marks say nothing about this one. */
    while (after < last && before->tid && after->tid && after->tid != before->tid)
        after++;
    result.resolution_ns = after->time_ns - before->time_ns;
    return result;
}

uint64_t time_marks_find(const time_marks *marks, uint64_t time_ns)
{
    uint64_t low = marks->items[0].steps;
    uint64_t high = marks->items[marks->count - 1].steps + 1;
    while (high - low > 1) {
        uint64_t middle = low + (high - low) / 2;
        if (time_marks_at(marks, middle).time_ns <= time_ns)
            low = middle;
        else
            high = middle;
    }
    return low;
}
