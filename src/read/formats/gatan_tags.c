#include "read/formats/gatan_tags.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/read_limits.h"

enum { GROUP = 20, VALUE = 21 };
enum {
    INT16 = 2,
    INT32,
    UINT16,
    UINT32,
    FLOAT32,
    FLOAT64,
    BOOL,
    CHAR,
    BYTE,
    INT64,
    UINT64,
    STRUCT = 15,
    STRING = 18,
    ARRAY = 20
};
enum { MOST_DESCRIPTORS = 512, MOST_TEXT_UNITS = 64, MOST_NAME_BYTES = 63 };

typedef struct {
    const sb_input *file;
    int fd;
    size_t word_bytes;
    bool big_endian; /* of the values; the structure always is */
    uint64_t at, buffer_start;
    size_t buffered, entries;
    uint8_t buffer[16384];
    char path[(SB_MOST_NESTING + 1) * (MOST_NAME_BYTES + 1) + 1];
    void (*visit)(void *user, const sb_dm_tag *tag);
    void *user;
    sb_error *err;
} walk;

static sb_status damaged(const walk *w)
{
    return sb_fail(w->err, SB_BAD_INPUT, "%s is damaged near byte %" PRIu64 "; save or copy it again", w->file->path,
                   w->at);
}

static sb_status skip(walk *w, uint64_t bytes)
{
    if (bytes > w->file->bytes - w->at)
        return sb_fail(w->err, SB_INCOMPLETE, "%s is cut short: it ends %" PRIu64 " bytes before one of its tags does",
                       w->file->path, bytes - (w->file->bytes - w->at));
    w->at += bytes;
    return SB_OK;
}

/* Points at the next bytes, which must fit the buffer, and passes them. */
static sb_status take(walk *w, size_t count, const uint8_t **bytes)
{
    const uint64_t start = w->at;
    SB_TRY(skip(w, count));
    if (start < w->buffer_start || w->at > w->buffer_start + w->buffered) {
        w->buffer_start = start;
        w->buffered = SB_MIN(sizeof w->buffer, w->file->bytes - start);
        SB_TRY(sb_input_read(w->fd, w->file->path, start, w->buffered, w->buffer, w->err));
    }
    *bytes = w->buffer + (start - w->buffer_start);
    return SB_OK;
}

static sb_status take_number(walk *w, size_t count, uint64_t *number)
{
    const uint8_t *bytes = NULL;
    SB_TRY(take(w, count, &bytes));
    *number = sb_load_be(bytes, count);
    return SB_OK;
}

static size_t simple_bytes(uint64_t type)
{
    static const size_t BYTES[] = {0, 0, 2, 4, 2, 4, 4, 8, 1, 1, 1, 8, 8};
    return type < SB_COUNT(BYTES) ? BYTES[type] : 0;
}

/* Of a simple value or a struct, from its descriptors; 0 if they make no sense. */
static uint64_t element_bytes(const uint64_t *descriptors, size_t count)
{
    if (count == 1)
        return simple_bytes(descriptors[0]);
    if (count < 3 || descriptors[0] != STRUCT || descriptors[2] != (count - 3) / 2)
        return 0;
    uint64_t bytes = 0;
    for (size_t i = 4; i < count; i += 2) {
        if (!simple_bytes(descriptors[i]))
            return 0;
        bytes += simple_bytes(descriptors[i]);
    }
    return bytes;
}

static double to_number(uint64_t type, uint64_t bits)
{
    const union {
        uint64_t bits;
        int16_t int16;
        int32_t int32;
        float float32;
        double float64;
    } value = {bits};
    return type == FLOAT32   ? value.float32
           : type == FLOAT64 ? value.float64
           : type == INT16   ? value.int16
           : type == INT32   ? value.int32
                             : (double)bits;
}

static sb_status read_value(walk *w)
{
    uint64_t mark = 0, count = 0, descriptors[MOST_DESCRIPTORS];
    SB_TRY(take_number(w, 4, &mark));
    SB_TRY(take_number(w, w->word_bytes, &count));
    if (mark != 0x25252525 || count < 1 || count > MOST_DESCRIPTORS) /* "%%%%" */
        return damaged(w);
    for (size_t i = 0; i < count; i++)
        SB_TRY(take_number(w, w->word_bytes, &descriptors[i]));
    const bool array = descriptors[0] == ARRAY && count >= 3, string = descriptors[0] == STRING && count == 2;
    const uint64_t items = array || string ? descriptors[count - 1] : 1;
    const uint64_t each = string  ? 1
                          : array ? element_bytes(descriptors + 1, count - 2)
                                  : element_bytes(descriptors, count);
    if (each == 0 && items > 0)
        return damaged(w);
    char text[3 * MOST_TEXT_UNITS + 1] = "";
    sb_dm_tag tag = {w->path, NAN, text, w->at, sb_times(items, each), w->big_endian};
    const uint8_t *bytes = NULL;
    if (count == 1) {
        SB_TRY(take(w, each, &bytes));
        tag.number = to_number(descriptors[0], (w->big_endian ? sb_load_be : sb_load_le)(bytes, each));
    } else if ((string || (array && descriptors[1] == UINT16 && count == 3)) && items <= MOST_TEXT_UNITS) {
        SB_TRY(take(w, tag.bytes, &bytes));
        sb_units_to_utf8(bytes, items, each, w->big_endian, text);
    } else {
        SB_TRY(skip(w, tag.bytes));
    }
    w->visit(w->user, &tag);
    return SB_OK;
}

static sb_status read_name(walk *w, size_t path_length, uint64_t index)
{
    uint64_t length = 0;
    const uint8_t *name = NULL;
    SB_TRY(take_number(w, 2, &length));
    const size_t kept = SB_MIN(length, MOST_NAME_BYTES);
    SB_TRY(take(w, kept, &name));
    char *end = w->path + path_length;
    if (path_length)
        *end++ = '/';
    if (length)
        ((char *)memcpy(end, name, kept))[kept] = '\0';
    else
        snprintf(end, MOST_NAME_BYTES + 1, "%" PRIu64, index);
    return skip(w, length - kept + (w->word_bytes == 8 ? 8 : 0)); /* DM4 adds the entry's size */
}

static sb_status read_group(walk *w, int depth) /* NOLINT(misc-no-recursion): SB_MOST_NESTING deep */
{
    const size_t path_length = strlen(w->path);
    uint64_t count = 0, kind = 0;
    SB_TRY(skip(w, 2));
    SB_TRY(take_number(w, w->word_bytes, &count));
    if (depth == SB_MOST_NESTING || count > SB_MOST_ENTRIES - w->entries)
        return sb_fail(w->err, SB_BAD_INPUT,
                       "%s is past the limits of %d tags and %d levels of them; it is probably damaged", w->file->path,
                       SB_MOST_ENTRIES, SB_MOST_NESTING);
    w->entries += count;
    for (uint64_t index = 0; index < count; index++) {
        SB_TRY(take_number(w, 1, &kind));
        if (kind != GROUP && kind != VALUE)
            return damaged(w);
        SB_TRY(read_name(w, path_length, index));
        SB_TRY(kind == GROUP ? read_group(w, depth + 1) : read_value(w));
    }
    return SB_OK;
}

sb_status sb_dm_walk(const sb_input *file, void (*visit)(void *user, const sb_dm_tag *tag), void *user, sb_error *err)
{
    walk w = {.file = file, .word_bytes = file->head[3] == 4 ? 8 : 4, .visit = visit, .user = user, .err = err};
    w.big_endian = sb_load_be(file->head + 4 + w.word_bytes, 4) == 0;
    SB_TRY(skip(&w, 8 + w.word_bytes));
    SB_TRY(sb_input_open(file->path, &w.fd, err));
    const sb_status status = read_group(&w, 0);
    close(w.fd);
    return status;
}
