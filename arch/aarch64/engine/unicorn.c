#include "arch/aarch64/engine/unicorn.h"

#include "model/library.h"

#include <signal.h>
#include <unicorn/unicorn.h>

/* A mapping goes to Unicorn in pieces, since its bookkeeping grows with their size. */
#define REGION_BYTES_MAX (UINT64_C(256) << 20)
#define NO_PAGE UINT64_MAX
#define AT(member) offsetof(struct aarch64_registers, member)

static struct {
    LIBRARY_MEMBER(uc_open);
    LIBRARY_MEMBER(uc_ctl);
    LIBRARY_MEMBER(uc_strerror);
    LIBRARY_MEMBER(uc_hook_add);
    LIBRARY_MEMBER(uc_mem_map_ptr);
    LIBRARY_MEMBER(uc_mem_unmap);
    LIBRARY_MEMBER(uc_reg_read);
    LIBRARY_MEMBER(uc_reg_write);
    LIBRARY_MEMBER(uc_emu_start);
    LIBRARY_MEMBER(uc_emu_stop);
} library;

/* The values of `code_pages`. */
static char guarded, unguarded;

/* Unicorn's name for the register at an offset, or UC_ARM64_REG_INVALID. */
static int register_at(size_t offset)
{
    if (offset < AT(x[29]))
        return UC_ARM64_REG_X0 + (int)(offset / 8);
    if (offset >= AT(v) && offset < AT(fpsr))
        return offset % 16 ? UC_ARM64_REG_INVALID : UC_ARM64_REG_Q0 + (int)((offset - AT(v)) / 16);
    static const struct {
        size_t offset;
        int name;
    } others[] = {
        {AT(x[29]), UC_ARM64_REG_X29},   {AT(x[30]), UC_ARM64_REG_X30},
        {AT(sp), UC_ARM64_REG_SP},       {AT(pc), UC_ARM64_REG_PC},
        {AT(pstate), UC_ARM64_REG_NZCV}, {AT(tpidr), UC_ARM64_REG_TPIDR_EL0},
        {AT(fpsr), UC_ARM64_REG_FPSR},   {AT(fpcr), UC_ARM64_REG_FPCR},
    };
    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (others[i].offset == offset)
            return others[i].name;
    return UC_ARM64_REG_INVALID;
}

static void transfer_registers(struct unicorn *machine, struct aarch64_registers *registers,
                               bool in)
{
    for (size_t row = 0; row < aarch64_arch.register_count; row++) {
        size_t offset = aarch64_arch.registers[row].offset;
        void *value = (uint8_t *)registers + offset;
        if (in)
            library.uc_reg_write(machine->handle, register_at(offset), value);
        else
            library.uc_reg_read(machine->handle, register_at(offset), value);
    }
}

uint64_t unicorn_register_word(struct unicorn *machine, size_t offset)
{
    uint64_t words[2] = {0};
    bool is_upper_half = register_at(offset) == UC_ARM64_REG_INVALID;
    library.uc_reg_read(machine->handle, register_at(offset - (is_upper_half ? 8 : 0)), words);
    if (offset == AT(fpsr))
        library.uc_reg_read(machine->handle, UC_ARM64_REG_FPCR, (uint32_t *)words + 1);
    return words[is_upper_half];
}

void unicorn_invalidate(struct unicorn *machine, vaddr page)
{
    /* The room was reserved when the page was noted. */
    if (map_remove(&machine->code_pages, page))
        machine->stale_pages.items[machine->stale_pages.count++] = page;
    machine->latest_page = NO_PAGE;
}

/* With `unguarded_only`, the pages that may have changed without notice. */
static void invalidate_within(struct unicorn *machine, struct range range, bool unguarded_only)
{
    size_t first = machine->stale_pages.count;
    for (size_t i = 0; i < machine->code_pages.capacity; i++) {
        const struct map_slot *slot = &machine->code_pages.slots[i];
        if (slot->value && range_contains(range, slot->key) &&
            (!unguarded_only || slot->value == &unguarded))
            machine->stale_pages.items[machine->stale_pages.count++] = slot->key;
    }
    for (size_t i = first; i < machine->stale_pages.count; i++)
        map_remove(&machine->code_pages, machine->stale_pages.items[i]);
    machine->latest_page = NO_PAGE;
}

static void drop_stale_translations(struct unicorn *machine)
{
    VEC_EACH (page, &machine->stale_pages)
        library.uc_ctl(machine->handle, UC_CTL_WRITE(UC_CTL_TB_REMOVE_CACHE, 2), *page,
                       *page + PAGE_BYTES);
    machine->stale_pages.count = 0;
}

void unicorn_forget_mappings(struct unicorn *machine, struct range range)
{
    for (size_t i = machine->regions.count; i-- > 0;) {
        struct range region = machine->regions.items[i];
        if (!range_overlaps(region, range))
            continue;
        /* Translations outlive their region, and would be taken for the next one's. */
        invalidate_within(machine, region, false);
        drop_stale_translations(machine);
        library.uc_mem_unmap(machine->handle, region.start, range_size(region));
        VEC_REMOVE(&machine->regions, i, 1);
    }
}

static bool map_region(struct unicorn *machine, vaddr address)
{
    const struct mapping *mapping = machine->host->mapping_at(machine->host->context, address);
    if (!mapping || !mapping->access)
        return false;
    struct range region = range_intersect(
        mapping->range, range_at(address & ~(REGION_BYTES_MAX - 1), REGION_BYTES_MAX));
    VEC_EACH (other, &machine->regions) {
        if (range_contains(*other, address))
            return true;
        if (other->end <= address)
            region.start = max_u64(region.start, other->end);
        else
            region.end = min_u64(region.end, other->start);
    }
    uint32_t protection = UC_PROT_READ | (mapping->access & MAPPING_WRITE ? UC_PROT_WRITE : 0) |
                          (mapping->access & MAPPING_EXECUTE ? UC_PROT_EXEC : 0);
    return VEC_PUSH(&machine->regions, region) &&
           library.uc_mem_map_ptr(machine->handle, region.start, range_size(region), protection,
                                  engine_pointer(region.start)) == UC_ERR_OK;
}

static bool on_unmapped(UNUSED uc_engine *engine, UNUSED uc_mem_type type, uint64_t address,
                        int size, UNUSED int64_t value, void *machine)
{
    return map_region(machine, address) && map_region(machine, address + (uint64_t)size - 1);
}

static void on_access(UNUSED uc_engine *engine, uc_mem_type type, uint64_t address, int size,
                      UNUSED int64_t value, void *context)
{
    const struct unicorn_hooks *hooks = &((struct unicorn *)context)->hooks;
    hooks->access(hooks->context,
                  (struct access){range_at(address, (uint64_t)size), type == UC_MEM_WRITE});
}

static bool note_code_page(struct unicorn *machine, vaddr page)
{
    if (!map_get(&machine->code_pages, page)) {
        bool is_guarded = machine->host->guard_code(machine->host->context, page);
        machine->has_unguarded |= !is_guarded;
        if (!VEC_RESERVE(&machine->stale_pages,
                         machine->stale_pages.count + machine->code_pages.count + 1) ||
            !map_put(&machine->code_pages, page, is_guarded ? &guarded : &unguarded))
            return false;
    }
    machine->latest_page = page;
    return true;
}

static void on_instruction(uc_engine *engine, uint64_t pc, UNUSED uint32_t size, void *context)
{
    struct unicorn *machine = context;
    if (page_floor(pc) != machine->latest_page)
        machine->out_of_memory |= !note_code_page(machine, page_floor(pc));
    if (machine->out_of_memory || machine->stale_pages.count ||
        !machine->hooks.instruction(machine->hooks.context, pc))
        library.uc_emu_stop(engine);
}

static bool load_unicorn(struct error *err)
{
    static const struct library_function functions[] = {
        LIBRARY_ROW(library, uc_open),        LIBRARY_ROW(library, uc_ctl),
        LIBRARY_ROW(library, uc_strerror),    LIBRARY_ROW(library, uc_hook_add),
        LIBRARY_ROW(library, uc_mem_map_ptr), LIBRARY_ROW(library, uc_mem_unmap),
        LIBRARY_ROW(library, uc_reg_read),    LIBRARY_ROW(library, uc_reg_write),
        LIBRARY_ROW(library, uc_emu_start),   LIBRARY_ROW(library, uc_emu_stop),
    };
    return library_load(LIBRARY_FILE("libunicorn", UC_API_MAJOR), "Unicorn (libunicorn2)",
                        functions, COUNT_OF(functions), err);
}

static uc_err add_hook(struct unicorn *machine, int type, void *callback)
{
    /* A range that ends before it begins stands for every address. */
    uc_hook handle;
    return library.uc_hook_add(machine->handle, &handle, type, callback, machine, 1, 0);
}

bool unicorn_init(struct unicorn *machine, const struct engine_host *host,
                  struct unicorn_hooks hooks, struct error *err)
{
    *machine = (struct unicorn){.host = host, .hooks = hooks, .latest_page = NO_PAGE};
    if (!load_unicorn(err))
        return false;
    uc_err failure = library.uc_open(UC_ARCH_ARM64, UC_MODE_ARM, &machine->handle);
    failure =
        failure
            ?: library.uc_ctl(machine->handle, UC_CTL_WRITE(UC_CTL_CPU_MODEL, 1), UC_CPU_ARM64_MAX);
    failure = failure ?: add_hook(machine, UC_HOOK_CODE, on_instruction);
    failure = failure ?: add_hook(machine, UC_HOOK_MEM_UNMAPPED, on_unmapped);
    if (hooks.access)
        failure = failure ?: add_hook(machine, UC_HOOK_MEM_READ | UC_HOOK_MEM_WRITE, on_access);
    return !failure || error_set(err, "cannot start Unicorn: %s", library.uc_strerror(failure));
}

bool unicorn_run(struct unicorn *machine, struct aarch64_registers *registers, int *signal,
                 struct error *err)
{
    /* Unicorn sees the program's own writes to its code, but not those from the log or an undo. */
    if (machine->has_unguarded)
        invalidate_within(machine, (struct range){0, UINT64_MAX}, true);
    machine->has_unguarded = false;
    drop_stale_translations(machine);

    transfer_registers(machine, registers, true);
    uc_err result = library.uc_emu_start(machine->handle, registers->pc, 0, 0, 0);
    transfer_registers(machine, registers, false);
    switch (result) {
    case UC_ERR_OK:
    case UC_ERR_FETCH_UNMAPPED:
    case UC_ERR_FETCH_PROT:
        *signal = 0;
        return !machine->out_of_memory || error_no_memory(err);
    case UC_ERR_READ_UNMAPPED:
    case UC_ERR_WRITE_UNMAPPED:
    case UC_ERR_READ_PROT:
    case UC_ERR_WRITE_PROT:
        *signal = SIGSEGV;
        return true;
    case UC_ERR_EXCEPTION:
    case UC_ERR_INSN_INVALID:
        *signal = SIGILL;
        return true;
    default:
        return error_set(err, "Unicorn failed at %#lx: %s", registers->pc,
                         library.uc_strerror(result));
    }
}
