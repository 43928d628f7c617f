/*
 * CoreSight's formatter mixes the packets of several units in frames of 16 bytes. OpenCSD takes
 * them apart only on the way to its decoders, too late to split one unit's work among cores.
 */
#pragma once

#include "model/bytes.h"

#define CORESIGHT_ID_COUNT 0x70

static inline bool coresight_id_is_valid(uint64_t id)
{
    return id > 0 && id < CORESIGHT_ID_COUNT;
}

/* All zero is a fresh one. */
struct coresight_splitter {
    uint8_t frame[16];
    size_t filled;
    uint8_t id;
    /* The packets of each unit, for the caller to take away between calls. */
    struct buffer packets[CORESIGHT_ID_COUNT];
};

/* Takes the next bytes of a buffer, in pieces of any even size. */
void coresight_split(struct coresight_splitter *splitter, struct span bytes);
void coresight_splitter_deinit(struct coresight_splitter *splitter);
