#include "record/chaos.h"

/* Stepping and holding back may take this long at first, and then half of the time. */
#define ALLOWANCE_NS (50 * NS_PER_MS)
#define STEP_COST_NS (20 * NS_PER_US)

/* SplitMix64. */
static uint64_t random_below(struct tracer *tracer, uint64_t limit)
{
    uint64_t value = tracer->random += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return (value ^ value >> 31) % limit;
}

/* Each power of two is as likely as the next, since nobody knows on what scale a race lies. */
static uint64_t random_scale(struct tracer *tracer, uint64_t smallest, unsigned doublings)
{
    uint64_t base = smallest << random_below(tracer, doublings);
    return base + random_below(tracer, base);
}

static bool afford(struct tracer *tracer, uint64_t cost_ns)
{
    if (tracer->chaos_spent_ns + cost_ns > ALLOWANCE_NS + tracer->now_ns / 2)
        return false;
    tracer->chaos_spent_ns += cost_ns;
    return true;
}

static bool has_company(const struct process *process)
{
    return process->threads.count > 1 || process->has_shared;
}

uint64_t chaos_slice(struct tracer *tracer)
{
    return random_scale(tracer, 50 * NS_PER_US, 8);
}

bool chaos_wants_switch(struct process *process)
{
    struct tracer *tracer = process->tracer;
    return (has_company(process) || tracer->processes.count > 1) && random_below(tracer, 4) == 0;
}

size_t chaos_queue_place(struct thread *thread)
{
    struct tracer *tracer = thread->process->tracer;
    uint64_t delay_ns = random_scale(tracer, 100 * NS_PER_US, 8);
    if (random_below(tracer, 4) == 0 && afford(tracer, delay_ns))
        thread->not_before_ns = tracer->now_ns + delay_ns;
    return random_below(tracer, tracer->ready.count + 1);
}

/* No timer can aim at the few instructions of a short race; counting them can. */
unsigned chaos_steps(struct thread *thread)
{
    struct tracer *tracer = thread->process->tracer;
    unsigned steps = (unsigned)random_scale(tracer, 4, 8);
    bool wanted = has_company(thread->process) && random_below(tracer, 2) == 0;
    return wanted && afford(tracer, steps * STEP_COST_NS) ? steps : 0;
}
