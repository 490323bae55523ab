#include "detector/descan.h"

#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"

/* Means over this many tiles a side hold the long-range moves, and little of the atoms' or the noise's. */
enum { TILES = 8 };

double sb_scan_place(double index, int size)
{
    return size > 1 ? index / (size - 1) - 0.5 : 0;
}

double sb_plane_at(const sb_plane *plane, const double place[2], int axis)
{
    return plane->middle_px[axis] + place[0] * plane->along_px[0][axis] + place[1] * plane->along_px[1][axis];
}

double sb_plane_reach_px(const sb_plane *plane)
{
    const double *a = plane->along_px[0], *b = plane->along_px[1];
    return fmax(hypot(a[0] + b[0], a[1] + b[1]), hypot(a[0] - b[0], a[1] - b[1])) / 2;
}

sb_plane sb_plane_fit(const sb_sighting *sightings, size_t count)
{
    sb_plane plane;
    for (int axis = 0; axis < 2; axis++) {
        sb_regression regression = {.terms = 3};
        for (const sb_sighting *s = sightings; s < sightings + count; s++)
            sb_regression_add(&regression, (double[]){1, s->place[0], s->place[1]}, s->at_px[axis], 1);
        double solution[3];
        sb_regression_solve(regression, solution);
        plane.middle_px[axis] = solution[0];
        plane.along_px[0][axis] = solution[1];
        plane.along_px[1][axis] = solution[2];
    }
    return plane;
}

double sb_plane_miss_px(const sb_plane *plane, const sb_sighting *sighting)
{
    return hypot(sighting->at_px[0] - sb_plane_at(plane, sighting->place, 0),
                 sighting->at_px[1] - sb_plane_at(plane, sighting->place, 1));
}

sb_footprint sb_circle(const double center_px[2], double radius_px)
{
    return (sb_footprint){{.middle_px = {center_px[0], center_px[1]}}, radius_px};
}

/* Walks the circle toward the pixel, along one scan axis at a time. */
static bool covers(const sb_footprint *footprint, double reach_px, int row, int column)
{
    double gap[2] = {row - footprint->path.middle_px[0], column - footprint->path.middle_px[1]}, place[2] = {0, 0};
    for (int turn = 0; turn < 16; turn++) {
        const double distance_px = sqrt(gap[0] * gap[0] + gap[1] * gap[1]);
        if (distance_px <= footprint->radius_px || distance_px > footprint->radius_px + reach_px)
            return distance_px <= footprint->radius_px;
        const double *along = footprint->path.along_px[turn % 2];
        const double wanted =
            (gap[0] * along[0] + gap[1] * along[1]) / (along[0] * along[0] + along[1] * along[1] + 1e-12);
        const double move = fmin(0.5, fmax(-0.5, place[turn % 2] + wanted)) - place[turn % 2];
        place[turn % 2] += move;
        gap[0] -= move * along[0];
        gap[1] -= move * along[1];
    }
    return false;
}

void sb_footprint_mark(const sb_footprint *footprint, const int size[2], uint8_t *mask)
{
    const double reach_px = sb_plane_reach_px(&footprint->path);
    for (int row = 0; row < size[0] && footprint->radius_px > 0; row++)
        for (int column = 0; column < size[1]; column++)
            *mask++ |= covers(footprint, reach_px, row, column);
}

/* The pattern's slope along an axis, and 0 beside an unusable pixel. */
static double slope(const sb_pattern *pattern, const int at[2], int axis)
{
    const ptrdiff_t stride = axis ? 1 : pattern->size[1];
    const double *here = pattern->values + (size_t)at[0] * pattern->size[1] + at[1];
    const double rise = here[at[axis] + 1 < pattern->size[axis] ? stride : 0] - here[at[axis] > 0 ? -stride : 0];
    return isnan(rise) ? 0 : rise / 2;
}

/* The inverse of how the centre of mass responds to a small shift of the pattern. */
static void mass_gain(const sb_pattern *mean, const uint8_t *window, double gain[2][2])
{
    double total = 0, moment[2] = {0, 0}, total_slope[2] = {0, 0}, moment_slope[2][2] = {{0, 0}, {0, 0}};
    for (size_t pixel = 0; pixel < sb_area(mean->size); pixel++) {
        if (!window[pixel] || isnan(mean->values[pixel]))
            continue;
        const int at[2] = {(int)(pixel / (size_t)mean->size[1]), (int)(pixel % (size_t)mean->size[1])};
        total += mean->values[pixel];
        for (int axis = 0; axis < 2; axis++) {
            const double change = -slope(mean, at, axis);
            moment[axis] += at[axis] * mean->values[pixel];
            total_slope[axis] += change;
            moment_slope[0][axis] += at[0] * change;
            moment_slope[1][axis] += at[1] * change;
        }
    }
    double response[2][2];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++)
            response[i][j] = (moment_slope[i][j] - moment[i] / total * total_slope[j]) / total;
    const double determinant = response[0][0] * response[1][1] - response[0][1] * response[1][0];
    for (int i = 0; i < 2; i++)
        for (int j = 0; j < 2; j++) /* a pattern that barely responds has no edge to go by */
            gain[i][j] = determinant > 1e-3 ? (i == j ? response[!i][!j] : -response[i][j]) / determinant : i == j;
}

void sb_drift_from_mass(const sb_pattern *mean, const uint8_t *window, sb_drift_fit *fit)
{
    double gain[2][2];
    mass_gain(mean, window, gain);
    const sb_plane mass = fit->plane;
    for (int i = 0; i < 2; i++)
        for (int axis = 0; axis < 2; axis++)
            fit->plane.along_px[i][axis] = gain[axis][0] * mass.along_px[i][0] + gain[axis][1] * mass.along_px[i][1];
    fit->error_px *= fmax(hypot(gain[0][0], gain[0][1]), hypot(gain[1][0], gain[1][1]));
}

typedef struct {
    sb_sighting mean;
    double count, variance_px2; /* of the mean, were the positions independent */
} tile;

static tile average_tile(double *const maps_px[2], const int scan[2], size_t down, size_t across)
{
    const size_t rows = (size_t)scan[0], columns = (size_t)scan[1];
    double count = 0, index[2] = {0, 0}, sum[2] = {0, 0}, squares = 0;
    for (size_t row = down * rows / TILES; row < (down + 1) * rows / TILES; row++)
        for (size_t column = across * columns / TILES; column < (across + 1) * columns / TILES; column++) {
            const double a = maps_px[0][row * columns + column], b = maps_px[1][row * columns + column];
            if (isnan(a))
                continue;
            count++;
            index[0] += (double)row;
            index[1] += (double)column;
            sum[0] += a;
            sum[1] += b;
            squares += a * a + b * b;
        }
    tile t = {.count = count};
    for (int axis = 0; axis < 2 && count > 0; axis++) {
        t.mean.place[axis] = sb_scan_place(index[axis] / count, scan[axis]);
        t.mean.at_px[axis] = sum[axis] / count;
    }
    if (count > 1)
        t.variance_px2 = (squares - (sum[0] * sum[0] + sum[1] * sum[1]) / count) / (count * (count - 1));
    return t;
}

/* The median of the slopes between neighbouring tiles, where that is clearly not the fitted slope. */
static double usual_slope_px(const tile *tiles, int scan_axis, int axis, double fitted_px)
{
    double slopes_px[TILES * TILES];
    size_t count = 0;
    for (int at = 0; at < TILES * TILES; at++) {
        if ((scan_axis ? at % TILES : at / TILES) == 0)
            continue;
        const tile *here = &tiles[at], *before = here - (scan_axis ? 1 : TILES);
        if (here->count > 0 && before->count > 0)
            slopes_px[count++] = (here->mean.at_px[axis] - before->mean.at_px[axis]) /
                                 (here->mean.place[scan_axis] - before->mean.place[scan_axis]);
    }
    const double median_px = sb_quantile(slopes_px, count, 0.5);
    for (size_t at = 0; at < count; at++)
        slopes_px[at] = fabs(slopes_px[at] - median_px);
    const double spread_px = 2 * sb_quantile(slopes_px, count, 0.5);
    return fabs(median_px - fitted_px) > 5 * spread_px / sqrt((double)count) ? median_px : fitted_px;
}

sb_drift_fit sb_drift_fit_maps(double *const maps_px[2], const int scan[2])
{
    tile tiles[TILES * TILES];
    sb_sighting sightings[TILES * TILES];
    size_t count = 0;
    double noise_px2 = 0, short_range_px2 = 0, misses_px2 = 0;
    for (size_t at = 0; at < SB_COUNT(tiles); at++) {
        tiles[at] = average_tile(maps_px, scan, at / TILES, at % TILES);
        noise_px2 += tiles[at].variance_px2;
        short_range_px2 += tiles[at].variance_px2 * tiles[at].count;
        if (tiles[at].count > 0)
            sightings[count++] = tiles[at].mean;
    }
    sb_drift_fit fit = {.plane = sb_plane_fit(sightings, count), .error_px = INFINITY, .planar = true};
    if (count < 6)
        return fit;
    for (size_t at = 0; at < count; at++)
        misses_px2 += pow(sb_plane_miss_px(&fit.plane, &sightings[at]), 2);
    fit.uneven_px = sqrt(fmax(0, misses_px2 - 2 * noise_px2) / (double)count);
    fit.error_px = sqrt(3 * misses_px2) / (double)count + 0.6 * fit.uneven_px; /* part of a wander looks planar */
    fit.wanders = misses_px2 > 0.5 * short_range_px2;
    fit.planar = fit.uneven_px < 0.12 * sb_plane_reach_px(&fit.plane);
    for (int i = 0; i < 4 && !fit.planar; i++)
        fit.plane.along_px[i / 2][i % 2] = usual_slope_px(tiles, i / 2, i % 2, fit.plane.along_px[i / 2][i % 2]);
    return fit;
}
