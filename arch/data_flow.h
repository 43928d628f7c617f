/* What one instruction does to data. `code` begins with the instruction; `before` are the
 * registers with which it runs. */
#pragma once

#include "model/arch.h"

/* Some bytes of memory, or of struct registers. A size of 0 is none. */
struct storage {
    bool in_memory;
    vaddr address;
    uint64_t size;
};

/* The rest may be called only for an architecture of which this holds. */
bool data_flow_is_known(const struct arch *arch);

enum instruction_role {
    ROLE_PLAIN,
    ROLE_CALL,
    ROLE_RETURN,
    ROLE_JUMP,
    ROLE_BRANCH,
    ROLE_SYSCALL,
    ROLE_DIVIDE,
    ROLE_SAVE,    /* pushes a register */
    ROLE_RESTORE, /* pops one */
};

enum instruction_role instruction_role(struct span code);
bool instruction_writes_register(struct span code, struct storage wanted);
/* What decides where it goes or whether it faults: a target, the flags, a divisor. */
struct storage instruction_decider(struct span code, const struct registers *before);
/* The number of the syscall that a ROLE_SYSCALL makes. */
uint64_t instruction_syscall_number(const struct registers *before);

struct memory_use {
    struct range range;
    bool is_write;
    struct storage base; /* the registers that the address is made of */
    struct storage index;
};

#define MEMORY_USES_MAX 4

size_t instruction_memory_uses(struct span code, const struct registers *before,
                               struct memory_use out[MEMORY_USES_MAX]);

#define DERIVATION_INPUTS_MAX 4

struct derivation {
    enum derivation_kind {
        DERIVED_NOT,      /* the instruction does not write there */
        DERIVED_COPY,     /* of the one input */
        DERIVED_CHOICE,   /* a copy of some part of some input, or else computed from them */
        DERIVED_COMPUTED, /* from the inputs */
        DERIVED_CONSTANT,
        DERIVED_ADDRESS, /* of code, of a global, or of something on the stack */
        DERIVED_RETURN_ADDRESS,
        DERIVED_OUTSIDE, /* from the CPU or the kernel */
    } kind;
    struct storage written; /* the part of what was asked about that it writes */
    struct storage inputs[DERIVATION_INPUTS_MAX];
    size_t input_count;
};

/* How the instruction makes what it leaves in `wanted`. */
struct derivation instruction_derive(struct span code, const struct registers *before,
                                     struct storage wanted);
