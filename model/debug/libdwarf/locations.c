/* Decodes DWARF expressions and lists of them. */
#include "model/debug/libdwarf/private.h"

#include "model/scope.h"

#define BRANCH_BYTES 3

struct cached_locations {
    struct cached_locations *next;
    uint16_t attribute;
    struct location_list list;
};

/* libdwarf passes blocks as pointers held in integers. */
static const uint8_t *block_operand(uint64_t operand)
{
    return (const uint8_t *)(uintptr_t)operand; // NOLINT(performance-no-int-to-ptr)
}

static struct operation indexed_operation(const struct die *die, uint8_t code, uint64_t index)
{
    Dwarf_Addr address = 0;
    if (!die || dwarf_debug_addr_index_to_addr(die_state(die)->handle, index, &address,
                                               &die->unit->dwarf->error) != DW_DLV_OK)
        return (struct operation){0};
    return (struct operation){.code = code, .first = address};
}

static struct operation entry_value_operation(struct operation raw)
{
    const uint8_t *inner = block_operand(raw.second);
    if (raw.first != 1 || inner[0] < DW_OP_reg0 || inner[0] > DW_OP_reg31)
        return (struct operation){0};
    return (struct operation){.code = DW_OP_entry_value, .first = inner[0] - DW_OP_reg0};
}

static struct operation convert_operation(const struct die *die, uint64_t offset)
{
    struct operation operation = {.code = DW_OP_convert};
    if (offset == 0)
        return operation;
    const struct die *type = die ? die_at(die->unit->dwarf, die->unit->offset + offset) : NULL;
    uint64_t encoding = 0;
    if (!die_constant(type, DW_AT_byte_size, &operation.first) ||
        !die_constant(type, DW_AT_encoding, &encoding) || encoding == DW_ATE_float ||
        operation.first == 0 || operation.first > sizeof(uint64_t))
        return (struct operation){0};
    operation.second = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
    return operation;
}

static struct operation simplify(const struct die *die, struct operation raw)
{
    switch (raw.code) {
    case DW_OP_addrx:
    case DW_OP_GNU_addr_index:
        return indexed_operation(die, DW_OP_addr, raw.first);
    case DW_OP_constx:
    case DW_OP_GNU_const_index:
        return indexed_operation(die, DW_OP_constu, raw.first);
    case DW_OP_entry_value:
    case DW_OP_GNU_entry_value:
        return entry_value_operation(raw);
    case DW_OP_convert:
    case DW_OP_GNU_convert:
        return convert_operation(die, raw.first);
    case DW_OP_GNU_push_tls_address:
        return (struct operation){.code = DW_OP_form_tls_address};
    case DW_OP_implicit_value:
        raw.bytes = block_operand(raw.second);
        return raw;
    default:
        return raw;
    }
}

/* A forward branch that lands on no operation goes to the end. */
static void resolve_branches(struct operation *operations, const uint64_t *offsets, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (operations[i].code != DW_OP_skip && operations[i].code != DW_OP_bra)
            continue;
        uint64_t target = offsets[i] + BRANCH_BYTES + (uint64_t)(int16_t)operations[i].first;
        size_t index = 0;
        while (index < count && offsets[index] != target)
            index++;
        operations[i].first = index;
    }
}

static struct program read_program(struct dwarf *dwarf, const struct die *die,
                                   Dwarf_Locdesc_c description, size_t count)
{
    struct operation *operations = pool_zeroed(&dwarf->pool, count * sizeof *operations);
    SCOPED(heap_free) uint64_t *offsets = calloc(count + 1, sizeof *offsets);
    if (!operations || !offsets)
        return (struct program){0};
    for (size_t i = 0; i < count; i++) {
        Dwarf_Small code = 0;
        Dwarf_Unsigned operands[3] = {0};
        Dwarf_Unsigned offset = 0;
        if (dwarf_get_location_op_value_c(description, i, &code, &operands[0], &operands[1],
                                          &operands[2], &offset, &dwarf->error) != DW_DLV_OK)
            return (struct program){0};
        operations[i] = simplify(die, (struct operation){code, operands[0], operands[1], NULL});
        offsets[i] = offset;
    }
    resolve_branches(operations, offsets, count);
    return (struct program){operations, count};
}

/* False for an entry that describes no location. */
static bool read_entry(struct dwarf *dwarf, const struct die *die, Dwarf_Loc_Head_c head,
                       size_t index, struct location_entry *out, bool *everywhere)
{
    Dwarf_Small kind = 0;
    Dwarf_Small source = 0;
    Dwarf_Unsigned ignored[4];
    Dwarf_Bool unavailable = false;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    Dwarf_Unsigned count = 0;
    Dwarf_Locdesc_c description = NULL;
    if (dwarf_get_locdesc_entry_d(head, index, &kind, &ignored[0], &ignored[1], &unavailable,
                                  &start, &end, &count, &description, &source, &ignored[2],
                                  &ignored[3], &dwarf->error) != DW_DLV_OK ||
        unavailable || count == 0)
        return false;
    *everywhere = source == DW_LKIND_expression;
    out->range = *everywhere || kind == DW_LLE_default_location ? (struct range){0, UINT64_MAX}
                                                                : (struct range){start, end};
    out->program = read_program(dwarf, die, description, count);
    return true;
}

static struct location_list read_list(const struct die *die, uint16_t name)
{
    struct dwarf *dwarf = die->unit->dwarf;
    SCOPED(attribute_close) struct attribute attribute = attribute_open(die, name);
    Dwarf_Loc_Head_c head = NULL;
    Dwarf_Unsigned count = 0;
    if (!attribute.handle ||
        dwarf_get_loclist_c(attribute.handle, &head, &count, attribute.error) != DW_DLV_OK)
        return (struct location_list){0};
    struct location_entry *entries = pool_zeroed(&dwarf->pool, count * sizeof *entries);
    struct location_list list = {.entries = entries};
    for (size_t i = 0; entries && i < count; i++)
        list.count += read_entry(dwarf, die, head, i, &entries[list.count], &list.everywhere);
    dwarf_loc_head_c_dealloc(head);
    return list;
}

struct location_list die_locations(const struct die *die, uint16_t attribute)
{
    if (!die)
        return (struct location_list){0};
    struct die_state *state = die_state(die);
    for (struct cached_locations *cached = state->locations; cached; cached = cached->next)
        if (cached->attribute == attribute)
            return cached->list;
    struct cached_locations fresh = {state->locations, attribute, read_list(die, attribute)};
    struct cached_locations *kept = pool_copy(die_pool(die), &fresh, sizeof fresh);
    if (kept)
        state->locations = kept;
    return fresh.list;
}

struct program program_from_bytes(struct dwarf *dwarf, void *bytes, size_t size)
{
    Dwarf_Loc_Head_c head = NULL;
    Dwarf_Unsigned count = 0;
    if (dwarf_loclist_from_expr_c(dwarf->handle, bytes, size, sizeof(vaddr), 4, 4, &head, &count,
                                  &dwarf->error) != DW_DLV_OK)
        return (struct program){0};
    struct location_entry entry = {0};
    bool everywhere;
    read_entry(dwarf, NULL, head, 0, &entry, &everywhere);
    dwarf_loc_head_c_dealloc(head);
    return entry.program;
}
