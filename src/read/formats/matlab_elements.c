#include "read/formats/matlab_elements.h"

#include <zlib.h>

enum { TAG_BYTES = 8, MATRIX = 14, COMPRESSED = 15, PIECE_BYTES = 1 << 18 };

typedef struct {
    uint64_t kind, offset, bytes;
} element;

static const element HEADER = {.bytes = SB_MAT_HEADER_BYTES};

static sb_status step(const sb_input *file, element *e, sb_error *err)
{
    uint8_t tag[TAG_BYTES];
    uint64_t (*const load)(const uint8_t *, size_t) =
        file->head[SB_MAT_HEADER_BYTES - 1] == 'M' ? sb_load_le : sb_load_be;
    const uint64_t at = e->offset + e->bytes;
    if (at + TAG_BYTES <= file->bytes) {
        SB_TRY(sb_input_fetch(file->path, at, TAG_BYTES, tag, err));
        *e = (element){.kind = load(tag, 4), .offset = at + TAG_BYTES, .bytes = load(tag + 4, 4)};
        if (e->kind != MATRIX && e->kind != COMPRESSED)
            return sb_fail(err, SB_BAD_INPUT, "%s is damaged: it holds something other than variables; copy it again",
                           file->path);
        if (e->bytes && e->offset + e->bytes <= file->bytes)
            return SB_OK;
    }
    return sb_fail(err, SB_INCOMPLETE, "%s is cut short", file->path);
}

sb_status sb_mat_count_elements(const sb_input *file, size_t *count, sb_error *err)
{
    element e = HEADER;
    *count = 0;
    do {
        SB_TRY(step(file, &e, err));
        if (++*count > SB_MOST_H5_OBJECTS)
            return sb_fail(err, SB_BAD_INPUT, "%s has more variables than the limit of %d; save the scan alone",
                           file->path, SB_MOST_H5_OBJECTS);
    } while (e.offset + e.bytes < file->bytes);
    return SB_OK;
}

/* *bytes is 0 unless the stream ends with its right checksum. */
static sb_status inflated_bytes(sb_source *source, element e, uint64_t *bytes, sb_error *err)
{
    uint8_t *buffer = sb_source_borrow(source, 2 * PIECE_BYTES, err);
    if (!buffer)
        return SB_NO_MEMORY;
    z_stream stream = {0};
    sb_status status = SB_OK;
    int state = inflateInit(&stream);
    for (uint64_t done = 0; state == Z_OK && status == SB_OK;) {
        if (stream.avail_in == 0 && done < e.bytes) {
            stream.next_in = buffer;
            stream.avail_in = (uInt)SB_MIN(e.bytes - done, PIECE_BYTES);
            status = sb_input_fetch(source->file.path, e.offset + done, stream.avail_in, buffer, err);
            done += stream.avail_in;
        }
        stream.next_out = buffer + PIECE_BYTES;
        stream.avail_out = PIECE_BYTES;
        state = status == SB_OK ? inflate(&stream, Z_NO_FLUSH) : Z_ERRNO;
    }
    *bytes = state == Z_STREAM_END ? stream.total_out : 0;
    inflateEnd(&stream);
    return sb_source_give_back(source, buffer, status);
}

sb_status sb_mat_check_element(sb_source *source, size_t number, size_t values, sb_error *err)
{
    element e = HEADER;
    for (size_t i = 0; i <= number; i++)
        SB_TRY(step(&source->file, &e, err));
    uint64_t bytes = e.bytes;
    if (e.kind == COMPRESSED)
        SB_TRY(inflated_bytes(source, e, &bytes, err));
    if (bytes < values)
        return sb_fail(err, SB_BAD_INPUT, "%s is damaged: its array does not decode; copy it again", source->file.path);
    return SB_OK;
}
