/*
 * Where the machine cannot make an instruction fault whose result replay needs (cpuid on x86-64, a
 * read of the counter on arm64), a trap planted in each one does.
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

/* Whether this machine needs them. */
bool code_traps_needed(void);

#define CODE_TRAP_BYTES 4

/* The signal that a trap raises, with its si_code. */
extern const int code_trap_signal, code_trap_cause;

/* If `code` begins with such an instruction, turns it into a trap. Returns how many of its first
 * bytes that may have changed, or 0. */
size_t code_trap_plant(uint8_t *code, size_t size);
/* If `code` begins with a planted trap, turns it back into the instruction. */
bool code_trap_undo(uint8_t *code, size_t size);
