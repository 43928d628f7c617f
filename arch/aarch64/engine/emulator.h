/* The state of the AArch64 engine. */
#pragma once

#include "arch/aarch64/engine/unicorn.h"
#include "arch/aarch64/instructions.h"
#include "arch/hooks.h"

struct emulator {
    struct engine engine;
    struct engine_host host;
    const struct cpu_info *cpu;
    struct registers storage;
    struct aarch64_registers *registers; /* in `storage`; stale while a machine runs */
    struct hooks hooks;

    struct unicorn plain;
    struct unicorn watching;
    vaddr entered[4096]; /* the ends of pieces of code that the host knows of, by a hash */

    /* The run under way. */
    struct unicorn *machine;
    uint64_t limit;
    bool must_pause; /* before the next instruction */
    struct engine_exit *exit;
    uint64_t unhooked_at; /* the count at which the hooks have been dealt with */
    vaddr latest_pc;
    struct flow_item range; /* open while its count is not 0 */
};

static inline struct emulator *emulator_of(struct engine *engine)
{
    return CONTAINER_OF(engine, struct emulator, engine);
}

/* engine.c */
void emulator_note_access(void *context, struct access access);

/* special.c: the instructions that Unicorn must not run. */
bool special_is(uint32_t word);
/* True if it has executed the instruction, all but moving the pc. If not, sets exit->reason. */
bool special_take(struct emulator *emulator, uint32_t word, struct engine_exit *exit);
MUST_CHECK bool special_read_register(struct emulator *emulator, uint32_t word,
                                      const uint64_t *outputs, struct error *err);
