/* Every kind of control flow, in few instructions. Its arguments are files of code to map in turn
 * at one address and call; "crash" ends it with a fault. */
#include <fcntl.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PLUGIN_ADDRESS ((void *)0x10000000)
#define APART __attribute__((noinline, noipa))

volatile int total;
static jmp_buf escape;

APART int leaf(int n)
{
    return total += n; /* in leaf */
}

APART int ends_in_tail_call(int n)
{
    return leaf(n + 1);
}

APART int recurse(int depth)
{
    int below = depth ? recurse(depth - 1) : ends_in_tail_call(0);
    return total += below;
}

APART void after_longjmp(void)
{
    total++;
}

APART void jump_out(void)
{
    longjmp(escape, 1);
}

APART void try_longjmp(void)
{
    if (!setjmp(escape))
        jump_out();
    total++;
}

APART void handler(int signal)
{
    total += signal;
}

APART void after_signal(void)
{
    total++;
}

APART void run_plugin(const char *path)
{
    mmap(PLUGIN_ADDRESS, 8192, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, open(path, O_RDONLY),
         0);
    ((void (*)(void))PLUGIN_ADDRESS + 4096)();
}

int main(int argc, char **argv)
{
    int (*volatile indirect)(int) = recurse;
    indirect(2);
    recurse(70);
    try_longjmp();
    after_longjmp();
    signal(SIGUSR1, handler);
    kill(getpid(), SIGUSR1);
    after_signal();
    for (int i = 1; i < argc; i++) {
        total = 1234;
        if (!strcmp(argv[i], "crash"))
            *(volatile int *)8 = 0; /* the fault */
        run_plugin(argv[i]);
    }
    _exit(0);
}
