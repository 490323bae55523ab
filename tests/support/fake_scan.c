#include "support/fake_scan.h"

#include <lz4.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static uint8_t *put_big_endian(uint8_t *to, uint64_t value, int bytes)
{
    while (bytes--)
        *to++ = (uint8_t)(value >> 8 * bytes);
    return to;
}

size_t pack_chunk(sb_packing packing, const uint8_t *values, size_t count, size_t element_bytes, size_t block_values,
                  uint8_t *chunk)
{
    const bool shuffled = packing == SB_PACKING_BITSHUFFLE_LZ4;
    const size_t tail = shuffled ? count % 8 : 0;
    uint8_t *to = put_big_endian(put_big_endian(chunk, count * element_bytes, 8), block_values * element_bytes, 4);
    uint8_t *block = malloc(block_values * element_bytes);
    for (size_t left = count - tail, n; left; left -= n, values += n * element_bytes) {
        n = SB_MIN(left, block_values);
        const int bytes = (int)(n * element_bytes);
        memset(block, 0, bytes);
        for (size_t i = 0; shuffled && i < n; i++)
            for (size_t byte = 0; byte < element_bytes; byte++)
                for (size_t bit = 0, x = values[i * element_bytes + byte]; x; bit++, x >>= 1)
                    block[(8 * byte + bit) * (n / 8) + i / 8] |= (x & 1) << i % 8;
        int size = LZ4_compress_default((const char *)(shuffled ? block : values), (char *)to + 4, bytes,
                                        LZ4_compressBound(bytes));
        if (!shuffled && size >= bytes)
            memcpy(to + 4, values, size = bytes);
        to = put_big_endian(to, size, 4) + size;
    }
    free(block);
    memcpy(to, values, tail * element_bytes);
    return to + tail * element_bytes - chunk;
}

static sb_status read_plain(sb_frames *source, size_t first, size_t frames, void *out, sb_error *err)
{
    fake_scan *scan = (fake_scan *)source;
    const size_t frame_bytes = scan->pixels * sb_type_bytes(source->type);
    scan->frames_read += frames;
    memcpy(out, scan->values + first * frame_bytes, frames * frame_bytes);
    return SB_OK;
}

static sb_status read_packed(sb_frames *source, size_t first, size_t frames, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *err)
{
    fake_scan *scan = (fake_scan *)source;
    const size_t element_bytes = sb_type_bytes(source->type);
    scan->frames_read += frames;
    for (size_t i = 0, start = 0; i < frames; start += sizes[i++]) {
        starts[i] = start;
        sizes[i] = pack_chunk(source->packing, scan->values + (first + i) * scan->pixels * element_bytes, scan->pixels,
                              element_bytes, scan->block_values, bytes + start) -
                   (first + i == scan->spoiled_frame);
    }
    return SB_OK;
}

static sb_status damaged(sb_frames *source, size_t frame, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "frame %zu is damaged", frame);
}

static void close_scan(sb_reader *reader)
{
    fake_scan *scan = (fake_scan *)reader->frames;
    free(scan->values);
    free(scan);
}

fake_scan *fake_scan_create(const int scan[2], const int detector[2], sb_type type, sb_packing packing)
{
    fake_scan *made = calloc(1, sizeof *made);
    made->frames = (sb_frames){.count = sb_area(scan),
                               .size = {detector[0], detector[1]},
                               .type = type,
                               .read = read_plain,
                               .uncompressed = packing == SB_PACKING_NONE,
                               .packing = packing,
                               .packed_frame_bytes = 2 * sb_area(detector) * sb_type_bytes(type) + 64,
                               .read_packed = read_packed,
                               .damaged = damaged};
    made->reader =
        (sb_reader){.info = {.scan = {scan[0], scan[1]}, .detector = {detector[0], detector[1]}, .type = type},
                    .frames = &made->frames,
                    .close = close_scan};
    made->positions = sb_area(scan);
    made->pixels = sb_area(detector);
    made->values = calloc(made->positions * made->pixels, sb_type_bytes(type));
    made->block_values = 512;
    made->spoiled_frame = SIZE_MAX;
    return made;
}

#define EACH_TYPE(X)                   \
    X(SB_UINT8, uint8_t, UINT8_MAX)    \
    X(SB_UINT16, uint16_t, UINT16_MAX) \
    X(SB_UINT32, uint32_t, UINT32_MAX) \
    X(SB_UINT64, uint64_t, UINT64_MAX) \
    X(SB_INT8, int8_t, INT8_MAX)       \
    X(SB_INT16, int16_t, INT16_MAX)    \
    X(SB_INT32, int32_t, INT32_MAX) X(SB_INT64, int64_t, INT64_MAX) X(SB_FLOAT32, float, NAN) X(SB_FLOAT64, double, NAN)

long double fake_scan_get(const fake_scan *scan, size_t index)
{
#define GET(name, Type, marker) \
    case name:                  \
        return ((const Type *)scan->values)[index];
    switch (scan->reader.info.type) {
        EACH_TYPE(GET)
    }
    abort();
}

void fake_scan_set(fake_scan *scan, size_t index, long double value)
{
#define SET(name, Type, marker)                      \
    case name:                                       \
        ((Type *)scan->values)[index] = (Type)value; \
        break;
    switch (scan->reader.info.type) {
        EACH_TYPE(SET)
    }
}

long double fake_scan_marker(const fake_scan *scan)
{
#define MARKER(name, Type, marker) [name] = marker,
    static const long double markers[] = {EACH_TYPE(MARKER)};
    return markers[scan->reader.info.type];
}
