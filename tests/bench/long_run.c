/*
 * usage: long_run SECONDS STRETCH-SECONDS VISITS CALL-SECONDS
 *
 * Computes for about SECONDS and crashes. The run ends with a stretch to search backwards through,
 * which begins with a write to a quiet page and one to a busy page and makes VISITS calls, and then
 * with one long call. Prints the CPU time of those two together, and the share of a core that it
 * had before them.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define CHUNK 1000000

struct page {
    _Alignas(4096) volatile uint64_t watched;
    volatile uint64_t table[256];
};

struct page quiet, busy;
static uint64_t state = 1;

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

__attribute__((noipa)) static void compute(uint64_t rounds)
{
    uint64_t value = state;
    for (uint64_t i = 0; i < rounds; i++) {
        value = value * 6364136223846793005 + busy.table[value >> 56] + 1;
        busy.table[i % 256] = value >> 7;
    }
    state = value;
}

__attribute__((noipa)) static void visit(uint64_t number, uint64_t rounds)
{
    state += number;
    compute(rounds);
}

/* Returns the rounds done in a second of CPU time, which other work on the machine leaves alone. */
static double compute_for(double seconds)
{
    double start = now(CLOCK_MONOTONIC), cpu_start = now(CLOCK_THREAD_CPUTIME_ID), rounds = 0;
    do {
        compute(CHUNK);
        rounds += CHUNK;
    } while (now(CLOCK_MONOTONIC) - start < seconds);
    return rounds / (now(CLOCK_THREAD_CPUTIME_ID) - cpu_start);
}

__attribute__((noipa, optimize("O0"))) static void finish(uint64_t rounds)
{
    compute(rounds);
    __builtin_trap();
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    double stretch = strtod(argv[2], NULL), call = strtod(argv[4], NULL);
    uint64_t visits = strtoull(argv[3], NULL, 10);
    double lead_in = strtod(argv[1], NULL) - stretch - call, rate = compute_for(lead_in);

    double start = now(CLOCK_THREAD_CPUTIME_ID);
    quiet.watched = 1;
    busy.watched = 1;
    for (uint64_t number = 0; number < visits; number++)
        visit(number, (uint64_t)(rate * stretch) / visits);
    dprintf(1, "%f %f\n", now(CLOCK_THREAD_CPUTIME_ID) - start + call, start / lead_in);
    finish((uint64_t)(rate * call));
}
