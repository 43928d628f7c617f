#include "replay/spool.h"

#include <unistd.h>

#define MEMORY_BYTES_MAX (UINT64_C(16) << 20)

void spool_deinit(struct spool *spool)
{
    vec_deinit(&spool->batches);
    buffer_deinit(&spool->memory);
    if (spool->file)
        fclose(spool->file);
    spool->file = NULL;
}

bool spool_is_full(const struct spool *spool)
{
    return spool->memory.size >= MEMORY_BYTES_MAX;
}

bool spool_add(struct spool *spool, struct span batch, struct error *err)
{
    size_t count = spool->batches.count;
    struct range place = range_at(count ? spool->batches.items[count - 1].end : 0, batch.size);
    if (!spool_is_full(spool))
        buffer_put(&spool->memory, batch.data, batch.size);
    else if ((!spool->file && !(spool->file = tmpfile())) ||
             pwrite(fileno(spool->file), batch.data, batch.size, (off_t)place.start) !=
                 (ssize_t)batch.size)
        return error_from_errno(err, "cannot keep the results of a search in /tmp");
    return (!spool->memory.failed && VEC_PUSH(&spool->batches, place)) || error_no_memory(err);
}

bool spool_get(const struct spool *spool, size_t index, struct buffer *spare, struct span *out,
               struct error *err)
{
    struct range place = spool->batches.items[index];
    size_t size = range_size(place);
    if (place.end <= spool->memory.size) {
        *out = (struct span){spool->memory.data + place.start, size};
        return true;
    }
    buffer_clear(spare);
    if (!buffer_extend(spare, size))
        return error_no_memory(err);
    if (pread(fileno(spool->file), spare->data, size, (off_t)place.start) != (ssize_t)size)
        return error_from_errno(err, "cannot read the results of a search back from /tmp");
    *out = buffer_span(spare);
    return true;
}
