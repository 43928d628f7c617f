#include "model/format/file_cache.h"

#include "model/format/file_hash.h"
#include "model/format/part.h"
#include "model/scope.h"
#include "model/user_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#define UNSHARED_BYTES_MAX (UINT64_C(512) << 20)

struct entry {
    struct file_id id;
    uint64_t size;
    time_t last_use; /* linking and unlinking both touch the change time */
};

int file_cache_open(void)
{
    struct error ignored;
    SCOPED(heap_free) char *path = NULL;
    if (!user_directory_path(USER_CACHE, &path, &ignored) || !user_directory_make(path, &ignored))
        return -1;
    SCOPED(fd_close) int cache = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (cache < 0 || fstat(cache, &status) != 0 || status.st_uid != geteuid())
        return -1;
    return fd_take(&cache);
}

static bool is_sound(int directory, struct file_id id, uint64_t size)
{
    SCOPED(fd_close)
    int fd = openat(directory, part_name_of_file(id).text,
                    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    struct file_id found;
    struct error ignored;
    return fd >= 0 && fstat(fd, &status) == 0 && status.st_mode == (S_IFREG | S_IRUSR) &&
           status.st_uid == geteuid() && (uint64_t)status.st_size == size &&
           file_hash(fd, size, -1, &found, &ignored) && file_id_equal(found, id);
}

bool file_cache_fetch(int cache, struct file_id id, uint64_t size, int recording)
{
    struct part_name name = part_name_of_file(id);
    if (cache < 0 || linkat(cache, name.text, recording, name.text, 0) != 0)
        return false;
    /* Checking the new link leaves no time in which the entry could be swapped. */
    if (is_sound(recording, id, size))
        return true;
    unlinkat(recording, name.text, 0);
    unlinkat(cache, name.text, 0);
    return false;
}

bool file_cache_add(int cache, struct file_id id, int recording)
{
    struct part_name name = part_name_of_file(id);
    return cache >= 0 && linkat(recording, name.text, cache, name.text, 0) == 0;
}

static int latest_first(const void *left, const void *right)
{
    const struct entry *a = left;
    const struct entry *b = right;
    return (a->last_use < b->last_use) - (a->last_use > b->last_use);
}

void file_cache_trim(int cache)
{
    struct dirent **names;
    int count = cache < 0 ? -1 : scandirat(cache, ".", &names, NULL, NULL);
    if (count < 0)
        return;
    SCOPED(vec_deinit) VEC(struct entry) unshared = {0};
    for (int i = 0; i < count; i++) {
        SCOPED(heap_free) struct dirent *name = names[i];
        struct file_id id;
        struct stat status;
        if (part_name_to_file(name->d_name, &id) &&
            fstatat(cache, name->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0 && status.st_nlink == 1)
            (void)VEC_PUSH(&unshared,
                           (struct entry){id, (uint64_t)status.st_size, status.st_ctime});
    }
    free((void *)names);
    if (unshared.count)
        qsort(unshared.items, unshared.count, sizeof *unshared.items, latest_first);
    uint64_t total = 0;
    VEC_EACH (entry, &unshared) {
        total += page_ceil(entry->size);
        if (total > UNSHARED_BYTES_MAX)
            unlinkat(cache, part_name_of_file(entry->id).text, 0);
    }
}
