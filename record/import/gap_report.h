/* Tells the user why an import has gaps, and what would close them. */
#pragma once

#include "record/import/source.h"

/* All zero is empty. */
struct gap_report {
    struct {
        uint64_t count;
        vaddr first;
        const char *file; /* that holds `first`, or NULL */
    } causes[GAP_CAUSE_COUNT];
    bool in_kernel;
    bool without_thread;
};

/* `era` is NULL where the thread is unknown. */
void gap_report_add(struct gap_report *report, const struct flow_item *gap, const struct era *era);
/* These two add warnings to the source. */
void gap_report_missing_files(struct trace_source *source, const struct traced_process *process);
void gap_report_causes(struct trace_source *source, const struct gap_report *report);
