#include "device/packing.h"

#include <limits.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { HEADER_BYTES = 12 };

static uint32_t big_endian(const uint8_t *p)
{
    return (uint32_t)p[0] << 24 | (uint32_t)p[1] << 16 | (uint32_t)p[2] << 8 | p[3];
}

bool sb_chunk_open(sb_chunk *chunk, sb_packing packing, const uint8_t *bytes, size_t chunk_bytes, size_t element_bytes,
                   size_t out_bytes)
{
    if (chunk_bytes < HEADER_BYTES || ((uint64_t)big_endian(bytes) << 32 | big_endian(bytes + 4)) != out_bytes)
        return false;
    const size_t unit = packing == SB_PACKING_BITSHUFFLE_LZ4 ? 8 * element_bytes : 1, block = big_endian(bytes + 8);
    *chunk = (sb_chunk){.packing = packing,
                        .next = bytes + HEADER_BYTES,
                        .end = bytes + chunk_bytes,
                        .block_bytes = SB_MIN(block, out_bytes - out_bytes % unit),
                        .left_bytes = out_bytes - out_bytes % unit,
                        .tail_bytes = out_bytes % unit};
    return block != 0 && block % unit == 0 && chunk->block_bytes <= LZ4_MAX_INPUT_SIZE;
}

bool sb_chunk_next(sb_chunk *chunk, sb_lz4_block *block)
{
    if (chunk->end - chunk->next < 4)
        return false;
    *block = (sb_lz4_block){chunk->next + 4, big_endian(chunk->next), SB_MIN(chunk->block_bytes, chunk->left_bytes)};
    if (block->packed_bytes > (size_t)(chunk->end - block->packed) || block->packed_bytes > INT_MAX)
        return false;
    chunk->next = block->packed + block->packed_bytes;
    chunk->left_bytes -= block->bytes;
    return true;
}

bool sb_chunk_tail(const sb_chunk *chunk, void *out)
{
    if ((size_t)(chunk->end - chunk->next) < chunk->tail_bytes)
        return false;
    memcpy(out, chunk->next, chunk->tail_bytes);
    return true;
}

static bool inflate(sb_lz4_block block, void *out)
{
    return LZ4_decompress_safe((const char *)block.packed, out, (int)block.packed_bytes, (int)block.bytes) ==
           (int)block.bytes;
}

typedef uint8_t bytes16 __attribute__((vector_size(16)));
typedef uint16_t pairs8 __attribute__((vector_size(16)));

/* Transposes, in each of the 16 lanes, the 8 x 8 bits that the rows hold. */
static inline void transpose_bits(bytes16 rows[8])
{
    static const uint16_t masks[] = {0, 0x5555, 0x3333, 0, 0x0f0f};
#pragma GCC unroll 3
    for (int step = 1; step < 8; step *= 2)
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            if (!(i & step)) {
                const pairs8 swap = (((pairs8)rows[i] >> step) ^ (pairs8)rows[i + step]) & masks[step];
                rows[i] ^= (bytes16)(swap << step);
                rows[i + step] ^= (bytes16)swap;
            }
}

/* One byte of 8 * count elements, from its eight planes. */
static inline void unshuffle_piece(const uint8_t *planes, size_t plane_bytes, size_t count, size_t element_bytes,
                                   uint8_t *out)
{
    bytes16 rows[8] = {{0}}, any = {0};
    for (int bit = 0; bit < 8; bit++) {
        memcpy(&rows[bit], planes + bit * plane_bytes, count);
        any |= rows[bit];
    }
    if (!memcmp(&any, &(bytes16){0}, sizeof any))
        return;
    transpose_bits(rows);
    for (size_t i = 0; i < count; i++)
#pragma GCC unroll 8
        for (int j = 0; j < 8; j++)
            out[(8 * i + j) * element_bytes] = rows[j][i];
}

static void unshuffle(const uint8_t *planes, size_t bytes, size_t element_bytes, uint8_t *out)
{
    const size_t plane_bytes = bytes / element_bytes / 8;
    memset(out, 0, bytes);
    for (size_t byte = 0; byte < element_bytes; byte++) {
        const uint8_t *from = planes + 8 * byte * plane_bytes;
        size_t i = 0;
        for (; i + 16 <= plane_bytes; i += 16)
            unshuffle_piece(from + i, plane_bytes, 16, element_bytes, out + 8 * i * element_bytes + byte);
        unshuffle_piece(from + i, plane_bytes, plane_bytes - i, element_bytes, out + 8 * i * element_bytes + byte);
    }
}

static bool unpack_blocks(sb_chunk *chunk, size_t element_bytes, uint8_t *planes, uint8_t *out)
{
    for (sb_lz4_block block; chunk->left_bytes; out += block.bytes) {
        if (!sb_chunk_next(chunk, &block))
            return false;
        if (!planes && block.packed_bytes == block.bytes)
            memcpy(out, block.packed, block.bytes);
        else if (!inflate(block, planes ? planes : out))
            return false;
        if (planes)
            unshuffle(planes, block.bytes, element_bytes, out);
    }
    return sb_chunk_tail(chunk, out);
}

bool sb_unpack_chunk(sb_packing packing, const uint8_t *bytes, size_t chunk_bytes, size_t element_bytes, void *out,
                     size_t out_bytes)
{
    if (packing == SB_PACKING_NONE)
        return chunk_bytes == out_bytes && memcpy(out, bytes, out_bytes);
    sb_chunk chunk;
    if (!sb_chunk_open(&chunk, packing, bytes, chunk_bytes, element_bytes, out_bytes))
        return false;
    if (packing == SB_PACKING_LZ4)
        return unpack_blocks(&chunk, element_bytes, NULL, out);
    uint8_t *planes = malloc(chunk.block_bytes + 1);
    const bool whole = planes && unpack_blocks(&chunk, element_bytes, planes, out);
    free(planes);
    return whole;
}
