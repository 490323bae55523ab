#include "detector/holes.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

/* Shares of the disk's height. A shadow is darker than the first at its heart, and rises to the last within a few
 * widths of the disk's edge; the dark bands of a thick crystal rise more slowly. */
static const double UMBRA_SHARE = 0.3, SHADE_SHARE = 0.5, LIT_SHARE = 0.85, RISE_EDGES = 1.5;
/* The electrons that must be missing from a square of nine pixels. */
static const double SURE_ELECTRONS = 100;
enum { BORDER_PX = 2, PENDING = 255 };

static bool is_on(const int size[2], int row, int column)
{
    return row >= 0 && column >= 0 && row < size[0] && column < size[1];
}

/* Among a pixel and its eight neighbours: those of one kind, or for 0 of any. */
static int count_around(const uint8_t *mask, const int size[2], int row, int column, uint8_t kind)
{
    int count = 0;
    for (int r = SB_MAX(0, row - 1); r <= SB_MIN(size[0] - 1, row + 1); r++)
        for (int c = SB_MAX(0, column - 1); c <= SB_MIN(size[1] - 1, column + 1); c++)
            count += kind ? mask[(size_t)r * size[1] + c] == kind : mask[(size_t)r * size[1] + c] != 0;
    return count;
}

void sb_mark_clusters(const uint8_t *bad, const int size[2], uint8_t *holes)
{
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++) {
            if (!bad[(size_t)row * size[1] + column] || count_around(bad, size, row, column, 0) < 3)
                continue;
            for (int near = 0; near < 9; near++) {
                const int r = row + near / 3 - 1, c = column + near % 3 - 1;
                if (is_on(size, r, c) && bad[(size_t)r * size[1] + c])
                    holes[(size_t)r * size[1] + c] = SB_HOLE_BAD_PIXELS;
            }
        }
}

typedef struct {
    const sb_pattern *mean;
    const sb_disk *disk;
    sb_matrix2 rounding;
    double inner_px; /* within this radius the disk has its full height */
    int first[2], end[2];
    uint8_t *holes;
} search;

/* Of the disk's height. NaN for a bad pixel. */
static double share_at(const search *s, int row, int column)
{
    if (!is_on(s->mean->size, row, column))
        return NAN;
    const double floor_level = fmin(s->disk->outside, s->disk->inside);
    return (s->mean->values[(size_t)row * s->mean->size[1] + column] - floor_level) / (s->disk->inside - floor_level);
}

static bool is_inner(const search *s, int row, int column)
{
    double offset_px[2] = {row - s->disk->center_px[0], column - s->disk->center_px[1]};
    sb_transform(&s->rounding, offset_px);
    return offset_px[0] * offset_px[0] + offset_px[1] * offset_px[1] < s->inner_px * s->inner_px;
}

/* A dark place with full light close by, or one beside the dead pixels that a stop's heart is taken for. */
static bool starts_shadow(const search *s, int row, int column)
{
    if (!(share_at(s, row, column) < UMBRA_SHARE) || !is_inner(s, row, column))
        return false;
    int dark = 0;
    for (int near = 0; near < 9; near++)
        dark += !(share_at(s, row + near / 3 - 1, column + near % 3 - 1) >= UMBRA_SHARE);
    const int reach = (int)ceil(RISE_EDGES * s->disk->edge_px);
    bool lit = false;
    for (int near = 0; near < 9; near++)
        lit |= share_at(s, row + (near / 3 - 1) * reach, column + (near % 3 - 1) * reach) > LIT_SHARE;
    return dark >= 3 && lit;
}

/* Adds the pixels that touch a shadow and are darker than `share`. False if there are none. */
static bool grow(const search *s, double share, bool inner_only)
{
    const int *size = s->mean->size;
    bool grown = false;
    for (int row = s->first[0]; row < s->end[0]; row++)
        for (int column = s->first[1]; column < s->end[1]; column++) {
            uint8_t *hole = &s->holes[(size_t)row * size[1] + column];
            if (*hole != SB_HOLE_SHADOW && share_at(s, row, column) < share &&
                (!inner_only || is_inner(s, row, column)) &&
                count_around(s->holes, size, row, column, SB_HOLE_SHADOW)) {
                *hole = PENDING;
                grown = true;
            }
        }
    for (size_t at = 0; grown && at < sb_area(size); at++)
        s->holes[at] = s->holes[at] == PENDING ? SB_HOLE_SHADOW : s->holes[at];
    return grown;
}

void sb_mark_shadows(const sb_pattern *mean, const sb_disk *disk, double drift_px, double electron, uint8_t *holes)
{
    if (9 * (disk->inside - disk->outside) < SURE_ELECTRONS * electron)
        return;
    search s = {.mean = mean,
                .disk = disk,
                .rounding = sb_stretch_matrix(disk->stretch, -1),
                .inner_px = disk->radius_px - (disk->edge_px + drift_px) * sb_stretch_longest(disk->stretch),
                .holes = holes};
    const double reach_px = sb_disk_longest_px(disk) + drift_px + BORDER_PX;
    for (int axis = 0; axis < 2; axis++) {
        s.first[axis] = (int)fmax(0, disk->center_px[axis] - reach_px);
        s.end[axis] = (int)fmin(mean->size[axis], disk->center_px[axis] + reach_px + 1);
    }
    bool found = false;
    for (int row = s.first[0]; row < s.end[0] && s.inner_px > 0; row++)
        for (int column = s.first[1]; column < s.end[1]; column++)
            if (starts_shadow(&s, row, column)) {
                holes[(size_t)row * mean->size[1] + column] = SB_HOLE_SHADOW;
                found = true;
            }
    for (bool grown = found; grown;)
        grown = grow(&s, SHADE_SHARE, true);
    for (int ring = 0; found && ring < BORDER_PX; ring++)
        grow(&s, LIT_SHARE, false);
}

void sb_mark_passing(const sb_plane *drift, const int size[2], uint8_t *holes)
{
    const int places = 2 + (int)(4 * sb_plane_reach_px(drift));
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++) {
            const uint8_t kind = holes[(size_t)row * size[1] + column];
            for (int i = 0; kind && kind != SB_HOLE_PASSED && i < places * places; i++) {
                const double place[2] = {sb_scan_place(div(i, places).quot, places), sb_scan_place(i % places, places)};
                const int r = row - (int)lrint(sb_plane_at(drift, place, 0) - drift->middle_px[0]);
                const int c = column - (int)lrint(sb_plane_at(drift, place, 1) - drift->middle_px[1]);
                if (is_on(size, r, c) && !holes[(size_t)r * size[1] + c])
                    holes[(size_t)r * size[1] + c] = SB_HOLE_PASSED;
            }
        }
}
