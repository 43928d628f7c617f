/* Batches of bytes that must wait their turn: in memory at first, then in an unnamed file. */
#pragma once

#include "model/bytes.h"
#include "model/error.h"
#include "model/vec.h"

#include <stdio.h>

/* All zero is an empty one. */
struct spool {
    VEC(struct range) batches; /* offsets; those past the memory's size are in the file */
    struct buffer memory;
    FILE *file;
};

void spool_deinit(struct spool *spool);
/* Whether the next batch would go to the file. */
bool spool_is_full(const struct spool *spool);
MUST_CHECK bool spool_add(struct spool *spool, struct span batch, struct error *err);
/* The result lives in the spool or in `spare`. */
MUST_CHECK bool spool_get(const struct spool *spool, size_t index, struct buffer *spare,
                          struct span *out, struct error *err);
