/* Sorts argv[1] numbers with qsort: short blocks, calls through a pointer, and many stores. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static int compare(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

int main(int argc, char **argv)
{
    size_t count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    uint64_t *numbers = calloc(count + 1, sizeof *numbers), state = 1;
    if (!numbers)
        return 1;
    for (size_t i = 0; i < count; i++)
        numbers[i] = state = state * 6364136223846793005 + 1;
    qsort(numbers, count, sizeof *numbers, compare);
    printf("%lu\n", numbers[count / 2]);
    free(numbers);
    return 0;
}
