#include "model/agent_expression.h"

/* GDB's conditions only jump forward, so no real one comes near either limit. */
#define MAX_DEPTH 128
#define MAX_OPERATIONS 16384

/* The numbers of the GDB manual's "Bytecode Descriptions". The rest serve tracepoints. */
enum opcode {
    OP_ADD = 0x02,
    OP_SUB = 0x03,
    OP_MUL = 0x04,
    OP_DIV_SIGNED = 0x05,
    OP_DIV_UNSIGNED = 0x06,
    OP_REM_SIGNED = 0x07,
    OP_REM_UNSIGNED = 0x08,
    OP_LSH = 0x09,
    OP_RSH_SIGNED = 0x0a,
    OP_RSH_UNSIGNED = 0x0b,
    OP_LOG_NOT = 0x0e,
    OP_BIT_AND = 0x0f,
    OP_BIT_OR = 0x10,
    OP_BIT_XOR = 0x11,
    OP_BIT_NOT = 0x12,
    OP_EQUAL = 0x13,
    OP_LESS_SIGNED = 0x14,
    OP_LESS_UNSIGNED = 0x15,
    OP_EXT = 0x16,
    OP_REF8 = 0x17,
    OP_REF64 = 0x1a,
    OP_IF_GOTO = 0x20,
    OP_GOTO = 0x21,
    OP_CONST8 = 0x22,
    OP_CONST64 = 0x25,
    OP_REG = 0x26,
    OP_END = 0x27,
    OP_DUP = 0x28,
    OP_POP = 0x29,
    OP_ZERO_EXT = 0x2a,
    OP_SWAP = 0x2b,
    OP_PICK = 0x32,
    OP_ROT = 0x33,
};

/* Every fault of the bytecode sets `next.failed`. */
struct machine {
    struct span code;
    struct cursor next;
    struct view *view;
    int32_t tid;
    size_t depth;
    uint64_t stack[MAX_DEPTH];
    bool has_registers;
    struct registers registers;
    struct register_mask unknown;
};

static uint64_t fail(struct machine *machine)
{
    machine->next.failed = true;
    return 0;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == MAX_DEPTH)
        fail(machine);
    else
        machine->stack[machine->depth++] = value;
}

static uint64_t pop(struct machine *machine)
{
    return machine->depth ? machine->stack[--machine->depth] : fail(machine);
}

static uint64_t peek(struct machine *machine, uint64_t below_top)
{
    return below_top < machine->depth ? machine->stack[machine->depth - 1 - below_top]
                                      : fail(machine);
}

/* Operands are big-endian. */
static uint64_t operand(struct machine *machine, size_t size)
{
    uint64_t value = 0;
    while (size--)
        value = value << 8 | cursor_u8(&machine->next);
    return value;
}

static void jump(struct machine *machine, uint64_t offset)
{
    if (machine->next.failed)
        return;
    machine->next = cursor_over(machine->code);
    cursor_take(&machine->next, offset);
}

static uint64_t load(struct machine *machine, vaddr address, size_t size)
{
    uint64_t value = 0;
    return view_read(machine->view, address, &value, size) ? value : fail(machine);
}

static uint64_t register_value(struct machine *machine, uint64_t number)
{
    struct view *view = machine->view;
    if (!machine->has_registers &&
        !view->ops->read_registers(view, machine->tid, &machine->registers, &machine->unknown))
        return fail(machine);
    machine->has_registers = true;

    size_t row = view_register_row(view, number);
    if (row == view->arch->register_count || register_mask_has(&machine->unknown, row))
        return fail(machine);
    const struct register_info *info = &view->arch->registers[row];
    uint64_t value = 0;
    if (info->size > sizeof value)
        return fail(machine);
    memcpy(&value, machine->registers.bytes + info->offset, info->size);
    return value;
}

static uint64_t extend(struct machine *machine, uint64_t value, uint64_t bits, bool is_signed)
{
    if (bits == 0)
        return is_signed ? fail(machine) : 0;
    if (bits >= 64)
        return value;
    uint64_t sign = is_signed ? UINT64_C(1) << (bits - 1) : 0;
    return ((value & ((UINT64_C(1) << bits) - 1)) ^ sign) - sign;
}

static uint64_t divide(struct machine *machine, enum opcode opcode, uint64_t a, uint64_t b)
{
    if (b == 0)
        return fail(machine);
    if (opcode == OP_DIV_UNSIGNED)
        return a / b;
    if (opcode == OP_REM_UNSIGNED)
        return a % b;
    /* The CPU traps on INT64_MIN / -1. */
    if (b == UINT64_MAX)
        return opcode == OP_DIV_SIGNED ? -a : 0;
    return opcode == OP_DIV_SIGNED ? (int64_t)a / (int64_t)b : (int64_t)a % (int64_t)b;
}

static uint64_t binary(struct machine *machine, enum opcode opcode)
{
    uint64_t b = pop(machine);
    uint64_t a = pop(machine);
    switch (opcode) {
    case OP_ADD:
        return a + b;
    case OP_SUB:
        return a - b;
    case OP_MUL:
        return a * b;
    case OP_DIV_SIGNED ... OP_REM_UNSIGNED:
        return divide(machine, opcode, a, b);
    case OP_LSH:
        return b < 64 ? a << b : 0;
    case OP_RSH_SIGNED:
        return (int64_t)a >> min_u64(b, 63);
    case OP_RSH_UNSIGNED:
        return b < 64 ? a >> b : 0;
    case OP_BIT_AND:
        return a & b;
    case OP_BIT_OR:
        return a | b;
    case OP_BIT_XOR:
        return a ^ b;
    case OP_EQUAL:
        return a == b;
    case OP_LESS_SIGNED:
        return (int64_t)a < (int64_t)b;
    case OP_LESS_UNSIGNED:
        return a < b;
    default:
        return fail(machine);
    }
}

/* Moves the top value under the next `count - 1`. */
static void rotate(struct machine *machine, size_t count)
{
    if (machine->depth < count) {
        fail(machine);
        return;
    }
    uint64_t *lowest = &machine->stack[machine->depth - count];
    uint64_t top = lowest[count - 1];
    memmove(lowest + 1, lowest, (count - 1) * sizeof *lowest);
    *lowest = top;
}

/* Pops what an operation consumes and yields what it pushes. */
static uint64_t compute(struct machine *machine, enum opcode opcode)
{
    switch (opcode) {
    case OP_LOG_NOT:
        return !pop(machine);
    case OP_BIT_NOT:
        return ~pop(machine);
    case OP_EXT:
    case OP_ZERO_EXT: {
        uint64_t bits = operand(machine, 1);
        return extend(machine, pop(machine), bits, opcode == OP_EXT);
    }
    case OP_REF8 ... OP_REF64:
        return load(machine, pop(machine), (size_t)1 << (opcode - OP_REF8));
    case OP_CONST8 ... OP_CONST64:
        return operand(machine, (size_t)1 << (opcode - OP_CONST8));
    case OP_REG:
        return register_value(machine, operand(machine, 2));
    case OP_DUP:
        return peek(machine, 0);
    case OP_PICK:
        return peek(machine, operand(machine, 1));
    default:
        return binary(machine, opcode);
    }
}

static void execute(struct machine *machine, enum opcode opcode)
{
    switch (opcode) {
    case OP_IF_GOTO:
    case OP_GOTO: {
        uint64_t offset = operand(machine, 2);
        if (opcode == OP_GOTO || pop(machine))
            jump(machine, offset);
        break;
    }
    case OP_POP:
        pop(machine);
        break;
    case OP_SWAP:
        rotate(machine, 2);
        break;
    case OP_ROT:
        rotate(machine, 3);
        break;
    default:
        push(machine, compute(machine, opcode));
    }
}

bool agent_expression_evaluate(struct span code, struct view *view, int32_t tid, uint64_t *result)
{
    /* This runs at every hit of a breakpoint, so the large members stay uninitialised. */
    struct machine machine;
    machine.code = code;
    machine.next = cursor_over(code);
    machine.view = view;
    machine.tid = tid;
    machine.depth = 0;
    machine.has_registers = false;
    machine.unknown = (struct register_mask){0};

    for (size_t count = 0; count < MAX_OPERATIONS && !machine.next.failed; count++) {
        enum opcode opcode = cursor_u8(&machine.next);
        if (opcode == OP_END) {
            *result = pop(&machine);
            return !machine.next.failed;
        }
        execute(&machine, opcode);
    }
    return false;
}
