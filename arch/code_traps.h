/*
 * Where the CPU cannot make the instruction that describes it fault (x86-64: cpuid), a byte planted
 * in each one does. native_emulate understands what that leaves.
 */
#pragma once

#include "model/bytes.h"
#include "model/vec.h"

struct code_traps {
    VEC(uint64_t) offsets; /* in the file */
    bool complete;         /* the file has no other such instruction */
};

/* Looks through the code of an ELF file. Whatever goes wrong only leaves the list incomplete. */
void code_traps_find(int fd, struct code_traps *out);
/* What to write at each offset. */
struct span code_trap(void);
/* If `code` begins with a planted trap, turns it back into the instruction. */
bool code_trap_undo(uint8_t *code, size_t size);
