/* GDB's agent expressions: the bytecode in which breakpoint conditions arrive. */
#pragma once

#include "model/view.h"

/* Runs untrusted bytecode for a bounded time. Register numbers count the rows of the architecture's
 * table that exist with the view's features. False if it cannot be evaluated. */
MUST_CHECK bool agent_expression_evaluate(struct span code, struct view *view, int32_t tid,
                                          uint64_t *result);
