/*
 * What an outside process writes while the program waits is captured. What it writes while the
 * program runs cannot be placed: it earns a warning and goes into the next snapshot, so that replay
 * reports a divergence and shows no stale value.
 */
#include "record/memory/space.h"

#include "model/scope.h"
#include "record/memory/proc_maps.h"
#include "record/procfs.h"

#include <dirent.h>

/* How much of a mapping is hashed whenever the process waits, and at each snapshot. */
#define WATCHED_ALWAYS_BYTES (UINT64_C(256) << 10)
#define WATCHED_BYTES (UINT64_C(8) << 20)
#define FIRST_SCAN_NS (50 * NS_PER_MS)

static void warn(struct memory_pool *pool, struct backing *backing, const char *what)
{
    if (!backing->warned)
        pool_warn(pool, "%s is mapped by the program, and %s; replay diverges where that matters",
                  backing->name, what);
    backing->warned = true;
}

/* The part of a mapping to hash, given the most that may be. */
static struct range watched_part(const struct address_space *space, const struct mapping *mapping,
                                 uint64_t limit)
{
    const struct backing *backing =
        mapping->object & IS_VIEW ? space_backing(space, mapping) : NULL;
    if (!backing || !backing->reachable || backing->is_device)
        return (struct range){0};
    struct range reachable = layout_reachable(space, mapping);
    /* A file that nobody has mapped shared changes only by calls that stamp it. */
    bool stamped = !mapping->shared && !backing->mapped_writable;
    return range_size(reachable) > limit || stamped ? (struct range){0} : reachable;
}

void outsiders_mapped(struct address_space *space, const struct mapping *mapping)
{
    struct backing *backing = space_backing(space, mapping);
    if (backing->is_device)
        warn(space->pool, backing, "is a device, whose memory can change at any time");
    else if (mapping->shared && backing->mapped_writable && backing->older)
        warn(space->pool, backing, "is shared memory that a process outside may write as well");
    struct range part = watched_part(space, mapping, WATCHED_BYTES);
    pool_check(space->pool, page_hashes_update(&space->exposed, space->memory, part, NULL));

    /* Until they are first protected, all its pages would pass for written by the program. */
    SCOPED(page_set_deinit) struct page_set unprotected = {0};
    struct error err;
    if (space->watch.tracker == DIRTY_UFFD && mapping->shared &&
        !pagemap_find(&space->watch.pagemap, PAGES_WRITTEN, part, &unprotected, &err))
        pool_fail(space->pool, &err);
}

/* Neither a stamp nor a hash would tell of an outsider's write, and anyone could open it. */
static bool escapes_watching(const struct address_space *space, const struct mapping *mapping,
                             const struct backing *backing)
{
    struct stat status;
    return mapping->shared && backing->mapped_writable &&
           range_size(layout_reachable(space, mapping)) > WATCHED_BYTES &&
           fstat(backing->fd, &status) == 0 && status.st_nlink > 0;
}

void outsiders_check_file(struct memory_pool *pool, struct backing *backing)
{
    uint64_t old_size = backing->size;
    if (!backing_refresh(backing) || (backing->mapped_writable && backing->size == old_size))
        return;
    warn(pool, backing, "changed by means that were not recorded");
    sharing_backing_changed(pool, NULL, backing, old_size, range_at(0, backing->size));
}

static void find_changes(struct address_space *space, const struct mapping *mapping, uint64_t limit,
                         range_list *runs)
{
    SCOPED(page_set_deinit) struct page_set changed = {0};
    struct range part = watched_part(space, mapping, limit);
    runs->count = 0;
    if (range_size(part))
        pool_check(space->pool,
                   page_hashes_update(&space->exposed, space->memory, part, &changed) &&
                       page_set_runs(&changed, part, runs));
}

static bool is_explained(const struct address_space *space, struct range range)
{
    for (vaddr page = range.start; page < range.end; page += PAGE_BYTES) {
        if (!page_set_contains(&space->own_writes, page) &&
            !page_set_contains(&space->foreign, page))
            return false;
    }
    return true;
}

void outsiders_check_pages(struct address_space *space, bool thorough)
{
    SCOPED(vec_deinit) range_list runs = {0};
    VEC_EACH (mapping, &space->mappings) {
        struct backing *backing = thorough ? space_backing(space, mapping) : NULL;
        if (backing && escapes_watching(space, mapping, backing))
            warn(space->pool, backing, "is too large to watch for writes from outside");
        find_changes(space, mapping, thorough ? WATCHED_BYTES : WATCHED_ALWAYS_BYTES, &runs);
        VEC_EACH (run, &runs) {
            if (is_explained(space, *run))
                continue;
            warn(space->pool, space_backing(space, mapping), "a process outside wrote to it");
            content_touch(space, *run);
        }
    }
    if (thorough)
        page_set_deinit(&space->own_writes);
}

void outsiders_capture(struct address_space *space)
{
    SCOPED(vec_deinit) range_list runs = {0};
    VEC_EACH (mapping, &space->mappings) {
        find_changes(space, mapping, WATCHED_ALWAYS_BYTES, &runs);
        VEC_EACH (run, &runs)
            content_changed(space, *run, TELL_NOW);
    }
}

static bool needs_scan(const struct backing *backing)
{
    return backing->live && backing->reachable && !backing->warned &&
           (backing->mapped_writable || backing->fd < 0);
}

static bool is_recorded(pid_t pid)
{
    uint64_t tracer;
    return !proc_read_number(pid, "status", "TracerPid:", &tracer) || (pid_t)tracer == gettid();
}

static void scan_process(struct address_space *space, pid_t pid)
{
    struct buffer *text = &space->pool->text;
    if (!procfs_read(pid, "maps", text))
        return;
    char *rest = (char *)text->data;
    for (char *line; (line = proc_next_line(&rest));) {
        struct kernel_mapping theirs;
        if (!proc_parse_mapping(line, &theirs) || !theirs.shared ||
            !(theirs.access & MAPPING_WRITE))
            continue;
        VEC_EACH (holding, &space->holdings) {
            struct backing *backing = holding->backing;
            if (needs_scan(backing) && backing->inode == theirs.inode &&
                strncmp(theirs.name, backing->name, strlen(backing->name)) == 0 &&
                !is_recorded(pid))
                warn(space->pool, backing, "a process outside has it mapped for writing");
        }
    }
}

void outsiders_scan(struct address_space *space, uint64_t time_ns)
{
    bool wanted = false;
    VEC_EACH (holding, &space->holdings)
        wanted = wanted || needs_scan(holding->backing);
    if (!wanted || time_ns < space->pool->next_scan_ns)
        return;
    /* It reads the mappings of every process on the machine, so it gets ever rarer. */
    space->pool->next_scan_ns = 2 * time_ns + FIRST_SCAN_NS;

    DIR *folder = opendir("/proc");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0)
            scan_process(space, pid);
    }
    closedir(folder);
}
