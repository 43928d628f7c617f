/* Computes for argv[1] million rounds in a small working set, with no syscall. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    static uint64_t table[2048];
    uint64_t rounds = argc > 1 ? (uint64_t)(strtod(argv[1], NULL) * 1e6) : 0, state = 1;
    for (uint64_t i = 0; i < rounds; i++) {
        state = state * 6364136223846793005 + table[state >> 53] + 1;
        table[i % 2048] ^= state >> 7;
    }
    printf("%lu\n", state);
    return 0;
}
