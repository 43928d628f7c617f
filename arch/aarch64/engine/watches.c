/*
 * Finds watched accesses by decoding each instruction before it runs. Unicorn's own hooks would
 * slow every load, and on an arm64 host they miss most of them.
 */
#include "arch/aarch64/engine/emulator.h"

bool watches_concern(const struct hooks *hooks, uint32_t word)
{
    return hooks->watches.count && a64_accesses_memory(word) &&
           (hooks->watches_reads || a64_may_store(word));
}

void watches_note(struct emulator *emulator, struct access access)
{
    struct engine_exit *exit = emulator->exit;
    if (!hooks_watch(&emulator->hooks, access))
        return;
    emulator->must_pause = true;
    exit->accesses[exit->access_count++] = access;
}

void watches_check(struct emulator *emulator, vaddr pc, uint32_t word)
{
    struct memory_use use = emulator_memory_use(emulator, pc, word);
    if (!range_size(use.range))
        return;
    if (!use.is_write || a64_is_atomic(word))
        watches_note(emulator, (struct access){use.range, false});
    if (use.is_write)
        watches_note(emulator, (struct access){use.range, true});
}
