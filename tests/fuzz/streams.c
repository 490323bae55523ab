/* Feeds the input to the parser of the stream that the target is named for, and decodes the frames that it finds.
 * Stream V1's parts, and the pieces that a Merlin's bytes come in, each begin with a length of two bytes and a flag. */
#include <string.h>

#include "fuzz.h"
#include "live/series.h"

enum { MOST_DECODED_BYTES = 1 << 20, PIECE_HEADER_BYTES = 3 };

static void use(sb_status status, const sb_message *message, const sb_error *err)
{
    const sb_pixels *pixels = &message->pixels;
    REQUIRE(status == SB_OK || (status == SB_BAD_INPUT && err->message[0]));
    REQUIRE(status != SB_OK || sb_pixels_bytes(pixels) <= SB_MOST_FRAME_BYTES);
    if (status != SB_OK || sb_pixels_bytes(pixels) > MOST_DECODED_BYTES)
        return;
    if (message->kind == SB_MESSAGE_FRAME) {
        void *values = malloc(sb_pixels_bytes(pixels));
        sb_pixels_are_chunk(pixels);
        sb_pixels_decode(pixels, values);
        free(values);
        return;
    }
    sb_series series = {0};
    sb_series_learn(&series, message);
    sb_series_lay_out(&series, &(sb_read_options){.flyback = (int)(message->series % 2)}, false, &(sb_error){""});
    REQUIRE(series.layout.frames >= 1 && series.layout.frames <= SB_MOST_LIVE_FRAMES);
    sb_series_start(&series, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sb_message message;
    sb_error err = {""};
    if (strcmp(FILE_NAMES, "stream_v2") == 0) {
        use(sb_stream_v2_parse(data, size, &message, &err), &message, &err);
        return 0;
    }
    sb_stream_v1 v1 = {0};
    sb_merlin_stream merlin = {0};
    for (size_t at = 0; at + PIECE_HEADER_BYTES <= size;) {
        size_t count = SB_MIN(sb_load_le(data + at, 2), size - at - PIECE_HEADER_BYTES);
        const bool more = data[at + 2] & 1;
        uint8_t *piece =
            memcpy(malloc(count), data + at + PIECE_HEADER_BYTES, count); /* so a read past its end shows */
        at += PIECE_HEADER_BYTES + count;
        if (strcmp(FILE_NAMES, "stream_v1") == 0)
            use(sb_stream_v1_parse(&v1, piece, count, more, &message, &err), &message, &err);
        else
            for (const uint8_t *unread = piece; count;)
                use(sb_merlin_parse(&merlin, &unread, &count, &message, &err), &message, &err);
        free(piece);
    }
    sb_merlin_reset(&merlin);
    return 0;
}
