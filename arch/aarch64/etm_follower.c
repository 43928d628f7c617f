#include "arch/aarch64/etm_follower.h"

#include "arch/aarch64/etm_decoder.h"
#include "model/scope.h"
#include "model/vec.h"

#define STORE_EXCLUSIVE_MASK 0x3fc00000
#define STORE_EXCLUSIVE 0x08000000
#define COMPARE_BRANCH_MASK 0x7e000000
#define COMPARE_BRANCH 0x34000000
#define BRANCH_IF_NOT_ZERO (1u << 24)
/* Decoded ahead of the replay. Only damaged packets come near it. */
#define QUEUE_LIMIT (1u << 16)

struct etm_follower {
    struct trace_follower base;
    struct trace_client client;
    struct etm_stream *stream;
    VEC(struct flow_item) queue;
    bool lost;
    vaddr interrupted; /* where the thread left for the kernel, until it runs again */
    bool moved;        /* since the last answer, it came back from the kernel elsewhere */
};

static size_t read_code(void *context, vaddr address, void *out, size_t size)
{
    const struct trace_follower *follower = context;
    return follower->read_code(follower->context, address, out, size);
}

static bool enqueue(void *context, const struct flow_item *item)
{
    struct etm_follower *follower = context;
    follower->lost |= follower->queue.count >= QUEUE_LIMIT || !VEC_PUSH(&follower->queue, *item);
    return !follower->lost;
}

/* NULL past the end. Valid until the next call. */
static const struct flow_item *peek(struct etm_follower *follower, size_t index)
{
    while (index >= follower->queue.count)
        if (!etm_stream_advance(follower->stream))
            return NULL;
    return &follower->queue.items[index];
}

static void consume(struct etm_follower *follower)
{
    const struct flow_item *item = follower->queue.items;
    if (item->kind == FLOW_TIME) {
        follower->base.ticks = item->time_ns;
    } else if (item->kind == FLOW_CYCLES) {
        follower->base.cycles += item->count;
    } else if (item->kind == FLOW_GAP) {
        follower->lost = true;
    } else {
        follower->moved |= follower->interrupted && follower->interrupted != item->start;
        follower->interrupted = item->kind == FLOW_INTERRUPT ? item->start : 0;
    }
    VEC_REMOVE(&follower->queue, 0, 1);
}

static bool is_timing(const struct flow_item *item)
{
    return item->kind == FLOW_TIME || item->kind == FLOW_CYCLES;
}

static bool needs_answer(const struct flow_item *item)
{
    return item->kind == FLOW_RANGE && item->ending != FLOW_ENDS_PLAIN &&
           item->ending != FLOW_ENDS_JUMP && item->ending != FLOW_ENDS_CALL &&
           item->ending != FLOW_ENDS_SYSCALL;
}

/* Where the thread went from the first item, or 0. */
static vaddr destination(struct etm_follower *follower)
{
    const struct flow_item *item;
    for (size_t i = 1; (item = peek(follower, i)); i++)
        if (!is_timing(item))
            return item->kind == FLOW_GAP ? 0 : item->start;
    return 0;
}

/* An exclusive store fails at the CPU's whim, and the replay does not repeat the retry. */
static bool retries_store(struct etm_follower *follower, const struct flow_item *range, bool taken)
{
    uint32_t code[2];
    return range->count >= COUNT_OF(code) &&
           read_code(follower, range->end - sizeof code, &code[0], sizeof *code) == sizeof *code &&
           (code[0] & STORE_EXCLUSIVE_MASK) == STORE_EXCLUSIVE &&
           read_code(follower, range->end - sizeof *code, &code[1], sizeof *code) == sizeof *code &&
           (code[1] & COMPARE_BRANCH_MASK) == COMPARE_BRANCH &&
           taken == ((code[1] & BRANCH_IF_NOT_ZERO) != 0);
}

/* Nothing marks the time that a thread spends on a CPU without a path to the sink. So a trace that
 * ends early, or goes on elsewhere after the kernel, contradicts nothing. */
static enum trace_answer branch(struct trace_follower *base, bool conditional, vaddr *target)
{
    struct etm_follower *follower = (struct etm_follower *)base;
    const struct flow_item *item;
    while ((item = peek(follower, 0)) && !follower->lost && !needs_answer(item))
        consume(follower);
    if (follower->lost || !item)
        return follower->lost || base->branch_end ? TRACE_LOST : TRACE_ENDED;
    struct flow_item range = *item;
    vaddr next = destination(follower);
    consume(follower);
    bool moved = follower->moved;
    follower->moved = false;
    if (range.end != base->branch_end || conditional != (range.ending == FLOW_ENDS_BRANCH))
        return moved ? TRACE_LOST : TRACE_OTHER_KIND;
    bool taken = next != range.end;
    if (!next || (conditional && retries_store(follower, &range, taken)))
        return TRACE_LOST;
    *target = next;
    return !conditional ? TRACE_TARGET : taken ? TRACE_TAKEN : TRACE_NOT_TAKEN;
}

/* Looking past the syscall would read code that it has yet to map. */
static void leave(struct trace_follower *base)
{
    struct etm_follower *follower = (struct etm_follower *)base;
    const struct flow_item *item;
    for (bool left = false;
         !left && !follower->lost && (item = peek(follower, 0)) && !needs_answer(item);) {
        left = item->kind == FLOW_RANGE && item->ending == FLOW_ENDS_SYSCALL;
        consume(follower);
    }
    if (follower->lost)
        base->ticks = 0;
}

static void resume(struct trace_follower *base)
{
    struct etm_follower *follower = (struct etm_follower *)base;
    const struct flow_item *item;
    while (!follower->lost && (item = peek(follower, 0)) && item->kind != FLOW_RANGE)
        consume(follower);
    if (follower->lost)
        base->ticks = 0;
}

static void destroy(struct trace_follower *base)
{
    struct etm_follower *follower = (struct etm_follower *)base;
    etm_stream_close(&follower->stream);
    vec_deinit(&follower->queue);
    free(follower);
}

bool etm_follow(const struct trace_format *format, struct span packets, size_t begin,
                struct trace_follower **out, struct error *err)
{
    static const struct trace_follower_ops ops = {destroy, branch, leave, resume};
    SCOPED(heap_free) struct etm_follower *follower = malloc(sizeof *follower);
    if (!follower)
        return error_no_memory(err);
    *follower = (struct etm_follower){
        .base.ops = &ops, .client = {.read_code = read_code, .item = enqueue, .context = follower}};
    struct span rest = {packets.data + begin, packets.size - begin};
    if (!etm_stream_open(format, rest, &follower->client, &follower->stream, err))
        return false;
    *out = &TAKE(follower)->base;
    return true;
}
