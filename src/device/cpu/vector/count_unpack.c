/* From a frame as the file holds it to its planes. */
#include "device/cpu/vector/count_frame.h"

enum { BIT_PLANE_BYTES = SB_PIECE_VALUES / 8 };

sb_status SB_AT_LEVEL(sb_frame_create)(sb_scope *scope, sb_type type, const int detector[2], sb_frame *frame,
                                       sb_error *err)
{
    const char *what = "the frames being read";
    const size_t planes = sb_type_bytes(type), pixels = sb_area(detector), pieces = sb_div_up(pixels, SB_PIECE_VALUES);
    *frame = (sb_frame){type,        {detector[0], detector[1]},
                        (int)planes, pixels,
                        pieces,      .stride = pieces * SB_PIECE_VALUES + SB_SLACK_BYTES};
    SB_NEW_IN(frame->bytes, scope, planes * frame->stride, what, err);
    SB_NEW_IN(frame->used, scope, planes * pieces, what, err);
    SB_NEW_IN(frame->spare, scope, planes * frame->stride, what, err);
    return SB_OK;
}

/* Notes whether a piece holds anything, and clears it if it no longer does. */
SB_FN bool claim(const sb_frame *frame, int plane, size_t piece, bool needed)
{
    uint8_t *used = sb_piece_used(frame, plane, piece);
    if (*used && !needed)
        memset(sb_piece(frame, plane, piece), 0, SB_PIECE_VALUES);
    *used = needed;
    return needed;
}

/* One byte of each of SB_BYTES values. */
SB_FN sb_b pick_plane(const uint8_t *values, int planes, int plane)
{
    sb_b rows[SB_MOST_PLANES];
    SB_UNROLL
    for (int i = 0; i < planes; i++)
        rows[i] = sb_b_load(values + i * SB_BYTES);
    SB_UNROLL
    for (int bit = 1; bit < planes; bit *= 2) {
        const int halved = planes / bit / 2;
        SB_UNROLL
        for (int i = 0; i < halved; i++)
            rows[i] = sb_b_unzip(rows[2 * i], rows[2 * i + 1], plane & bit);
    }
    return rows[0];
}

SB_FN void split_piece(const sb_frame *frame, int planes, const uint8_t *values, size_t piece)
{
    sb_b any = {0};
    SB_UNROLL
    for (int i = 0; i < SB_PIECE_VALUES * planes; i += SB_BYTES)
        any |= sb_b_load(values + i);
    const uint64_t nonzero = sb_b_above(any, 0), first_bytes = UINT64_MAX / ((1U << planes) - 1);
    SB_UNROLL
    for (int plane = 0; plane < planes; plane++) {
        uint8_t *to = sb_piece(frame, plane, piece);
        if (claim(frame, plane, piece, nonzero >> plane & first_bytes))
            for (int i = 0; i < SB_PIECE_VALUES; i += SB_BYTES)
                sb_b_put(to + i, pick_plane(values + i * planes, planes, plane));
    }
}

static void split(const sb_frame *frame, const uint8_t *values)
{
    uint8_t padded[SB_PIECE_VALUES * SB_MOST_PLANES];
    for (size_t piece = 0; piece < frame->pieces; piece++) {
        const uint8_t *from = values + piece * SB_PIECE_VALUES * frame->planes;
        const size_t left = frame->pixels - piece * SB_PIECE_VALUES;
        if (left < SB_PIECE_VALUES)
            from = memcpy(memset(padded, 0, (size_t)SB_PIECE_VALUES * frame->planes), from, left * frame->planes);
        if (frame->planes == 1)
            split_piece(frame, 1, from, piece);
        else if (frame->planes == 2)
            split_piece(frame, 2, from, piece);
        else if (frame->planes == 4)
            split_piece(frame, 4, from, piece);
        else
            split_piece(frame, 8, from, piece);
    }
}

SB_FN void unshuffle_piece(const sb_frame *frame, int plane, size_t piece, const uint8_t *bit_planes, size_t stride)
{
    sb_b any = {0}, bits[8];
    SB_UNROLL
    for (int i = 0; i < BIT_PLANE_BYTES; i += SB_BYTES) {
        SB_UNROLL
        for (int bit = 0; bit < 8; bit++)
            any |= sb_b_load(bit_planes + bit * stride + i);
    }
    if (!claim(frame, plane, piece, sb_b_any(any)))
        return;
    for (int i = 0; i < BIT_PLANE_BYTES; i += SB_BYTES) {
        SB_UNROLL
        for (int bit = 0; bit < 8; bit++)
            bits[bit] = sb_b_load(bit_planes + bit * stride + i);
        sb_b_join_bits(bits, sb_piece(frame, plane, piece) + 8 * i);
    }
}

/* A block that starts where a piece does. */
static void unshuffle(const sb_frame *frame, const uint8_t *block, size_t first_piece, size_t values)
{
    const size_t stride = values / 8, whole = values / SB_PIECE_VALUES, left = stride % BIT_PLANE_BYTES;
    for (int plane = 0; plane < frame->planes; plane++, block += 8 * stride) {
        for (size_t piece = 0; piece < whole; piece++)
            unshuffle_piece(frame, plane, first_piece + piece, block + piece * BIT_PLANE_BYTES, stride);
        if (!left)
            continue;
        uint8_t padded[8 * BIT_PLANE_BYTES] = {0};
        for (int bit = 0; bit < 8; bit++)
            memcpy(padded + bit * BIT_PLANE_BYTES, block + bit * stride + whole * BIT_PLANE_BYTES, left);
        unshuffle_piece(frame, plane, first_piece + whole, padded, BIT_PLANE_BYTES);
    }
}

static bool unpack_bitshuffle(const sb_frame *frame, sb_chunk *chunk)
{
    size_t done = 0;
    for (sb_lz4_block block; chunk->left_bytes; done += block.bytes / frame->planes) {
        if (!sb_chunk_next(chunk, &block) || !SB_AT_LEVEL(sb_inflate)(block, frame->spare))
            return false;
        unshuffle(frame, frame->spare, done / SB_PIECE_VALUES, block.bytes / frame->planes);
    }
    if (!sb_chunk_tail(chunk, frame->spare))
        return false;
    for (const uint8_t *value = frame->spare; done < frame->pixels; value += frame->planes)
        sb_frame_set(frame, done++, sb_read_64(value));
    return true;
}

bool SB_AT_LEVEL(sb_frame_fill)(const sb_frame *frame, sb_packing packing, const uint8_t *bytes, size_t size)
{
    const size_t frame_bytes = frame->pixels * frame->planes;
    sb_chunk chunk;
    if (packing == SB_PACKING_BITSHUFFLE_LZ4 &&
        sb_chunk_open(&chunk, packing, bytes, size, frame->planes, frame_bytes) &&
        (chunk.block_bytes / frame->planes % SB_PIECE_VALUES == 0 || chunk.block_bytes == chunk.left_bytes))
        return unpack_bitshuffle(frame, &chunk);
    if (packing != SB_PACKING_NONE && !sb_unpack_chunk(packing, bytes, size, frame->planes, frame->spare, frame_bytes))
        return false;
    split(frame, packing == SB_PACKING_NONE ? bytes : frame->spare);
    return true;
}
