#include "read/formats/matlab_elements.h"

#include <zlib.h>

enum { TAG_BYTES = 8, PIECE_BYTES = 1 << 16, MOST_DEFLATION = 1032 };
enum { INT8 = 1, INT32 = 5, UINT32 = 6, MATRIX = 14, COMPRESSED = 15 }; /* kinds of element */
enum {
    CELL = 1,
    STRUCTURE = 2,
    OBJECT = 3,
    FIRST_NUMERIC = 6,
    LAST_NUMERIC = 15,
    FUNCTION = 16,
    OPAQUE = 17
}; /* classes of matrix */
/* A matrix's elements, in order. */
enum { FLAGS, SHAPE, NAME, VALUES, FIELD_NAME_LENGTH = VALUES, FIELD_NAMES };

/* Reads one variable from its start, inflating it if need be. */
typedef struct {
    sb_source *source;
    uint64_t offset, end; /* in the file */
    uint64_t at;          /* in the inflated bytes */
    bool compressed, thorough, stopped;
    z_stream stream;
    int state;
    uint8_t *buffers; /* a piece to read, and one to discard */
} cursor;

typedef struct {
    uint64_t kind, bytes, end;
    uint64_t word; /* the first of its contents, if they are packed into its tag */
} element;

static sb_status damaged(const cursor *c, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "%s is damaged: a variable in it does not decode; copy it again",
                   c->source->file.path);
}

static uint64_t word(const cursor *c, const uint8_t *bytes)
{
    return (c->source->file.head[SB_MAT_HEADER_BYTES - 1] == 'M' ? sb_load_le : sb_load_be)(bytes, 4);
}

/* Fills `out`, unless the stream ends or fails first. */
static sb_status inflate_piece(cursor *c, uint8_t *out, size_t bytes, sb_error *err)
{
    c->stream.next_out = out;
    c->stream.avail_out = (uInt)bytes;
    while (c->stream.avail_out && c->state == Z_OK) {
        if (c->stream.avail_in == 0) {
            c->stream.next_in = c->buffers;
            c->stream.avail_in = (uInt)SB_MIN(c->end - c->offset, PIECE_BYTES);
            SB_TRY(sb_input_fetch(c->source->file.path, c->offset, c->stream.avail_in, c->buffers, err));
            c->offset += c->stream.avail_in;
        }
        c->state = inflate(&c->stream, Z_NO_FLUSH);
    }
    return SB_OK;
}

/* A NULL `out` skips the bytes. */
static sb_status take(cursor *c, uint64_t bytes, uint8_t *out, sb_error *err)
{
    c->at += bytes;
    if (!c->compressed) {
        c->offset += bytes;
        return out ? sb_input_fetch(c->source->file.path, c->offset - bytes, bytes, out, err) : SB_OK;
    }
    for (uint64_t piece = 0; bytes; bytes -= piece) {
        piece = SB_MIN(bytes, PIECE_BYTES);
        SB_TRY(inflate_piece(c, out ? out : c->buffers + PIECE_BYTES, piece, err));
        if (c->stream.avail_out)
            return damaged(c, err);
    }
    return SB_OK;
}

/* The next element, which must end by `end`. */
static sb_status take_tag(cursor *c, uint64_t end, element *e, sb_error *err)
{
    uint8_t tag[TAG_BYTES];
    if (end - c->at < TAG_BYTES)
        return damaged(c, err);
    SB_TRY(take(c, TAG_BYTES, tag, err));
    const uint64_t first = word(c, tag), second = word(c, tag + 4);
    if (first >> 16)
        *e = (element){.kind = first & 0xffff, .bytes = first >> 16, .end = c->at, .word = second};
    else
        *e = (element){.kind = first, .bytes = second, .end = SB_MIN(end, c->at + sb_round_up(second, TAG_BYTES))};
    return e->bytes <= (first >> 16 ? 4 : end - c->at) && !(first >> 16 && e->kind == MATRIX) ? SB_OK : damaged(c, err);
}

typedef struct {
    uint64_t class, values, name_length, fields, children;
} matrix;

static bool is_numeric(const matrix *m)
{
    return m->class >= FIRST_NUMERIC && m->class <= LAST_NUMERIC;
}

static sb_status take_header(cursor *c, int place, const element *e, matrix *m, sb_error *err)
{
    uint8_t words[4 * SB_MOST_AXES];
    const bool fits = place == FLAGS
                          ? e->kind == UINT32 && e->bytes == 8
                          : e->kind == INT32 && e->bytes >= 8 && e->bytes <= sizeof words && e->bytes % 4 == 0;
    if (!fits)
        return damaged(c, err);
    SB_TRY(take(c, e->bytes, words, err));
    if (place == FLAGS)
        m->class = word(c, words) & 0xff;
    for (size_t at = 0; place == SHAPE && at < e->bytes; at += 4)
        m->values = sb_times(m->values, word(c, words + at));
    return SB_OK;
}

/* Whether an element after the flags and the shape suits its matrix. */
static bool suits(int place, const element *e, matrix *m)
{
    /* MATLAB stores whole numbers in the narrowest kind that holds them. */
    static const uint8_t KIND_BYTES[] = {0, 1, 1, 2, 2, 4, 4, 4, 0, 8, 0, 0, 8, 8};
    if (place <= NAME)
        return e->kind == INT8;
    if (is_numeric(m))
        return e->kind < SB_COUNT(KIND_BYTES) && KIND_BYTES[e->kind] &&
               sb_times(m->values, KIND_BYTES[e->kind]) == e->bytes;
    if (m->class == STRUCTURE && place == FIELD_NAME_LENGTH) {
        m->name_length = e->word;
        return e->kind == INT32 && e->bytes == 4;
    }
    if (m->class == STRUCTURE && place == FIELD_NAMES) {
        m->fields = m->name_length ? e->bytes / m->name_length : 0;
        return e->kind == INT8 && e->bytes == m->fields * m->name_length;
    }
    return (e->kind == MATRIX) == (m->class == CELL || m->class == STRUCTURE || m->class == FUNCTION) ||
           m->class == OPAQUE || m->class == OBJECT;
}

/* NOLINTNEXTLINE(misc-no-recursion): SB_MOST_NESTING deep */
static sb_status check_matrix(cursor *c, uint64_t end, int depth, sb_error *err)
{
    matrix m = {.values = 1, .fields = 1};
    int place = 0;
    if (depth > SB_MOST_NESTING)
        return sb_fail(err, SB_BAD_INPUT, "%s nests its variables past the limit of %d levels; save the scan alone",
                       c->source->file.path, SB_MOST_NESTING);
    for (; c->at < end; place = SB_MIN(place + 1, FIELD_NAMES + 1)) {
        element e;
        SB_TRY(take_tag(c, end, &e, err));
        if (place == FLAGS || (place == SHAPE && m.class != OPAQUE))
            SB_TRY(take_header(c, place, &e, &m, err));
        else if (!suits(place, &e, &m))
            return damaged(c, err);
        if ((c->stopped = depth == 0 && !c->thorough && is_numeric(&m) && place == VALUES))
            return SB_OK;
        m.children += e.kind == MATRIX;
        SB_TRY(e.kind == MATRIX && e.bytes ? check_matrix(c, c->at + e.bytes, depth + 1, err) : SB_OK);
        SB_TRY(take(c, e.end - c->at, NULL, err));
    }
    const bool holds_matrices = m.class == CELL || m.class == STRUCTURE || m.class == FUNCTION;
    const int least_places = m.class == STRUCTURE              ? FIELD_NAMES + 1
                             : holds_matrices || m.values == 0 ? NAME + 1
                                                               : VALUES + 1;
    return place >= least_places && (!holds_matrices || m.children == sb_times(m.values, m.fields)) ? SB_OK
                                                                                                    : damaged(c, err);
}

static sb_status check_stream(cursor *c, sb_error *err)
{
    element e;
    SB_TRY(take_tag(c, (c->end - c->offset) * MOST_DEFLATION, &e, err));
    SB_TRY(e.kind == MATRIX ? check_matrix(c, c->at + e.bytes, 0, err) : damaged(c, err));
    if (c->stopped)
        return SB_OK;
    SB_TRY(inflate_piece(c, c->buffers + PIECE_BYTES, PIECE_BYTES, err)); /* reaches the checksum */
    return c->state == Z_STREAM_END ? SB_OK : damaged(c, err);
}

static sb_status check_variable(cursor *c, sb_error *err)
{
    if (!c->compressed)
        return check_matrix(c, c->end - c->offset, 0, err);
    if (!(c->buffers = sb_source_borrow(c->source, 2 * PIECE_BYTES, err)))
        return SB_NO_MEMORY;
    c->state = inflateInit(&c->stream);
    const sb_status status = check_stream(c, err);
    inflateEnd(&c->stream);
    return sb_source_give_back(c->source, c->buffers, status);
}

/* Moves to the variable that follows c->end. */
static sb_status next_variable(cursor *c, sb_error *err)
{
    const sb_input *file = &c->source->file;
    uint8_t tag[TAG_BYTES] = {0};
    const uint64_t offset = c->end + TAG_BYTES;
    SB_TRY(offset <= file->bytes ? sb_input_fetch(file->path, c->end, TAG_BYTES, tag, err) : SB_OK);
    *c = (cursor){.source = c->source,
                  .offset = offset,
                  .end = offset + word(c, tag + 4),
                  .compressed = word(c, tag) == COMPRESSED,
                  .thorough = c->thorough};
    if (c->end == offset || c->end > file->bytes)
        return sb_fail(err, SB_INCOMPLETE, "%s is cut short", file->path);
    return c->compressed || word(c, tag) == MATRIX ? SB_OK : damaged(c, err);
}

sb_status sb_mat_check_variables(sb_source *source, size_t *count, sb_error *err)
{
    cursor c = {.source = source, .end = SB_MAT_HEADER_BYTES};
    *count = 0;
    do {
        SB_TRY(next_variable(&c, err));
        SB_TRY(check_variable(&c, err));
        if (++*count > SB_MOST_H5_OBJECTS)
            return sb_fail(err, SB_BAD_INPUT, "%s has more variables than the limit of %d; save the scan alone",
                           source->file.path, SB_MOST_H5_OBJECTS);
    } while (c.end < source->file.bytes);
    return SB_OK;
}

sb_status sb_mat_check_values(sb_source *source, size_t number, sb_error *err)
{
    cursor c = {.source = source, .end = SB_MAT_HEADER_BYTES, .thorough = true};
    for (size_t i = 0; i <= number; i++)
        SB_TRY(next_variable(&c, err));
    return check_variable(&c, err);
}
