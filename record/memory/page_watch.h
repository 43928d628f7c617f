/*
 * Finding the pages of one address space that were written, by whichever tracker. Ranges that the
 * tracker cannot handle are hashed.
 */
#pragma once

#include "record/dirty_tracker.h"
#include "record/memory/hot_pages.h"
#include "record/memory/page_hashes.h"
#include "record/memory/pagemap.h"

struct page_watch {
    enum dirty_tracker tracker;
    struct pagemap pagemap;
    int control_fd;       /* the userfaultfd, /proc/PID/clear_refs, or -1 */
    mapping_list tracked; /* only `range` and `shared` count in these two */
    mapping_list hashed;
    struct page_hashes hashes;
    struct hot_pages hot;
};

/* With `thread` NULL, watches our own memory. Needs page_watch_deinit even after a failure. */
MUST_CHECK bool page_watch_init(struct page_watch *watch, enum dirty_tracker tracker,
                                struct tracee *thread, struct error *err);
void page_watch_deinit(struct page_watch *watch);

/* False in these three means that memory ran out. */

/* Pages that exist already may count as written. Adding a range again does no harm. */
MUST_CHECK bool page_watch_add(struct page_watch *watch, struct range range, bool shared);
/* The range is gone, or was replaced. Its hashes are the caller's to forget. */
MUST_CHECK bool page_watch_remove(struct page_watch *watch, struct range range);
/* Watches the copies of what `parent` watches, which has just been collected. */
MUST_CHECK bool page_watch_inherit(struct page_watch *watch, const struct page_watch *parent);

/* Adds the pages written since they were last collected to `out`, and perhaps some hot ones. */
MUST_CHECK bool page_watch_collect(struct page_watch *watch, const struct tracee_memory *memory,
                                   bool shared_only, struct page_set *out, struct error *err);
