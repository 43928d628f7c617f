/* ETMv4 and ETE, decoded by OpenCSD. arch/trace.h has the contracts. */
#pragma once

#include "arch/trace.h"

MUST_CHECK bool etm_load(struct error *err);
size_t etm_find_sync(struct span packets, size_t from);
MUST_CHECK bool etm_decode(const struct trace_format *format, const struct trace_part *part,
                           struct trace_client *client, struct error *err);
void etm_count_packets(const struct trace_format *format, const struct trace_part *part,
                       struct packet_counts *counts);

/* Decodes one unit's packets a little at a time, and so reads code only just before it is needed.
 */
struct etm_stream;
MUST_CHECK bool etm_stream_open(const struct trace_format *format, struct span packets,
                                struct trace_client *client, struct etm_stream **out,
                                struct error *err);
void etm_stream_close(struct etm_stream **stream);
/* Decodes one more byte. False once the client has had everything. */
bool etm_stream_advance(struct etm_stream *stream);
