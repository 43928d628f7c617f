/*
 * usage: long_run SECONDS STRETCH-SECONDS VISITS CALL-SECONDS
 *
 * Computes for about SECONDS and crashes. The run ends with a stretch to search backwards through,
 * which begins with a write to a quiet page and one to a busy page and makes VISITS calls, and then
 * with one long call. Prints how long those two take together.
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

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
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

/* Returns the rounds done in a second. */
static double compute_for(double seconds)
{
    double start = now(), rounds = 0;
    do {
        compute(CHUNK);
        rounds += CHUNK;
    } while (now() - start < seconds);
    return rounds / (now() - start);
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
    double rate = compute_for(strtod(argv[1], NULL) - stretch - call);

    double start = now();
    quiet.watched = 1;
    busy.watched = 1;
    for (uint64_t number = 0; number < visits; number++)
        visit(number, (uint64_t)(rate * stretch) / visits);
    dprintf(1, "%f\n", now() - start + call);
    finish((uint64_t)(rate * call));
}
