/* DECTRIS Stream V1: JSON headers, some of which announce a part that follows. Senders differ in how they group the
 * parts into ZeroMQ messages, so the parts are read as one sequence. */
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "live/message.h"

static uint64_t whole_or_zero(const json_t *value)
{
    return json_integer_value(value) > 0 ? (uint64_t)json_integer_value(value) : 0;
}

/* Of the form [bsBITS][[-]lz4][<|>]. */
static sb_status read_encoding(const char *text, sb_pixels *pixels, sb_error *err)
{
    const char *rest = text;
    if (strncmp(rest, "bs", 2) == 0) {
        char *end = NULL;
        pixels->shuffled_bytes = strtoul(rest + 2, &end, 10) / 8;
        rest = end + (*end == '-');
    }
    const bool shuffled = rest != text, compressed = strncmp(rest, "lz4", 3) == 0;
    rest += compressed ? 3 : 0;
    pixels->big_endian = *rest == '>';
    rest += *rest == '<' || *rest == '>';
    pixels->encoding = shuffled ? SB_ENCODING_BITSHUFFLE_LZ4 : compressed ? SB_ENCODING_LZ4_BLOCK : SB_ENCODING_PLAIN;
    return *rest || (shuffled && !compressed) ? sb_fail(err, SB_BAD_INPUT, "its encoding is unknown") : SB_OK;
}

static sb_status read_description(const json_t *header, sb_pixels *pixels, sb_error *err)
{
    const json_t *shape = json_object_get(header, "shape"); /* x, then y */
    *pixels = (sb_pixels){0};
    while (strcmp(sb_json_text_in(header, "type"), sb_type_name(pixels->type)) != 0)
        if (++pixels->type > SB_UINT32)
            return sb_fail(err, SB_BAD_INPUT, "its pixels are not uint8, uint16 or uint32");
    SB_TRY(read_encoding(sb_json_text_in(header, "encoding"), pixels, err));
    return sb_pixels_resize(pixels, whole_or_zero(json_array_get(shape, 1)), whole_or_zero(json_array_get(shape, 0)),
                            err);
}

/* In the "enable" modes each trigger makes one image, whatever nimages says. */
static sb_message settings_in(const json_t *configuration)
{
    const char *mode = sb_json_text_in(configuration, "trigger_mode");
    const bool one_each = strcmp(mode, "exte") == 0 || strcmp(mode, "inte") == 0;
    return (sb_message){.kind = SB_MESSAGE_SETTINGS,
                        .planned = sb_times(whole_or_zero(json_object_get(configuration, "ntrigger")),
                                            one_each ? 1 : whole_or_zero(json_object_get(configuration, "nimages"))),
                        .voltage_kV = json_number_value(json_object_get(configuration, "photon_energy")) / 1000};
}

static sb_status read_header(sb_stream_v1 *stream, const json_t *header, bool first, sb_message *message, sb_error *err)
{
    const char *type = sb_json_text_in(header, "htype");
    const uint64_t series = whole_or_zero(json_object_get(header, "series"));
    const json_t *frame = json_object_get(header, "frame");
    const int expected = stream->expected;
    stream->expected = SB_V1_HEADER;
    if (strcmp(type, "dimage-1.0") == 0) {
        if (!json_is_integer(frame) || json_integer_value(frame) < 0)
            return sb_fail(err, SB_BAD_INPUT, "it is an image with no frame number");
        stream->begun = (sb_message){.kind = SB_MESSAGE_FRAME, .series = series, .number = whole_or_zero(frame)};
        stream->expected = SB_V1_DESCRIPTION;
    } else if (strcmp(type, "dimage_d-1.0") == 0 && expected == SB_V1_DESCRIPTION) {
        SB_TRY(read_description(header, &stream->begun.pixels, err));
        stream->expected = SB_V1_PIXELS;
    } else if (strcmp(type, "dheader-1.0") == 0) {
        *message = (sb_message){.kind = SB_MESSAGE_START, .series = series};
        stream->expected = SB_V1_CONFIGURATION;
    } else if (strcmp(type, "dpixelmask-1.0") == 0) {
        stream->begun = (sb_message){.kind = SB_MESSAGE_SETTINGS};
        SB_TRY(read_description(header, &stream->begun.pixels, err));
        stream->expected = SB_V1_MASK;
    } else if (strcmp(type, "dseries_end-1.0") == 0) {
        *message = (sb_message){.kind = SB_MESSAGE_END, .series = series};
    } else if (expected == SB_V1_CONFIGURATION && json_is_object(header)) {
        *message = settings_in(header);
    } else if ((first && strcmp(type, "dconfig-1.0") != 0) || expected == SB_V1_DESCRIPTION) {
        /* Later parts may be tables, times or a user's appendix. */
        return sb_fail(err, SB_BAD_INPUT, "it is no known header, in JSON of at most %d levels and %d MiB",
                       SB_MOST_NESTING, SB_MOST_HEADER_BYTES >> 20);
    }
    return SB_OK;
}

static bool awaits_pixels(const sb_stream_v1 *stream)
{
    return stream->expected == SB_V1_PIXELS || stream->expected == SB_V1_MASK;
}

/* A header begins with a brace, which no CBOR map does. */
bool sb_stream_v1_claims(const sb_stream_v1 *stream, const uint8_t *bytes, size_t count, bool more)
{
    return more || stream->part_follows || awaits_pixels(stream) || (count && *bytes == '{');
}

sb_status sb_stream_v1_parse(sb_stream_v1 *stream, const uint8_t *bytes, size_t count, bool more, sb_message *message,
                             sb_error *err)
{
    const bool first = !stream->part_follows;
    stream->part_follows = more;
    *message = (sb_message){0};
    if (awaits_pixels(stream)) {
        *message = stream->begun;
        message->pixels.bytes = bytes;
        message->pixels.count = count;
        stream->expected = SB_V1_HEADER;
        return SB_OK;
    }
    const char *text = (const char *)bytes;
    json_t *header = count > SB_MOST_HEADER_BYTES || sb_json_nests_deeper(text, count, SB_MOST_NESTING)
                         ? NULL
                         : json_loadb(text, count, 0, NULL);
    const sb_status status = read_header(stream, header, first, message, err);
    json_decref(header);
    if (first || more || !awaits_pixels(stream))
        return status;
    stream->expected = SB_V1_HEADER;
    return sb_fail(err, SB_BAD_INPUT, "it ends before its pixels");
}
