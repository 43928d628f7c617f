/* As little as a dynamically linked program can do. */
#include <unistd.h>

__attribute__((noinline, noipa)) int twice(int n)
{
    return 2 * n;
}

__attribute__((force_align_arg_pointer)) void _start(void)
{
    _exit(twice(0));
}
