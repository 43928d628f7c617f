#include "arch/x86_64/registers.h"

#include "arch/x86_64/description.h"
#include "arch/x86_64/syscall_numbers.h"

#include <elf.h>

#define AT(member) offsetof(struct x86_registers, member)
#define ROW(label, where, bytes, number, needs)                                 \
    {                                                                           \
        .name = (label), .offset = (where), .size = (bytes), .dwarf = (number), \
        .features = (needs)                                                     \
    }

#define GPR(name, index, dwarf) ROW(name, AT(gpr[index]), 8, dwarf, 0)
#define WORD(member, size, dwarf) ROW(#member, AT(member), size, dwarf, 0)
#define ERASABLE(member)                                                                      \
    {                                                                                         \
        .name = #member, .offset = AT(member), .size = 4, .dwarf = -1, .unreproducible = true \
    }

#define ST(n) ROW("st" #n, AT(st[n]), 10, 33 + (n), 0)
#define XMM(n) ROW("xmm" #n, AT(zmm[n]), 16, 17 + (n), 0)
#define YMM_HIGH(n) ROW("ymm" #n "h", AT(zmm[n][16]), 16, -1, X86_FEATURE_AVX)
#define XMM_512(n) ROW("xmm" #n, AT(zmm[n]), 16, 67 - 16 + (n), X86_FEATURE_AVX512)
#define YMM_HIGH_512(n) ROW("ymm" #n "h", AT(zmm[n][16]), 16, -1, X86_FEATURE_AVX512)
#define OPMASK(n) ROW("k" #n, AT(k[n]), 8, 118 + (n), X86_FEATURE_AVX512)
#define ZMM_HIGH(n) ROW("zmm" #n "h", AT(zmm[n][32]), 32, -1, X86_FEATURE_AVX512)

#define FROM_0_TO_7(row) row(0), row(1), row(2), row(3), row(4), row(5), row(6), row(7)
#define FROM_0_TO_15(row) \
    FROM_0_TO_7(row), row(8), row(9), row(10), row(11), row(12), row(13), row(14), row(15)
#define FROM_16_TO_31(row)                                                                    \
    row(16), row(17), row(18), row(19), row(20), row(21), row(22), row(23), row(24), row(25), \
        row(26), row(27), row(28), row(29), row(30), row(31)

/* DWARF numbers are those of the System V ABI. */
static const struct register_info registers[] = {
    GPR("rax", X86_RAX, 0),
    GPR("rbx", X86_RBX, 3),
    GPR("rcx", X86_RCX, 2),
    GPR("rdx", X86_RDX, 1),
    GPR("rsi", X86_RSI, 4),
    GPR("rdi", X86_RDI, 5),
    GPR("rbp", X86_RBP, 6),
    GPR("rsp", X86_RSP, 7),
    GPR("r8", X86_R8, 8),
    GPR("r9", X86_R9, 9),
    GPR("r10", X86_R10, 10),
    GPR("r11", X86_R11, 11),
    GPR("r12", X86_R12, 12),
    GPR("r13", X86_R13, 13),
    GPR("r14", X86_R14, 14),
    GPR("r15", X86_R15, 15),
    WORD(rip, 8, 16),
    ROW("eflags", AT(rflags), 4, 49, 0),
    WORD(cs, 4, 51),
    WORD(ss, 4, 52),
    WORD(ds, 4, 53),
    WORD(es, 4, 50),
    WORD(fs, 4, 54),
    WORD(gs, 4, 55),
    FROM_0_TO_7(ST),
    WORD(fctrl, 4, 65),
    WORD(fstat, 4, 66),
    WORD(ftag, 4, -1),
    ERASABLE(fiseg),
    ERASABLE(fioff),
    ERASABLE(foseg),
    ERASABLE(fooff),
    ERASABLE(fop),
    FROM_0_TO_15(XMM),
    WORD(mxcsr, 4, 64),
    WORD(orig_rax, 8, -1),
    WORD(fs_base, 8, 58),
    WORD(gs_base, 8, 59),
    FROM_0_TO_15(YMM_HIGH),
    FROM_16_TO_31(XMM_512),
    FROM_16_TO_31(YMM_HIGH_512),
    FROM_0_TO_7(OPMASK),
    FROM_0_TO_15(ZMM_HIGH),
    FROM_16_TO_31(ZMM_HIGH),
};

const struct arch x86_64_arch = {
    .id = ARCH_X86_64,
    .name = "x86_64",
    .elf_machine = EM_X86_64,
    .registers = registers,
    .register_count = COUNT_OF(registers),
    .registers_size = sizeof(struct x86_registers),
    .general_size = AT(orig_rax),
    .pc_offset = AT(rip),
    .sp_offset = AT(gpr[X86_RSP]),
    .thread_pointer_offset = AT(fs_base),
    .syscall_result_offset = AT(gpr[X86_RAX]),
    .abi = &x86_64_abi,
    .describe = x86_describe,
    .syscall_by_number = x86_syscall_by_number,
    .syscall_constants = x86_syscall_constants,
};
