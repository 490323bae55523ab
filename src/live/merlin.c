/* A Merlin's data port. Each message is "MPX,", its length in ten digits (which counts the next comma), a comma, and
 * then the text of a .hdr or one frame of a .mib. Nothing marks the end of a series. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "live/message.h"

/* A frame's number has six digits, and counts from 1. */
static const uint64_t NUMBERS = 1000000;
/* A frame this close to the one expected is in sequence, even across the end of those digits. */
static const uint64_t NEAR_FRAMES = 10000;
/* A frame 1 that comes after more frames than this begins a series whose header was not sent; before, it is late. */
static const uint64_t MOST_LATE_FRAMES = 8;

static bool fits_prefix(size_t place, uint8_t byte)
{
    const uint8_t wanted = (uint8_t) "MPX,0000000000,"[place];
    return wanted == '0' ? byte >= '0' && byte <= '9' : byte == wanted;
}

static sb_status begin_body(sb_merlin_stream *s, sb_error *err)
{
    const uint64_t length = strtoull(s->prefix + strlen("MPX,"), NULL, 10);
    s->prefix_held = 0;
    s->searching = true;
    if (length < 2 || length > SB_MOST_MESSAGE_BYTES)
        return sb_fail(err, SB_BAD_INPUT, "it is empty, or past the limit of %d MiB", SB_MOST_MESSAGE_BYTES >> 20);
    if (length > s->room_bytes) {
        free(s->body);
        s->room_bytes = (s->body = malloc(length)) ? length : 0;
        if (!s->body)
            return sb_fail(err, SB_BAD_INPUT, "no memory is left for it");
    }
    s->searching = false;
    s->body_bytes = length - 1;
    s->body_held = 0;
    return SB_OK;
}

/* Of a run of bytes that begin no message, only the first is a failure. */
static sb_status take_prefix_byte(sb_merlin_stream *s, uint8_t byte, sb_error *err)
{
    const bool newly_lost = !fits_prefix(s->prefix_held, byte) && !s->searching;
    if (!fits_prefix(s->prefix_held, byte)) {
        s->prefix_held = 0;
        s->searching = true;
    }
    if (fits_prefix(s->prefix_held, byte))
        s->prefix[s->prefix_held++] = (char)byte;
    if (newly_lost)
        return sb_fail(err, SB_BAD_INPUT, "it does not begin with MPX and a length");
    return s->prefix_held == SB_MPX_BYTES ? begin_body(s, err) : SB_OK;
}

static int side_or_zero(double value)
{
    return value >= 1 && value <= SB_MOST_SCAN_SIDE && value == floor(value) ? (int)value : 0;
}

static void read_acquisition(sb_merlin_stream *s, const char *text, sb_message *message)
{
    const double planned = sb_text_number(text, "Frames in Acquisition (Number)");
    const double per_trigger = sb_text_number(text, "Frames per Trigger (Number)");
    s->depth = sb_text_number(text, "Counter Depth (number)");
    s->next_number = 0;
    *message = (sb_message){
        .kind = SB_MESSAGE_START,
        .series = ++s->series,
        .planned = planned >= 1 && planned <= SB_MOST_FRAMES ? (uint64_t)planned : 0,
        .scan = {side_or_zero(sb_text_number(text, "ScanY")), side_or_zero(sb_text_number(text, "ScanX"))}};
    if (!sb_area(message->scan) && per_trigger > 1 && per_trigger < planned) {
        message->scan[0] = side_or_zero(planned / per_trigger);
        message->scan[1] = side_or_zero(per_trigger);
    }
}

/* The number from 0. One stray number does not move what is expected; two that follow one another do. */
static uint64_t unwrap(sb_merlin_stream *s, uint64_t shown)
{
    const uint64_t expected = s->next_number;
    uint64_t number = expected - expected % NUMBERS + (shown + NUMBERS - 1) % NUMBERS;
    if (number + NUMBERS < expected + NEAR_FRAMES)
        number += NUMBERS;
    else if (number >= NUMBERS && number + NEAR_FRAMES > expected + NUMBERS)
        number -= NUMBERS;
    if ((number + NEAR_FRAMES > expected && number < expected + NEAR_FRAMES) || number == s->last_number + 1)
        s->next_number = number + 1;
    return s->last_number = number;
}

static sb_status read_frame(sb_merlin_stream *s, size_t bytes, sb_message *message, sb_error *err)
{
    char text[SB_HEAD_BYTES + 1] = "";
    memcpy(text, s->body, SB_MIN(bytes, SB_HEAD_BYTES));
    const sb_mib_header *header = &s->header;
    if (!sb_mib_parse(text, s->depth, &s->header))
        return sb_fail(err, SB_BAD_INPUT, "it is neither a header nor a frame whose counter depth is known");
    if (header->header_bytes + header->pixel_bytes != bytes)
        return sb_fail(err, SB_BAD_INPUT, "its length is not that of the frame which it describes");
    sb_pixels pixels = {.bytes = s->body + header->header_bytes,
                        .count = header->pixel_bytes,
                        .type = header->type,
                        .encoding = SB_ENCODING_MIB,
                        .mib = header};
    SB_TRY(sb_pixels_resize(&pixels, (uint64_t)header->size[0], (uint64_t)header->size[1], err));
    if (header->number == 1 && s->next_number % NUMBERS > MOST_LATE_FRAMES) {
        s->series++;
        s->next_number = 0;
    }
    const uint64_t number = unwrap(s, header->number);
    *message = (sb_message){.kind = SB_MESSAGE_FRAME, .series = s->series, .number = number, .pixels = pixels};
    return SB_OK;
}

sb_status sb_merlin_parse(sb_merlin_stream *s, const uint8_t **bytes, size_t *count, sb_message *message, sb_error *err)
{
    *message = (sb_message){0};
    while (*count && !s->body_bytes) {
        --*count;
        SB_TRY(take_prefix_byte(s, *(*bytes)++, err));
    }
    if (!*count)
        return SB_OK;
    const size_t body_bytes = s->body_bytes, taken = SB_MIN(*count, body_bytes - s->body_held);
    memcpy(s->body + s->body_held, *bytes, taken);
    *bytes += taken;
    *count -= taken;
    if ((s->body_held += taken) < body_bytes)
        return SB_OK;
    s->body[body_bytes] = '\0';
    s->body_bytes = 0;
    if (strncmp((const char *)s->body, "HDR", 3) != 0 || body_bytes > SB_MOST_HEADER_BYTES)
        return read_frame(s, body_bytes, message, err);
    read_acquisition(s, (const char *)s->body, message);
    return SB_OK;
}

void sb_merlin_reset(sb_merlin_stream *s)
{
    free(s->body);
    *s = (sb_merlin_stream){.depth = s->depth, .series = s->series, .next_number = s->next_number};
}
