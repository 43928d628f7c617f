#include "arch/arch.h"

#include "arch/aarch64/registers.h"
#include "arch/x86_64/registers.h"

const struct arch *arch_by_id(enum arch_id id)
{
    if (id == ARCH_AARCH64)
        return &aarch64_arch;
    return id == ARCH_X86_64 ? &x86_64_arch : NULL;
}

const struct arch *arch_host(void)
{
#ifdef __aarch64__
    return &aarch64_arch;
#else
    return &x86_64_arch;
#endif
}
