/* Does nothing but call: about 8,000 times for each round that the argument asks for. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((noipa)) static long fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

int main(int argc, char **argv)
{
    long sum = 0;
    for (long round = atol(argv[argc - 1]); round > 0; round--)
        sum += fibonacci(18);
    printf("%ld\n", sum);
    return 0;
}
