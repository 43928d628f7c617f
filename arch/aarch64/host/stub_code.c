/* arm64 has no in-process stub: with an empty image none is installed, and every syscall stops. */
#include "arch/stub_code.h"

struct span stub_code_image(void)
{
    return (struct span){0};
}

void stub_code_prepare(UNUSED struct stub_rules *rules)
{
}

bool stub_site_for_syscall(UNUSED struct stub_text text, UNUSED vaddr resume,
                           UNUSED uint64_t number, UNUSED vaddr slot, UNUSED struct stub_site *out)
{
    return false;
}

vaddr stub_find_register_save(UNUSED struct stub_text text)
{
    return 0;
}

bool stub_site_for_register_save(UNUSED struct stub_text text, UNUSED vaddr slot,
                                 UNUSED struct stub_site *out)
{
    return false;
}

vaddr stub_current_slot(UNUSED const union stub_page *page,
                        UNUSED const struct native_registers *registers)
{
    return 0;
}

struct stub_debt stub_unwind(UNUSED const struct stub_site *site,
                             UNUSED const union stub_page *page,
                             UNUSED struct native_registers *registers)
{
    return (struct stub_debt){.kind = STUB_OWES_NOTHING};
}
