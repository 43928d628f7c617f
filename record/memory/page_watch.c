#include "record/memory/page_watch.h"

#include "model/scope.h"
#include "record/memory/proc_maps.h"
#include "record/memory/write_protect.h"

#include <fcntl.h>

/*
 * A written page of a shared mapping can leave the page tables, and take the evidence along. Up to
 * these sizes, we pay for looking at pages that are not resident as well.
 */
#define SHARED_PROTECT_ALL_BYTES (UINT64_C(16) << 30)
#define SHARED_HASH_ALL_BYTES (UINT64_C(4) << 20)

bool page_watch_init(struct page_watch *watch, enum dirty_tracker tracker, struct tracee *thread,
                     struct error *err)
{
    pid_t pid = thread ? thread->tid : getpid();
    *watch = (struct page_watch){.tracker = tracker, .control_fd = -1};
    if (!pagemap_open(&watch->pagemap, pid, err))
        return false;
    if (tracker == DIRTY_UFFD && !watch->pagemap.can_scan)
        return error_set(err, "the kernel has no PAGEMAP_SCAN");
    if (tracker == DIRTY_UFFD)
        return write_protect_open(thread, &watch->control_fd, err);
    if (tracker == DIRTY_SOFT) {
        watch->control_fd = proc_open(pid, "clear_refs", O_WRONLY);
        if (watch->control_fd < 0)
            return error_from_errno(err, "cannot open /proc/%d/clear_refs", pid);
    }
    return true;
}

void page_watch_deinit(struct page_watch *watch)
{
    pagemap_close(&watch->pagemap);
    fd_close(&watch->control_fd);
    vec_deinit(&watch->tracked);
    vec_deinit(&watch->hashed);
    page_hashes_deinit(&watch->hashes);
    hot_pages_deinit(&watch->hot);
}

bool page_watch_add(struct page_watch *watch, struct range range, bool shared)
{
    /* Soft-dirty bits are cleared for a whole process only, which each turn cannot afford. */
    bool tracked = watch->tracker == DIRTY_UFFD ? write_protect_register(watch->control_fd, range)
                                                : watch->tracker == DIRTY_SOFT && !shared;
    struct mapping entry = {.range = range, .shared = shared, .name = ""};
    return mapping_list_map(tracked ? &watch->tracked : &watch->hashed, &entry);
}

bool page_watch_remove(struct page_watch *watch, struct range range)
{
    return mapping_list_unmap(&watch->tracked, range) && mapping_list_unmap(&watch->hashed, range);
}

bool page_watch_inherit(struct page_watch *watch, const struct page_watch *parent)
{
    if (!mapping_list_copy(&watch->hashed, &parent->hashed))
        return false;
    VEC_EACH (entry, &parent->tracked) {
        if (!page_watch_add(watch, entry->range, entry->shared))
            return false;
    }
    return page_hashes_copy(&watch->hashes, &parent->hashes);
}

static bool collect_tracked(struct page_watch *watch, const struct mapping *entry,
                            struct page_set *out, struct error *err)
{
    if (watch->tracker == DIRTY_SOFT)
        return pagemap_find(&watch->pagemap, PAGES_SOFT_DIRTY, entry->range, out, err);
    if (!entry->shared)
        return hot_pages_collect(&watch->hot, &watch->pagemap, entry->range, out, err);
    enum page_query query = range_size(entry->range) <= SHARED_PROTECT_ALL_BYTES
                                ? PAGES_WRITTEN
                                : PAGES_RESIDENT_WRITTEN;
    return pagemap_find(&watch->pagemap, query, entry->range, out, err);
}

static bool collect_hashed(struct page_watch *watch, const struct tracee_memory *memory,
                           const struct mapping *entry, struct page_set *out, struct error *err)
{
    if (entry->shared && range_size(entry->range) <= SHARED_HASH_ALL_BYTES)
        return page_hashes_update(&watch->hashes, memory, entry->range, out) ||
               error_no_memory(err);

    SCOPED(page_set_deinit) struct page_set existing = {0};
    SCOPED(vec_deinit) range_list runs = {0};
    if (!pagemap_find(&watch->pagemap, entry->shared ? PAGES_RESIDENT : PAGES_PRIVATE, entry->range,
                      &existing, err))
        return false;
    if (!page_set_runs(&existing, entry->range, &runs))
        return error_no_memory(err);
    VEC_EACH (run, &runs) {
        if (!page_hashes_update(&watch->hashes, memory, *run, out))
            return error_no_memory(err);
    }
    return true;
}

bool page_watch_collect(struct page_watch *watch, const struct tracee_memory *memory,
                        bool shared_only, struct page_set *out, struct error *err)
{
    if (!shared_only)
        hot_pages_begin_round(&watch->hot);
    VEC_EACH (entry, &watch->tracked) {
        if ((entry->shared || !shared_only) && !collect_tracked(watch, entry, out, err))
            return false;
    }
    VEC_EACH (entry, &watch->hashed) {
        if ((entry->shared || !shared_only) && !collect_hashed(watch, memory, entry, out, err))
            return false;
    }
    static const char clear_soft_dirty = '4';
    if (watch->tracker == DIRTY_SOFT && !shared_only &&
        write(watch->control_fd, &clear_soft_dirty, 1) != 1)
        return error_from_errno(err, "cannot clear the soft-dirty bits of process %d",
                                watch->pagemap.pid);
    return true;
}
