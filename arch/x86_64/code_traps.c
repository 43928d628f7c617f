/*
 * The two bytes of cpuid also turn up inside other instructions and in data. One counts only if the
 * function around it decodes from its first byte to its last, with a border there.
 */
#include "arch/code_traps.h"

#include "arch/x86_64/cpuid.h"
#include "model/scope.h"

#include <Zydis/Zydis.h>
#include <gelf.h>
#include <signal.h>
#include <string.h>

#define CHUNK_BYTES (UINT64_C(64) << 10)
#define MAX_FUNCTION_BYTES (UINT64_C(4) << 20)

static const uint8_t cpuid[] = {0x0f, 0xa2};
/* It raises the same SIGSEGV as a cpuid that faults. */
static const uint8_t hlt[] = {0xf4};

struct candidate {
    vaddr address;
    uint64_t offset;
    bool settled;
};

struct search {
    int fd;
    VEC(struct candidate) candidates; /* by address */
    size_t unsettled;
    struct buffer bytes;
    struct code_traps *out;
};

const int code_trap_signal = SIGSEGV;
const int code_trap_cause = SI_KERNEL;

bool code_traps_needed(void)
{
    return !x86_cpuid_can_fault();
}

size_t code_trap_plant(uint8_t *code, size_t size)
{
    if (size < sizeof cpuid || memcmp(code, cpuid, sizeof cpuid) != 0)
        return 0;
    memcpy(code, hlt, sizeof hlt);
    return sizeof hlt;
}

bool code_trap_undo(uint8_t *code, size_t size)
{
    if (size < sizeof cpuid || code[0] != hlt[0] || code[1] != cpuid[1])
        return false;
    code[0] = cpuid[0];
    return true;
}

static const uint8_t *read_bytes(struct search *search, uint64_t offset, size_t size)
{
    buffer_clear(&search->bytes);
    uint8_t *bytes = buffer_extend(&search->bytes, size);
    return bytes && pread(search->fd, bytes, size, (off_t)offset) == (ssize_t)size ? bytes : NULL;
}

static bool find_candidates(struct search *search, const GElf_Shdr *section)
{
    for (uint64_t at = 0; at + 1 < section->sh_size; at += CHUNK_BYTES - 1) {
        size_t size = min_u64(CHUNK_BYTES, section->sh_size - at);
        const uint8_t *bytes = read_bytes(search, section->sh_offset + at, size);
        if (!bytes)
            return false;
        /* The second byte is by far the rarer. */
        for (const uint8_t *found = bytes;
             (found = memchr(found + 1, cpuid[1], (size_t)(bytes + size - found - 1)));) {
            uint64_t place = at + (uint64_t)(found - 1 - bytes);
            struct candidate candidate = {section->sh_addr + place, section->sh_offset + place,
                                          false};
            if (found[-1] == cpuid[0] && !VEC_PUSH(&search->candidates, candidate))
                return false;
        }
    }
    return true;
}

static int compare_candidates(const void *a, const void *b)
{
    vaddr left = ((const struct candidate *)a)->address;
    vaddr right = ((const struct candidate *)b)->address;
    return (left > right) - (left < right);
}

static size_t first_candidate_from(const struct search *search, vaddr address)
{
    return COUNT_WHILE(i, search->candidates.count, search->candidates.items[i].address < address);
}

/* Adds the offset of each cpuid. Past `last`, it goes on only to confirm one that it found. */
static bool decode_function(struct span code, uint64_t offset, size_t last, struct code_traps *out)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
    const size_t known = out->offsets.count;
    ZydisDecodedInstruction instruction;
    for (size_t at = 0; at < code.size && (at <= last || out->offsets.count > known);
         at += instruction.length) {
        if (!ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code.data + at,
                                                        code.size - at, &instruction)) ||
            (instruction.mnemonic == ZYDIS_MNEMONIC_CPUID &&
             (instruction.length != sizeof cpuid || !VEC_PUSH(&out->offsets, offset + at)))) {
            out->offsets.count = known;
            return false;
        }
    }
    return true;
}

static void settle_function(struct search *search, struct range function)
{
    size_t first = first_candidate_from(search, function.start);
    size_t end = first_candidate_from(search, function.end);
    struct candidate *candidates = search->candidates.items;
    if (first >= end || candidates[first].settled || range_size(function) > MAX_FUNCTION_BYTES)
        return;
    uint64_t offset = candidates[first].offset - (candidates[first].address - function.start);
    struct span code = {read_bytes(search, offset, range_size(function)), range_size(function)};
    if (!code.data ||
        !decode_function(code, offset, candidates[end - 1].address - function.start, search->out))
        return;
    for (size_t i = first; i < end; i++) {
        search->unsettled -= !candidates[i].settled;
        candidates[i].settled = true;
    }
}

/* Takes the encoding that all x86-64 toolchains use: 32 bits, relative to their own place. */
static void settle_by_unwind_table(struct search *search, const Elf_Data *data, vaddr address)
{
    struct cursor table = cursor_over((struct span){data->d_buf, data->d_size});
    while (search->unsettled) {
        vaddr entry_address = address + (data->d_size - table.left);
        uint32_t length = cursor_u32(&table);
        struct cursor entry = cursor_over((struct span){cursor_take(&table, length), length});
        if (table.failed || length == 0)
            return;
        bool describes_function = cursor_u32(&entry) != 0;
        vaddr start = entry_address + 2 * sizeof length + (uint64_t)(int32_t)cursor_u32(&entry);
        uint32_t size = cursor_u32(&entry);
        if (describes_function && !entry.failed)
            settle_function(search, range_at(start, size));
    }
}

/* For Go, which has no unwind table. */
static void settle_by_symbols(struct search *search, Elf_Data *data)
{
    GElf_Sym symbol;
    for (int i = 0; search->unsettled && gelf_getsym(data, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF)
            settle_function(search, range_at(symbol.st_value, symbol.st_size));
    }
}

static void settle(struct search *search, Elf *elf)
{
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; search->unsettled && (section = elf_nextscn(elf, section)) &&
                                  gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        bool unwinds = name && strcmp(name, ".eh_frame") == 0;
        Elf_Data *data =
            unwinds || header.sh_type == SHT_SYMTAB ? elf_getdata(section, NULL) : NULL;
        if (data && data->d_buf && unwinds)
            settle_by_unwind_table(search, data, header.sh_addr);
        else if (data && data->d_buf)
            settle_by_symbols(search, data);
    }
}

static bool search_file(struct search *search, Elf *elf)
{
    bool has_code = false;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            return false;
        bool is_code = header.sh_type == SHT_PROGBITS && header.sh_flags & SHF_EXECINSTR;
        if (is_code && !find_candidates(search, &header))
            return false;
        has_code |= is_code;
    }
    search->unsettled = search->candidates.count;
    if (search->unsettled)
        qsort(search->candidates.items, search->unsettled, sizeof(struct candidate),
              compare_candidates);
    settle(search, elf);
    return has_code && search->unsettled == 0;
}

void code_traps_find(int fd, struct code_traps *out)
{
    *out = (struct code_traps){0};
    struct search search = {.fd = fd, .out = out};
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    out->complete = elf && gelf_getclass(elf) == ELFCLASS64 && search_file(&search, elf);
    elf_end(elf);
    vec_deinit(&search.candidates);
    buffer_deinit(&search.bytes);
}
