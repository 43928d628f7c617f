/* The undo log, which takes the program's memory back to a mark. */
#include "replay/memory.h"

#include <stdlib.h>

void memory_save_page(struct memory *memory, vaddr page)
{
    /* Memory that a virtual machine has never used is slow at first, so copies are reused. */
    uint8_t *copy = memory->spare_copies.count
                        ? memory->spare_copies.items[--memory->spare_copies.count]
                        : malloc(PAGE_BYTES);
    if (!copy || !VEC_PUSH(&memory->saved, (struct saved_page){page, copy})) {
        free(copy);
        memory_fail(memory, "out of memory");
        return;
    }
    memcpy(copy, engine_pointer(page), PAGE_BYTES);
}

static void discard_from(struct memory *memory, size_t mark)
{
    while (memory->saved.count > mark) {
        uint8_t *copy = memory->saved.items[--memory->saved.count].content;
        if (!VEC_PUSH(&memory->spare_copies, copy))
            free(copy);
    }
}

struct memory_mark memory_mark(struct memory *memory)
{
    memory_close(memory, ALL_PAGES);
    memory->undoable = true;
    memory->opened_pages = 0;
    return (struct memory_mark){memory->saved.count, doubts_mark(&memory->doubts)};
}

void memory_undo(struct memory *memory, struct memory_mark mark, bool is_latest)
{
    doubts_undo(&memory->doubts, mark.doubts);
    memory->undoable = false;
    for (size_t i = memory->saved.count; i-- > mark.pages;) {
        const struct saved_page *saved = &memory->saved.items[i];
        uint8_t spare[PAGE_BYTES];
        if (memcmp(memory_peek(memory, saved->address, spare), saved->content, PAGE_BYTES) != 0)
            memory_write_one_view(memory, saved->address, saved->content);
    }
    memory->undoable = true;

    /* After the latest mark, the open pages and their copies serve for the next undo as well. */
    if (!is_latest) {
        discard_from(memory, mark.pages);
        memory_close(memory, ALL_PAGES);
    }
}

void memory_drop_marks(struct memory *memory)
{
    memory->undoable = false;
    discard_from(memory, 0);
    doubts_drop_marks(&memory->doubts);
}
