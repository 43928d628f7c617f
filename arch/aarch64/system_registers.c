#include "arch/aarch64/system_registers.h"

void system_register_put(struct buffer *details, uint32_t encoding, uint64_t value)
{
    buffer_put_u32(details, encoding);
    buffer_put_u64(details, value);
}

bool system_register_find(const struct cpu_info *cpu, uint32_t encoding, uint64_t *out)
{
    for (struct cursor cursor = cursor_over(cpu->details); cursor.left;) {
        uint32_t listed = cursor_u32(&cursor);
        *out = cursor_u64(&cursor);
        if (listed == encoding && !cursor.failed)
            return true;
    }
    return false;
}
