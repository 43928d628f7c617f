/* The groups follow "A64 instruction set encoding" in the Arm Architecture Reference Manual. */
#include "arch/aarch64/effects.h"

#include "arch/aarch64/system_registers.h"

#define AT(member) offsetof(struct aarch64_registers, member)
#define FRAME_POINTER 29
#define NOTHING ((struct storage){0})

/* The block that `dc zva` clears on every CPU that Linux servers have, but the A64FX. */
#define ZERO_BLOCK_BYTES UINT64_C(64)

struct storage a64_integer(uint32_t number, uint64_t size)
{
    return (struct storage){false, AT(x) + number * sizeof(uint64_t),
                            number == A64_SP_OR_ZERO ? 0 : size};
}

struct storage a64_base(uint32_t number)
{
    return number == A64_SP_OR_ZERO ? (struct storage){false, AT(sp), 8} : a64_integer(number, 8);
}

struct storage a64_vector(uint32_t number, uint64_t size)
{
    return (struct storage){false, AT(v) + number * UINT64_C(16), size};
}

struct storage a64_flags(void)
{
    return (struct storage){false, AT(pstate), 4};
}

void effects_add(struct effects *effects, struct storage written, enum derivation_kind kind,
                 const struct storage inputs[DERIVATION_INPUTS_MAX])
{
    if (!written.size || effects->count == EFFECTS_MAX)
        return;
    struct derivation *effect = &effects->items[effects->count++];
    *effect = (struct derivation){.kind = kind, .written = written};
    for (size_t i = 0; i < DERIVATION_INPUTS_MAX; i++)
        derivation_add_input(effect, inputs[i]);
    if (kind <= DERIVED_COMPUTED && effect->input_count == 0)
        effect->kind = DERIVED_CONSTANT;
}

/* A source in the instruction's width. A destination is always written whole. */
static struct storage source(const struct effects *effects, uint32_t number)
{
    return a64_integer(number, effects->word >> 31 ? 8 : 4);
}

static void compute(struct effects *effects, bool sets_flags, struct storage a, struct storage b)
{
    ADD_EFFECT(effects, a64_integer(RD(effects), 8), DERIVED_COMPUTED, a, b);
    if (sets_flags)
        ADD_EFFECT(effects, a64_flags(), DERIVED_COMPUTED, a, b);
}

static void add_immediate(struct effects *effects)
{
    const struct aarch64_registers *before = effects->before;
    bool on_stack =
        RN(effects) == A64_SP_OR_ZERO ||
        (RN(effects) == FRAME_POINTER && before->x[FRAME_POINTER] - before->sp < UINT32_MAX);
    struct storage from = source(effects, RN(effects));
    if (effects_field(effects, 29, 1))
        compute(effects, true, from, NOTHING);
    else if (on_stack)
        ADD_EFFECT(effects, a64_base(RD(effects)), DERIVED_ADDRESS, NOTHING);
    else
        ADD_EFFECT(effects, a64_base(RD(effects)),
                   effects_field(effects, 10, 12) ? DERIVED_COMPUTED : DERIVED_COPY, from);
}

static void move_bit_field(struct effects *effects)
{
    bool inserts = effects_field(effects, 29, 2) == 1;
    uint32_t bits = effects_field(effects, 10, 6) + 1;
    if (!inserts && effects_field(effects, 16, 6) == 0 && bits % 8 == 0)
        ADD_EFFECT(effects, a64_integer(RD(effects), 8), DERIVED_COPY,
                   a64_integer(RN(effects), bits / 8));
    else
        compute(effects, false, source(effects, RN(effects)),
                inserts ? source(effects, RD(effects)) : NOTHING);
}

static void process_immediate(struct effects *effects)
{
    enum {
        PC_RELATIVE,
        PC_RELATIVE_TOO,
        ADD,
        ADD_WITH_TAGS,
        LOGICAL,
        MOVE_WIDE,
        BIT_FIELD,
        EXTRACT
    };
    bool is_last_variant = effects_field(effects, 29, 2) == 3; /* ands, movk */
    switch (effects_field(effects, 23, 3)) {
    case PC_RELATIVE:
    case PC_RELATIVE_TOO:
        ADD_EFFECT(effects, a64_integer(RD(effects), 8), DERIVED_ADDRESS, NOTHING);
        break;
    case LOGICAL:
        compute(effects, is_last_variant, source(effects, RN(effects)), NOTHING);
        break;
    case MOVE_WIDE:
        compute(effects, false, is_last_variant ? source(effects, RD(effects)) : NOTHING, NOTHING);
        break;
    case BIT_FIELD:
        move_bit_field(effects);
        break;
    case EXTRACT:
        compute(effects, false, source(effects, RN(effects)), source(effects, RM(effects)));
        break;
    default:
        add_immediate(effects);
    }
}

static void process_registers(struct effects *effects)
{
    uint32_t word = effects->word;
    struct storage to = a64_integer(RD(effects), 8);
    struct storage n = source(effects, RN(effects));
    struct storage m = source(effects, RM(effects));
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
        ADD_EFFECT(effects, to, DERIVED_COPY, m);
    else if ((word & 0x1f000000) == 0x0a000000) /* and, orr, eor */
        compute(effects, effects_field(effects, 29, 2) == 3, n, m);
    else if ((word & 0x3f2003e0) == 0x0b2003e0) /* add and sub, from sp */
        ADD_EFFECT(effects, a64_base(RD(effects)), DERIVED_COMPUTED, a64_base(RN(effects)), m);
    else if ((word & 0x1fe00000) == 0x1a400000) /* ccmp, ccmn */
        ADD_EFFECT(effects, a64_flags(), DERIVED_COMPUTED, n,
                   effects_field(effects, 11, 1) ? NOTHING : m, a64_flags());
    else if ((word & 0x1fe00000) == 0x1a800000 && (n.size || m.size)) /* csel and its kin */
        ADD_EFFECT(effects, to, DERIVED_CHOICE, n, m);
    else if ((word & 0x1fe00000) == 0x1a800000) /* cset */
        ADD_EFFECT(effects, to, DERIVED_COMPUTED, a64_flags());
    else if ((word & 0x5fe00000) == 0x5ac00000) /* one source: rev, clz */
        compute(effects, false, n, NOTHING);
    else if ((word & 0x1f000000) == 0x1b000000) /* madd and its kin */
        ADD_EFFECT(effects, to, DERIVED_COMPUTED, n, m, source(effects, RA(effects)));
    else
        compute(effects, effects_field(effects, 29, 1), n, m);
}

/* Between an integer register and a floating-point one. */
static void convert(struct effects *effects)
{
    enum {
        FROM_SIGNED = 2,
        FROM_UNSIGNED = 3,
        MOVE_OUT = 6,
        MOVE_IN = 7
    };
    uint32_t opcode = effects_field(effects, 16, 3);
    enum derivation_kind kind = opcode >= MOVE_OUT ? DERIVED_COPY : DERIVED_COMPUTED;
    bool is_in = opcode == FROM_SIGNED || opcode == FROM_UNSIGNED || opcode == MOVE_IN;
    struct storage vector = a64_vector(is_in ? RD(effects) : RN(effects), 8);
    if (opcode >= MOVE_OUT && effects_field(effects, 19, 1))
        vector.address += 8;
    if (is_in)
        ADD_EFFECT(effects, vector, kind, source(effects, RN(effects)));
    else
        ADD_EFFECT(effects, a64_integer(RD(effects), 8), kind, vector);
}

/* dup, ins, smov and umov */
static void copy_lane(struct effects *effects)
{
    enum {
        DUPLICATE_LANE = 0,
        DUPLICATE_INTEGER = 1,
        INSERT_INTEGER = 3
    };
    uint32_t selector = effects_field(effects, 16, 5) | 0x10;
    uint64_t size = UINT64_C(1) << __builtin_ctz(selector);
    uint64_t offset = effects_field(effects, 16, 5) / (2 * size) * size;
    struct storage lane_in = a64_vector(RN(effects), size);
    struct storage lane_out = a64_vector(RD(effects), size);
    struct storage integer = a64_integer(RN(effects), min_u64(size, 8));
    uint32_t opcode = effects_field(effects, 11, 4);
    bool between_lanes = effects_field(effects, 29, 1);
    lane_in.address += between_lanes ? opcode / size * size : offset;
    lane_out.address += offset;

    if (between_lanes || opcode == INSERT_INTEGER)
        ADD_EFFECT(effects, lane_out, DERIVED_COPY, between_lanes ? lane_in : integer);
    else if (opcode <= DUPLICATE_INTEGER)
        ADD_EFFECT(effects, a64_vector(RD(effects), 16), DERIVED_CHOICE,
                   opcode == DUPLICATE_LANE ? lane_in : integer);
    else
        ADD_EFFECT(effects, a64_integer(RD(effects), 8), DERIVED_COPY, lane_in);
}

static void process_floats(struct effects *effects)
{
    uint32_t word = effects->word;
    struct storage to = a64_vector(RD(effects), 16);
    struct storage n = a64_vector(RN(effects), 8);
    struct storage m = a64_vector(RM(effects), 8);
    if (effects_field(effects, 24, 1)) /* fmadd and its kin */
        ADD_EFFECT(effects, to, DERIVED_COMPUTED, n, m, a64_vector(RA(effects), 8));
    else if (!effects_field(effects, 21, 1) || !effects_field(effects, 10, 6))
        convert(effects);
    else if ((word & 0x1c00) == 0x1000) /* fmov of a constant */
        ADD_EFFECT(effects, to, DERIVED_CONSTANT, NOTHING);
    else if ((word & 0x3c00) == 0x2000 || (word & 0xc00) == 0x400) /* fcmp, fccmp */
        ADD_EFFECT(effects, a64_flags(), DERIVED_COMPUTED, n, (word & 0xc08) == 8 ? NOTHING : m);
    else if ((word & 0x7c00) == 0x4000) /* one source, of which the first is fmov */
        ADD_EFFECT(effects, to, effects_field(effects, 15, 6) ? DERIVED_COMPUTED : DERIVED_COPY, n);
    else /* fcsel, or two sources */
        ADD_EFFECT(effects, to, (word & 0xc00) == 0xc00 ? DERIVED_CHOICE : DERIVED_COMPUTED, n, m);
}

static void process_vectors(struct effects *effects)
{
    uint32_t word = effects->word;
    struct storage to = a64_vector(RD(effects), 16);
    bool has_one_source = (word & 0x01200c00) == 0x00200800 || (word & 0x01000400) == 0x01000400;
    if ((word & 0x5e000000) == 0x1e000000)
        process_floats(effects);
    else if ((word & 0x8fe08400) == 0x0e000400)
        copy_lane(effects);
    else if ((word & 0x9ff80400) == 0x0f000400) /* movi and its kin */
        ADD_EFFECT(effects, to, DERIVED_CONSTANT, NOTHING);
    else if ((word & 0xbfe0fc00) == 0x0ea01c00 && RN(effects) == RM(effects)) /* mov */
        ADD_EFFECT(effects, to, DERIVED_COPY, a64_vector(RN(effects), 16));
    else
        ADD_EFFECT(effects, to, DERIVED_CHOICE, a64_vector(RN(effects), 16),
                   has_one_source ? NOTHING : a64_vector(RM(effects), 16));
}

static void branch_or_system(struct effects *effects)
{
    uint32_t word = effects->word;
    enum flow_ending ending = a64_ending(word);
    if (ending == FLOW_ENDS_CALL || ending == FLOW_ENDS_INDIRECT_CALL) {
        ADD_EFFECT(effects, a64_integer(A64_LINK, 8), DERIVED_RETURN_ADDRESS, NOTHING);
    } else if (ending == FLOW_ENDS_SYSCALL) {
        ADD_EFFECT(effects, a64_integer(0, 8), DERIVED_OUTSIDE, NOTHING);
    } else if (a64_is_mrs(word)) {
        ADD_EFFECT(effects, a64_integer(RD(effects), 8),
                   a64_system_register(word) == SYSTEM_TPIDR ? DERIVED_ADDRESS : DERIVED_OUTSIDE,
                   NOTHING);
    } else if (a64_zeroes_block(word) && RD(effects) != A64_SP_OR_ZERO) {
        vaddr block =
            arch_untag(&aarch64_arch, effects->before->x[RD(effects)]) & ~(ZERO_BLOCK_BYTES - 1);
        effects->memory = (struct memory_use){.range = range_at(block, ZERO_BLOCK_BYTES),
                                              .is_write = true,
                                              .base = a64_base(RD(effects))};
        ADD_EFFECT(effects, ((struct storage){true, block, ZERO_BLOCK_BYTES}), DERIVED_CONSTANT,
                   NOTHING);
    }
}

void effects_find(uint32_t word, const struct aarch64_registers *before, struct effects *out)
{
    *out = (struct effects){.word = word, .before = before};
    if ((word & 0x1c000000) == 0x10000000)
        process_immediate(out);
    else if ((word & 0x1c000000) == 0x14000000)
        branch_or_system(out);
    else if (a64_accesses_memory(word))
        effects_of_load_or_store(out);
    else if ((word & 0x0e000000) == 0x0a000000)
        process_registers(out);
    else if ((word & 0x0e000000) == 0x0e000000)
        process_vectors(out);
}
