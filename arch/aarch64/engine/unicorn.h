/* One Unicorn instance, which works directly on the program's memory in this process. */
#pragma once

#include "arch/aarch64/registers.h"
#include "arch/engine.h"
#include "model/map.h"

struct unicorn_hooks {
    void *context;
    /* Before each instruction. False stops the machine there. */
    bool (*instruction)(void *context, vaddr pc);
    /* NULL, or called for each load and store, which costs much. */
    void (*access)(void *context, struct access access);
};

struct unicorn {
    struct uc_struct *handle;
    const struct engine_host *host;
    struct unicorn_hooks hooks;
    VEC(struct range) regions; /* mapped into Unicorn as they are needed */

    struct map code_pages; /* that it has translated; the value tells whether they are guarded */
    vaddr latest_page;
    bool has_unguarded;
    bool out_of_memory;
    VEC(vaddr) stale_pages;
};

/* Must be called before the worker is sealed. */
MUST_CHECK bool unicorn_init(struct unicorn *machine, const struct engine_host *host,
                             struct unicorn_hooks hooks, struct error *err);

/* Runs until a hook stops it, or code cannot be fetched. *signal is 0, or what the instruction that
 * the hook last let pass has raised. */
MUST_CHECK bool unicorn_run(struct unicorn *machine, struct aarch64_registers *registers,
                            int *signal, struct error *err);
/* From inside a hook: the aligned word at this offset of struct aarch64_registers. */
uint64_t unicorn_register_word(struct unicorn *machine, size_t offset);

/* May be called while it runs. */
void unicorn_invalidate(struct unicorn *machine, vaddr page);
void unicorn_forget_mappings(struct unicorn *machine, struct range range);
