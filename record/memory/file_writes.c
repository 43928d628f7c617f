/* Syscalls that change a file, and with it the memory of whoever maps that file. */
#include "record/memory/space.h"

#include "record/memory/proc_maps.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/falloc.h>
#include <linux/fs.h>
#include <stdio.h>
#include <sys/syscall.h>

#define WHOLE_FILE ((struct range){0, INT64_MAX - PAGE_BYTES})

enum place {
    AT_POSITION,    /* the result counts bytes, up to the descriptor's position */
    AT_OFFSET,      /* the same from `offset_arg` on, unless that is -1 */
    BEFORE_POINTER, /* the same up to the offset that `offset_arg` points at, unless it is null */
    AT_END,         /* only the size changes */
    ALLOCATED,      /* as fallocate says */
};

enum {
    FROM_RESULT = -1,
    FROM_PATH = -2
};

static const struct file_write {
    uint64_t number;
    int fd_arg;
    enum place place;
    int offset_arg;
} file_writes[] = {
    {SYS_write, 0, AT_POSITION, 0},        {SYS_writev, 0, AT_POSITION, 0},
    {SYS_sendfile, 0, AT_POSITION, 0},     {SYS_pwrite64, 0, AT_OFFSET, 3},
    {SYS_pwritev, 0, AT_OFFSET, 3},        {SYS_pwritev2, 0, AT_OFFSET, 3},
    {SYS_splice, 2, BEFORE_POINTER, 3},    {SYS_copy_file_range, 2, BEFORE_POINTER, 3},
    {SYS_fallocate, 0, ALLOCATED, 0},      {SYS_ftruncate, 0, AT_END, 0},
    {SYS_truncate, FROM_PATH, AT_END, 0},  {SYS_open, FROM_RESULT, AT_END, 0},
    {SYS_creat, FROM_RESULT, AT_END, 0},   {SYS_openat, FROM_RESULT, AT_END, 0},
    {SYS_openat2, FROM_RESULT, AT_END, 0},
};

static const struct file_write *row_for(uint64_t number, const uint64_t *args)
{
    if ((number == SYS_open && !(args[1] & O_TRUNC)) ||
        (number == SYS_openat && !(args[2] & O_TRUNC)))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(file_writes); i++) {
        if (file_writes[i].number == number)
            return &file_writes[i];
    }
    return NULL;
}

static bool status_by_path(const struct address_space *space, pid_t tid, vaddr name_address,
                           struct stat *status)
{
    char name[PATH_MAX];
    char path[PATH_MAX + 64];
    name[tracee_read_some(space->memory, name_address, name, sizeof name - 1)] = 0;
    snprintf(path, sizeof path, "/proc/%d/%s/%s", tid, name[0] == '/' ? "root" : "cwd", name);
    return stat(path, status) == 0;
}

static bool status_by_descriptor(pid_t tid, int fd, struct stat *status)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    return stat(path, status) == 0;
}

static struct range allocated_range(const uint64_t *args)
{
    if (args[1] & (FALLOC_FL_COLLAPSE_RANGE | FALLOC_FL_INSERT_RANGE))
        return (struct range){args[2], WHOLE_FILE.end};
    bool erases = args[1] & (FALLOC_FL_PUNCH_HOLE | FALLOC_FL_ZERO_RANGE);
    return range_at(args[2], erases ? args[3] : 0);
}

static struct range written_range(const struct address_space *space, pid_t tid,
                                  const struct file_write *row, const uint64_t *args,
                                  uint64_t count)
{
    uint64_t offset = args[row->offset_arg];
    if (row->place == AT_END)
        return (struct range){0};
    if (row->place == ALLOCATED)
        return allocated_range(args);
    if (row->place == AT_OFFSET && offset != UINT64_MAX)
        return range_at(offset, count);

    uint64_t end;
    char name[32];
    snprintf(name, sizeof name, "fdinfo/%d", (int)args[row->fd_arg]);
    bool known = row->place == BEFORE_POINTER && offset
                     ? tracee_read(space->memory, offset, &end, sizeof end)
                     : proc_read_number(tid, name, "pos:", &end);
    return known && end >= count ? (struct range){end - count, end} : WHOLE_FILE;
}

void file_writes_after_syscall(struct address_space *space, pid_t tid, uint64_t number,
                               const uint64_t *args, int64_t result)
{
    const struct file_write *row = result < 0 ? NULL : row_for(number, args);
    if (!row)
        return;
    struct stat status;
    int fd = (int)(row->fd_arg >= 0 ? args[row->fd_arg] : (uint64_t)result);
    if (row->fd_arg == FROM_PATH ? !status_by_path(space, tid, args[0], &status)
                                 : !status_by_descriptor(tid, fd, &status))
        return;
    struct memory_pool *pool = space->pool;
    struct backing *backing = backing_by_status(&pool->backings, &status);
    if (!backing || !backing->is_file)
        return;

    uint64_t old_size = backing->size;
    backing->size = (uint64_t)status.st_size;
    backing->modified = status.st_mtim;
    struct range written = written_range(space, tid, row, args, (uint64_t)result);
    if (backing->size == old_size && range_size(written) == 0)
        return;
    sharing_backing_changed(pool, space, backing, old_size, written);

    /* Resizing clears the rest of the last page, and O_APPEND overrides an offset. */
    struct range tail = {min_u64(old_size, backing->size), min_u64(old_size, backing->size) + 1};
    if (row->place == AT_OFFSET && backing->size == old_size + (uint64_t)result)
        tail.end = backing->size;
    if (backing->size != old_size)
        sharing_backing_changed(pool, space, backing, backing->size, tail);
}
