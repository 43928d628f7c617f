#include "model/format/volume.h"

#include "model/scope.h"

#include <string.h>
#include <xxhash.h>
#include <zstd.h>

#define CACHED_CHUNKS 128
#define PACKED_BYTES_MAX ZSTD_COMPRESSBOUND(CHUNK_BYTES)

struct chunk {
    uint64_t place; /* 0 in an empty slot */
    uint64_t next_place;
    uint64_t last_use;
    uint32_t size;
    uint8_t *content;
};

struct volume {
    int fd;
    struct part_name name;
    ZSTD_DCtx *unpacker;
    uint64_t uses;
    struct chunk *latest;
    struct chunk cache[CACHED_CHUNKS];
    struct chunk_header header;
    uint8_t packed[PACKED_BYTES_MAX]; /* follows its header, as in the file */
};

uint64_t chunk_checksum(const struct chunk_header *chunk, uint64_t place)
{
    size_t skipped = sizeof chunk->checksum;
    return XXH3_64bits_withSeed((const uint8_t *)chunk + skipped,
                                sizeof *chunk - skipped + chunk->packed_size, place);
}

void blob_encode(struct blob blob, struct buffer *out)
{
    buffer_put_varint(out, blob.size ? blob.start : 0);
    buffer_put_varint(out, blob.size);
}

struct blob blob_decode(struct cursor *cursor)
{
    location start = cursor_varint(cursor);
    return (struct blob){start, cursor_varint(cursor)};
}

bool volume_open(int fd, uint64_t number, struct volume **out, struct error *err)
{
    SCOPED(volume_close) struct volume *volume = calloc(1, sizeof *volume);
    if (!volume) {
        close(fd);
        return error_no_memory(err);
    }
    volume->fd = fd;
    volume->name = part_name_of_volume(number);
    volume->latest = volume->cache;
    volume->unpacker = ZSTD_createDCtx();
    if (!volume->unpacker)
        return error_no_memory(err);
    *out = TAKE(volume);
    return true;
}

void volume_close(struct volume **volume)
{
    if (!*volume)
        return;
    for (size_t i = 0; i < CACHED_CHUNKS; i++)
        free((*volume)->cache[i].content);
    ZSTD_freeDCtx((*volume)->unpacker);
    close((*volume)->fd);
    free(TAKE(*volume));
}

const char *volume_name(const struct volume *volume)
{
    return volume->name.text;
}

static bool bad_chunk(const struct volume *volume, uint64_t place, const char *how,
                      struct error *err)
{
    return error_set(err, "the recording's file '%s' is damaged: the chunk at byte %lu %s%s",
                     volume->name.text, place, how, PART_REMEDY);
}

/* Leaves a checked chunk in `header` and `packed`. */
static bool read_packed(struct volume *volume, uint64_t place, struct error *err)
{
    struct chunk_header *header = &volume->header;
    if (!part_read(volume->fd, volume->name.text, place, header, sizeof *header, err))
        return false;
    if (header->packed_size > PACKED_BYTES_MAX || header->size == 0 || header->size > CHUNK_BYTES)
        return bad_chunk(volume, place, "has an impossible size", err);
    if (!part_read(volume->fd, volume->name.text, place + sizeof *header, volume->packed,
                   header->packed_size, err))
        return false;
    return chunk_checksum(header, place) == header->checksum ||
           bad_chunk(volume, place, "fails its checksum", err);
}

static bool load_chunk(struct volume *volume, uint64_t place, struct chunk *chunk,
                       struct error *err)
{
    chunk->place = 0;
    if (!chunk->content)
        chunk->content = malloc(CHUNK_BYTES);
    if (!chunk->content)
        return error_no_memory(err);
    if (!read_packed(volume, place, err))
        return false;
    if (ZSTD_decompressDCtx(volume->unpacker, chunk->content, CHUNK_BYTES, volume->packed,
                            volume->header.packed_size) != volume->header.size)
        return bad_chunk(volume, place, "does not decompress", err);
    chunk->place = place;
    chunk->next_place = place + sizeof volume->header + volume->header.packed_size;
    chunk->size = volume->header.size;
    return true;
}

/* The slot that holds this chunk, or else the one unused for longest. */
static struct chunk *find_slot(struct volume *volume, uint64_t place)
{
    if (volume->latest->place == place)
        return volume->latest;
    struct chunk *oldest = volume->cache;
    for (struct chunk *chunk = volume->cache; chunk < volume->cache + CACHED_CHUNKS; chunk++) {
        if (chunk->place == place)
            return chunk;
        if (chunk->last_use < oldest->last_use)
            oldest = chunk;
    }
    return oldest;
}

bool volume_read(struct volume *volume, location *at, void *out, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        uint64_t place = *at >> CHUNK_OFFSET_BITS;
        uint32_t offset = *at % CHUNK_BYTES;
        if (place < VOLUME_MAGIC_BYTES)
            return bad_chunk(volume, place, "does not exist", err);
        struct chunk *chunk = find_slot(volume, place);
        if (chunk->place != place && !load_chunk(volume, place, chunk, err))
            return false;
        chunk->last_use = ++volume->uses;
        volume->latest = chunk;
        if (offset >= chunk->size)
            return bad_chunk(volume, place, "is shorter than what refers to it", err);

        size_t taken = min_u64(size - done, chunk->size - offset);
        memcpy((uint8_t *)out + done, chunk->content + offset, taken);
        done += taken;
        *at = offset + taken < chunk->size ? *at + taken : chunk->next_place << CHUNK_OFFSET_BITS;
    }
    return true;
}

bool volume_append_blob(struct volume *volume, struct blob blob, struct buffer *out,
                        struct error *err)
{
    /* Piece by piece, so that a size that lies claims no memory. */
    while (blob.size) {
        size_t size = min_u64(blob.size, CHUNK_BYTES);
        uint8_t *room = buffer_extend(out, size);
        if (!room)
            return error_no_memory(err);
        if (!volume_read(volume, &blob.start, room, size, err))
            return false;
        blob.size -= size;
    }
    return true;
}

bool volume_check(struct volume *volume, uint64_t size, struct error *err)
{
    char magic[VOLUME_MAGIC_BYTES];
    if (!part_read(volume->fd, volume->name.text, 0, magic, sizeof magic, err))
        return false;
    if (memcmp(magic, VOLUME_MAGIC, sizeof magic) != 0)
        return part_damaged(err, volume->name.text, "it does not begin as a volume does");
    for (uint64_t place = sizeof magic; place < size;
         place += sizeof volume->header + volume->header.packed_size)
        if (!read_packed(volume, place, err))
            return false;
    return true;
}
