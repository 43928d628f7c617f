#include "replay/query/probe_visitor.h"

#include "model/abi.h"
#include "model/scope.h"
#include "model/syscall.h"
#include "replay/query/probe_calls.h"
#include "replay/query/probe_points.h"
#include "replay/query/probe_sampler.h"

/* A call that began in an earlier segment may have left any probed function by a tail call, so its
 * return is read as that of each, if there are no more than this. */
#define CANDIDATE_SITES_MAX 256
#define TALLY_KEYS_MAX 65536

struct prober {
    struct scanner *scanner;
    struct buffer plan;
    struct symbols *symbols;
    struct probe_sampler sampler;
    struct probe_points points;
    struct probed_threads threads;
    struct probed_thread *flowing; /* the thread of the latest flow item */
    int32_t flowing_tid;
    bool counts_here; /* hits are counted here, and not sent one by one */
    struct probe_tally tally;
    struct buffer record;
    struct buffer sample;
    bool complained;

    struct {
        struct position position;
        int32_t tid;
        vaddr target;
    } loop; /* the latest jump back to a site, taken or not */
    struct {
        struct probe_site *site;
        vaddr return_address;
    } resolving;
};

static void destroy(void *state)
{
    struct prober *prober = state;
    probe_sampler_deinit(&prober->sampler);
    probe_points_deinit(&prober->points);
    probed_threads_deinit(&prober->threads);
    probe_tally_deinit(&prober->tally);
    symbols_destroy(&prober->symbols);
    buffer_deinit(&prober->plan);
    buffer_deinit(&prober->record);
    buffer_deinit(&prober->sample);
    free(prober);
}

static bool open_debug_file(void *scanner, const char *path, int *fd, struct error *err)
{
    return scanner_open_debug_file(scanner, path, fd, err);
}

static bool set_up(struct prober *prober, struct span parameters, struct error *err)
{
    buffer_put(&prober->plan, parameters.data, parameters.size);
    struct cursor cursor = cursor_over(buffer_span(&prober->plan));
    struct probe_plan plan = probe_plan_decode(&cursor);
    if (cursor.failed)
        return error_no_memory(err);
    struct debug_file_opener opener = {open_debug_file, prober->scanner};
    if (!symbols_create(scanner_recording(prober->scanner), &opener, &prober->symbols, err))
        return false;
    prober->sampler.plan = plan;
    prober->points =
        (struct probe_points){prober->scanner, prober->symbols, .spec = &prober->sampler.spec};
    return true;
}

static bool create(struct scanner *scanner, struct span parameters, void **state, struct error *err)
{
    struct prober *prober = calloc(1, sizeof *prober);
    if (!prober)
        return error_no_memory(err);
    prober->scanner = scanner;
    if (!set_up(prober, parameters, err)) {
        destroy(prober);
        return false;
    }
    *state = prober;
    return true;
}

static bool emit(struct prober *prober, struct position position, struct error *err)
{
    if (prober->record.failed || prober->sample.failed)
        return error_no_memory(err);
    scanner_emit(prober->scanner, position, buffer_span(&prober->record));
    return true;
}

static bool is_wanted(const struct prober *prober, int32_t tid)
{
    return !prober->sampler.plan.tid || prober->sampler.plan.tid == tid;
}

static bool await_known_returns(struct prober *prober)
{
    const struct map *threads = &prober->threads.by_tid;
    for (size_t i = 0; i < threads->capacity; i++) {
        const struct probed_thread *thread = threads->slots[i].value;
        if (!thread)
            continue;
        VEC_EACH (call, &thread->calls)
            if (!probe_points_add_return(&prober->points, call->waiting.return_address))
                return false;
    }
    return true;
}

/* Expressions are parsed anew too, since what a name means depends on the modules. */
static bool follow_modules(struct prober *prober, struct error *err)
{
    if (!symbols_update(prober->symbols, scanner_view(prober->scanner)) && prober->sampler.symbols)
        return true;
    struct probe_plan plan = prober->sampler.plan;
    struct error complaint = prober->sampler.complaint;
    probe_sampler_deinit(&prober->sampler);
    prober->resolving.site = NULL;
    bool parsed = probe_sampler_init(&prober->sampler, &plan, prober->symbols, err);
    prober->sampler.complaint = complaint;
    struct error failure = *err;
    if (!probe_points_find(&prober->points, err))
        return false;
    if (!parsed && prober->points.sites.count) {
        *err = failure;
        return false;
    }
    prober->counts_here = probe_plan_counts(&plan) &&
                          !probe_sampler_follows_calls(&prober->sampler) &&
                          probe_fact_named(plan.expressions[PROBE_KEY]) != FACT_TID &&
                          !probe_fact_named(plan.expressions[PROBE_HISTOGRAM]);
    return (probe_points_resolve(&prober->points) && await_known_returns(prober)) ||
           error_no_memory(err);
}

/* Makes `frame` its caller's. */
static bool describe_call(struct frame *frame, struct open_call *call)
{
    if (!frame_cfa(frame, &call->cfa) || !frame_unwind(frame))
        return false;
    call->waiting.return_address = frame->pc;
    return true;
}

static bool inherit_calls(struct prober *prober, int32_t tid)
{
    struct probed_thread *thread = probed_threads_get(&prober->threads, tid);
    struct frame frame;
    if (!thread || !frame_innermost(prober->symbols, scanner_view(prober->scanner), tid, &frame))
        return thread;
    thread->sp = frame.registers[frame.view->arch->abi->sp];
    for (;;) {
        struct symbol symbol;
        struct open_call call = {0};
        if (symbols_symbol_at(prober->symbols, frame_address(&frame), &symbol))
            call.waiting.function = symbol.range.start;
        if (!describe_call(&frame, &call))
            break;
        if (!VEC_PUSH(&thread->calls, call))
            return false;
    }
    for (size_t low = 0, high = thread->calls.count; low + 1 < high; low++, high--) {
        struct open_call outer = thread->calls.items[high - 1];
        thread->calls.items[high - 1] = thread->calls.items[low];
        thread->calls.items[low] = outer;
    }
    return true;
}

static bool begin(struct scanner *scanner, void *state, struct error *err)
{
    struct prober *prober = state;
    probed_threads_deinit(&prober->threads);
    prober->flowing = NULL;
    prober->loop.tid = 0;
    prober->points.changed = true;
    if (!follow_modules(prober, err))
        return false;
    struct view *view = scanner_view(scanner);
    const struct thread_brief *threads = NULL;
    size_t count =
        probe_sampler_follows_calls(&prober->sampler) ? view->ops->threads(view, &threads) : 0;
    for (size_t i = 0; i < count; i++)
        if (is_wanted(prober, threads[i].tid) && !inherit_calls(prober, threads[i].tid))
            return error_no_memory(err);
    if (!probe_points_resolve(&prober->points) || !await_known_returns(prober))
        return error_no_memory(err);
    return probe_points_plant(&prober->points, err);
}

static bool emit_counts(struct prober *prober, struct position position, struct error *err)
{
    VEC_EACH (count, &prober->tally.counts) {
        probe_record_begin(&prober->record, PROBE_RECORD_COUNT, 0);
        probe_value_encode(&(*count)->key, &prober->record);
        buffer_put_u32(&prober->record, (uint32_t)(*count)->bucket);
        buffer_put_varint(&prober->record, (*count)->count);
        if (!emit(prober, position, err))
            return false;
    }
    probe_tally_deinit(&prober->tally);
    return true;
}

static bool has_just_looped(const struct prober *prober, struct position now, int32_t tid, vaddr pc)
{
    return prober->loop.tid == tid && prober->loop.target == pc &&
           prober->loop.position.steps + 1 == now.steps;
}

static bool end(struct scanner *scanner, void *state, struct error *err)
{
    struct prober *prober = state;
    struct position now = scanner_position(scanner);
    struct frame frame;
    if (prober->loop.tid &&
        frame_innermost(prober->symbols, scanner_view(scanner), prober->loop.tid, &frame) &&
        has_just_looped(prober, now, frame.tid, frame.pc)) {
        probe_record_begin(&prober->record, PROBE_RECORD_LOOPED, frame.tid);
        buffer_put_u64(&prober->record, frame.pc);
        if (!emit(prober, now, err))
            return false;
    }
    if (*prober->sampler.complaint.message && !prober->complained) {
        prober->complained = true;
        probe_record_begin(&prober->record, PROBE_RECORD_NOTE, 0);
        buffer_put_string(&prober->record, prober->sampler.complaint.message);
        if (!emit(prober, now, err))
            return false;
    }
    return emit_counts(prober, now, err);
}

static void begin_exit(struct prober *prober, int32_t tid, struct range cfas, bool returned)
{
    probe_record_begin(&prober->record, PROBE_RECORD_EXIT, tid);
    buffer_put(&prober->record, &cfas, sizeof cfas);
    buffer_put_u8(&prober->record, returned);
}

static bool began_at(const struct prober *prober, const struct open_call *call,
                     const struct site *site)
{
    return !site->inlined && !site->indirect &&
           (prober->points.sites.count <= CANDIDATE_SITES_MAX ||
            site->entry == call->waiting.function);
}

static bool put_exit_sample(struct prober *prober, const struct probe_site *site,
                            const struct frame *frame, struct error *err)
{
    buffer_clear(&prober->sample);
    if (!probe_sample_exit(&prober->sampler, site, frame, &prober->sample, err))
        return false;
    buffer_put_u64(&prober->record, site->site.body);
    buffer_put_span(&prober->record, buffer_span(&prober->sample));
    return true;
}

static bool put_exit_samples(struct prober *prober, const struct open_call *call,
                             const struct frame *frame, struct error *err)
{
    if (call->site) {
        const struct probe_point *point = map_get(&prober->points.by_address, call->site);
        return !point || !point->sites.count ||
               put_exit_sample(prober, point->sites.items[0], frame, err);
    }
    VEC_EACH (site, &prober->points.sites)
        if (began_at(prober, call, &site->site) && !put_exit_sample(prober, site, frame, err))
            return false;
    return true;
}

static bool take_return(struct prober *prober, const struct hit *hit, const struct frame *frame,
                        struct error *err)
{
    struct probed_thread *thread = map_get(&prober->threads.by_tid, (uint32_t)hit->tid);
    struct range cfas = range_at(frame->registers[frame->view->arch->abi->sp], 1);
    struct open_call *call =
        thread && thread->ending == FLOW_ENDS_RETURN ? probed_thread_find(thread, cfas) : NULL;
    if (!call || call->waiting.return_address != hit->pc)
        return true;
    begin_exit(prober, hit->tid, cfas, true);
    for (; call; call = probed_thread_find(thread, cfas)) {
        if (!put_exit_samples(prober, call, frame, err))
            return false;
        probed_thread_remove(thread, call);
    }
    return emit(prober, hit->position, err);
}

/* Leaves call->cfa 0 if its return cannot be awaited. False when memory runs out. */
static bool await_return(struct prober *prober, struct frame frame, struct open_call *call,
                         bool *is_tail_call)
{
    struct probed_thread *thread = probed_threads_get(&prober->threads, frame.tid);
    if (!thread || !describe_call(&frame, call)) {
        call->cfa = 0;
        return thread;
    }
    const struct open_call *below =
        thread->calls.count ? &thread->calls.items[thread->calls.count - 1] : NULL;
    *is_tail_call = below && below->cfa == call->cfa &&
                    below->waiting.return_address == call->waiting.return_address;
    return VEC_PUSH(&thread->calls, *call) &&
           probe_points_add_return(&prober->points, call->waiting.return_address);
}

static bool take_site(struct prober *prober, const struct hit *hit, const struct probe_site *site,
                      const struct frame *frame, bool count_here, struct error *err)
{
    if (count_here)
        return probe_sample_count(&prober->sampler, site, *frame, &prober->tally, err) &&
               (prober->tally.counts.count < TALLY_KEYS_MAX ||
                emit_counts(prober, hit->position, err));
    buffer_clear(&prober->sample);
    if (!probe_sample_entry(&prober->sampler, site, *frame, &prober->sample, err))
        return false;
    struct open_call call = {.site = site->site.body};
    bool is_tail_call = false;
    if (prober->sample.size && probe_sampler_follows_calls(&prober->sampler) &&
        !site->site.inlined && !await_return(prober, *frame, &call, &is_tail_call))
        return error_no_memory(err);
    probe_record_begin(&prober->record, PROBE_RECORD_HIT, hit->tid);
    buffer_put_u64(&prober->record, call.cfa);
    buffer_put_u8(&prober->record, is_tail_call);
    buffer_put(&prober->record, prober->sample.data, prober->sample.size);
    /* Even with a false condition, the first hit after a border settles PROBE_RECORD_LOOPED. */
    return (!prober->sample.size && hit->position.steps) || emit(prober, hit->position, err);
}

/* An IFUNC's resolver returns the function that is to be probed. */
static bool follow_resolver(struct prober *prober, const struct probe_point *point,
                            struct frame frame)
{
    if (prober->resolving.site && frame.pc == prober->resolving.return_address &&
        !probe_points_implement(&prober->points, TAKE(prober->resolving.site),
                                frame.registers[frame.view->arch->abi->results[0]]))
        return false;
    if (!point->resolver || !frame_unwind(&frame))
        return true;
    prober->resolving.site = point->resolver;
    prober->resolving.return_address = frame.pc;
    return probe_points_add_return(&prober->points, frame.pc);
}

static bool take_breakpoint(struct prober *prober, const struct hit *hit, struct error *err)
{
    const struct probe_point *point = map_get(&prober->points.by_address, hit->pc);
    struct frame frame;
    if (!point ||
        !frame_innermost(prober->symbols, scanner_view(prober->scanner), hit->tid, &frame))
        return true;
    if ((point->resolver || prober->resolving.site) && !follow_resolver(prober, point, frame))
        return error_no_memory(err);
    if (!is_wanted(prober, hit->tid))
        return true;
    if (point->is_return && !take_return(prober, hit, &frame, err))
        return false;

    bool looped =
        point->is_loop_target && has_just_looped(prober, hit->position, hit->tid, hit->pc);
    bool count_here = prober->counts_here && !point->is_loop_target;
    VEC_EACH (site, &point->sites)
        if ((!looped || (*site)->site.inlined) &&
            !take_site(prober, hit, *site, &frame, count_here, err))
            return false;
    if (point->loops_to)
        prober->loop = (__typeof__(prober->loop)){hit->position, hit->tid, point->loops_to};
    return true;
}

static bool take_guard(struct prober *prober, const struct hit *hit, struct error *err)
{
    struct frame frame;
    if (!is_wanted(prober, hit->tid) ||
        !frame_innermost(prober->symbols, scanner_view(prober->scanner), hit->tid, &frame))
        return true;
    VEC_EACH (site, &prober->points.sites) {
        uint16_t enabled;
        if (!range_contains(hit->access, site->semaphore) ||
            range_size(hit->access) > sizeof enabled ||
            !view_read(frame.view, site->semaphore, &enabled, sizeof enabled) || enabled)
            continue;
        probe_record_begin(&prober->record, PROBE_RECORD_GUARD, hit->tid);
        buffer_put_u64(&prober->record, hit->pc);
        buffer_put_u64(&prober->record, frame.registers[frame.view->arch->abi->sp]);
        buffer_put_u64(&prober->record, site->semaphore);
        return emit(prober, hit->position, err);
    }
    return true;
}

static bool may_change_modules(const struct prober *prober, const struct event *event)
{
    if (event->kind != EVENT_SYSCALL && event->kind != EVENT_RETURN)
        return false;
    const struct syscall_info *info =
        scanner_view(prober->scanner)->arch->syscall_by_number(event->syscall.number);
    return info &&
           (info->id == SYSCALL_MMAP || info->id == SYSCALL_MUNMAP || info->id == SYSCALL_MPROTECT);
}

static bool take_hit(UNUSED struct scanner *scanner, void *state, const struct hit *hit,
                     struct error *err)
{
    struct prober *prober = state;
    bool ok;
    if (hit->kind == HIT_BREAKPOINT)
        ok = take_breakpoint(prober, hit, err);
    else if (hit->kind == HIT_WATCHPOINT)
        ok = take_guard(prober, hit, err);
    else
        ok = !may_change_modules(prober, hit->event) || follow_modules(prober, err);
    return ok && probe_points_plant(&prober->points, err);
}

/* longjmp and exceptions end in a jump that takes the stack pointer past the calls they abandon. */
static bool take_unwinding(struct prober *prober, const struct flow_item *landing,
                           struct error *err)
{
    struct range cfas = {prober->flowing->sp + 1, landing->sp + 1};
    struct open_call *call = probed_thread_find(prober->flowing, cfas);
    if (!call)
        return true;
    for (; call; call = probed_thread_find(prober->flowing, cfas))
        probed_thread_remove(prober->flowing, call);
    begin_exit(prober, landing->tid, cfas, false);
    return emit(prober, landing->position, err);
}

static bool take_flow(UNUSED struct scanner *scanner, void *state, const struct flow_item *items,
                      size_t count, struct error *err)
{
    struct prober *prober = state;
    for (const struct flow_item *item = items; item < items + count; item++) {
        if (item->kind != FLOW_RANGE)
            continue;
        if (!prober->flowing || prober->flowing_tid != item->tid) {
            prober->flowing_tid = item->tid;
            prober->flowing = probed_threads_get(&prober->threads, item->tid);
        }
        struct probed_thread *thread = prober->flowing;
        if (!thread)
            return error_no_memory(err);
        if (thread->ending == FLOW_ENDS_INDIRECT_JUMP && item->sp > thread->sp &&
            !take_unwinding(prober, item, err))
            return false;
        thread->ending = item->ending;
        thread->sp = item->sp;
    }
    return true;
}

const struct scan_visitor probe_hit_visitor = {create, destroy, begin, end, take_hit, NULL};
const struct scan_visitor probe_call_visitor = {create, destroy, begin, end, take_hit, take_flow};
