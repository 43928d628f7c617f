#include "arch/engine.h"

#include "arch/x86_64/engine/engine.h"

bool engine_create(enum arch_id arch, const struct cpu_info *cpu, const struct engine_host *host,
                   struct engine **out, struct error *err)
{
    if (arch == ARCH_X86_64)
        return x86_engine_create(cpu, host, out, err);
    return error_set(err, "this yore can re-execute only x86-64 programs");
}
