/* Stores the x87 environment, whose instruction pointer replay cannot know, and copies it. */
#include <fenv.h>
#include <stdio.h>

fenv_t saved;
fenv_t copy;

__attribute__((noinline)) static void done(void)
{
    printf("%u\n", saved.__control_word);
}

int main(void)
{
    volatile long double third = 1;
    third /= 3;
    __asm__ volatile("fnstenv %0" : "=m"(saved));
    copy = saved;
    done();
    return 0;
}
