#include "arch/x86_64/engine/emit.h"

#include <assert.h>

enum {
    PREFIX_FS = 0x64,
    PREFIX_GS = 0x65,
    PREFIX_OPERAND_SIZE = 0x66,
    PREFIX_ADDRESS_SIZE = 0x67,
    PREFIX_REP = 0xf3,
    PREFIX_VEX3 = 0xc4,
    PREFIX_EVEX = 0x62,
    ESCAPE = 0x0f,

    REX = 0x40,
    REX_W = 8,
    REX_R = 4,
    REX_X = 2,
    REX_B = 1,
    /* The second byte of a long VEX or an EVEX prefix holds these inverted. */
    VEX_NOT_R = 0x80,
    VEX_NOT_X = 0x40,
    VEX_NOT_B = 0x20,
    EVEX_NOT_R_HIGH = 0x10,
    VEX_MAP_0F = 1,

    OP_ADD_TO_AL = 0x04,
    OP_STORE = 0x89,
    OP_LOAD = 0x8b,
    OP_LEA = 0x8d,
    OP_SIGN_TO_RDX = 0x99,
    OP_SAHF = 0x9e,
    OP_LAHF = 0x9f,
    OP_MOVE_BYTE_CONSTANT = 0xb0,
    OP_MOVE_CONSTANT = 0xb8,
    OP_RETURN = 0xc3,
    OP_STORE_CONSTANT = 0xc7,
    OP_SHIFT = 0xd3,
    OP_CALL = 0xe8,
    OP_JUMP = 0xe9,
    OP_UNARY = 0xf7,
    UNARY_DIVIDE = 6,
    UNARY_DIVIDE_SIGNED = 7,
    OP_INDIRECT = 0xff,
    INDIRECT_CALL = 2,
    INDIRECT_JUMP = 4,
    /* After ESCAPE. */
    OP_STORE_VECTOR = 0x7f,
    OP_BRANCH = 0x80,
    OP_SET_IF = 0x90,
    OP_STORE_MASK = 0x91,
    OP_FXSAVE = 0xae,
    OP_ZERO_EXTEND_BYTE = 0xb6,
    OP_ZERO_EXTEND_WORD = 0xb7,
    OP_SWAP_BYTES = 0xc8,

    MOD_INDIRECT = 0,
    MOD_DISP8 = 1,
    MOD_DISP32 = 2,
    MOD_REGISTER = 3,
    RM_SIB = 4,
    RM_RIP = 5,
    SIB_NO_INDEX = 4,
    SIB_NO_BASE = 5,

    BASE_NEAR = -2,
};

struct address address_near(const void *pointer)
{
    return address_of(BASE_NEAR, (intptr_t)pointer);
}

void emit_byte(struct emitter *code, uint8_t byte)
{
    *code->at++ = byte;
}

void emit_bytes(struct emitter *code, const void *bytes, size_t size)
{
    memcpy(code->at, bytes, size);
    code->at += size;
}

static void emit_u32(struct emitter *code, uint32_t value)
{
    emit_bytes(code, &value, sizeof value);
}

/* ModRM and SIB have the same three fields. */
static void emit_fields(struct emitter *code, int high, int middle, int low)
{
    emit_byte(code, (uint8_t)(high << 6 | (middle & 7) << 3 | (low & 7)));
}

static void emit_rex(struct emitter *code, bool wide, int reg, int index, int base)
{
    uint8_t bits = (uint8_t)((wide ? REX_W : 0) | (reg >= 8 ? REX_R : 0) |
                             (index >= 8 ? REX_X : 0) | (base >= 8 ? REX_B : 0));
    if (bits)
        emit_byte(code, REX | bits);
}

/* `trailing` is the size of the immediate that will follow. */
static void emit_operand(struct emitter *code, int reg, struct address address, size_t trailing)
{
    if (address.base == BASE_NEAR) {
        emit_fields(code, MOD_INDIRECT, reg, RM_RIP);
        emit_u32(code, (uint32_t)(address.displacement - (intptr_t)(code->at + 4 + trailing)));
        return;
    }
    bool has_base = address.base != NO_REGISTER;
    bool has_index = address.index != NO_REGISTER;
    int mod = MOD_DISP32;
    if (!has_base || (address.displacement == 0 && (address.base & 7) != RM_RIP))
        mod = MOD_INDIRECT;
    else if (address.displacement == (int8_t)address.displacement)
        mod = MOD_DISP8;

    if (has_base && !has_index && (address.base & 7) != RM_SIB) {
        emit_fields(code, mod, reg, address.base);
    } else {
        emit_fields(code, mod, reg, RM_SIB);
        emit_fields(code, has_index ? __builtin_ctz(address.scale) : 0,
                    has_index ? address.index : SIB_NO_INDEX,
                    has_base ? address.base : SIB_NO_BASE);
    }
    if (mod == MOD_DISP8)
        emit_byte(code, (uint8_t)address.displacement);
    else if (mod == MOD_DISP32 || !has_base)
        emit_u32(code, (uint32_t)address.displacement);
}

static void emit_with_memory(struct emitter *code, bool wide, uint8_t opcode, int reg,
                             struct address address)
{
    if (address.segment != SEGMENT_NONE && opcode != OP_LEA)
        emit_byte(code, address.segment == SEGMENT_FS ? PREFIX_FS : PREFIX_GS);
    if (address.narrow)
        emit_byte(code, PREFIX_ADDRESS_SIZE);
    emit_rex(code, wide, reg, address.index, address.base);
    emit_byte(code, opcode);
    emit_operand(code, reg, address, opcode == OP_STORE_CONSTANT ? 4 : 0);
}

static void emit_with_register(struct emitter *code, bool escaped, uint8_t opcode, int reg, int rm)
{
    emit_rex(code, true, reg, NO_REGISTER, rm);
    if (escaped)
        emit_byte(code, ESCAPE);
    emit_byte(code, opcode);
    emit_fields(code, MOD_REGISTER, reg, rm);
}

void emit_move(struct emitter *code, int to, int from)
{
    emit_with_register(code, false, OP_LOAD, to, from);
}

void emit_move_constant(struct emitter *code, int to, uint64_t value)
{
    bool wide = value > UINT32_MAX;
    emit_rex(code, wide, NO_REGISTER, NO_REGISTER, to);
    emit_byte(code, (uint8_t)(OP_MOVE_CONSTANT + (to & 7)));
    emit_bytes(code, &value, wide ? 8 : 4);
}

void emit_load(struct emitter *code, int to, struct address from)
{
    emit_with_memory(code, true, OP_LOAD, to, from);
}

void emit_load_unsigned(struct emitter *code, int to, struct address from, size_t size)
{
    emit_rex(code, size == 8, to, from.index, from.base);
    if (size < 4)
        emit_byte(code, ESCAPE);
    emit_byte(code, size == 1 ? OP_ZERO_EXTEND_BYTE : size == 2 ? OP_ZERO_EXTEND_WORD : OP_LOAD);
    emit_operand(code, to, from, 0);
}

void emit_store(struct emitter *code, struct address to, int from)
{
    emit_with_memory(code, true, OP_STORE, from, to);
}

void emit_store_constant(struct emitter *code, struct address to, uint32_t value)
{
    emit_with_memory(code, false, OP_STORE_CONSTANT, 0, to);
    emit_u32(code, value);
}

void emit_lea(struct emitter *code, int to, struct address address)
{
    emit_with_memory(code, true, OP_LEA, to, address);
}

void emit_keep_low_word(struct emitter *code, int gpr)
{
    emit_rex(code, false, gpr, NO_REGISTER, gpr);
    emit_byte(code, ESCAPE);
    emit_byte(code, OP_ZERO_EXTEND_WORD);
    emit_fields(code, MOD_REGISTER, gpr, gpr);
}

void emit_clear_rcx_low(struct emitter *code, size_t bytes)
{
    if (bytes == 2)
        emit_byte(code, PREFIX_OPERAND_SIZE);
    emit_byte(code, (bytes == 2 ? OP_MOVE_CONSTANT : OP_MOVE_BYTE_CONSTANT) + X86_RCX);
    emit_bytes(code, &(uint16_t){0}, bytes);
}

void emit_swap_bytes(struct emitter *code, int gpr)
{
    emit_rex(code, true, NO_REGISTER, NO_REGISTER, gpr);
    emit_byte(code, ESCAPE);
    emit_byte(code, (uint8_t)(OP_SWAP_BYTES + (gpr & 7)));
}

/* The byte that holds W, an unused vvvv, L (in EVEX a fixed 1) and the implied prefix. */
static uint8_t vex_tail(bool wide, bool long_vector, bool implies_rep)
{
    const uint8_t no_second_source = 0x78;
    return (uint8_t)(wide << 7 | no_second_source | long_vector << 2 | implies_rep << 1);
}

static uint8_t vex_head(unsigned reg)
{
    return (reg & 8 ? 0 : VEX_NOT_R) | VEX_NOT_X | VEX_NOT_B | VEX_MAP_0F;
}

void emit_store_vector(struct emitter *code, void *to, unsigned number, size_t size)
{
    const uint8_t evex_512_unmasked = 0x48;
    if (size == 16) {
        emit_byte(code, PREFIX_REP);
        emit_rex(code, false, (int)number, NO_REGISTER, NO_REGISTER);
        emit_byte(code, ESCAPE);
    } else {
        emit_byte(code, size == 32 ? PREFIX_VEX3 : PREFIX_EVEX);
        emit_byte(code, vex_head(number) | (size == 64 && number < 16 ? EVEX_NOT_R_HIGH : 0));
        emit_byte(code, vex_tail(false, true, true));
        if (size == 64)
            emit_byte(code, evex_512_unmasked);
    }
    emit_byte(code, OP_STORE_VECTOR);
    emit_operand(code, (int)number, address_near(to), 0);
}

void emit_store_mask(struct emitter *code, void *to, unsigned number)
{
    emit_byte(code, PREFIX_VEX3);
    emit_byte(code, vex_head(number));
    emit_byte(code, vex_tail(true, false, false));
    emit_byte(code, OP_STORE_MASK);
    emit_operand(code, (int)number, address_near(to), 0);
}

void emit_fxsave(struct emitter *code, void *to)
{
    emit_byte(code, ESCAPE);
    emit_byte(code, OP_FXSAVE);
    emit_operand(code, 0, address_near(to), 0);
}

void emit_retarget(uint8_t *field, const uint8_t *target)
{
    int32_t offset = (int32_t)(target - (field + 4));
    memcpy(field, &offset, sizeof offset);
}

static uint8_t *emit_relative(struct emitter *code, uint8_t opcode, const uint8_t *target)
{
    emit_byte(code, opcode);
    uint8_t *field = code->at;
    code->at += 4;
    if (target)
        emit_retarget(field, target);
    return field;
}

uint8_t *emit_jump(struct emitter *code, const uint8_t *target)
{
    return emit_relative(code, OP_JUMP, target);
}

uint8_t *emit_call(struct emitter *code, const uint8_t *target)
{
    return emit_relative(code, OP_CALL, target);
}

uint8_t *emit_branch(struct emitter *code, uint8_t condition, const uint8_t *target)
{
    emit_byte(code, ESCAPE);
    return emit_relative(code, OP_BRANCH | (condition & 0xf), target);
}

void emit_jump_through(struct emitter *code, struct address slot)
{
    emit_with_memory(code, false, OP_INDIRECT, INDIRECT_JUMP, slot);
}

void emit_call_through(struct emitter *code, struct address slot)
{
    emit_with_memory(code, false, OP_INDIRECT, INDIRECT_CALL, slot);
}

void emit_return(struct emitter *code)
{
    emit_byte(code, OP_RETURN);
}

uint8_t *emit_short_jump(struct emitter *code, uint8_t opcode, bool narrow)
{
    if (narrow)
        emit_byte(code, PREFIX_ADDRESS_SIZE);
    emit_byte(code, opcode);
    return code->at++;
}

void emit_short_retarget(uint8_t *field, const uint8_t *target)
{
    ptrdiff_t offset = target - (field + 1);
    assert(offset == (int8_t)offset);
    *field = (uint8_t)offset;
}

/* Emits REX or VEX with X clear and B as asked, and returns the size of the original. */
static size_t emit_rebased_prefix(struct emitter *code, const struct instruction *instruction,
                                  bool high_base)
{
    const uint8_t *prefix = instruction->bytes + instruction->prefix_size;
    uint8_t vex_bits = VEX_NOT_X | (high_base ? 0 : VEX_NOT_B);
    switch (instruction->encoding) {
    case ENCODING_LEGACY:
        if (high_base)
            emit_byte(code, REX | REX_B);
        return 0;
    case ENCODING_REX:
        emit_byte(code, (uint8_t)((prefix[0] & ~(REX_X | REX_B)) | (high_base ? REX_B : 0)));
        return 1;
    case ENCODING_VEX2:
        emit_byte(code, PREFIX_VEX3);
        emit_byte(code, (prefix[1] & VEX_NOT_R) | vex_bits | VEX_MAP_0F);
        emit_byte(code, prefix[1] & (uint8_t)~VEX_NOT_R);
        return 2;
    default:
        emit_byte(code, prefix[0]);
        emit_byte(code, (uint8_t)((prefix[1] & ~(VEX_NOT_X | VEX_NOT_B)) | vex_bits));
        return 2;
    }
}

void emit_rebased(struct emitter *code, const struct instruction *instruction, int base)
{
    const uint8_t *bytes = instruction->bytes;
    emit_bytes(code, bytes, instruction->prefix_size);
    size_t opcode = instruction->prefix_size + emit_rebased_prefix(code, instruction, base >= 8);
    emit_bytes(code, bytes + opcode, instruction->modrm_offset - opcode);

    int64_t displacement = base == NO_REGISTER ? (int64_t)instruction->rip_target : 0;
    emit_operand(code, bytes[instruction->modrm_offset] >> 3, address_of(base, displacement), 0);
    size_t immediate = instruction->modrm_offset + 1U + 4U;
    emit_bytes(code, bytes + immediate, instruction->length - immediate);
}

static void emit_set_al_if(struct emitter *code, enum condition_code condition)
{
    emit_byte(code, ESCAPE);
    emit_byte(code, OP_SET_IF | condition);
    emit_fields(code, MOD_REGISTER, 0, X86_RAX);
}

void emit_flags_to_rax(struct emitter *code)
{
    emit_byte(code, OP_LAHF);
    emit_set_al_if(code, IF_OVERFLOW);
}

void emit_flags_from_rax(struct emitter *code)
{
    /* This overflows exactly if al is 1. */
    emit_byte(code, OP_ADD_TO_AL);
    emit_byte(code, INT8_MAX);
    emit_byte(code, OP_SAHF);
}

void emit_arithmetic(struct emitter *code, enum arithmetic operation, int to, int from)
{
    emit_with_register(code, operation == ARITHMETIC_MULTIPLY, operation, to, from);
}

void emit_shift(struct emitter *code, enum shift shift, int gpr)
{
    emit_with_register(code, false, OP_SHIFT, shift, gpr);
}

void emit_divide(struct emitter *code, bool is_signed, int divisor)
{
    if (is_signed) {
        emit_byte(code, REX | REX_W);
        emit_byte(code, OP_SIGN_TO_RDX);
    } else {
        emit_move_constant(code, X86_RDX, 0);
    }
    emit_with_register(code, false, OP_UNARY, is_signed ? UNARY_DIVIDE_SIGNED : UNARY_DIVIDE,
                       divisor);
}

void emit_set_rax_if(struct emitter *code, enum condition_code condition)
{
    emit_move_constant(code, X86_RAX, 0);
    emit_set_al_if(code, condition);
}
