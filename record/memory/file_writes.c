/* Syscalls that change memory indirectly: through a mapped file, /proc/PID/mem, or a pid. */
#include "record/memory/space.h"

#include "arch/arch.h"
#include "model/syscall.h"
#include "record/memory/proc_maps.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/falloc.h>
#include <linux/fs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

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
    enum syscall_id id;
    int fd_arg;
    enum place place;
    int offset_arg;
} file_writes[] = {
    {SYSCALL_WRITE, 0, AT_POSITION, 0},        {SYSCALL_WRITEV, 0, AT_POSITION, 0},
    {SYSCALL_SENDFILE, 0, AT_POSITION, 0},     {SYSCALL_PWRITE64, 0, AT_OFFSET, 3},
    {SYSCALL_PWRITEV, 0, AT_OFFSET, 3},        {SYSCALL_PWRITEV2, 0, AT_OFFSET, 3},
    {SYSCALL_SPLICE, 2, BEFORE_POINTER, 3},    {SYSCALL_COPY_FILE_RANGE, 2, BEFORE_POINTER, 3},
    {SYSCALL_FALLOCATE, 0, ALLOCATED, 0},      {SYSCALL_FTRUNCATE, 0, AT_END, 0},
    {SYSCALL_TRUNCATE, FROM_PATH, AT_END, 0},  {SYSCALL_OPEN, FROM_RESULT, AT_END, 0},
    {SYSCALL_CREAT, FROM_RESULT, AT_END, 0},   {SYSCALL_OPENAT, FROM_RESULT, AT_END, 0},
    {SYSCALL_OPENAT2, FROM_RESULT, AT_END, 0},
};

static const struct file_write *row_for(enum syscall_id id, const uint64_t *args)
{
    if ((id == SYSCALL_OPEN && !(args[1] & O_TRUNC)) ||
        (id == SYSCALL_OPENAT && !(args[2] & O_TRUNC)))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(file_writes); i++) {
        if (file_writes[i].id == id)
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

static void process_written(struct address_space *actor, pid_t pid, struct range range)
{
    uint64_t leader;
    if (range_size(range) == 0 || range.end > ALL_PAGES.end || range.start == 0 ||
        !proc_read_number(pid, "status", "Tgid:", &leader))
        return;
    VEC_EACH (item, &actor->pool->spaces) {
        struct address_space *target = *item;
        if (target->memory->pid != (pid_t)leader)
            continue;
        if (target != actor && !target->paused)
            pool_warn(actor->pool, "one process wrote into the memory of another while that was "
                                   "running; replay of that one may diverge there");
        patches_overwritten(target, range);
        content_changed(target, (struct range){page_floor(range.start), page_ceil(range.end)},
                        target == actor ? TELL_NOW : TELL_LATER);
    }
}

static void after_process_vm_writev(struct address_space *space, const uint64_t *args,
                                    uint64_t left)
{
    struct iovec part;
    for (uint64_t i = 0; left && i < args[4] &&
                         tracee_read(space->memory, args[3] + i * sizeof part, &part, sizeof part);
         i++) {
        uint64_t size = min_u64(left, part.iov_len);
        process_written(space, (pid_t)args[0], range_at((uintptr_t)part.iov_base, size));
        left -= size;
    }
}

/* The process whose /proc/PID/mem a descriptor is, or 0. */
static pid_t owner_of_memory_file(pid_t tid, int fd)
{
    static const char prefix[] = "/proc/";
    char path[64];
    char target[64] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", tid, fd);
    if (readlink(path, target, sizeof target - 1) < 0 ||
        strncmp(target, prefix, strlen(prefix)) != 0 || strcmp(strrchr(target, '/'), "/mem") != 0)
        return 0;
    return (pid_t)strtol(target + strlen(prefix), NULL, 10);
}

static void file_written(struct address_space *space, struct backing *backing,
                         const struct stat *status, struct range written, bool may_append)
{
    uint64_t old_size = backing->size;
    backing->size = (uint64_t)status->st_size;
    backing->modified = status->st_mtim;
    if (backing->size == old_size && range_size(written) == 0)
        return;
    sharing_backing_changed(space->pool, space, backing, old_size, written);

    /* Resizing clears the rest of the last page, and O_APPEND overrides an offset. */
    struct range tail = range_at(min_u64(old_size, backing->size), 1);
    if (may_append && backing->size == old_size + range_size(written) && written.start != old_size)
        tail.end = backing->size;
    if (backing->size != old_size)
        sharing_backing_changed(space->pool, space, backing, backing->size, tail);
}

void file_writes_after_syscall(struct address_space *space, pid_t tid, uint64_t number,
                               const uint64_t *args, int64_t result)
{
    const struct syscall_info *info = arch_host()->syscall_by_number(number);
    enum syscall_id id = info ? info->id : SYSCALL_UNKNOWN;
    if (id == SYSCALL_PROCESS_VM_WRITEV && result > 0)
        after_process_vm_writev(space, args, (uint64_t)result);
    const struct file_write *row = result < 0 ? NULL : row_for(id, args);
    if (!row)
        return;
    struct stat status;
    int fd = (int)(row->fd_arg >= 0 ? args[row->fd_arg] : (uint64_t)result);
    if (row->fd_arg == FROM_PATH ? !status_by_path(space, tid, args[0], &status)
                                 : !status_by_descriptor(tid, fd, &status))
        return;

    struct backing *backing = backing_by_status(&space->pool->backings, &status);
    /* Only a file of the kernel's is still empty after a write. */
    bool is_special = row->fd_arg >= 0 && result > 0 && S_ISREG(status.st_mode) && !status.st_size;
    pid_t owner = is_special ? owner_of_memory_file(tid, fd) : 0;
    if (owner)
        process_written(space, owner, written_range(space, tid, row, args, (uint64_t)result));
    else if (backing && backing->is_file)
        file_written(space, backing, &status,
                     written_range(space, tid, row, args, (uint64_t)result),
                     row->place == AT_OFFSET);
}
