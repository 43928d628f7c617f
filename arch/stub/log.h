/* Appending to the stub's log. */
#pragma once

#include "arch/stub/inside.h"

/* Each of these appends an item at `end`, and returns the new end. */

static inline uint8_t *put_header(uint8_t *end, enum stub_item_kind kind, vaddr address,
                                  size_t size)
{
    *(struct stub_item *)end = (struct stub_item){kind, (uint32_t)size, address};
    return end + sizeof(struct stub_item) + stub_padded(size);
}

static inline uint8_t *put_bytes(uint8_t *end, enum stub_item_kind kind, vaddr address, vaddr from,
                                 size_t size)
{
    stub_copy(end + sizeof(struct stub_item), pointer_to(from), size);
    return put_header(end, kind, address, size);
}

static inline uint8_t *log_end(void)
{
    return pointer_to(STUB_LOG + stub_area()->used);
}

static inline void commit(const uint8_t *end)
{
    uint64_t progress = (uint64_t)STUB_LOGGED << 32 | ((vaddr)end - STUB_LOG);
    __atomic_store_n(&stub_area()->progress, progress, __ATOMIC_RELEASE);
}
