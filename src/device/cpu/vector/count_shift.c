/* The shifted view of a store. Every pixel moves alike, so the scan is cut once into spans, over each of which a pixel
 * is blended from the same four neighbours. */
#include <math.h>

#include "device/cpu/vector/count_store.h"

/* The span that starts at a position. It ends with the scan row or the block, or where the neighbours change. */
static sb_span span_at(const sb_store *store, const sb_shift *how, size_t position)
{
    const int row = (int)(position / store->scan[1]), column = (int)(position % store->scan[1]);
    const sb_drift *drift = &how->drift;
    sb_span span = {.place = (int)(position % SB_GROUP_VALUES), .blank = how->blank && how->blank[position]};
    double length = SB_MIN(SB_GROUP_VALUES - span.place, store->scan[1] - column);
    for (int axis = 0; axis < 2; axis++) {
        const double step = store->scan[1] > 1 ? drift->along_columns_px[axis] / (store->scan[1] - 1) : 0;
        const double at = drift->along_rows_px[axis] * sb_drift_share(row, store->scan[0]) +
                          drift->along_columns_px[axis] * sb_drift_share(column, store->scan[1]);
        const double corner = floor(at);
        if (step != 0)
            length = SB_MIN(length, floor((corner + (step > 0) - at) / step) + 1);
        span.offsets[0][axis] = (int)corner;
        span.offsets[1][axis] = (int)corner + (step != 0 || at != corner);
        span.start[axis] = (float)(at - corner);
        span.slope[axis] = (float)step;
    }
    span.length = 1;
    while (span.length < length && span.blank == (how->blank && how->blank[position + span.length]))
        span.length++;
    return span;
}

sb_status SB_AT_LEVEL(sb_plan_shift)(sb_store *view, const sb_shift *how, sb_error *err)
{
    const char *what = "the shifted counts";
    const size_t positions = sb_area(view->scan);
    size_t count = 0;
    for (size_t position = 0; position < positions; count++)
        position += span_at(view, how, position).length;
    SB_NEW_IN(view->spans, &view->memory, count, what, err);
    SB_NEW_IN(view->first_spans, &view->memory, view->blocks + 1, what, err);
    SB_NEW_IN(view->still, &view->memory, view->blocks, what, err);
    memset(view->still, sb_drift_is_zero(&how->drift), view->blocks);
    for (size_t position = 0, i = 0; i < count; position += view->spans[i++].length) {
        view->spans[i] = span_at(view, how, position);
        view->first_spans[position / SB_GROUP_VALUES + 1] = i + 1;
        view->still[position / SB_GROUP_VALUES] &= !view->spans[i].blank;
    }
    view->fill = how->fill;
    return SB_OK;
}

/* The source pixels that a block has needed so far, filed by the low bits of their rows and columns. */
typedef struct {
    const sb_store *store;
    size_t block;
    uint32_t pixels[16];
    sb_decoded groups[16];
} neighbours;

SB_FN sb_decoded *neighbour(neighbours *known, int row, int column)
{
    const sb_store *store = known->store;
    const unsigned y = SB_MAX(0, SB_MIN(row, store->detector[0] - 1)),
                   x = SB_MAX(0, SB_MIN(column, store->detector[1] - 1));
    const uint32_t pixel = y * store->detector[1] + x, cell = y % 4 * 4 + x % 4;
    if (known->pixels[cell] != pixel) {
        known->pixels[cell] = pixel;
        SB_AT_LEVEL(sb_decode_slot)(store, store->slots[pixel], known->block, 2, &known->groups[cell]);
    }
    return &known->groups[cell];
}

/* Whole vectors run past the span's end, into places that the next span writes. */
SB_FN void blend(const sb_span *span, sb_decoded *const from[4], bool narrow, float *out)
{
    const sb_decoded *const corners[4] = {from[0], from[1], from[2], from[3]};
    const sb_span s = *span;
    sb_f steps = sb_lane_numbers();
    for (int place = s.place; place < s.place + s.length; place += SB_LANES, steps += SB_LANES) {
        sb_f x[4];
        SB_UNROLL
        for (int i = 0; i < 4; i++)
            x[i] = narrow ? sb_load_bytes(corners[i]->bytes + place) : sb_load(corners[i]->floats + place);
        const sb_f down = s.start[0] + s.slope[0] * steps, across = s.start[1] + s.slope[1] * steps;
        const sb_f top = x[0] + across * (x[1] - x[0]), bottom = x[2] + across * (x[3] - x[2]);
        sb_put(out + place, top + down * (bottom - top));
    }
}

static void widen(sb_decoded *group)
{
    for (int i = 0; group->narrow && i < SB_GROUP_VALUES; i += SB_LANES)
        sb_put(group->floats + i, sb_load_bytes(group->bytes + i));
    sb_put(group->floats + SB_GROUP_VALUES, sb_splat(0));
    group->narrow = false;
}

void SB_AT_LEVEL(sb_decode_shifted)(const sb_store *view, uint32_t pixel, size_t block, sb_decoded *out)
{
    if (view->still[block]) {
        SB_AT_LEVEL(sb_decode_slot)(view, view->slots[pixel], block, 4, out);
        return;
    }
    const int row = (int)(pixel / view->detector[1]), column = (int)(pixel % view->detector[1]);
    neighbours known;
    known.store = view;
    known.block = block;
    memset(known.pixels, 0xff, sizeof known.pixels);
    const sb_span *span = view->spans + view->first_spans[block], *end = view->spans + view->first_spans[block + 1];
    for (; span < end; span++) {
        if (span->blank) {
            for (int i = 0; i < span->length; i++)
                out->floats[span->place + i] = view->fill[pixel];
            continue;
        }
        sb_decoded *corners[4];
        bool narrow = true;
        SB_UNROLL
        for (int i = 0; i < 4; i++) {
            corners[i] = neighbour(&known, row + span->offsets[i / 2][0], column + span->offsets[i % 2][1]);
            narrow &= corners[i]->narrow; /* NOLINT(clang-analyzer-core.uninitialized.Assign): no pixel is 2^32 - 1 */
        }
        if (narrow) {
            blend(span, corners, true, out->floats);
            continue;
        }
        for (int i = 0; i < 4; i++)
            widen(corners[i]);
        blend(span, corners, false, out->floats);
    }
    for (int i = end[-1].place + end[-1].length; i < SB_GROUP_VALUES; i++)
        out->floats[i] = 0;
    out->narrow = false;
}
