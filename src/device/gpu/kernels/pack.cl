/* From staged cells to the store's records; layout.h has both. A thread has a lane of a run, and a group a strip. */
#include "device/gpu/kernels/prelude.h"

#include "device/gpu/kernels/layout.h"

/* What is staged of one lane over one run. */
typedef struct {
    SB_GLOBAL const uint32_t *planes;
    SB_GLOBAL const uint2 *ranges;
    int64_t lanes;
    int lane_bits, cells;
    uint32_t base; /* the least value */
    int bits;      /* of the greatest, less the base */
} staged;

SB_FN staged find_staged(SB_IN(uint32_t) planes, SB_IN(uint2) ranges, int cells, int lanes, int lane_bits, int run,
                         int lane)
{
    const int64_t row = (int64_t)run * SB_CELL * lanes;
    staged in = {planes + row * lane_bits + lane, ranges + row + lane, lanes, lane_bits, 0, ~0U, 0};
    uint32_t greatest = 0;
    for (; in.cells < min(SB_CELL, cells - run * SB_CELL); in.cells++) {
        const uint2 range = in.ranges[in.cells * in.lanes];
        in.base = min(in.base, range.x);
        greatest = max(greatest, range.y);
    }
    in.bits = 32 - sb_leading_zeros(greatest - in.base);
    return in;
}

/* A plane of a cell's values less the base. Call it for each bit from the lowest up, with no borrow at first. */
SB_FN uint32_t plane_above_base(const staged *in, int cell, int bit, uint32_t *borrow)
{
    const int is_staged = in->ranges[cell * in->lanes].y >> bit != 0;
    const uint32_t plane = is_staged ? in->planes[(cell * in->lane_bits + bit) * in->lanes] : 0;
    const uint32_t base = 0 - (in->base >> bit & 1), difference = plane ^ base ^ *borrow;
    *borrow = (~plane & (base | *borrow)) | (base & *borrow);
    return difference;
}

/* Tries leaving up to SB_PATCH_PLANES of the highest planes to patches. Gives the shortest record's words. */
SB_FN sb_record_shape choose_shape(const staged *in, uint32_t *words)
{
    uint32_t patches[SB_PATCH_PLANES] = {0}, tallies[SB_PATCH_PLANES] = {0};
    for (int cell = 0; cell < in->cells; cell++) {
        uint32_t highest[SB_PATCH_PLANES] = {0}, borrow = 0, tally = 0;
        for (int bit = 0; bit < in->bits; bit++) {
            SB_UNROLL
            for (int i = SB_PATCH_PLANES - 1; i > 0; i--)
                highest[i] = highest[i - 1];
            highest[0] = plane_above_base(in, cell, bit, &borrow);
        }
        SB_UNROLL
        for (int i = 0; i < SB_PATCH_PLANES; i++) {
            tally = 2 * tally + sb_popcount(highest[i]);
            patches[i] += tally;
            tallies[i] |= tally;
        }
    }
    sb_record_shape best = {in->bits, 0, (int)min(in->base, (uint32_t)SB_LARGE_BASE)};
    *words = in->bits * SB_CELL;
    SB_UNROLL
    for (int i = 0; i < SB_PATCH_PLANES; i++) {
        const int width = in->bits - 1 - i, tally_bits = 32 - sb_leading_zeros(tallies[i]);
        const uint32_t needed = width * SB_CELL + tally_bits + (patches[i] * SB_CELL_BITS + 31) / 32;
        if (width >= 0 && needed < *words) {
            *words = needed;
            best.width = width;
            best.tally_bits = tally_bits;
        }
    }
    *words += best.base == SB_LARGE_BASE;
    return best;
}

/* Fills the index, but with strips' starts counted from the end of the slab so far. */
SB_KERNEL measure(SB_IN(uint32_t) planes, SB_IN(uint2) ranges, int cells, int lanes, int lane_bits, int first_run,
                  SB_OUT(uint32_t) index, SB_OUT(sb_load_status) outcome)
{
    SB_SHARED uint32_t sizes[SB_STRIP];
    const int run = sb_group() / SB_STRIPS(lanes), strip = sb_group() % SB_STRIPS(lanes);
    const int lane = strip * SB_STRIP + sb_thread();
    const staged in = find_staged(planes, ranges, cells, lanes, lane_bits, run, min(lane, lanes - 1));
    uint32_t words = 0, offset = 0;
    const sb_record_shape shape = choose_shape(&in, &words);
    sizes[sb_thread()] = words;
    sb_barrier();
    if (lane >= lanes)
        return;
    for (int i = 0; i < sb_thread(); i++)
        offset += sizes[i];
    index += (first_run + run) * SB_INDEX_WORDS(lanes);
    index[lane] = SB_ENTRY(offset, shape);
    if (sb_thread() == SB_STRIP - 1 || lane == lanes - 1)
        index[lanes + strip] = sb_atomic_add(&outcome->words, offset + words);
}

/* The patches' places, as they are being written. */
typedef struct {
    SB_GLOBAL uint32_t *next;
    uint64_t waiting;
    int waiting_bits;
} places;

SB_FN void put_places(places *out, uint32_t plane, int times)
{
    for (; plane; plane &= plane - 1)
        for (int i = 0; i < times; i++) {
            out->waiting |= (uint64_t)sb_popcount(~plane & (plane - 1)) << out->waiting_bits;
            out->waiting_bits += SB_CELL_BITS;
            if (out->waiting_bits >= 32) {
                *out->next++ = (uint32_t)out->waiting;
                out->waiting >>= 32;
                out->waiting_bits -= 32;
            }
        }
}

SB_FN void write_record(const staged *in, sb_record_shape shape, SB_GLOBAL uint32_t *record)
{
    if (shape.base == SB_LARGE_BASE)
        *record++ = in->base;
    places out = {record + shape.width * SB_CELL + shape.tally_bits, 0, 0};
    uint32_t tallies[SB_MOST_TALLY_BITS] = {0};
    for (int cell = 0; cell < in->cells; cell++) {
        uint32_t borrow = 0, tally = 0;
        for (int bit = 0; bit < shape.width; bit++)
            record[bit * SB_CELL + cell] = plane_above_base(in, cell, bit, &borrow);
        for (int bit = shape.width; bit < in->bits; bit++) {
            const uint32_t plane = plane_above_base(in, cell, bit, &borrow);
            put_places(&out, plane, 1 << (bit - shape.width));
            tally += sb_popcount(plane) << (bit - shape.width);
        }
        SB_UNROLL
        for (int bit = 0; bit < SB_MOST_TALLY_BITS; bit++)
            tallies[bit] |= (tally >> bit & 1) << cell;
    }
    if (out.waiting_bits)
        *out.next = (uint32_t)out.waiting;
    SB_UNROLL
    for (int bit = 0; bit < SB_MOST_TALLY_BITS; bit++)
        if (bit < shape.tally_bits)
            record[shape.width * SB_CELL + bit] = tallies[bit];
}

SB_KERNEL write_records(SB_IN(uint32_t) planes, SB_IN(uint2) ranges, int cells, int lanes, int lane_bits, int first_run,
                        SB_GLOBAL uint32_t *index, SB_OUT(sb_load_status) outcome, uint32_t slab_end,
                        SB_OUT(uint32_t) slab)
{
    const int run = sb_group() / SB_STRIPS(lanes), strip = sb_group() % SB_STRIPS(lanes);
    const int lane = strip * SB_STRIP + sb_thread();
    index += (first_run + run) * SB_INDEX_WORDS(lanes);
    const uint32_t start = slab_end + index[lanes + strip];
    sb_global_barrier();
    if (sb_thread() == 0)
        index[lanes + strip] = start;
    if (sb_index() == 0)
        outcome->words = 0;
    if (lane >= lanes)
        return;
    const staged in = find_staged(planes, ranges, cells, lanes, lane_bits, run, lane);
    const sb_record_shape shape = SB_SHAPE_IN(index[lane]);
    write_record(&in, shape, slab + start + SB_OFFSET_IN(index[lane]));
}
