/* What a function was given, and what it returned. */
#include "model/debug/access.h"

struct parameter {
    const char *name;
    struct variable variable;
};

struct parameter_list {
    const struct module *module;
    size_t count;
    struct parameter items[];
};

/* An optimised copy may list its parameters in another order, and leave some out. */
static const struct die *concrete_parameter(const struct die *scope, const struct die *declared)
{
    DIE_EACH_CHILD (child, scope)
        if (child->tag == DW_TAG_formal_parameter &&
            die_reference(child, DW_AT_abstract_origin) == declared)
            return child;
    return declared;
}

static const struct parameter_list *parameters_of(const struct place *place,
                                                  const struct die *function)
{
    struct binary *binary = place->module->binary;
    struct parameter_list *list = map_get(&binary->parameters, place->scope->offset);
    if (list && list->module == place->module)
        return list;
    const struct die *origin = die_reference(place->scope, DW_AT_abstract_origin);
    const struct die *declaration = origin ? origin : place->scope;
    size_t capacity = 0;
    DIE_EACH_CHILD (child, declaration)
        capacity += child->tag == DW_TAG_formal_parameter;
    list = pool_zeroed(&binary->pool, sizeof *list + capacity * sizeof *list->items);
    if (!list || !map_put(&binary->parameters, place->scope->offset, list))
        return NULL;
    list->module = place->module;
    DIE_EACH_CHILD (child, declaration)
        if (child->tag == DW_TAG_formal_parameter && die_name(child))
            list->items[list->count++] = (struct parameter){
                die_name(child),
                variable_from_die(place->module, concrete_parameter(place->scope, child),
                                  function)};
    return list;
}

size_t frame_arguments(const struct frame *frame, struct argument *out, size_t capacity)
{
    struct place places[PLACES_MAX];
    size_t depth = symbols_places(frame->symbols, frame_address(frame), places);
    const struct place *place = &places[min_u64(frame->inlined, depth - 1)];
    const struct parameter_list *list =
        place->scope ? parameters_of(place, places[depth - 1].scope) : NULL;
    size_t count = list ? min_u64(list->count, capacity) : 0;
    struct machine machine = {.frame = frame};
    for (size_t i = 0; i < count; i++) {
        out[i].name = list->items[i].name;
        variable_read(&machine, &list->items[i].variable, &out[i].value);
    }
    return count;
}

/* Whether every ABI of ours returns it in the integer registers. */
static bool is_plain_integers(const struct type *type)
{
    if (type->size > 2 * sizeof(uint64_t))
        return false;
    if (type->kind != TYPE_STRUCT)
        return type_is_scalar(type) && type->kind != TYPE_FLOAT;
    /* A class with functions may have a destructor, and then goes through memory. */
    DIE_EACH_CHILD (child, type->die)
        if (child->tag != DW_TAG_member)
            return false;
    const struct member_list *members = type_members(type);
    for (const struct member *member = members->items; member < members->items + members->count;
         member++)
        if (member->type->kind == TYPE_STRUCT || !is_plain_integers(member->type) ||
            (!member->bit_size && member->bit_position % (member->type->size * 8) != 0))
            return false;
    return true;
}

bool frame_return_value(const struct frame *frame, const struct die *scope, struct value *out)
{
    const struct arch *arch = frame->view->arch;
    const struct type *type = scope ? type_from_die(die_type(scope)) : type_integer(8, true);
    value_set_state(out, type, VALUE_KNOWN);
    if (type == &type_void)
        return false;
    bool is_real_call = !scope || scope->tag == DW_TAG_subprogram;
    const struct register_info *floating = register_by_dwarf_number(arch, arch->abi->float_result);
    if (is_real_call && floating && type->kind == TYPE_FLOAT && type->size <= sizeof(double)) {
        frame_load_register(frame, floating, out);
    } else if (is_real_call && is_plain_integers(type) &&
               (frame->known >> arch->abi->results[0] & 1)) {
        uint64_t words[] = {frame->registers[arch->abi->results[0]],
                            frame->registers[arch->abi->results[1]]};
        memcpy(out->bytes, words, type->size);
    } else {
        out->state = VALUE_OPTIMIZED_OUT;
    }
    return true;
}
