/* Joins the instructions that run into the ranges of the flow. */
#include "arch/aarch64/engine/emulator.h"

void ranges_end(struct emulator *emulator)
{
    if (emulator->range.count)
        emulator->host.ran(emulator->host.context, &emulator->range);
    emulator->range.count = 0;
}

/* A range stays open until more code comes, since what is added here has yet to run. */
void ranges_add(struct emulator *emulator, struct range code, uint32_t last_word)
{
    struct flow_item *range = &emulator->range;
    if (range->ending != FLOW_ENDS_PLAIN || range->end != code.start)
        ranges_end(emulator);
    if (range->count == 0) {
        size_t sp = offsetof(struct aarch64_registers, sp);
        *range = (struct flow_item){.kind = FLOW_RANGE, .start = code.start};
        range->sp = emulator->machine ? unicorn_register_word(&emulator->machine->unicorn, sp)
                                      : emulator->registers->sp;
    }
    range->count += range_size(code) / A64_BYTES;
    range->end = code.end;
    range->ending = a64_ending(last_word);
}

void ranges_take_back(struct emulator *emulator, vaddr pc)
{
    struct flow_item *range = &emulator->range;
    range->count -= (range->end - pc) / A64_BYTES;
    range->end = pc;
    range->ending = FLOW_ENDS_PLAIN;
}
