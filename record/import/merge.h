/* Interleaves decoded streams by their time stamps. Those without any follow one another. */
#pragma once

#include "record/import/decode_pool.h"
#include "record/import/flow_writer.h"

MUST_CHECK bool merge_streams(const struct trace_source *source, const struct decode_pool *pool,
                              struct flow_writer *writer, struct error *err);
