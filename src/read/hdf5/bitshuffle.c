#include "read/hdf5/bitshuffle.h"

#include <lz4.h>
#include <string.h>
#include <zstd.h>

#include "base/input.h"
#include "base/numbers.h"

enum { BLOCK_BYTES = 8192, HEADER_BYTES = 12 };

/* Even bytes to the first half and odd ones to the second. */
static void split(const uint8_t *restrict in, uint8_t *restrict out, size_t half)
{
    for (size_t i = 0; i < half; i++) {
        out[i] = in[2 * i];
        out[half + i] = in[2 * i + 1];
    }
}

static void interleave(const uint8_t *restrict in, uint8_t *restrict out, size_t half)
{
    for (size_t i = 0; i < half; i++) {
        out[2 * i] = in[i];
        out[2 * i + 1] = in[half + i];
    }
}

/* At each of `length` places of eight rows, exchanges the number of the row with the number of the bit. */
static void transpose_bits(const uint8_t *in, size_t in_stride, uint8_t *out, size_t out_stride, size_t length)
{
    typedef uint64_t lanes __attribute__((vector_size(16)));
    static const uint64_t MASKS[] = {0x5555555555555555, 0x3333333333333333, 0x0f0f0f0f0f0f0f0f};
    for (size_t at = 0; at < length; at += sizeof(lanes)) {
        const size_t bytes = SB_MIN(sizeof(lanes), length - at);
        lanes rows[8] = {0};
        for (size_t k = 0; k < 8; k++)
            bytes == sizeof(lanes) ? memcpy(&rows[k], in + k * in_stride + at, sizeof(lanes))
                                   : memcpy(&rows[k], in + k * in_stride + at, bytes);
        for (int stage = 0, reach = 1; stage < 3; stage++, reach *= 2)
            for (int k = 0; k < 8; k++)
                if (!(k & reach)) {
                    const lanes differ = (rows[k] >> reach ^ rows[k | reach]) & MASKS[stage];
                    rows[k | reach] ^= differ;
                    rows[k] ^= differ << reach;
                }
        for (size_t k = 0; k < 8; k++)
            bytes == sizeof(lanes) ? memcpy(out + k * out_stride + at, &rows[k], sizeof(lanes))
                                   : memcpy(out + k * out_stride + at, &rows[k], bytes);
    }
}

/* The splits leave byte j of every eighth element, from the kth on, in row k * element_bytes + j. Returns the buffer
 * that holds the bit planes. */
static const uint8_t *shuffle(const uint8_t *in, size_t bytes, size_t element_bytes, uint8_t buffers[2][BLOCK_BYTES])
{
    const size_t length = bytes / (8 * element_bytes);
    int next = 0;
    for (size_t rows = 1; rows < 8 * element_bytes; rows *= 2, next = !next) {
        split(in, buffers[next], bytes / 2);
        in = buffers[next];
    }
    for (size_t j = 0; j < element_bytes; j++)
        transpose_bits(in + j * length, element_bytes * length, buffers[next] + 8 * j * length, length, length);
    return buffers[next];
}

/* In place. */
static void unshuffle(uint8_t *block, uint8_t *spare, size_t bytes, size_t element_bytes)
{
    const size_t length = bytes / (8 * element_bytes);
    for (size_t j = 0; j < element_bytes; j++)
        transpose_bits(block + 8 * j * length, length, spare + j * length, element_bytes * length, length);
    uint8_t *buffers[2] = {spare, block};
    int now = 0;
    for (size_t rows = 1; rows < 8 * element_bytes; rows *= 2, now = !now)
        interleave(buffers[now], buffers[!now], bytes / 2);
    if (buffers[now] != block)
        memcpy(block, spare, bytes);
}

/* 0 once only the tail, of under eight elements, is left. */
static size_t next_block_bytes(size_t left_bytes, size_t block_bytes, size_t element_bytes)
{
    return SB_MIN(block_bytes, left_bytes - left_bytes % (8 * element_bytes));
}

static uint8_t *store_be(uint8_t *out, uint64_t value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i++)
        out[i] = (uint8_t)(value >> 8 * (bytes - 1 - i));
    return out + bytes;
}

size_t sb_pack_bound(size_t bytes)
{
    return HEADER_BYTES + sb_div_up(bytes, BLOCK_BYTES) * (4 + LZ4_COMPRESSBOUND(SB_MIN(bytes, BLOCK_BYTES)));
}

size_t sb_pack_chunk(const void *values, size_t bytes, size_t element_bytes, uint8_t *chunk)
{
    _Alignas(64) uint8_t buffers[2][BLOCK_BYTES];
    uint8_t *out = store_be(store_be(chunk, bytes, 8), BLOCK_BYTES, 4);
    size_t done = 0;
    for (size_t size; (size = next_block_bytes(bytes - done, BLOCK_BYTES, element_bytes)); done += size) {
        const uint8_t *planes = shuffle((const uint8_t *)values + done, size, element_bytes, buffers);
        const int packed =
            LZ4_compress_default((const char *)planes, (char *)out + 4, (int)size, LZ4_compressBound((int)size));
        out = store_be(out, (uint64_t)packed, 4) + packed;
    }
    memcpy(out, (const uint8_t *)values + done, bytes - done);
    return (size_t)(out - chunk) + bytes - done;
}

bool sb_unpack_bitshuffle_zstd(const uint8_t *chunk, size_t chunk_bytes, size_t element_bytes, uint8_t *out,
                               uint8_t *spare, size_t bytes)
{
    if (chunk_bytes < HEADER_BYTES || sb_load_be(chunk, 8) != bytes)
        return false;
    const size_t block_bytes = sb_load_be(chunk + 8, 4);
    ZSTD_DCtx *decoder = ZSTD_createDCtx();
    bool sound = decoder && block_bytes && block_bytes % (8 * element_bytes) == 0;
    size_t at = HEADER_BYTES, done = 0;
    for (size_t size; sound && (size = next_block_bytes(bytes - done, block_bytes, element_bytes)); done += size) {
        const size_t length = chunk_bytes - at < 4 ? chunk_bytes : sb_load_be(chunk + at, 4);
        sound =
            length + 4 <= chunk_bytes - at && ZSTD_decompressDCtx(decoder, out + done, size, chunk + at + 4, length) ==
                                                  size; /* NOLINT: the sizes are in order */
        if (sound)
            unshuffle(out + done, spare, size, element_bytes);
        at += 4 + length;
    }
    ZSTD_freeDCtx(decoder);
    if (!sound || chunk_bytes - at < bytes - done)
        return false;
    memcpy(out + done, chunk + at, bytes - done);
    return true;
}

bool sb_unpack_bitshuffle_only(const uint8_t *chunk, size_t block_elements, size_t element_bytes, uint8_t *out,
                               uint8_t *spare, size_t bytes)
{
    const size_t block_bytes = block_elements ? block_elements * element_bytes : BLOCK_BYTES;
    if (block_elements % 8)
        return false;
    memcpy(out, chunk, bytes);
    for (size_t done = 0, size; (size = next_block_bytes(bytes - done, block_bytes, element_bytes)); done += size)
        unshuffle(out + done, spare, size, element_bytes);
    return true;
}
