#include "record/memory/pagemap.h"

#include "model/scope.h"
#include "record/memory/proc_maps.h"
#include "record/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>

/* PAGEMAP_SCAN, under names of our own: the headers of older systems lack it. */
struct scan_region {
    uint64_t start;
    uint64_t end;
    uint64_t categories;
};

struct scan_request {
    uint64_t size;
    uint64_t flags;
    uint64_t start;
    uint64_t end;
    uint64_t walk_end;
    uint64_t regions;
    uint64_t region_capacity;
    uint64_t max_pages;
    uint64_t inverted;
    uint64_t all_of;
    uint64_t any_of;
    uint64_t reported;
};

#define SCAN_IOCTL _IOWR('f', 16, struct scan_request)

enum {
    SCAN_PROTECT = 1 << 0
};
enum {
    IS_WRITTEN = 1 << 1,
    IS_FILE = 1 << 2,
    IS_PRESENT = 1 << 3,
    IS_SWAPPED = 1 << 4
};

#define EXISTS (IS_PRESENT | IS_SWAPPED)

/* Holes must not match: protecting them would build page tables for untouched terabytes. */
static const struct scan_request requests[] = {
    [PAGES_PRIVATE] = {.inverted = IS_FILE, .all_of = IS_FILE, .any_of = EXISTS},
    [PAGES_RESIDENT] = {.any_of = EXISTS},
    [PAGES_PRIVATE_UNPROTECTED] = {.inverted = IS_FILE,
                                   .all_of = IS_WRITTEN | IS_FILE,
                                   .any_of = EXISTS},
    [PAGES_PRIVATE_WRITTEN] = {.flags = SCAN_PROTECT,
                               .inverted = IS_FILE,
                               .all_of = IS_WRITTEN | IS_FILE,
                               .any_of = EXISTS},
    [PAGES_RESIDENT_WRITTEN] = {.flags = SCAN_PROTECT, .all_of = IS_WRITTEN, .any_of = EXISTS},
    [PAGES_WRITTEN] = {.flags = SCAN_PROTECT, .all_of = IS_WRITTEN, .reported = IS_WRITTEN},
};

#define ENTRY_SOFT_DIRTY (UINT64_C(1) << 55)
#define ENTRY_FILE (UINT64_C(1) << 61)
#define ENTRY_EXISTS (UINT64_C(3) << 62)

/* Past this, finding the mappings that have any pages at all costs less than their entries. */
#define WIDE_RANGE_BYTES (UINT64_C(4) << 30)

bool pagemap_open(struct pagemap *pagemap, pid_t pid, struct error *err)
{
    *pagemap = (struct pagemap){.pid = pid, .fd = proc_open(pid, "pagemap", O_RDONLY)};
    if (pagemap->fd < 0)
        return error_from_errno(err, "cannot open /proc/%d/pagemap", pid);
    struct scan_request nothing = {.size = sizeof nothing};
    pagemap->can_scan = ioctl(pagemap->fd, SCAN_IOCTL, &nothing) == 0;
    return true;
}

void pagemap_close(struct pagemap *pagemap)
{
    fd_close(&pagemap->fd);
}

static bool scan(const struct pagemap *pagemap, enum page_query query, struct range range,
                 struct page_set *out, struct error *err)
{
    struct scan_region regions[512];
    struct scan_request request = requests[query];
    request.size = sizeof request;
    request.regions = (uintptr_t)regions;
    request.region_capacity = COUNT_OF(regions);
    request.end = range.end;
    for (request.start = range.start; request.start < range.end; request.start = request.walk_end) {
        int count = ioctl(pagemap->fd, SCAN_IOCTL, &request);
        if (count < 0)
            return error_from_errno(err, "cannot scan the pages of process %d", pagemap->pid);
        for (int i = 0; i < count; i++) {
            if (!page_set_add(out, (struct range){regions[i].start, regions[i].end}))
                return error_no_memory(err);
        }
        if ((size_t)count < COUNT_OF(regions) && request.walk_end <= request.start)
            break;
    }
    return true;
}

static bool entry_matches(uint64_t entry, enum page_query query)
{
    if (!(entry & ENTRY_EXISTS))
        return false;
    return query == PAGES_RESIDENT ||
           (!(entry & ENTRY_FILE) && (query == PAGES_PRIVATE || entry & ENTRY_SOFT_DIRTY));
}

static bool read_entries(const struct pagemap *pagemap, enum page_query query, struct range range,
                         struct page_set *out, struct error *err)
{
    uint64_t entries[4096];
    for (vaddr at = range.start; at < range.end;) {
        size_t count = min_u64(COUNT_OF(entries), (range.end - at) / kernel_page_bytes());
        ssize_t got = pread(pagemap->fd, entries, count * sizeof *entries,
                            (off_t)(at / kernel_page_bytes() * sizeof *entries));
        if (got <= 0) {
            errno = got < 0 ? errno : ESRCH;
            return error_from_errno(err, "cannot read the page table of process %d", pagemap->pid);
        }
        for (size_t i = 0; i < (size_t)got / sizeof *entries; i++, at += kernel_page_bytes()) {
            if (entry_matches(entries[i], query) &&
                !page_set_add(out, range_at(at, kernel_page_bytes())))
                return error_no_memory(err);
        }
    }
    return true;
}

/* The parts of `range` whose mappings have any page in memory or in swap. */
static bool find_occupied(const struct pagemap *pagemap, struct range range, range_list *out)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!procfs_read(pagemap->pid, "smaps", &text) || text.size == 0)
        return false;
    struct range current = {0};
    char *rest = (char *)text.data;
    for (char *line; (line = proc_next_line(&rest));) {
        struct kernel_mapping mapping;
        bool counts = strncmp(line, "Rss:", 4) == 0 || strncmp(line, "Swap:", 5) == 0 ||
                      strstr(line, "_Hugetlb:");
        if (proc_parse_mapping(line, &mapping)) {
            current = range_intersect(mapping.range, range);
        } else if (counts && range_size(current) && strtoull(strchr(line, ':') + 1, NULL, 10)) {
            if (!range_list_append(out, current))
                return false;
            current = (struct range){0};
        }
    }
    return true;
}

bool pagemap_find(const struct pagemap *pagemap, enum page_query query, struct range range,
                  struct page_set *out, struct error *err)
{
    if (query >= PAGES_PRIVATE_UNPROTECTED || (pagemap->can_scan && query != PAGES_SOFT_DIRTY))
        return scan(pagemap, query, range, out, err);

    SCOPED(vec_deinit) range_list occupied = {0};
    if (range_size(range) < WIDE_RANGE_BYTES || !find_occupied(pagemap, range, &occupied))
        return read_entries(pagemap, query, range, out, err);
    VEC_EACH (part, &occupied) {
        if (!read_entries(pagemap, query, *part, out, err))
            return false;
    }
    return true;
}
