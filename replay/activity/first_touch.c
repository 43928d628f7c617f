#include "replay/activity/first_touch.h"

#include "model/map.h"
#include "model/scope.h"
#include "model/symbols.h"
#include "model/syscall.h"
#include "replay/scan.h"

#define USER_ADDRESSES (UINT64_C(1) << 48)
/* Changing the watchpoints costs about as much as this many needless hits. */
#define HITS_BEFORE_CHANGE 256

/* In the worker. What it has touched in earlier segments need not be told again. */
struct watcher {
    struct symbols *symbols;
    VEC(struct point) untouched; /* sorted */
    uint64_t segment;
    uint32_t image;
    unsigned needless_hits;
};

static bool create(struct scanner *scanner, UNUSED struct span parameters, void **state,
                   struct error *err)
{
    SCOPED(heap_free) struct watcher *watcher = calloc(1, sizeof *watcher);
    if (!watcher)
        return error_no_memory(err);
    if (!symbols_create(scanner_recording(scanner), NULL, &watcher->symbols, err))
        return false;
    watcher->segment = UINT64_MAX;
    *state = TAKE(watcher);
    return true;
}

static void destroy(void *state)
{
    struct watcher *watcher = state;
    symbols_destroy(&watcher->symbols);
    vec_deinit(&watcher->untouched);
    free(watcher);
}

static bool watch_untouched(struct scanner *scanner, struct watcher *watcher, struct error *err)
{
    watcher->needless_hits = 0;
    return scanner_set_points(scanner, watcher->untouched.items, watcher->untouched.count, err);
}

static bool begin(struct scanner *scanner, void *state, struct error *err)
{
    struct watcher *watcher = state;
    struct view *view = scanner_view(scanner);
    uint32_t image = view->ops->image(view)->number;
    uint64_t segment = scanner_position(scanner).segment;
    if (segment <= watcher->segment || image != watcher->image) {
        watcher->untouched.count = 0;
        if (!VEC_PUSH(&watcher->untouched,
                      (struct point){.kind = POINT_ACCESS, .size = USER_ADDRESSES}))
            return error_no_memory(err);
    }
    watcher->segment = segment;
    watcher->image = image;
    return watch_untouched(scanner, watcher, err);
}

/* The index of the untouched stretch that holds `page`, or the count. */
static size_t find_stretch(const struct watcher *watcher, vaddr page)
{
    size_t low = 0;
    for (size_t high = watcher->untouched.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        const struct point *stretch = &watcher->untouched.items[middle];
        if (page < stretch->address)
            high = middle;
        else if (page - stretch->address >= stretch->size)
            low = middle + 1;
        else
            return middle;
    }
    return watcher->untouched.count;
}

static bool cut_out(struct watcher *watcher, size_t index, vaddr page)
{
    struct point before = watcher->untouched.items[index];
    struct point after = before;
    after.address = page + PAGE_BYTES;
    after.size = before.address + before.size - after.address;
    before.size = page - before.address;
    VEC_REMOVE(&watcher->untouched, index, 1);
    return (!after.size || VEC_INSERT(&watcher->untouched, index, after)) &&
           (!before.size || VEC_INSERT(&watcher->untouched, index, before));
}

static bool emit(struct scanner *scanner, struct watcher *watcher, const struct hit *hit,
                 vaddr page)
{
    struct view *view = scanner_view(scanner);
    symbols_update(watcher->symbols, view);
    struct symbol symbol;
    bool named = symbols_symbol_at(watcher->symbols, hit->pc, &symbol);
    const struct module *module = symbols_module_at(watcher->symbols, hit->pc);
    const struct mapping *mapping = mapping_list_find(view->ops->mappings(view), page);

    SCOPED(buffer_deinit) struct buffer record = {0};
    buffer_put_u32(&record, watcher->image);
    buffer_put_u32(&record, (uint32_t)hit->tid);
    buffer_put_u64(&record, page);
    buffer_put_u64(&record, hit->pc);
    buffer_put_u8(&record, hit->is_write);
    buffer_put_u8(&record, hit->event && hit->event->kind != EVENT_INSTRUCTION);
    buffer_put_string(&record, named ? symbol.name : NULL);
    buffer_put_string(&record, module ? module->name : NULL);
    buffer_put_string(&record, mapping ? mapping->name : NULL);
    if (!record.failed)
        scanner_emit(scanner, hit->position, buffer_span(&record));
    return !record.failed;
}

/* A syscall that has no output to write can only have made or unmade mappings. */
static bool is_change_of_layout(const struct arch *arch, const struct event *event)
{
    if (!event || (event->kind != EVENT_SYSCALL && event->kind != EVENT_RETURN))
        return false;
    const struct syscall_info *info =
        arch->syscall_by_number ? arch->syscall_by_number(event->syscall.number) : NULL;
    if (!info)
        return true;
    const struct syscall_command *command = syscall_find_command(info, event->syscall.args);
    return (command ? command->writes : info->writes)[0].shape == WRITE_NONE;
}

static bool on_hit(struct scanner *scanner, void *state, const struct hit *hit, struct error *err)
{
    struct watcher *watcher = state;
    if (is_change_of_layout(scanner_view(scanner)->arch, hit->event))
        return true;
    for (vaddr page = page_floor(hit->access.start); page < hit->access.end; page += PAGE_BYTES) {
        size_t index = find_stretch(watcher, page);
        if (index < watcher->untouched.count &&
            !(cut_out(watcher, index, page) && emit(scanner, watcher, hit, page)))
            return error_no_memory(err);
    }
    return ++watcher->needless_hits < HITS_BEFORE_CHANGE || watch_untouched(scanner, watcher, err);
}

static const struct scan_visitor visitor = {
    .create = create, .destroy = destroy, .begin = begin, .hit = on_hit};

/* Outside the workers, where the segments come in order. */
struct collector {
    const struct first_touch_query *query;
    struct map seen;
    uint32_t image;
    bool out_of_memory;
};

static bool consume(void *context, struct instant when, struct span record)
{
    struct collector *collector = context;
    struct cursor fields = cursor_over(record);
    uint32_t image = cursor_u32(&fields);
    struct first_touch touch = {.when = when, .tid = (int32_t)cursor_u32(&fields)};
    touch.page = cursor_u64(&fields);
    touch.pc = cursor_u64(&fields);
    touch.is_write = cursor_u8(&fields);
    touch.by_kernel = cursor_u8(&fields);
    touch.function = cursor_string(&fields);
    touch.module = cursor_string(&fields);
    touch.mapping = cursor_string(&fields);

    if (image != collector->image)
        map_deinit(&collector->seen);
    collector->image = image;
    if (fields.failed || map_get(&collector->seen, touch.page))
        return true;
    collector->out_of_memory = !map_put(&collector->seen, touch.page, collector);
    return !collector->out_of_memory && collector->query->report(collector->query->context, &touch);
}

static bool diverged(void *context, const struct segment_report *report)
{
    const struct first_touch_query *query = ((const struct collector *)context)->query;
    return query->diverged(query->context, report);
}

bool first_touch_find(struct timeline *timeline, const struct first_touch_query *query,
                      struct error *err)
{
    struct collector collector = {.query = query};
    struct scan scan = {
        .from = query->from,
        .to = query->to,
        .visitor = &visitor,
        .consume = consume,
        .diverged = diverged,
        .context = &collector,
    };
    bool ok = timeline_scan(timeline, &scan, err);
    map_deinit(&collector.seen);
    return ok && (!collector.out_of_memory || error_no_memory(err));
}
