/* Two threads that are nearly always between a load-exclusive and its store when preempted. */
#include "../recorder/scenario.h"

#define LAPS 1500000

static long total;

static void *add(void *unused)
{
    for (long lap = 0; lap < LAPS; lap++) {
        long value;
        int failed;
        __asm__ volatile("1: ldxr %0, %2\n add %0, %0, 1\n b.al 2f\n 2: stxr %w1, %0, %2\n"
                         "cbnz %w1, 1b"
                         : "=&r"(value), "=&r"(failed), "+Q"(total));
    }
    return unused;
}

SCENARIO(contended)
{
    pthread_t other = start(add, NULL);
    add(NULL);
    join(other);
    CHECK(total == 2L * LAPS);
}
