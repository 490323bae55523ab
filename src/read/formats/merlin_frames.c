#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "read/formats/merlin.h"

enum { NUMBER = 1, HEADER_BYTES, CHIPS, WIDTH, HEIGHT, TYPE, LAYOUT, CHIP_MASK, TIME, EXPOSURE };
enum { LEAST_HEADER_BYTES = 64, MOST_HEADER_BYTES = 1 << 16, SPAN_BYTES = 256 << 10 };

static const char *field(const char *text, int index)
{
    for (; index > 0 && (text = strchr(text, ',')); index--)
        text++;
    return text ? text + strspn(text, " ") : "";
}

static double number_in(const char *text, int index)
{
    double value = NAN;
    return sb_read_number(field(text, index), &value) ? value : NAN;
}

/* 0 unless it is from 1 to `most`. */
static int count_in(const char *text, int index, int most)
{
    const long value = strtol(field(text, index), NULL, 10);
    return value > 0 && value <= most ? (int)value : 0;
}

static bool parse_raw(const char *text, double depth, sb_mib_header *h)
{
    const char *extension = strstr(text, "MQ1A,");
    depth = extension ? number_in(extension, 3) : depth;
    if (depth != 1 && depth != 6 && depth != 12 && depth != 24)
        return false;
    h->raw_depth = (int)depth;
    h->type = depth <= 6 ? SB_UINT8 : depth == 12 ? SB_UINT16 : SB_UINT32;
    const int width = h->size[1] / (depth == 24 ? 2 : 1);
    h->pixel_bytes = (size_t)h->size[0] * (size_t)width * sb_type_bytes(h->type) / (depth == 1 ? 8 : 1);
    h->size[0] *= h->quad ? 2 : 1;
    h->size[1] = width / (h->quad ? 2 : 1);
    return width > 0 && width % (h->quad ? 256 : 64) == 0; /* chips' rows are whole words */
}

bool sb_mib_parse(const char *text, double depth, sb_mib_header *h)
{
    static const char *const TYPES[] = {"U08,", "U16,", "U32,", "U64,"};
    *h = (sb_mib_header){
        .number = strtoull(field(text, NUMBER), NULL, 10) % ((uint64_t)1 << 48),
        .header_bytes = (size_t)count_in(text, HEADER_BYTES, MOST_HEADER_BYTES),
        .size = {count_in(text, HEIGHT, SB_MOST_DETECTOR_SIDE), count_in(text, WIDTH, SB_MOST_DETECTOR_SIDE)},
        .quad = strncmp(field(text, LAYOUT), "2x2", 3) == 0 && count_in(text, CHIPS, 4) == 4,
        .exposure_s = number_in(text, EXPOSURE),
    };
    if (strncmp(text, "MQ1,", 4) != 0 || h->header_bytes < LEAST_HEADER_BYTES || !sb_area(h->size))
        return false;
    for (h->type = SB_UINT8; h->type <= SB_UINT64; h->type++)
        if (strncmp(field(text, TYPE), TYPES[h->type], 4) == 0) {
            h->pixel_bytes = sb_area(h->size) * sb_type_bytes(h->type);
            return true;
        }
    return strncmp(field(text, TYPE), "R64,", 4) == 0 && parse_raw(text, depth, h);
}

bool sb_mib_numbered(const char *text, uint64_t number)
{
    uint64_t found = 0;
    for (int at = 4; at < 16 && text[at] >= '0' && text[at] <= '9'; at++)
        found = 10 * found + (uint64_t)(text[at] - '0');
    return strncmp(text, "MQ1,", 4) == 0 && found % 1000000 == number % 1000000;
}

typedef struct {
    sb_frames stack;
    sb_source *source;
    const char *path;
    sb_mib_header header;
} mib;

static void unpack_bits(const uint8_t *restrict in, size_t pixels, uint8_t *restrict out)
{
    for (size_t i = 0; i < pixels / 8; i++) {
        const uint64_t one_each = in[i ^ 7] * 0x0101010101010101U & 0x8040201008040201U; /* bit k in byte k */
        const uint64_t bytes = (one_each + 0x7f7f7f7f7f7f7f7fU) >> 7 & 0x0101010101010101U;
        memcpy(out + 8 * i, &bytes, 8);
    }
}

/* A big-endian word holds its first pixel in its lowest bits, so swapping its bytes puts the pixels in order. */
static void unpack_run(const sb_mib_header *h, const uint8_t *frame, size_t first, size_t pixels, void *out)
{
    if (h->raw_depth == 1) {
        unpack_bits(frame + first / 8, pixels, out);
    } else if (h->raw_depth < 24) {
        sb_swap_bytes(frame + first * sb_type_bytes(h->type), out, pixels * sb_type_bytes(h->type) / 8, 8);
    } else {
        const uint8_t *high = frame + 2 * first, *low = high + h->pixel_bytes / 2;
        for (size_t i = 0; i < pixels; i++)
            ((uint32_t *)out)[i] =
                (uint32_t)(sb_load_be(high + 2 * (i ^ 3), 2) << 12 | sb_load_be(low + 2 * (i ^ 3), 2));
    }
}

/* Reverses the order of the values. Their bytes are a multiple of 16. */
static void reverse(uint8_t *values, size_t bytes, size_t value_bytes)
{
    for (size_t at = 0; at < bytes / 2; at += 8) {
        uint64_t first, last;
        memcpy(&first, values + at, 8);
        memcpy(&last, values + bytes - 8 - at, 8);
        memcpy(values + at, &(uint64_t){__builtin_bswap64(last)}, 8);
        memcpy(values + bytes - 8 - at, &(uint64_t){__builtin_bswap64(first)}, 8);
    }
    sb_swap_bytes(values, values, bytes / value_bytes, value_bytes);
}

/* A stored row has a run from each chip: D C B A. A and B are the top half; C and D, each turned by 180 degrees, the
 * bottom. */
static void unpack_quad(const sb_mib_header *h, const uint8_t *frame, uint8_t *out)
{
    const size_t rows = (size_t)h->size[0], run = (size_t)h->size[1] / 2, run_bytes = run * sb_type_bytes(h->type);
    for (size_t row = 0; row < rows / 2; row++)
        for (size_t chip = 0; chip < 4; chip++) {
            uint8_t *place = out + (2 * (chip < 2 ? row : rows - 1 - row) + chip % 2) * run_bytes;
            unpack_run(h, frame, (4 * row + 3 - chip) * run, run, place);
            if (chip >= 2)
                reverse(place, run_bytes, sb_type_bytes(h->type));
        }
}

void sb_mib_decode(const sb_mib_header *h, const uint8_t *pixels, void *out)
{
    if (!h->raw_depth)
        sb_swap_bytes(pixels, out, sb_area(h->size), sb_type_bytes(h->type));
    else if (h->quad)
        unpack_quad(h, pixels, out);
    else
        unpack_run(h, pixels, 0, sb_area(h->size), out);
}

static sb_status decode(const mib *m, size_t frame, const uint8_t *stored, uint8_t *out, sb_error *err)
{
    const sb_mib_header *h = &m->header;
    if (!sb_mib_numbered((const char *)stored, h->number + frame))
        return sb_fail(err, SB_BAD_INPUT,
                       "%s is damaged: its frame %zu has no header, or is out of order; copy it again", m->path,
                       frame + 1);
    sb_mib_decode(h, stored + h->header_bytes, out);
    return SB_OK;
}

static sb_status read_frames(sb_frames *stack, size_t first, size_t frames, void *out, sb_error *err)
{
    const mib *m = (mib *)stack;
    const size_t stride = m->header.header_bytes + m->header.pixel_bytes, span = sb_div_up(SPAN_BYTES, stride);
    uint8_t *stored = sb_source_borrow(m->source, span * stride, err); /* small enough to stay in the cache */
    if (!stored)
        return SB_NO_MEMORY;
    int fd = -1;
    sb_status status = sb_input_open(m->path, &fd, err);
    for (size_t i = 0; status == SB_OK && i < frames; i++) {
        if (i % span == 0)
            status = sb_input_read(fd, m->path, (first + i) * stride, SB_MIN(span, frames - i) * stride, stored, err);
        if (status == SB_OK)
            status = decode(m, first + i, stored + i % span * stride, (uint8_t *)out + i * sb_frame_bytes(stack), err);
    }
    if (fd >= 0)
        close(fd);
    return sb_source_give_back(m->source, stored, status);
}

sb_status sb_mib_stack(sb_source *source, const char *path, const sb_mib_header *header, size_t frames,
                       sb_frames **stack, sb_error *err)
{
    mib *m = NULL;
    SB_NEW_IN(m, &source->scope, 1, "a reader", err);
    *m = (mib){{.count = frames, .size = {header->size[0], header->size[1]}, .type = header->type, .read = read_frames},
               source,
               path,
               *header};
    *stack = &m->stack;
    return SB_OK;
}
