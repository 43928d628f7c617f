/* The instructions that the translator adds. None of them changes a flag. */
#pragma once

#include "arch/x86_64/engine/decode.h"

struct emitter {
    uint8_t *at;
};

static inline struct address address_of(int base, int64_t displacement)
{
    return (struct address){(int8_t)base, NO_REGISTER, 1, SEGMENT_NONE, false, displacement};
}

static inline struct address address_indexed(int base, int index, uint8_t scale)
{
    return (struct address){(int8_t)base, (int8_t)index, scale, SEGMENT_NONE, false, 0};
}

/* Memory of ours, within 2 GB of the code. */
struct address address_near(const void *pointer);

void emit_byte(struct emitter *code, uint8_t byte);
void emit_bytes(struct emitter *code, const void *bytes, size_t size);

void emit_move(struct emitter *code, int to, int from);
void emit_move_constant(struct emitter *code, int to, uint64_t value);
void emit_load(struct emitter *code, int to, struct address from);
void emit_store(struct emitter *code, struct address to, int from);
/* Stores the low 32 bits. */
void emit_store_constant(struct emitter *code, struct address to, uint32_t value);
void emit_lea(struct emitter *code, int to, struct address address);
void emit_keep_low_word(struct emitter *code, int gpr);
/* Zeroes the low 1 or 2 bytes of rcx. */
void emit_clear_rcx_low(struct emitter *code, size_t bytes);
void emit_swap_bytes(struct emitter *code, int gpr);
/* Stores the whole of a vector register: 16, 32 or 64 bytes. */
void emit_store_vector(struct emitter *code, void *to, unsigned number, size_t size);
void emit_store_mask(struct emitter *code, void *to, unsigned number);
void emit_fxsave(struct emitter *code, void *to);

/* These return their 32-bit offset field, for emit_retarget. NULL as a target leaves it open. */
uint8_t *emit_jump(struct emitter *code, const uint8_t *target);
uint8_t *emit_call(struct emitter *code, const uint8_t *target);
uint8_t *emit_branch(struct emitter *code, uint8_t condition, const uint8_t *target);
void emit_retarget(uint8_t *field, const uint8_t *target);

void emit_jump_through(struct emitter *code, struct address slot);
void emit_call_through(struct emitter *code, struct address slot);
void emit_return(struct emitter *code);

enum short_jump {
    SHORT_IF_RCX_ZERO = 0xe3,
    SHORT_ALWAYS = 0xeb,
};

/* Returns its 8-bit offset field. `narrow` tests ecx in place of rcx. */
uint8_t *emit_short_jump(struct emitter *code, uint8_t opcode, bool narrow);
void emit_short_retarget(uint8_t *field, const uint8_t *target);

/* Copies a rip-relative instruction, with `[base]` as its operand. With NO_REGISTER, the operand
 * is its absolute address, which must be under 2 GB. */
void emit_rebased(struct emitter *code, const struct instruction *instruction, int base);
