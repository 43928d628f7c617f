/* The code that a DIE covers. */
#include "model/debug/libdwarf/private.h"

#include "model/scope.h"

typedef VEC(struct range) range_list;

static void add_range(range_list *list, vaddr start, vaddr end)
{
    if (start < end && !address_is_discarded(start))
        (void)VEC_PUSH(list, (struct range){start, end});
}

static void read_range_list(const struct attribute *attribute, range_list *list)
{
    Dwarf_Unsigned value = 0;
    int result = attribute->form == DW_FORM_rnglistx
                     ? dwarf_formudata(attribute->handle, &value, attribute->error)
                     : dwarf_global_formref(attribute->handle, &value, attribute->error);
    Dwarf_Rnglists_Head head = NULL;
    Dwarf_Unsigned count = 0;
    Dwarf_Unsigned offset = 0;
    if (result != DW_DLV_OK ||
        dwarf_rnglists_get_rle_head(attribute->handle, attribute->form, value, &head, &count,
                                    &offset, attribute->error) != DW_DLV_OK)
        return;
    for (Dwarf_Unsigned i = 0; i < count; i++) {
        unsigned length = 0;
        unsigned kind = 0;
        Dwarf_Unsigned raw[2];
        Dwarf_Unsigned start = 0;
        Dwarf_Unsigned end = 0;
        Dwarf_Bool unavailable = false;
        if (dwarf_get_rnglists_entry_fields_a(head, i, &length, &kind, &raw[0], &raw[1],
                                              &unavailable, &start, &end,
                                              attribute->error) == DW_DLV_OK &&
            !unavailable && kind != DW_RLE_end_of_list && kind != DW_RLE_base_address &&
            kind != DW_RLE_base_addressx)
            add_range(list, start, end);
    }
    dwarf_dealloc_rnglists_head(head);
}

static void read_old_ranges(const struct die *die, const struct attribute *attribute,
                            range_list *list)
{
    Dwarf_Debug handle = die->unit->dwarf->handle;
    Dwarf_Off offset = 0;
    Dwarf_Ranges *entries = NULL;
    Dwarf_Signed count = 0;
    Dwarf_Unsigned size = 0;
    if (dwarf_global_formref(attribute->handle, &offset, attribute->error) != DW_DLV_OK ||
        dwarf_get_ranges_b(handle, offset, die_state(die)->handle, &offset, &entries, &count, &size,
                           attribute->error) != DW_DLV_OK)
        return;
    vaddr base = 0;
    die_address(die->unit->root, DW_AT_low_pc, &base);
    for (Dwarf_Signed i = 0; i < count; i++) {
        if (entries[i].dwr_type == DW_RANGES_ADDRESS_SELECTION)
            base = entries[i].dwr_addr2;
        else if (entries[i].dwr_type == DW_RANGES_ENTRY)
            add_range(list, base + entries[i].dwr_addr1, base + entries[i].dwr_addr2);
    }
    dwarf_ranges_dealloc(handle, entries, count);
}

static void read_ranges(const struct die *die, range_list *list)
{
    SCOPED(attribute_close) struct attribute attribute = attribute_open(die, DW_AT_ranges);
    vaddr low = 0;
    uint64_t high = 0;
    if (attribute.handle && die->unit->version >= 5)
        read_range_list(&attribute, list);
    else if (attribute.handle)
        read_old_ranges(die, &attribute, list);
    else if (!die_address(die, DW_AT_low_pc, &low))
        return;
    else if (die_constant(die, DW_AT_high_pc, &high))
        add_range(list, low, low + high);
    else if (die_address(die, DW_AT_high_pc, &high))
        add_range(list, low, high);
}

size_t die_ranges(const struct die *die, const struct range **out)
{
    *out = NULL;
    if (!die)
        return 0;
    struct die_state *state = die_state(die);
    if (!state->ranges_loaded) {
        state->ranges_loaded = true;
        SCOPED(vec_deinit) range_list list = {0};
        read_ranges(die, &list);
        if (list.count)
            state->ranges = pool_copy(die_pool(die), list.items, list.count * sizeof *list.items);
        state->range_count = state->ranges ? (uint32_t)list.count : 0;
    }
    *out = state->ranges;
    return state->range_count;
}

bool die_covers(const struct die *die, vaddr address)
{
    const struct range *ranges;
    size_t count = die_ranges(die, &ranges);
    for (size_t i = 0; i < count; i++)
        if (range_contains(ranges[i], address))
            return true;
    return false;
}
