/* What a detector's message says, whatever its protocol. Pointers lead into the bytes that were parsed. */
#pragma once
#include "read/formats/merlin.h"

/* Past these a message is refused. docs/guide/live.md states them. */
enum {
    SB_MOST_MESSAGE_BYTES = 256 << 20,
    SB_MOST_FRAME_BYTES = 128 << 20, /* decoded */
    SB_MOST_HEADER_BYTES = 1 << 20,  /* of JSON, or of a Merlin's text */
};

typedef enum {
    SB_ENCODING_PLAIN,
    SB_ENCODING_BITSHUFFLE_LZ4, /* framed as by the HDF5 filters, as is the next */
    SB_ENCODING_LZ4,
    SB_ENCODING_LZ4_BLOCK, /* one block with no framing */
    SB_ENCODING_MIB,
} sb_encoding;

/* A 2-D array as it was sent. */
typedef struct {
    const uint8_t *bytes; /* NULL for none */
    size_t count;
    int size[2];
    sb_type type;
    bool big_endian;
    sb_encoding encoding;
    size_t shuffled_bytes; /* bitshuffle's element, which need not be the type's */
    const sb_mib_header *mib;
} sb_pixels;

typedef enum {
    SB_MESSAGE_NONE,
    SB_MESSAGE_START,
    SB_MESSAGE_SETTINGS, /* more of what a start may say, for the series that started last */
    SB_MESSAGE_FRAME,
    SB_MESSAGE_END,
} sb_message_kind;

typedef struct {
    sb_message_kind kind;
    uint64_t series;
    uint64_t number;  /* of a frame in its series, from 0 */
    sb_pixels pixels; /* a frame's, or else the pixel mask */
    /* Of a start or of settings. Zero is unknown. */
    uint64_t planned;
    int scan[2], detector[2];
    double voltage_kV;
} sb_message;

static inline size_t sb_pixels_bytes(const sb_pixels *pixels)
{
    return sb_area(pixels->size) * sb_type_bytes(pixels->type);
}

/* Sets the size of pixels whose type is set, unless it is past the limits. */
sb_status sb_pixels_resize(sb_pixels *pixels, uint64_t rows, uint64_t columns, sb_error *err);
/* Whether they are a chunk of an Arina's file as they stand. This checks the framing, but decodes no block. */
bool sb_pixels_are_chunk(const sb_pixels *pixels);
/* Gives sb_pixels_bytes() of values in this machine's byte order. False if they are damaged. */
bool sb_pixels_decode(const sb_pixels *pixels, void *values);

/* The parsers fail with SB_BAD_INPUT and a clause that says what is wrong. They can then go on with what follows. */

sb_status sb_stream_v2_parse(const uint8_t *bytes, size_t count, sb_message *message, sb_error *err);

/* Start with zeros. */
typedef struct {
    enum { SB_V1_HEADER, SB_V1_CONFIGURATION, SB_V1_MASK, SB_V1_DESCRIPTION, SB_V1_PIXELS } expected;
    sb_message begun;
    bool part_follows; /* in the same ZeroMQ message */
} sb_stream_v1;

/* Whether this part is one for Stream V1's parser, and not a message of Stream V2. `more` tells that its ZeroMQ message
 * goes on. */
bool sb_stream_v1_claims(const sb_stream_v1 *stream, const uint8_t *bytes, size_t count, bool more);
sb_status sb_stream_v1_parse(sb_stream_v1 *stream, const uint8_t *bytes, size_t count, bool more, sb_message *message,
                             sb_error *err);

enum { SB_MPX_BYTES = 15 };

/* Start with zeros. */
typedef struct {
    char prefix[SB_MPX_BYTES + 1];
    size_t prefix_held, body_held, body_bytes, room_bytes;
    uint8_t *body;
    bool searching; /* for the next prefix, after bytes that were none */
    double depth;
    uint64_t series, next_number, last_number;
    sb_mib_header header;
} sb_merlin_stream;

/* Takes bytes of the TCP stream until a message is whole, and moves *bytes and *count past them. The message lasts
 * until the next call. */
sb_status sb_merlin_parse(sb_merlin_stream *stream, const uint8_t **bytes, size_t *count, sb_message *message,
                          sb_error *err);
/* Frees its memory, and drops a message that is only begun. The stream can be used again. */
void sb_merlin_reset(sb_merlin_stream *stream);
