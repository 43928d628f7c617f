/* Calls a small function as often as the argument says. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static unsigned long mix(unsigned long hash, int kind)
{
    for (int round = 0; round < 20; round++)
        hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15 + kind;
    return hash;
}

int main(int argc, char **argv)
{
    unsigned long hash = 1;
    for (long i = atol(argv[argc - 1]); i > 0; i--)
        hash = mix(hash, (int)(i % 7));
    printf("%lu\n", hash);
    return 0;
}
