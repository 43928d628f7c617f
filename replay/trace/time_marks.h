/* The time stamps that a trace gives inside one segment, and the times between them. */
#pragma once

#include "model/vec.h"

struct time_mark {
    uint64_t steps;
    uint64_t time_ns;
    int32_t tid;   /* 0 for a mark that holds for all threads */
    bool measured; /* the trace covers the steps from here to the next mark */
};

/* In order of steps and of time, and never empty when read. */
typedef VEC(struct time_mark) time_marks;

struct marked_time {
    uint64_t time_ns;
    uint64_t resolution_ns; /* the distance between the marks around it */
    bool measured;
};

/* Raises its time to that of the mark before, if need be. False when memory runs out. */
MUST_CHECK bool time_marks_add(time_marks *marks, struct time_mark mark);
/* When the step after `steps` steps began. */
struct marked_time time_marks_at(const time_marks *marks, uint64_t steps);
/* The last number of steps whose time is no later than `time_ns`, or else the first. */
uint64_t time_marks_find(const time_marks *marks, uint64_t time_ns);
