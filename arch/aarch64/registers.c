#include "arch/aarch64/registers.h"

#include "arch/aarch64/syscall_numbers.h"

#include <elf.h>

#define AT(member) offsetof(struct aarch64_registers, member)
#define ROW(name, member, size, dwarf)          \
    {                                           \
        name, AT(member), size, dwarf, 0, false \
    }
#define X(n) ROW("x" #n, x[n], 8, n)
#define V(n) ROW("v" #n, v[n], 16, 64 + (n))
#define FIRST_TEN(R) R(0), R(1), R(2), R(3), R(4), R(5), R(6), R(7), R(8), R(9)
#define TEN_MORE(R, tens)                                                               \
    R(tens##0), R(tens##1), R(tens##2), R(tens##3), R(tens##4), R(tens##5), R(tens##6), \
        R(tens##7), R(tens##8), R(tens##9)

static const struct register_info registers[] = {
    FIRST_TEN(X),
    TEN_MORE(X, 1),
    TEN_MORE(X, 2),
    X(30),
    ROW("sp", sp, 8, 31),
    ROW("pc", pc, 8, 32),
    ROW("cpsr", pstate, 4, -1),

    FIRST_TEN(V),
    TEN_MORE(V, 1),
    TEN_MORE(V, 2),
    V(30),
    V(31),
    ROW("fpsr", fpsr, 4, -1),
    ROW("fpcr", fpcr, 4, -1),

    ROW("tpidr", tpidr, 8, 36),
};

static void describe_lanes(struct buffer *xml, char width, char kind, const char *type,
                           unsigned bits)
{
    buffer_printf(xml, "<vector id=\"lanes_%c%c\" type=\"%s\" count=\"%u\"/>\n", width, kind, type,
                  128 / bits);
}

/* The views of a vector register go by the names that GDB gives them natively, as in $v0.d.f. */
static void describe_vector_type(struct buffer *xml)
{
    static const struct {
        char name;
        unsigned bits;
        const char *floating, *unsigned_type;
    } widths[] = {
        {'d', 64, "ieee_double", "uint64"}, {'s', 32, "ieee_single", "uint32"},
        {'h', 16, "ieee_half", "uint16"},   {'b', 8, NULL, "uint8"},
        {'q', 128, NULL, "uint128"},
    };
    static const char field[] = "<field name=\"%c\" type=\"lanes_%c%.1s\"/>\n";
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        char name = widths[i].name;
        if (widths[i].floating)
            describe_lanes(xml, name, 'f', widths[i].floating, widths[i].bits);
        describe_lanes(xml, name, 'u', widths[i].unsigned_type, widths[i].bits);
        describe_lanes(xml, name, 's', widths[i].unsigned_type + 1, widths[i].bits);
        buffer_printf(xml, "<union id=\"lanes_%c\">\n", name);
        for (const char *kind = widths[i].floating ? "fus" : "us"; *kind; kind++)
            buffer_printf(xml, field, *kind, name, kind);
        buffer_printf(xml, "</union>\n");
    }
    buffer_printf(xml, "<union id=\"lanes\">\n");
    for (size_t i = 0; i < COUNT_OF(widths); i++)
        buffer_printf(xml, field, widths[i].name, widths[i].name, "");
    buffer_printf(xml, "</union>\n");
}

static const char *type_of(const struct register_info *info)
{
    if (info->offset == AT(pc))
        return "code_ptr";
    if (info->offset == AT(sp) || info->offset == AT(tpidr))
        return "data_ptr";
    return info->size == 16 ? "lanes" : "int";
}

static void describe(UNUSED uint32_t features, struct buffer *xml)
{
    buffer_printf(xml, "<?xml version=\"1.0\"?>\n<!DOCTYPE target SYSTEM \"gdb-target.dtd\">\n"
                       "<target>\n<architecture>aarch64</architecture>\n<osabi>GNU/Linux</osabi>\n"
                       "<feature name=\"org.gnu.gdb.aarch64.core\">\n");
    for (size_t row = 0; row < COUNT_OF(registers); row++) {
        const struct register_info *info = &registers[row];
        if (info->offset == AT(v[0])) {
            buffer_printf(xml, "</feature>\n<feature name=\"org.gnu.gdb.aarch64.fpu\">\n");
            describe_vector_type(xml);
        } else if (info->offset == AT(tpidr)) {
            buffer_printf(xml, "</feature>\n<feature name=\"org.gnu.gdb.aarch64.tls\">\n");
        }
        buffer_printf(xml, "<reg name=\"%s\" bitsize=\"%u\" type=\"%s\"/>\n", info->name,
                      info->size * 8u, type_of(info));
    }
    buffer_printf(xml, "</feature>\n</target>\n");
}

const struct arch aarch64_arch = {
    .id = ARCH_AARCH64,
    .name = "aarch64",
    .elf_machine = EM_AARCH64,
    .tag_bits = 8,
    .registers = registers,
    .register_count = COUNT_OF(registers),
    .registers_size = sizeof(struct aarch64_registers),
    .general_size = AT(padding),
    .pc_offset = AT(pc),
    .sp_offset = AT(sp),
    .thread_pointer_offset = AT(tpidr),
    .syscall_result_offset = AT(x[0]),
    .abi = &aarch64_abi,
    .describe = describe,
    .syscall_by_number = aarch64_syscall_by_number,
    .syscall_constants = aarch64_syscall_constants,
};
