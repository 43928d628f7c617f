/* Pages in a volume: whole, or as the words that differ from an earlier page. */
#pragma once

#include "model/format/volume.h"

/* A page that is not stored has no hash. One that is all zeros has a hash, and no location. */
struct stored_page {
    location at;
    uint64_t hash;
};

bool page_is_zero(const void *page);
/* Checks the content against its hash. */
MUST_CHECK bool page_read(struct volume *volume, struct stored_page page, void *out,
                          struct error *err);

/* Remembers pages that keep changing, in a bounded amount of memory. */
struct page_writer;

MUST_CHECK bool page_writer_create(struct page_writer **out, struct error *err);
void page_writer_destroy(struct page_writer **writer);
/* Everything from now on goes to a new volume, which cannot refer to the last. */
void page_writer_begin_volume(struct page_writer *writer, struct volume_writer *volume);
/* Fills in page->at. `previous_hash` is that of what the same address held before, or 0. */
MUST_CHECK bool page_writer_put(struct page_writer *writer, const void *content,
                                uint64_t previous_hash, struct stored_page *page,
                                struct error *err);
