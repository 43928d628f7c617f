/* ETMv4 and ETE, decoded by OpenCSD. arch/trace.h has the contracts. */
#pragma once

#include "arch/trace.h"

MUST_CHECK bool etm_load(struct error *err);
size_t etm_find_sync(struct span packets, size_t from);
MUST_CHECK bool etm_decode(const struct trace_format *format, const struct trace_part *part,
                           struct trace_client *client, struct error *err);
void etm_count_packets(const struct trace_format *format, const struct trace_part *part,
                       struct packet_counts *counts);
