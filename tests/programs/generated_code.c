/* Code that comes and goes at run time. With -DPLUGIN=N it is a library instead. */
#ifdef PLUGIN

static __thread int calls;

int plugin(int value)
{
    return value * PLUGIN + ++calls;
}

#else

#include "memory_cases.h"

#include <dlfcn.h>

#define ALL_ACCESS (READ_WRITE | PROT_EXEC)

typedef int function(int);

static void put_adder(char *code, int32_t amount)
{
    memcpy(code, "\x8d\x87....\xc3", 7); /* lea amount(%rdi), %eax; ret */
    memcpy(code + 2, &amount, sizeof amount);
}

static void call(const char *code)
{
    int sum = 0;
    for (int i = 0; i < 1000; i++)
        sum = ((function *)code)(sum);
    show("sum", &sum, sizeof sum);
}

static void rewritten_in_place(void)
{
    char *code = map(PAGE, ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 1; i <= 4; i++) {
        put_adder(code, i);
        call(code);
    }
}

static void rewriting_itself(void)
{
    char *code = map(PAGE, ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, "\xff\x05\x02\0\0\0", 6); /* incl 2(%rip): the next instruction's amount */
    put_adder(code + 6, 0);
    call(code);
}

static void flipping_access(void)
{
    char *code = map_private(PAGE);
    for (int i = 1; i <= 4; i++) {
        put_adder(code, i);
        CHECK(mprotect(code, PAGE, PROT_READ | PROT_EXEC) == 0);
        call(code);
        CHECK(mprotect(code, PAGE, READ_WRITE) == 0);
    }
}

static void through_a_second_view(void)
{
    int fd = memfd_create("code", 0);
    CHECK(ftruncate(fd, PAGE) == 0);
    char *writable = map(PAGE, READ_WRITE, MAP_SHARED, fd, 0);
    char *code = map(PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    for (int i = 1; i <= 4; i++) {
        put_adder(writable, i);
        call(code);
    }
    CHECK(pwrite(fd, "\x09", 1, 2) == 1);
    call(code);
}

/* As hot-patching libraries do. */
static void through_proc_mem(void)
{
    char *code = map(PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int fd = open("/proc/self/mem", O_RDWR);
    for (int i = 1; i <= 4; i++) {
        char bytes[7];
        put_adder(bytes, i);
        CHECK(pwrite(fd, bytes, sizeof bytes, (off_t)code) == sizeof bytes);
        call(code);
    }
}

static void call_plugin(const char *path)
{
    void *library = dlopen(path, RTLD_NOW);
    CHECK(library);
    call(dlsym(library, "plugin"));
    CHECK(dlclose(library) == 0);
}

static void plugins(void)
{
    call_plugin("./one.so");
    call_plugin("./two.so");
    CHECK(rename("two.so", "one.so") == 0);
    call_plugin("./one.so");
}

int main(int argc, char **argv)
{
    static const struct test_case cases[] = {
        CASE(rewritten_in_place),    CASE(rewriting_itself), CASE(flipping_access),
        CASE(through_a_second_view), CASE(through_proc_mem), CASE(plugins),
    };
    return RUN_CASE(cases, argv[argc > 0]);
}

#endif
