/* A unit's line table and file names. */
#include "model/debug/libdwarf/private.h"

#include "model/scope.h"

#include <string.h>

struct numbered_row {
    struct line_row row;
    size_t order;
};

typedef VEC(struct numbered_row) row_list;

static bool read_row(struct dwarf *dwarf, Dwarf_Line line, struct line_row *out)
{
    Dwarf_Addr address = 0;
    Dwarf_Unsigned number = 0;
    Dwarf_Unsigned file = 0;
    Dwarf_Unsigned ignored = 0;
    Dwarf_Bool statement = false;
    Dwarf_Bool end = false;
    Dwarf_Bool prologue = false;
    Dwarf_Bool epilogue = false;
    Dwarf_Error *error = &dwarf->error;
    if (dwarf_lineaddr(line, &address, error) != DW_DLV_OK ||
        dwarf_lineno(line, &number, error) != DW_DLV_OK ||
        dwarf_line_srcfileno(line, &file, error) != DW_DLV_OK ||
        dwarf_linebeginstatement(line, &statement, error) != DW_DLV_OK ||
        dwarf_lineendsequence(line, &end, error) != DW_DLV_OK ||
        dwarf_prologue_end_etc(line, &prologue, &epilogue, &ignored, &ignored, error) != DW_DLV_OK)
        return false;
    *out = (struct line_row){address, (uint32_t)number, (uint32_t)file, statement, prologue, end};
    return true;
}

static void read_rows(struct dwarf *dwarf, Dwarf_Line *lines, size_t count, row_list *rows)
{
    size_t sequence = 0;
    for (size_t i = 0; i < count; i++) {
        struct line_row row;
        if (!read_row(dwarf, lines[i], &row))
            return;
        /* Rows at the very end of a sequence cover nothing, and would claim the next one's code. */
        while (row.ends_sequence && rows->count > sequence &&
               rows->items[rows->count - 1].row.address == row.address)
            rows->count--;
        if (!VEC_PUSH(rows, (struct numbered_row){row, i}))
            return;
        if (!row.ends_sequence)
            continue;
        if (address_is_discarded(rows->items[sequence].row.address) || rows->count == sequence + 1)
            rows->count = sequence;
        sequence = rows->count;
    }
}

static int compare_rows(const void *left, const void *right)
{
    const struct numbered_row *a = left;
    const struct numbered_row *b = right;
    if (a->row.address != b->row.address)
        return a->row.address < b->row.address ? -1 : 1;
    if (a->row.ends_sequence != b->row.ends_sequence)
        return a->row.ends_sequence ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static struct line_table read_table(struct unit *unit)
{
    struct dwarf *dwarf = unit->dwarf;
    Dwarf_Unsigned version = 0;
    Dwarf_Small tables = 0;
    Dwarf_Line_Context context = NULL;
    if (dwarf_srclines_b(die_state(unit->root)->handle, &version, &tables, &context,
                         &dwarf->error) != DW_DLV_OK)
        return (struct line_table){0};
    SCOPED(vec_deinit) row_list rows = {0};
    Dwarf_Line *lines = NULL;
    Dwarf_Signed count = 0;
    if (dwarf_srclines_from_linecontext(context, &lines, &count, &dwarf->error) == DW_DLV_OK)
        read_rows(dwarf, lines, (size_t)count, &rows);
    dwarf_srclines_dealloc_b(context);

    struct line_row *sorted = pool_zeroed(&dwarf->pool, rows.count * sizeof *sorted);
    if (!sorted || !rows.count)
        return (struct line_table){0};
    qsort(rows.items, rows.count, sizeof *rows.items, compare_rows);
    for (size_t i = 0; i < rows.count; i++)
        sorted[i] = rows.items[i].row;
    return (struct line_table){sorted, rows.count};
}

struct line_table unit_lines(struct unit *unit)
{
    struct unit_state *state = CONTAINER_OF(unit, struct unit_state, unit);
    if (!state->lines_loaded)
        state->lines = read_table(unit);
    state->lines_loaded = true;
    return state->lines;
}

/* Files count from 0 since version 5 of the line table, which need not be the unit's version. */
static size_t first_file_number(const struct unit *unit)
{
    struct elf_file *file = unit->dwarf->file;
    SCOPED(attribute_close) struct attribute list = attribute_open(unit->root, DW_AT_stmt_list);
    Dwarf_Off offset = 0;
    if (!list.handle || dwarf_global_formref(list.handle, &offset, list.error) != DW_DLV_OK)
        return 1;
    struct cursor header =
        cursor_over(elf_section_content(file, elf_file_section(file, ".debug_line")));
    cursor_take(&header, offset);
    if (cursor_u32(&header) == UINT32_MAX)
        cursor_u64(&header);
    return cursor_u16(&header) >= 5 ? 0 : 1;
}

static void read_files(struct unit_state *state)
{
    struct dwarf *dwarf = state->unit.dwarf;
    char **names = NULL;
    Dwarf_Signed count = 0;
    if (dwarf_srcfiles(die_state(state->unit.root)->handle, &names, &count, &dwarf->error) !=
        DW_DLV_OK)
        return;
    size_t first = first_file_number(&state->unit);
    state->files = pool_zeroed(&dwarf->pool, (first + (size_t)count) * sizeof *state->files);
    if (!state->files)
        return;
    /* The strings stay with libdwarf until the file is closed. */
    for (size_t i = 0; i < (size_t)count; i++)
        state->files[first + i] = names[i];
    state->file_count = first + (size_t)count;
}

size_t unit_files(struct unit *unit, const char *const **out)
{
    struct unit_state *state = CONTAINER_OF(unit, struct unit_state, unit);
    if (!state->files_loaded)
        read_files(state);
    state->files_loaded = true;
    *out = state->files;
    return state->file_count;
}
