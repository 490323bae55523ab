#include "base/packing.h"

#include <limits.h>
#include <lz4.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/vector_bytes.h"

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

enum { STEP_VALUES = 8 * SB_BYTES };

/* One byte of STEP_VALUES elements, or of the last few, from its eight bit planes. */
SB_FN void join_byte(const uint8_t *planes, size_t stride, size_t count, uint8_t *bytes)
{
    sb_b bits[8] = {{0}}, any = {0};
    SB_UNROLL
    for (int bit = 0; bit < 8; bit++) {
        if (count == STEP_VALUES)
            bits[bit] = sb_b_load(planes + bit * stride);
        else
            memcpy(&bits[bit], planes + bit * stride, count / 8);
        any |= bits[bit];
    }
    if (sb_b_any(any))
        sb_b_join_bits(bits, bytes);
    else
        memset(bytes, 0, STEP_VALUES);
}

/* Does the whole steps of elements of 1, 2, 4 or 8 bytes, and returns how many elements that was. */
SB_FN size_t unshuffle_usual(const uint8_t *planes, size_t count, int element_bytes, uint8_t *out)
{
    size_t done = 0;
    for (; SB_BYTES == 16 && done + STEP_VALUES <= count; done += STEP_VALUES) { /* wider zips would not keep order */
        uint8_t bytes[8][STEP_VALUES];
        for (int byte = 0; byte < element_bytes; byte++)
            join_byte(planes + byte * count + done / 8, count / 8, STEP_VALUES, bytes[byte]);
        for (int i = 0; i < STEP_VALUES; i += SB_BYTES) {
            sb_b rows[8];
            SB_UNROLL
            for (int byte = 0; byte < element_bytes; byte++)
                rows[byte] = sb_b_load(bytes[byte] + i);
            sb_b_interleave(rows, element_bytes);
            SB_UNROLL
            for (int k = 0; k < element_bytes; k++, out += SB_BYTES)
                sb_b_put(out, rows[k]);
        }
    }
    return done;
}

static void unshuffle(const uint8_t *planes, size_t count, size_t element_bytes, uint8_t *out)
{
    size_t done = element_bytes == 1   ? unshuffle_usual(planes, count, 1, out)
                  : element_bytes == 2 ? unshuffle_usual(planes, count, 2, out)
                  : element_bytes == 4 ? unshuffle_usual(planes, count, 4, out)
                  : element_bytes == 8 ? unshuffle_usual(planes, count, 8, out)
                                       : 0;
    for (; done < count; done += STEP_VALUES) {
        const size_t length = SB_MIN(STEP_VALUES, count - done);
        for (size_t byte = 0; byte < element_bytes; byte++) {
            uint8_t bytes[STEP_VALUES];
            join_byte(planes + byte * count + done / 8, count / 8, length, bytes);
            for (size_t i = 0; i < length; i++)
                out[(done + i) * element_bytes + byte] = bytes[i];
        }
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
            unshuffle(planes, block.bytes / element_bytes, element_bytes, out);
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
