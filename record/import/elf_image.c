#include "record/import/elf_image.h"

#include <string.h>

bool elf_image_init(struct elf_image *image, struct span bytes)
{
    struct cursor cursor = cursor_over(bytes);
    Elf64_Ehdr *header = &image->header;
    image->bytes = bytes;
    cursor_get(&cursor, header, sizeof *header);
    return !cursor.failed && !memcmp(header->e_ident, ELFMAG, SELFMAG) &&
           header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
           header->e_phentsize == sizeof(Elf64_Phdr) && header->e_phoff <= bytes.size &&
           header->e_phnum <= (bytes.size - header->e_phoff) / sizeof(Elf64_Phdr);
}

Elf64_Phdr elf_image_segment(const struct elf_image *image, size_t index)
{
    Elf64_Phdr segment;
    memcpy(&segment, image->bytes.data + image->header.e_phoff + index * sizeof segment,
           sizeof segment);
    return segment;
}

struct span elf_image_content(const struct elf_image *image, const Elf64_Phdr *segment)
{
    size_t offset = min_u64(segment->p_offset, image->bytes.size);
    return (struct span){image->bytes.data + offset,
                         min_u64(segment->p_filesz, image->bytes.size - offset)};
}

static struct span take_padded(struct cursor *cursor, size_t size)
{
    struct span span = {cursor_take(cursor, size), size};
    cursor_take(cursor, min_u64(-size % 4, cursor->left));
    return span;
}

bool elf_note_next(struct cursor *notes, struct elf_note *out)
{
    Elf64_Nhdr header;
    cursor_get(notes, &header, sizeof header);
    out->type = header.n_type;
    out->owner = take_padded(notes, header.n_namesz);
    out->content = take_padded(notes, header.n_descsz);
    return !notes->failed;
}

struct span elf_image_build_id(const struct elf_image *image)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        Elf64_Phdr segment = elf_image_segment(image, i);
        struct cursor notes = cursor_over(elf_image_content(image, &segment));
        struct elf_note note;
        while (segment.p_type == PT_NOTE && elf_note_next(&notes, &note))
            if (note.type == NT_GNU_BUILD_ID && note.owner.size == sizeof ELF_NOTE_GNU &&
                !memcmp(note.owner.data, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU))
                return note.content;
    }
    return (struct span){0};
}
