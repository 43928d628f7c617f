#include "arch/vdso.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>

static const struct function {
    const char *name;
    uint32_t number;
} functions[] = {
    {"__vdso_clock_gettime", SYS_clock_gettime},
    {"__vdso_clock_getres", SYS_clock_getres},
    {"__vdso_gettimeofday", SYS_gettimeofday},
    {"__vdso_time", SYS_time},
    {"__vdso_getcpu", SYS_getcpu},
    {"__vdso_getrandom", SYS_getrandom},
};

enum {
    BODY_ALIGNMENT = 16,
    JUMP_BYTES = 5
};

static bool read_at(struct span image, uint64_t offset, void *out, size_t size)
{
    struct cursor cursor = cursor_over(image);
    cursor_take(&cursor, offset);
    cursor_get(&cursor, out, size);
    return !cursor.failed;
}

static bool read_section(struct span image, const Elf64_Ehdr *header, size_t index, Elf64_Shdr *out)
{
    return index < header->e_shnum &&
           read_at(image, header->e_shoff + index * sizeof *out, out, sizeof *out);
}

static bool has_name(struct span image, const Elf64_Shdr *names, uint32_t offset, const char *name)
{
    char found[32];
    return read_at(image, names->sh_offset + offset, found, strlen(name) + 1) &&
           memcmp(found, name, strlen(name) + 1) == 0;
}

static bool find_section(struct span image, const Elf64_Ehdr *header, const char *name,
                         Elf64_Shdr *out)
{
    Elf64_Shdr names;
    if (!read_section(image, header, header->e_shstrndx, &names))
        return false;
    for (size_t i = 0; read_section(image, header, i, out); i++) {
        if (has_name(image, &names, out->sh_name, name))
            return true;
    }
    return false;
}

/* The offset of a function in the image, or 0. */
static size_t find_function(struct span image, const Elf64_Ehdr *header, const Elf64_Shdr *symbols,
                            const char *name)
{
    Elf64_Shdr names;
    Elf64_Shdr home;
    Elf64_Sym symbol;
    if (!read_section(image, header, symbols->sh_link, &names))
        return 0;
    for (size_t at = 0;
         at < symbols->sh_size && read_at(image, symbols->sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        if (has_name(image, &names, symbol.st_name, name) &&
            read_section(image, header, symbol.st_shndx, &home))
            return symbol.st_value - home.sh_addr + home.sh_offset;
    }
    return 0;
}

/* Past the section headers; failing that, in a table that only the booting kernel reads. */
static bool find_room(struct span image, const Elf64_Ehdr *header, struct vdso_plan *plan)
{
    size_t used = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
    if (used + plan->bodies_size <= image.size) {
        plan->bodies_offset = image.size - plan->bodies_size;
        return true;
    }
    Elf64_Shdr table;
    if (!find_section(image, header, ".altinstructions", &table) ||
        table.sh_size < plan->bodies_size)
        return false;
    plan->bodies_offset = table.sh_offset;
    return true;
}

static void emit(struct vdso_plan *plan, const void *bytes, size_t size)
{
    memcpy(plan->bodies + plan->bodies_size, bytes, size);
    plan->bodies_size += size;
}

#define EMIT(plan, ...) \
    emit(plan, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

static void emit_return(struct vdso_plan *plan)
{
    EMIT(plan, 0xc3);
}

/* mov $number, %eax; syscall. The first three arguments are in place already. */
static void emit_syscall(struct vdso_plan *plan, uint32_t number)
{
    EMIT(plan, 0xb8);
    emit(plan, &number, sizeof number);
    EMIT(plan, 0x0f, 0x05);
}

/* getrandom with -1 as its fifth argument asks how to set up its state: answers that it cannot. */
static void emit_refusal_of_setup(struct vdso_plan *plan)
{
    const int32_t refusal = -ENOSYS;
    EMIT(plan, 0x49, 0x83, 0xf8, 0xff); /* cmp $-1, %r8 */
    EMIT(plan, 0x75, 8);                /* jne past the ret */
    EMIT(plan, 0x48, 0xc7, 0xc0);       /* mov $refusal, %rax */
    emit(plan, &refusal, sizeof refusal);
    emit_return(plan);
}

static void emit_body(struct vdso_plan *plan, const struct function *function)
{
    if (function->number == SYS_getrandom)
        emit_refusal_of_setup(plan);
    emit_syscall(plan, function->number);
    emit_return(plan);
    while (plan->bodies_size % BODY_ALIGNMENT)
        EMIT(plan, 0xcc); /* int3 */
}

static struct vdso_jump jump_between(size_t from, size_t to)
{
    struct vdso_jump jump = {from, JUMP_BYTES, {0xe9}};
    int32_t distance = (int32_t)(to - (from + JUMP_BYTES));
    memcpy(jump.code + 1, &distance, sizeof distance);
    return jump;
}

bool vdso_plan(struct span image, struct vdso_plan *out, struct error *err)
{
    *out = (struct vdso_plan){0};
    size_t bodies[COUNT_OF(functions)];
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        bodies[i] = out->bodies_size;
        emit_body(out, &functions[i]);
    }

    Elf64_Ehdr header;
    Elf64_Shdr symbols;
    if (!read_at(image, 0, &header, sizeof header) ||
        !find_section(image, &header, ".dynsym", &symbols) || !find_room(image, &header, out))
        return error_set(err, "the vDSO of this kernel has an unknown layout; boot with vdso=0");
    for (size_t i = 0; i < COUNT_OF(functions); i++) {
        size_t entry = find_function(image, &header, &symbols, functions[i].name);
        if (entry && entry < image.size - JUMP_BYTES)
            out->jumps[out->jump_count++] = jump_between(entry, out->bodies_offset + bodies[i]);
    }
    return true;
}
