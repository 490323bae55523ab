/* One frame on its way into the resident scan, split into planes. Each plane notes which of its pieces may hold
 * anything but zeros, so that the high bytes of small counts cost nothing. */
#pragma once
#include "device/cpu/vector/count_store.h"

enum { SB_PIECE_VALUES = 512 };

typedef struct {
    sb_type type;
    int detector[2], planes;
    size_t pixels, pieces, stride;
    uint8_t *bytes; /* [plane][stride]; zero beyond the pixels */
    uint8_t *used;  /* [plane][pieces] */
    uint8_t *spare; /* room for the frame's values, and slack */
} sb_frame;

SB_FN uint8_t *sb_piece(const sb_frame *frame, int plane, size_t piece)
{
    return frame->bytes + plane * frame->stride + piece * SB_PIECE_VALUES;
}

SB_FN uint8_t *sb_piece_used(const sb_frame *frame, int plane, size_t piece)
{
    return frame->used + plane * frame->pieces + piece;
}

SB_FN uint64_t sb_frame_get(const sb_frame *frame, size_t pixel)
{
    uint64_t bits = 0;
    for (int plane = 0; plane < frame->planes; plane++)
        bits |= (uint64_t)frame->bytes[plane * frame->stride + pixel] << 8 * plane;
    return bits;
}

SB_FN void sb_frame_set(const sb_frame *frame, size_t pixel, uint64_t bits)
{
    for (int plane = 0; plane < frame->planes; plane++, bits >>= 8) {
        frame->bytes[plane * frame->stride + pixel] = (uint8_t)bits;
        *sb_piece_used(frame, plane, pixel / SB_PIECE_VALUES) |= (uint8_t)bits != 0;
    }
}

/* count_lz4.c. Both sides need slack. False if the block is damaged. */
bool SB_AT_LEVEL(sb_inflate)(sb_lz4_block block, uint8_t *out);
/* count_unpack.c */
sb_status SB_AT_LEVEL(sb_frame_create)(sb_scope *scope, sb_type type, const int detector[2], sb_frame *frame,
                                       sb_error *err);
/* Packed bytes need slack. False if they are damaged. */
bool SB_AT_LEVEL(sb_frame_fill)(const sb_frame *frame, sb_packing packing, const uint8_t *bytes, size_t size);

/* What one thread needs to repair frames. */
typedef struct {
    sb_bad_pixels method;
    uint8_t *faulty;  /* for each pixel; 0 if it is good, else the least reach at which a good one may lie */
    uint32_t *faults; /* the listed bad pixels, with room for every pixel */
    size_t listed;
    uint64_t *markers; /* counted for each pixel */
} sb_repairer;

/* count_repair.c */
sb_status SB_AT_LEVEL(sb_repairer_create)(sb_scope *scope, const sb_frame *frame, const uint8_t *bad,
                                          sb_bad_pixels method, sb_repairer *repairer, sb_error *err);
/* Returns how many faults the repairer now lists. */
size_t SB_AT_LEVEL(sb_frame_repair)(const sb_frame *frame, const sb_repairer *repairer);
