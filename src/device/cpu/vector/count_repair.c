/* Finds a frame's markers, and repairs them and the listed bad pixels as count_steps.h defines. */
#include "device/cpu/vector/count_frame.h"

/* A value is a marker if its bits under `mask` equal `bits`. */
typedef struct {
    uint64_t mask, bits;
} marker;

static uint64_t sign_bit(const sb_frame *frame)
{
    return (uint64_t)1 << (8 * frame->planes - 1);
}

static marker marker_of(const sb_frame *frame)
{
    const uint64_t all = sign_bit(frame) * 2 - 1;
    if (!sb_type_is_float(frame->type))
        return (marker){all, sb_type_is_signed(frame->type) ? all / 2 : all};
    const uint64_t exponent = frame->type == SB_FLOAT32 ? 0x7f800000U : 0x7ff0000000000000U;
    return (marker){exponent, exponent};
}

/* Counts the markers, and adds those that are not listed to the faults. Returns the number of faults. */
static size_t find_markers(const sb_frame *frame, const sb_repairer *repairer)
{
    const marker m = marker_of(frame);
    const int top = frame->planes - 1;
    const uint8_t top_mask = m.mask >> 8 * top, top_bits = m.bits >> 8 * top;
    size_t faults = repairer->listed;
    for (size_t piece = 0; piece < frame->pieces; piece++) {
        for (size_t i = 0; i < SB_PIECE_VALUES && *sb_piece_used(frame, top, piece); i += SB_BYTES) {
            const sb_b tops = sb_b_load(sb_piece(frame, top, piece) + i);
            for (uint64_t found = sb_b_above(~((tops & top_mask) ^ top_bits), 254); found; found &= found - 1) {
                const size_t pixel = piece * SB_PIECE_VALUES + i + __builtin_ctzll(found);
                if ((sb_frame_get(frame, pixel) & m.mask) != m.bits)
                    continue;
                repairer->markers[pixel]++;
                if (!repairer->faulty[pixel]) {
                    repairer->faults[faults++] = pixel;
                    repairer->faulty[pixel] = 1;
                }
            }
        }
    }
    return faults;
}

/* Bits to flip so that values of any type sort as unsigned numbers. */
static uint64_t order_flip(const sb_frame *frame, bool negative)
{
    if (sb_type_is_float(frame->type) && negative)
        return sign_bit(frame) * 2 - 1;
    return sb_type_is_float(frame->type) || sb_type_is_signed(frame->type) ? sign_bit(frame) : 0;
}

/* The good values on the square ring at a distance from a pixel, flipped for sorting. */
static int gather_ring(const sb_frame *frame, const uint8_t *faulty, int row, int column, int reach, uint64_t *keys)
{
    int count = 0;
    for (int y = SB_MAX(row - reach, 0); y <= SB_MIN(row + reach, frame->detector[0] - 1); y++) {
        const int step = y == row - reach || y == row + reach ? 1 : 2 * reach;
        for (int x = column - reach; x <= column + reach; x += step) {
            const size_t pixel = (size_t)y * frame->detector[1] + x;
            if (x < 0 || x >= frame->detector[1] || faulty[pixel])
                continue;
            const uint64_t bits = sb_frame_get(frame, pixel);
            keys[count++] = bits ^ order_flip(frame, bits & sign_bit(frame));
        }
    }
    return count;
}

/* The largest key that has no more than half of the others below it. Counting takes no branch, as a sort would. */
static uint64_t lower_median(const uint64_t *keys, int count)
{
    uint64_t median = 0;
    for (int i = 0; i < count; i++) {
        int below = 0;
        for (int j = 0; j < count; j++)
            below += keys[j] < keys[i];
        const uint64_t candidate = keys[i] & -(uint64_t)(2 * below < count);
        median = SB_MAX(median, candidate);
    }
    return median;
}

static uint64_t median_around(const sb_frame *frame, const uint8_t *faulty, uint32_t pixel)
{
    const int row = (int)(pixel / frame->detector[1]), column = (int)(pixel % frame->detector[1]);
    uint64_t keys[8 * SB_REPAIR_REACH];
    for (int reach = faulty[pixel]; reach <= SB_REPAIR_REACH; reach++) {
        const int count = gather_ring(frame, faulty, row, column, reach, keys);
        if (count) {
            const uint64_t key = lower_median(keys, count);
            return key ^ order_flip(frame, !(key & sign_bit(frame)));
        }
    }
    return 0;
}

/* A repaired marker is often all that its piece held. */
static void forget_empty(const sb_frame *frame, size_t piece)
{
    for (int plane = 1; plane < frame->planes; plane++) {
        sb_b any = {0};
        for (int i = 0; i < SB_PIECE_VALUES; i += SB_BYTES)
            any |= sb_b_load(sb_piece(frame, plane, piece) + i);
        *sb_piece_used(frame, plane, piece) = sb_b_any(any);
    }
}

sb_status SB_AT_LEVEL(sb_repairer_create)(sb_scope *scope, const sb_frame *frame, const uint8_t *bad,
                                          sb_bad_pixels method, sb_repairer *repairer, sb_error *err)
{
    const char *what = "the repair of bad pixels";
    const size_t pixels = frame->pixels;
    *repairer = (sb_repairer){.method = method};
    SB_NEW_IN(repairer->faulty, scope, pixels, what, err);
    SB_NEW_IN(repairer->faults, scope, pixels, what, err);
    SB_NEW_IN(repairer->markers, scope, pixels, what, err);
    for (size_t pixel = 0; bad && pixel < pixels; pixel++)
        if ((repairer->faulty[pixel] = bad[pixel] != 0))
            repairer->faults[repairer->listed++] = pixel;
    for (size_t i = 0; i < repairer->listed; i++) { /* so that wide gaps are searched once, and not in every frame */
        uint64_t keys[8 * SB_REPAIR_REACH];
        const uint32_t pixel = repairer->faults[i], columns = frame->detector[1];
        uint8_t *reach = &repairer->faulty[pixel];
        while (*reach <= SB_REPAIR_REACH &&
               !gather_ring(frame, repairer->faulty, (int)(pixel / columns), (int)(pixel % columns), *reach, keys))
            ++*reach;
    }
    return SB_OK;
}

size_t SB_AT_LEVEL(sb_frame_repair)(const sb_frame *frame, const sb_repairer *repairer)
{
    const size_t count = find_markers(frame, repairer);
    const uint32_t *faults = repairer->faults;
    if (repairer->method != SB_BAD_PIXELS_NONE) {
        const bool median = repairer->method == SB_BAD_PIXELS_MEDIAN && count < frame->pixels;
        for (size_t i = 0; i < count; i++)
            sb_frame_set(frame, faults[i], median ? median_around(frame, repairer->faulty, faults[i]) : 0);
        for (size_t i = 0; i < count; i++)
            if (i == 0 || faults[i] / SB_PIECE_VALUES != faults[i - 1] / SB_PIECE_VALUES)
                forget_empty(frame, faults[i] / SB_PIECE_VALUES);
    }
    for (size_t i = repairer->listed; i < count; i++)
        repairer->faulty[faults[i]] = 0;
    return count;
}
