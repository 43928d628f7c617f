/* What an arm64 kernel hides from a tracer. */
#include "../recorder/scenario.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>

static void sleep_with_x7(uint64_t value)
{
    struct timespec nap = {.tv_nsec = 3000000};
    register uint64_t x0 __asm__("x0") = (uint64_t)&nap;
    register uint64_t x1 __asm__("x1") = 0;
    register uint64_t x7 __asm__("x7") = value;
    register uint64_t x8 __asm__("x8") = SYS_nanosleep;
    __asm__ volatile("svc 0" : "+r"(x0), "+r"(x7) : "r"(x1), "r"(x8) : "memory");
    CHECK(x0 == 0 && x7 == value);
}

static void *sleep_often(void *unused)
{
    for (uint64_t i = 2; i < 30; i++)
        sleep_with_x7(i << 40 | i);
    return unused;
}

/* Snapshots fall while threads wait. The filter also punishes a call that the tracer has blanked.
 */
SCENARIO(x7_under_a_filter)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, UINT32_MAX, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
    pthread_t other = start(sleep_often, NULL);
    sleep_often(NULL);
    join(other);
}
