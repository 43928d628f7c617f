/*
 * The few bytes that replay cannot know, such as the x87 instruction pointer that fnstenv stores.
 *
 * A byte stays doubtful for as long as it has the value that it was given. Where the value does not
 * matter it is a poison pattern, so that overwriting it by chance is unlikely, and copies show too.
 */
#pragma once

#include "model/bytes.h"
#include "model/map.h"

/* All zero is an empty set. */
struct doubts {
    struct map words;
};

uint8_t doubts_poison_at(vaddr address);
MUST_CHECK bool doubts_add(struct doubts *doubts, vaddr address, uint8_t value);
void doubts_clear(struct doubts *doubts);

static inline bool doubts_exist(const struct doubts *doubts)
{
    return doubts->words.count != 0;
}

/* Whether the byte at `index` is part of a copy of the poison. */
bool doubts_copied(const struct doubts *doubts, struct span bytes, size_t index);
/* Whether the byte at `index` is doubtful, in memory that holds `bytes` at `address`. */
bool doubts_cover(const struct doubts *doubts, vaddr address, struct span bytes, size_t index);
