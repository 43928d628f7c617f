#include "arch/aarch64/engine/fast_stores.h"

#include "arch/aarch64/registers.h"

#include <dlfcn.h>

/* cmake/engine.cmake exports it. `attributes` is a structure of 32 bits. */
void tlb_set_page_with_attrs_aarch64(void *cpu, vaddr address, uint64_t physical,
                                     uint32_t attributes, int protection, int index, uint64_t size);

static __typeof__(tlb_set_page_with_attrs_aarch64) *set_page;
static void (*set_dirty)(void *cpu, vaddr address);
static const struct engine_host *memory;

void tlb_set_page_with_attrs_aarch64(void *cpu, vaddr address, uint64_t physical,
                                     uint32_t attributes, int protection, int index, uint64_t size)
{
    set_page(cpu, address, physical, attributes, protection, index, size);
    const struct mapping *mapping =
        memory->mapping_at(memory->context, arch_untag(&aarch64_arch, address));
    if (set_dirty && mapping && mapping->access & MAPPING_WRITE &&
        !(mapping->access & MAPPING_EXECUTE))
        set_dirty(cpu, address);
}

void fast_stores_init(const char *file, const struct engine_host *host)
{
    void *library = dlopen(file, RTLD_LAZY | RTLD_NOLOAD);
    set_page = dlsym(library, "tlb_set_page_with_attrs_aarch64");
    set_dirty = dlsym(library, "tlb_set_dirty_aarch64");
    memory = host;
}
