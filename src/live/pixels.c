#include <arpa/inet.h>
#include <inttypes.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>

#include "live/message.h"

enum { CHUNK_HEADER_BYTES = 12, DEFAULT_BLOCK_BYTES = 8192 };

sb_status sb_pixels_resize(sb_pixels *pixels, uint64_t rows, uint64_t columns, sb_error *err)
{
    if (!rows || !columns || rows > SB_MOST_DETECTOR_SIDE || columns > SB_MOST_DETECTOR_SIDE ||
        rows * columns * sb_type_bytes(pixels->type) > SB_MOST_FRAME_BYTES)
        return sb_fail(err, SB_BAD_INPUT,
                       "its %" PRIu64 " x %" PRIu64 " pixels are none, or past the limits of %d a side and %d MiB",
                       rows, columns, SB_MOST_DETECTOR_SIDE, SB_MOST_FRAME_BYTES >> 20);
    pixels->size[0] = (int)rows;
    pixels->size[1] = (int)columns;
    return SB_OK;
}

bool sb_pixels_are_chunk(const sb_pixels *pixels)
{
    sb_chunk chunk;
    uint8_t tail[8 * sizeof(uint64_t)];
    if (pixels->encoding != SB_ENCODING_BITSHUFFLE_LZ4 || pixels->big_endian ||
        pixels->shuffled_bytes != sb_type_bytes(pixels->type) ||
        !sb_chunk_open(&chunk, SB_PACKING_BITSHUFFLE_LZ4, pixels->bytes, pixels->count, pixels->shuffled_bytes,
                       sb_pixels_bytes(pixels)))
        return false;
    for (sb_lz4_block block; chunk.left_bytes;)
        if (!sb_chunk_next(&chunk, &block))
            return false;
    return sb_chunk_tail(&chunk, tail);
}

/* LiberTEM's sender leaves the header blank, and its receiver takes the filter's default block. */
static bool unpack_bitshuffle(const sb_pixels *pixels, void *values)
{
    static const uint8_t BLANK[CHUNK_HEADER_BYTES];
    const size_t bytes = sb_pixels_bytes(pixels), element = pixels->shuffled_bytes;
    if ((element != 1 && element != 2 && element != 4) || bytes % element || pixels->count < sizeof BLANK)
        return false;
    if (memcmp(pixels->bytes, BLANK, sizeof BLANK) != 0)
        return sb_unpack_chunk(SB_PACKING_BITSHUFFLE_LZ4, pixels->bytes, pixels->count, element, values, bytes);
    uint8_t *chunk = malloc(pixels->count);
    if (!chunk)
        return false;
    const uint32_t header[] = {0, htonl((uint32_t)bytes), htonl(DEFAULT_BLOCK_BYTES)};
    memcpy(memcpy(chunk, pixels->bytes, pixels->count), header, sizeof header);
    const bool sound = sb_unpack_chunk(SB_PACKING_BITSHUFFLE_LZ4, chunk, pixels->count, element, values, bytes);
    free(chunk);
    return sound;
}

static bool unpack(const sb_pixels *pixels, void *values)
{
    const size_t bytes = sb_pixels_bytes(pixels);
    switch (pixels->encoding) {
    case SB_ENCODING_BITSHUFFLE_LZ4:
        return unpack_bitshuffle(pixels, values);
    case SB_ENCODING_LZ4:
        return sb_unpack_chunk(SB_PACKING_LZ4, pixels->bytes, pixels->count, 1, values, bytes);
    case SB_ENCODING_LZ4_BLOCK:
        return LZ4_decompress_safe((const char *)pixels->bytes, values, (int)pixels->count, (int)bytes) == (int)bytes;
    case SB_ENCODING_MIB:
        sb_mib_decode(pixels->mib, pixels->bytes, values);
        return true;
    default:
        return sb_unpack_chunk(SB_PACKING_NONE, pixels->bytes, pixels->count, 1, values, bytes);
    }
}

bool sb_pixels_decode(const sb_pixels *pixels, void *values)
{
    if (!unpack(pixels, values))
        return false;
    if (pixels->big_endian)
        sb_swap_bytes(values, values, sb_area(pixels->size), sb_type_bytes(pixels->type));
    return true;
}
