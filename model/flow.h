/* Control flow as a stream, the same from a replay and from a hardware trace. */
#pragma once

#include "model/position.h"

enum flow_kind {
    FLOW_RANGE,  /* instructions that ran one after another */
    FLOW_GAP,    /* an unknown number of instructions are missing */
    FLOW_TIME,   /* a time stamp for this position */
    FLOW_SIGNAL, /* a step that hands the thread a signal; a handler follows if `start` is not 0 */
    FLOW_RESUME, /* a step in which a blocked syscall returns */
};

/* What the last instruction of a range was. */
enum flow_ending {
    FLOW_ENDS_PLAIN,
    FLOW_ENDS_BRANCH, /* a conditional branch, taken or not */
    FLOW_ENDS_JUMP,
    FLOW_ENDS_INDIRECT_JUMP,
    FLOW_ENDS_CALL,
    FLOW_ENDS_INDIRECT_CALL,
    FLOW_ENDS_RETURN,
    FLOW_ENDS_SYSCALL,
};

struct flow_item {
    enum flow_kind kind;
    enum flow_ending ending;
    struct position position; /* before the item */
    int32_t tid;
    uint32_t count; /* of instructions; for FLOW_SIGNAL, the signal */
    vaddr start;
    vaddr end;        /* just past the last instruction */
    vaddr sp;         /* the stack pointer at `start`, or 0 where unknown */
    uint64_t time_ns; /* FLOW_TIME */
};

/* Gets items in time order. Returns false to end the stream early, which is no error. */
typedef bool flow_consumer(void *context, const struct flow_item *items, size_t count);
