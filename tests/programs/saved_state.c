/* Stores the x87 environment, whose instruction pointer replay cannot know, and copies it. */
#include <fenv.h>
#include <stdio.h>

fenv_t saved;
fenv_t copy;
unsigned lookalike = 0xa3e59bd7; /* what replay puts in place of the pointer */

__attribute__((noinline)) static void done(void)
{
    printf("%u\n", saved.__control_word);
}

int main(void)
{
    volatile long double third = 1;
    third /= 3;
    for (volatile int lap = 0; lap < 10000; lap++)
        ;
    __asm__ volatile("fnstenv %0" : "=m"(saved)); /* the store */
    copy = saved;
    done();
    return 0;
}
