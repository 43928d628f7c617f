/* The System V ABI for x86-64. */
#include "model/abi.h"
#include "arch/x86_64/registers.h"

#include <elf.h>

enum {
    DWARF_RAX,
    DWARF_RDX,
    DWARF_RCX,
    DWARF_RBX,
    DWARF_RSI,
    DWARF_RDI,
    DWARF_RBP,
    DWARF_RSP,
    DWARF_R8,
    DWARF_R9,
    DWARF_R12 = 12,
    DWARF_RIP = 16,
    DWARF_XMM0,
    DWARF_ST0 = 33,
};

const struct abi x86_64_abi = {
    .sp = DWARF_RSP,
    .frame_pointer = DWARF_RBP,
    .return_address = DWARF_RIP,
    .preserved = 1U << DWARF_RBX | 1U << DWARF_RBP | 0xfU << DWARF_R12,
    .call_pushes = 8,
    .red_zone = 128,
    .code_mask = UINT64_MAX,
    .arguments = {DWARF_RDI, DWARF_RSI, DWARF_RDX, DWARF_RCX, DWARF_R8, DWARF_R9},
    .argument_count = 6,
    .results = {DWARF_RAX, DWARF_RDX},
    .float_result = DWARF_XMM0,
    .long_double_result = DWARF_ST0,
    .returns_address = true,
    .char_is_signed = true,
    .tls_below_pointer = true,
    .tls_vector_offset = 8,
    .tls_offset_reloc = R_X86_64_TPOFF64,
    .tls_module_reloc = R_X86_64_DTPMOD64,
};
