/* Rewrites code that it has run, forks, and spawns itself. */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int child_status(void)
{
    int status;
    wait(&status);
    return WEXITSTATUS(status);
}

int main(int argc, char **argv)
{
#ifdef __aarch64__
    static const unsigned returns_1[] = {0x52800020, 0xd65f03c0};
    /* cbz wzr over the next; ret; mov w0, #2; ret */
    static const unsigned returns_2[] = {0x3400005f, 0xd65f03c0, 0x52800040, 0xd65f03c0};
#else
    static const unsigned char returns_1[] = {0xb8, 1, 0, 0, 0, 0xc3};
    /* xor %eax,%eax; je over the next; ret; mov $2,%al; ret */
    static const unsigned char returns_2[] = {0x31, 0xc0, 0x74, 0x01, 0xc3, 0xb0, 2, 0xc3};
#endif
    if (argc > 1)
        return 3;
    void *code = mmap((void *)0x20000000, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    int (*volatile generated)(void) = code;
    memcpy(code, returns_1, sizeof returns_1);
    __builtin___clear_cache(code, (char *)code + sizeof returns_1);
    int first = generated();
    memcpy(code, returns_2, sizeof returns_2);
    __builtin___clear_cache(code, (char *)code + sizeof returns_2);
    int second = generated();
    munmap(code, 4096);
    if (fork() == 0)
        _exit(second);
    second = child_status();
    pid_t child;
    posix_spawn(&child, argv[0], NULL, NULL, (char *[]){argv[0], "again", NULL}, NULL);
    printf("%d %d %d\n", first, second, child_status());
    return 0;
}
