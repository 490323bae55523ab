/* Finds counts that ran past a counter's or a type's range and started again from its bottom. A pixel near that limit
 * jumps by nearly the whole range from one frame to the next, and hardly ever by half of it, which no specimen does. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/values.h"
#include "detector/survey.h"

enum { RUNS = 12, RUN_FRAMES = 16, LEAST_PIXELS = 4, LEAST_JUMPS = 4 };
/* In a smaller range, shot noise alone jumps by half of it. */
static const double LEAST_RANGE = 32;
static const double WHOLE_JUMP_SHARE = 0.75, HALF_JUMP_SHARES[2] = {0.375, 0.625};

typedef struct {
    size_t pixel;
    int whole_jumps, half_jumps;
} suspect;

typedef struct {
    double lowest, highest, range;
    suspect *suspects; /* the pixels that span most of the range */
    size_t count;
} evidence;

/* As a signed share of the range. Markers read as zero, and a detector that gives each electron one value jumps between
 * the extremes, so those count as none. */
static double jump_share(const evidence *e, double from, double to)
{
    const bool counts = from != 0 && to != 0 && fmin(from, to) > e->lowest && fmax(from, to) < e->highest;
    return counts && to - from == rint(to - from) ? (to - from) / e->range : 0;
}

static void add_jumps(const double *before, const double *after, const evidence *e)
{
    double sum = 0, moved = 0;
    for (const suspect *s = e->suspects; s < e->suspects + e->count; s++) {
        const double share = jump_share(e, before[s->pixel], after[s->pixel]);
        sum += share;
        moved += share != 0;
    }
    if (fabs(sum) > moved / 2) /* a dark frame takes all its pixels the same way */
        return;
    for (suspect *s = e->suspects; s < e->suspects + e->count; s++) {
        const double share = fabs(jump_share(e, before[s->pixel], after[s->pixel]));
        s->whole_jumps += share > WHOLE_JUMP_SHARE;
        s->half_jumps += share > HALF_JUMP_SHARES[0] && share < HALF_JUMP_SHARES[1];
    }
}

static sb_status count_jumps(sb_scope *scope, sb_frames *frames, const evidence *e, sb_error *err)
{
    const size_t pixels = sb_area(frames->size), length = SB_MIN(RUN_FRAMES, frames->count);
    const size_t runs = SB_MIN(RUNS, frames->count / length);
    uint8_t *frame = NULL;
    double *values = NULL;
    SB_NEW_IN(frame, scope, SB_MAX(sb_frame_bytes(frames), frames->read_room_bytes), "a sample of frames", err);
    SB_NEW_IN(values, scope, 2 * pixels, "a sample of frames", err);
    for (size_t run = 0; run < runs; run++)
        for (size_t i = 0; i < length; i++) {
            double *now = memset(values + i % 2 * pixels, 0, pixels * sizeof *values);
            SB_TRY(frames->read(frames, run * frames->count / runs + i, 1, frame, err));
            sb_add_values(frame, frames->type, pixels, now);
            if (i > 0)
                add_jumps(values + (i + 1) % 2 * pixels, now, e);
        }
    return SB_OK;
}

static sb_status find_in(sb_scope *scope, sb_frames *frames, const sb_pixel_record *record, const uint8_t *bad,
                         double *range, sb_error *err)
{
    const size_t pixels = sb_area(frames->size);
    evidence e = {.lowest = INFINITY, .highest = -INFINITY};
    for (size_t at = 0; at < pixels; at++)
        if (!bad[at]) {
            e.lowest = SB_MIN(e.lowest, record->lowest[at]);
            e.highest = SB_MAX(e.highest, record->highest[at]);
        }
    if (!(e.highest - e.lowest > WHOLE_JUMP_SHARE * LEAST_RANGE))
        return SB_OK;
    e.range = exp2(ceil(log2(e.highest - e.lowest + 1)));
    SB_NEW_IN(e.suspects, scope, pixels, "the list of pixels", err);
    for (size_t at = 0; at < pixels; at++)
        if (!bad[at] && record->highest[at] - record->lowest[at] > WHOLE_JUMP_SHARE * e.range)
            e.suspects[e.count++].pixel = at;
    if (e.count >= LEAST_PIXELS)
        SB_TRY(count_jumps(scope, frames, &e, err));
    size_t wrapping = 0;
    for (const suspect *s = e.suspects; s < e.suspects + e.count; s++)
        wrapping += s->whole_jumps >= LEAST_JUMPS + 2 * s->half_jumps;
    *range = wrapping >= LEAST_PIXELS ? e.range : 0;
    return SB_OK;
}

sb_status sb_find_wrapping(sb_host *host, sb_frames *frames, const sb_pixel_record *record, const uint8_t *bad,
                           sb_survey *survey, sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, find_in(&scope, frames, record, bad, &survey->wraps_at, err));
}
