/* How the CPU lays out spectra and sums. The half axis (math/grid.h) is the rows, cut into strips of SB_LANES; within a
 * strip each column is a line, one sb_c. */
#pragma once
#include <stdlib.h>

#include "base/numbers.h"
#include "base/vector.h"
#include "device/image_steps.h"
#include "math/grid.h"
#include "math/transfer.h"

SB_FN size_t sb_strip_count(const int scan[2])
{
    return sb_div_up((size_t)scan[0] / 2 + 1, SB_LANES);
}

SB_FN size_t sb_plane_count(const int scan[2])
{
    return sb_strip_count(scan) * (size_t)scan[1];
}

SB_FN sb_c *sb_spectra_strip(const sb_spectra *spectra, size_t plane, size_t strip)
{
    return (sb_c *)spectra->planes.handle + plane * sb_plane_count(spectra->scan) + strip * (size_t)spectra->scan[1];
}

/* The line of a plane that holds a frequency or, if its row is negative, its mirror image. */
SB_FN size_t sb_line_of(sb_frequency q, int columns)
{
    const int column = q.row < 0 ? -q.column : q.column;
    return (size_t)abs(q.row) / SB_LANES * (size_t)columns + (size_t)(column < 0 ? column + columns : column);
}

/* Some frequencies of a whole plane, as interleaved complex numbers. */
SB_FN void sb_pick(const sb_c *plane, int columns, const sb_frequency *frequencies, size_t count, float *g)
{
    for (size_t i = 0; i < count; i++) {
        const sb_frequency q = frequencies[i];
        const int sign = q.row < 0 ? -1 : 1;
        const size_t row = (size_t)abs(q.row);
        const sb_c *line = plane + sb_line_of(q, columns);
        g[2 * i] = line->re[row % SB_LANES];
        g[2 * i + 1] = (float)sign * line->im[row % SB_LANES];
    }
}

SB_FN float *sb_picked_plane(const sb_spectra *spectra, size_t plane)
{
    return (float *)spectra->planes.handle + 2 * plane * spectra->picks.count;
}

/* Of sb_c, in one channel. */
SB_FN size_t sb_channel_count(const sb_sums *sums)
{
    return (size_t)(sums->upsample * sums->upsample) * sb_strip_count(sums->scan) * ((size_t)sums->scan[1] + 1);
}

SB_FN sb_c *sb_sums_strip(const sb_sums *sums, int channel, size_t strip, int row_alias, int column_alias)
{
    const size_t plane = (size_t)row_alias * (size_t)sums->upsample + (size_t)column_alias;
    return (sb_c *)sums->values.handle + (size_t)channel * sb_channel_count(sums) +
           (plane * sb_strip_count(sums->scan) + strip) * ((size_t)sums->scan[1] + 1);
}

/* A strip's row frequencies, in aperture radii, and their range. Lanes past the last row repeat it. */
typedef struct {
    sb_f q;
    float middle, half_width;
} sb_strip_rows;

SB_FN sb_strip_rows sb_strip_rows_of(const sb_sums *sums, const sb_probe *probe, size_t strip, int alias)
{
    sb_strip_rows rows;
    float low = 0, high = 0;
    for (int lane = 0; lane < SB_LANES; lane++) {
        const int row = SB_MIN((int)strip * SB_LANES + lane, sums->scan[0] / 2);
        const float q = (float)sb_alias_frequency(row, alias, sums->scan[0], sums->upsample) * probe->frequency_step[0];
        rows.q[lane] = q;
        low = lane ? SB_MIN(low, q) : q;
        high = lane ? SB_MAX(high, q) : q;
    }
    rows.middle = (low + high) / 2;
    rows.half_width = (high - low) / 2;
    return rows;
}

/* How far a row frequency is from the nearest of the strip's. */
SB_FN float sb_strip_distance(const sb_strip_rows *rows, float q)
{
    return SB_MAX(__builtin_fabsf(q - rows->middle) - rows->half_width, 0);
}

/* An sb_ray of one pixel. */
typedef struct {
    float row, column, u2, aperture, lens_turns;
} sb_pixel_ray;

SB_FN sb_ray sb_splat_ray(sb_pixel_ray u)
{
    return (sb_ray){sb_splat(u.row), sb_splat(u.column), sb_splat(u.u2), sb_splat(u.aperture), sb_splat(u.lens_turns)};
}

static inline void sb_pixel_rays(const sb_probe *probe, const sb_offset *offsets, size_t count, sb_pixel_ray *rays)
{
    for (size_t first = 0; first < count; first += SB_LANES) {
        sb_f row_px = {0}, column_px = {0};
        const size_t lanes = SB_MIN(SB_LANES, count - first);
        for (size_t lane = 0; lane < lanes; lane++) {
            row_px[lane] = offsets[first + lane].row_px;
            column_px[lane] = offsets[first + lane].column_px;
        }
        const sb_ray u = sb_ray_at(probe, SB_MAX_DEGREE, row_px, column_px);
        for (size_t lane = 0; lane < lanes; lane++)
            rays[first + lane] =
                (sb_pixel_ray){u.row[lane], u.column[lane], u.u2[lane], u.aperture[lane], u.lens_turns[lane]};
    }
}

/* Where the aperture ends, in its own radii. */
SB_FN float sb_aperture_reach(const sb_probe *probe)
{
    return 1 + 0.5F / probe->radius_px;
}
