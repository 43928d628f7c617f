/*
 * A volume is one stream of bytes, kept as a run of compressed, checksummed chunks. What is in it
 * refers only to earlier bytes of the same volume.
 */
#pragma once

#include "model/format/part.h"

#define CHUNK_OFFSET_BITS 16
#define CHUNK_BYTES (UINT32_C(1) << CHUNK_OFFSET_BITS)

/* A chunk's place in the file, shifted left, plus an offset in its content. 0 is nowhere. */
typedef uint64_t location;

/* Bytes of the stream. They may run on through any number of chunks. */
struct blob {
    location start;
    uint64_t size;
};

/* Every volume begins with these bytes, so no chunk lies at 0. */
#define VOLUME_MAGIC "yore-dat"
#define VOLUME_MAGIC_BYTES (sizeof VOLUME_MAGIC - 1)

struct chunk_header {
    uint64_t checksum; /* of the rest of the chunk, seeded with its place */
    uint32_t packed_size;
    uint32_t size;
};

/* `chunk` is a header and the packed bytes after it. */
uint64_t chunk_checksum(const struct chunk_header *chunk, uint64_t place);

void blob_encode(struct blob blob, struct buffer *out);
struct blob blob_decode(struct cursor *cursor);

struct volume;

/* Takes over `fd`, even on failure. */
MUST_CHECK bool volume_open(int fd, uint64_t number, struct volume **out, struct error *err);
void volume_close(struct volume **volume);
const char *volume_name(const struct volume *volume);
/* Reads the bytes at *at, and moves it past them. */
MUST_CHECK bool volume_read(struct volume *volume, location *at, void *out, size_t size,
                            struct error *err);
MUST_CHECK bool volume_append_blob(struct volume *volume, struct blob blob, struct buffer *out,
                                   struct error *err);
/* Checks the first `size` bytes of the file. */
MUST_CHECK bool volume_check(struct volume *volume, uint64_t size, struct error *err);

struct volume_writer;

MUST_CHECK bool volume_writer_create(int directory, uint64_t number, struct volume_writer **out,
                                     struct error *err);
void volume_writer_destroy(struct volume_writer **writer);
/* Where the next byte will be. */
location volume_writer_end(const struct volume_writer *writer);
MUST_CHECK bool volume_writer_put(struct volume_writer *writer, struct span bytes, struct blob *out,
                                  struct error *err);
/* Ends the open chunk, and tells how long the file now is. */
MUST_CHECK bool volume_writer_flush(struct volume_writer *writer, uint64_t *size,
                                    struct error *err);
