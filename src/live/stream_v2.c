/* DECTRIS Stream V2, as github.com/dectris/documentation describes it: each message is one CBOR map. It is read a token
 * at a time, so nothing is allocated or copied, whatever lengths it claims. */
#include "live/stream_v2.h"

#include <cbor.h>
#include <string.h>

#include "live/message.h"

#if CBOR_MAJOR_VERSION == 0 && CBOR_MINOR_VERSION < 10
typedef size_t cbor_length;
#else
typedef uint64_t cbor_length;
#endif

/* PIECES begins a string that comes in pieces. BROKEN ends the parse: every later token is one too. */
typedef enum { OTHER, INTEGER, REAL, TEXT, BYTES, PIECES, ARRAY, MAP, TAG, BREAK, BROKEN } token_kind;

static const uint64_t INDEFINITE = UINT64_MAX;

typedef struct {
    token_kind kind;
    uint64_t number; /* an integer, a tag, or a length */
    double real;
    const uint8_t *bytes;
} token;

#define NOTE(name, parameter, ...)             \
    static void name(void *made, parameter)    \
    {                                          \
        *(token *)made = (token){__VA_ARGS__}; \
    }
NOTE(on_uint8, uint8_t value, .kind = INTEGER, .number = value, .real = value)
NOTE(on_uint16, uint16_t value, .kind = INTEGER, .number = value, .real = value)
NOTE(on_uint32, uint32_t value, .kind = INTEGER, .number = value, .real = value)
NOTE(on_uint64, uint64_t value, .kind = INTEGER, .number = value, .real = (double)value)
NOTE(on_float, float value, .kind = REAL, .real = value)
NOTE(on_double, double value, .kind = REAL, .real = value)
NOTE(on_array, cbor_length length, .kind = ARRAY, .number = SB_MIN(length, INDEFINITE - 1))
NOTE(on_map, cbor_length length, .kind = MAP, .number = SB_MIN(length, INDEFINITE - 1))
NOTE(on_tag, uint64_t value, .kind = TAG, .number = value)

static void on_text(void *made, cbor_data bytes, cbor_length length)
{
    *(token *)made = (token){.kind = TEXT, .number = length, .bytes = bytes};
}

static void on_bytes(void *made, cbor_data bytes, cbor_length length)
{
    *(token *)made = (token){.kind = BYTES, .number = length, .bytes = bytes};
}

#define NOTE_INDEFINITE(name, its_kind)                                     \
    static void name(void *made)                                            \
    {                                                                       \
        *(token *)made = (token){.kind = (its_kind), .number = INDEFINITE}; \
    }
NOTE_INDEFINITE(on_pieces, PIECES)
NOTE_INDEFINITE(on_open_array, ARRAY)
NOTE_INDEFINITE(on_open_map, MAP)
NOTE_INDEFINITE(on_break, BREAK)

static const struct cbor_callbacks CALLBACKS = {
    .uint8 = on_uint8,
    .uint16 = on_uint16,
    .uint32 = on_uint32,
    .uint64 = on_uint64,
    .negint8 = cbor_null_negint8_callback,
    .negint16 = cbor_null_negint16_callback,
    .negint32 = cbor_null_negint32_callback,
    .negint64 = cbor_null_negint64_callback,
    .byte_string_start = on_pieces,
    .byte_string = on_bytes,
    .string_start = on_pieces,
    .string = on_text,
    .indef_array_start = on_open_array,
    .array_start = on_array,
    .indef_map_start = on_open_map,
    .map_start = on_map,
    .tag = on_tag,
    .float2 = on_float,
    .float4 = on_float,
    .float8 = on_double,
    .undefined = cbor_null_undefined_callback,
    .null = cbor_null_null_callback,
    .boolean = cbor_null_boolean_callback,
    .indef_break = on_break,
};

typedef struct {
    const uint8_t *next, *end;
    bool broken;
} cursor;

static token take(cursor *c)
{
    token t = {.kind = OTHER};
    const size_t left = (size_t)(c->end - c->next);
    if (c->broken || !left) {
        c->broken = true;
        return (token){.kind = BROKEN};
    }
    const struct cbor_decoder_result result = cbor_stream_decode(c->next, left, &CALLBACKS, &t);
    c->broken = result.status != CBOR_DECODER_FINISHED;
    c->next += c->broken ? 0 : result.read;
    return c->broken ? (token){.kind = BROKEN} : t;
}

/* The next item of an array, or key of a map, which counts down. False at its end. */
static bool take_member(cursor *c, token *container, token *member)
{
    if (!container->number)
        return false;
    *member = take(c);
    if (container->number != INDEFINITE)
        container->number--;
    else if (member->kind == BREAK)
        return false;
    return !c->broken;
}

/* Passes over the rest of the item that `head` began. */
static void skip(cursor *c, token head, int depth) /* NOLINT(misc-no-recursion): SB_MOST_NESTING deep */
{
    c->broken |= depth > SB_MOST_NESTING || head.kind == BREAK;
    if (c->broken)
        return;
    if (head.kind == TAG)
        skip(c, take(c), depth + 1);
    for (token member;
         (head.kind == ARRAY || head.kind == MAP || head.kind == PIECES) && take_member(c, &head, &member);) {
        skip(c, member, depth + 1);
        if (head.kind == MAP)
            skip(c, take(c), depth + 1);
    }
}

static bool is_text(token t, const char *text)
{
    return t.kind == TEXT && t.number == strlen(text) && memcmp(t.bytes, text, t.number) == 0;
}

static bool is_tag(token t, uint64_t tag)
{
    return t.kind == TAG && t.number == tag;
}

/* Reads an array of so many items that have no parts. */
static bool take_array(cursor *c, size_t count, token *items)
{
    token array = take(c), extra;
    for (size_t i = 0; i < count; i++)
        if (array.kind != ARRAY || !take_member(c, &array, &items[i]))
            return false;
    return !take_member(c, &array, &extra);
}

static sb_status read_content(cursor *c, sb_pixels *pixels, sb_error *err)
{
    token content = take(c), parts[3];
    if (is_tag(content, SB_TAG_COMPRESSED) && take_array(c, 3, parts)) {
        if (!is_text(parts[0], "bslz4") && !is_text(parts[0], "lz4"))
            return sb_fail(err, SB_BAD_INPUT, "its compression is neither bslz4 nor lz4");
        pixels->encoding = is_text(parts[0], "lz4") ? SB_ENCODING_LZ4 : SB_ENCODING_BITSHUFFLE_LZ4;
        pixels->shuffled_bytes = parts[1].kind == INTEGER ? parts[1].number : 0;
        content = parts[2];
    }
    if (content.kind != BYTES)
        return sb_fail(err, SB_BAD_INPUT, "its pixels are not one byte string");
    pixels->bytes = content.bytes;
    pixels->count = content.number;
    return SB_OK;
}

/* The first entry of a map from channels to arrays. */
static sb_status read_first_channel(cursor c, sb_pixels *pixels, sb_error *err)
{
    token channels = take(&c), name, sides[2];
    if (channels.kind != MAP || !take_member(&c, &channels, &name) || name.kind != TEXT ||
        !is_tag(take(&c), SB_TAG_MATRIX) || take(&c).kind != ARRAY || !take_array(&c, 2, sides) ||
        sides[0].kind != INTEGER || sides[1].kind != INTEGER)
        return sb_fail(err, SB_BAD_INPUT, "its data are not a 2-D array for each channel");
    const token typed = take(&c);
    const uint64_t code = typed.number - SB_TAG_UNSIGNED, width = code % SB_TAG_LITTLE_ENDIAN;
    if (typed.kind != TAG || code / SB_TAG_LITTLE_ENDIAN > 1 || width > SB_UINT32)
        return sb_fail(err, SB_BAD_INPUT, "its pixels are not uint8, uint16 or uint32");
    pixels->type = (sb_type)width;
    pixels->big_endian = width != SB_UINT8 && code < SB_TAG_LITTLE_ENDIAN;
    SB_TRY(sb_pixels_resize(pixels, sides[0].number, sides[1].number, err));
    return read_content(&c, pixels, err);
}

/* Where each value that we use begins; a broken cursor for one that is absent. */
enum { TYPE, SERIES, UNIQUE, NUMBER, DATA, PLANNED, ROWS, COLUMNS, ENERGY, MASK, FIELDS };

static bool find_fields(cursor c, cursor fields[FIELDS])
{
    static const char *const NAMES[FIELDS] = {
        [TYPE] = "type",
        [SERIES] = "series_id",
        [UNIQUE] = "series_unique_id",
        [NUMBER] = "image_id",
        [DATA] = "data",
        [PLANNED] = "number_of_images",
        [ROWS] = "image_size_y",
        [COLUMNS] = "image_size_x",
        [ENERGY] = "incident_energy",
        [MASK] = "pixel_mask",
    };
    for (int i = 0; i < FIELDS; i++)
        fields[i] = (cursor){.broken = true};
    token map = take(&c);
    if (is_tag(map, SB_TAG_SELF_DESCRIBED))
        map = take(&c);
    for (token key; map.kind == MAP && take_member(&c, &map, &key); skip(&c, take(&c), 2)) {
        skip(&c, key, 2);
        for (int i = 0; i < FIELDS; i++)
            if (is_text(key, NAMES[i]))
                fields[i] = c;
    }
    return map.kind == MAP && !c.broken;
}

static uint64_t whole_or_zero(cursor *field)
{
    const token value = take(field);
    return value.kind == INTEGER ? value.number : 0;
}

/* A detector that restarts counts its series from 1 again, but gives them other unique ids. */
static uint64_t series_of(cursor fields[FIELDS])
{
    const token unique = take(&fields[UNIQUE]);
    uint64_t hash = whole_or_zero(&fields[SERIES]);
    for (size_t i = 0; unique.kind == TEXT && i < unique.number; i++)
        hash = hash * 0x100000001b3U + unique.bytes[i];
    return hash;
}

static void read_start(cursor fields[FIELDS], sb_message *message)
{
    message->kind = SB_MESSAGE_START;
    message->planned = whole_or_zero(&fields[PLANNED]);
    message->voltage_kV = take(&fields[ENERGY]).real / 1000;
    for (int axis = 0; axis < 2; axis++) {
        const uint64_t side = whole_or_zero(&fields[ROWS + axis]);
        message->detector[axis] = side <= SB_MOST_DETECTOR_SIDE ? (int)side : 0;
    }
    if (read_first_channel(fields[MASK], &message->pixels, NULL) != SB_OK) /* the series is of use without it */
        message->pixels = (sb_pixels){0};
}

sb_status sb_stream_v2_parse(const uint8_t *bytes, size_t count, sb_message *message, sb_error *err)
{
    cursor fields[FIELDS];
    *message = (sb_message){0};
    if (!find_fields((cursor){.next = bytes, .end = bytes + count}, fields))
        return sb_fail(err, SB_BAD_INPUT, "it is not a whole CBOR map of at most %d levels", SB_MOST_NESTING);
    const token type = take(&fields[TYPE]), number = take(&fields[NUMBER]);
    message->series = series_of(fields);
    if (is_text(type, "start")) {
        read_start(fields, message);
    } else if (is_text(type, "end")) {
        message->kind = SB_MESSAGE_END;
    } else if (is_text(type, "image") && number.kind == INTEGER) {
        SB_TRY(read_first_channel(fields[DATA], &message->pixels, err));
        message->kind = SB_MESSAGE_FRAME;
        message->number = number.number;
    } else {
        return sb_fail(err, SB_BAD_INPUT, "it is not a start, an end, or an image with an image_id");
    }
    return SB_OK;
}
