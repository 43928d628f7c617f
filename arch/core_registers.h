/* A thread's registers as Linux writes them into a core file. */
#pragma once

#include "model/arch.h"

#define CORE_REGISTER_SETS_MAX 3

struct core_register_set {
    const char *owner; /* of its note */
    uint32_t type;
    size_t size;
    uint8_t bytes[2688];
};

/* The first set is the part of NT_PRSTATUS that holds registers. Returns how many there are: 0 for
 * an architecture of which no core can be written. */
size_t core_register_sets(const struct arch *arch, uint32_t features,
                          const struct registers *registers,
                          struct core_register_set out[CORE_REGISTER_SETS_MAX]);
