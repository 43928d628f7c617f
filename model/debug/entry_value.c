/* Recovers an argument that its function has overwritten, from what the caller says it passed. */
#include "model/debug/machine.h"

static const struct die *call_returning_to(const struct die *scope, vaddr address)
{
    DIE_EACH_CHILD (child, scope) {
        vaddr returns_to = 0;
        if ((child->tag == DW_TAG_call_site &&
             die_address(child, DW_AT_call_return_pc, &returns_to)) ||
            (child->tag == DW_TAG_GNU_call_site && die_address(child, DW_AT_low_pc, &returns_to)))
            if (returns_to == address)
                return child;
    }
    return NULL;
}

static bool has_tail_calls(const struct die *scope, unsigned depth)
{
    DIE_EACH_CHILD (child, scope) {
        bool is_call = child->tag == DW_TAG_call_site || child->tag == DW_TAG_GNU_call_site;
        if (is_call ? die_has(child, DW_AT_call_tail_call) || die_has(child, DW_AT_GNU_tail_call)
                    : depth < DIE_DEPTH_MAX && has_tail_calls(child, depth + 1))
            return true;
    }
    return false;
}

/* After a tail call the caller's values are those of another call, perhaps of the same function. */
static bool calls_directly(const struct die *call, const struct die *function)
{
    const struct die *callee = die_reference(call, DW_AT_call_origin);
    const char *called = die_name(callee ? callee : die_reference(call, DW_AT_abstract_origin));
    const char *name = die_name(function);
    return called && name && strcmp(called, name) == 0 && !has_tail_calls(function, 0);
}

static struct program passed_in_register(const struct die *call, uint64_t number)
{
    DIE_EACH_CHILD (parameter, call) {
        struct program where = location_at(die_locations(parameter, DW_AT_location), 0);
        if (where.count != 1 || where.operations[0].code != DW_OP_reg0 + number)
            continue;
        struct program value = location_at(die_locations(parameter, DW_AT_call_value), 0);
        return value.count ? value
                           : location_at(die_locations(parameter, DW_AT_GNU_call_site_value), 0);
    }
    return (struct program){0};
}

bool machine_entry_value(const struct machine *machine, uint64_t number, uint64_t *out)
{
    const struct frame *frame = machine->frame;
    if (!machine->function)
        return false;
    if (frame->pc == function_entry(machine->function) + machine->module->bias &&
        (frame->known >> number & 1)) {
        *out = frame->registers[number];
        return true;
    }
    struct frame caller = *frame;
    if (!frame_unwind(&caller) || caller.guessed)
        return false;
    const struct module *module = symbols_module_at(frame->symbols, frame_address(&caller));
    if (!module)
        return false;
    struct scope_chain chain;
    binary_scopes_at(module->binary, frame_address(&caller) - module->bias, &chain);
    const struct die *call = NULL;
    for (size_t i = chain.count; !call && i-- > 0;)
        call = call_returning_to(chain.scopes[i], caller.pc - module->bias);
    if (!call || !calls_directly(call, machine->function))
        return false;
    struct machine outer = {&caller, machine->dependencies, module, chain.scopes[0],
                            machine->depth + 1};
    struct piece passed = machine_run(&outer, passed_in_register(call, number), NULL);
    *out = passed.word;
    return passed.state == VALUE_KNOWN && passed.kind == PIECE_MEMORY;
}
