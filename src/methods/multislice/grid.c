#include "methods/multislice/grid.h"

#include <math.h>

#include "base/numbers.h"
#include "optics/detector_map.h"
#include "optics/optics.h"

/* A wave's window is as many probe widths across as the disk's radius has cells. This many hold a focused probe's
 * tails, and a defocused one needs room for what the specimen scatters out of its shadow. */
static const double LEAST_RADIUS_CELLS = 13, ROOM_PER_SHADOW = 1.5;
/* The likelihood's floor: a share of the mean pattern, and in the dark, of the disk's level and of an electron. */
static const double FLOOR_SHARE = 0.1, LEAST_FLOOR = 1e-3, FLOOR_ELECTRONS = 0.3;
/* The probe may grow this far beyond the nominal aperture: a few cells, and a share for a disk that is not round. */
static const double EDGE_CELLS = 1.5, EDGE_SHARE = 0.04;
/* A cell is left out if more than this share of its pixels were repaired. */
static const double MOST_BAD_SHARE = 0.125;

bool sb_direct_fit_serves(const sb_job *job)
{
    return job->direct.vouched && !(job->direct.fit.problems & ~SB_IMPRECISE);
}

static double longest_radius_px(const sb_optics *optics)
{
    return optics->semiangle_mrad / optics->detector_step_mrad * sb_stretch_longest(sb_stretch_of(optics));
}

int sb_wave_bin(const sb_optics *optics, double defocus_nm)
{
    const double radius_px = optics->semiangle_mrad / optics->detector_step_mrad;
    const double shadow = 2 * fabs(defocus_nm) * sb_depth_per_nm(optics);
    const int least = (int)ceil(longest_radius_px(optics) / (0.4 * SB_MOST_WAVE_SIDE));
    return SB_MAX(least, (int)(radius_px / fmax(LEAST_RADIUS_CELLS, ROOM_PER_SHADOW * shadow)));
}

int sb_wave_side(const sb_optics *optics, int bin, double reach)
{
    const double wanted = 2 * reach * longest_radius_px(optics) / bin;
#define ENOUGH(a, b)             \
    if (8 * (a) * (b) >= wanted) \
        return 8 * (a) * (b);
    SB_WAVE_SIDES(ENOUGH)
    return SB_MOST_WAVE_SIDE;
}

void sb_wave_grid_orient(sb_wave_grid *grid, const sb_optics *optics)
{
    const sb_probe probe = sb_probe_from(optics, (int[]){1, 1});
    grid->radius = probe.radius_px / (double)grid->bin;
    for (int i = 0; i < 4; i++)
        grid->to_scan[i / 2][i % 2] = (double)probe.to_scan[i / 2][i % 2] * grid->bin;
}

void sb_cell_frequency(const sb_wave_grid *grid, int cell, double u[2])
{
    const int row = cell / grid->side, column = cell % grid->side;
    for (int axis = 0; axis < 2; axis++)
        u[axis] =
            grid->to_scan[axis][0] * (row - grid->center[0]) + grid->to_scan[axis][1] * (column - grid->center[1]);
}

void sb_place_to_pixels(const sb_wave_grid *grid, const double place[2], double pixels[2])
{
    for (int i = 0; i < 2; i++)
        pixels[i] = grid->side * (grid->to_scan[0][i] * place[0] + grid->to_scan[1][i] * place[1]);
}

/* To the nearest whole pixel. */
static int gap_px(const sb_optics *optics, int axis)
{
    return optics->gap_px[axis] > 0 ? (int)lround(optics->gap_px[axis]) : 0;
}

size_t sb_box_pixel(const sb_job *job, const sb_wave_grid *grid, int row, int column, bool *missing)
{
    int at[2] = {grid->first_px[0] + row, grid->first_px[1] + column};
    *missing = false;
    for (int axis = 0; axis < 2; axis++) {
        const int gap = gap_px(&job->optics, axis), after = gap ? (int)job->optics.gap_after_px[axis] : at[axis];
        *missing |= at[axis] > after && at[axis] <= after + gap;
        at[axis] = SB_MIN(at[axis], SB_MAX(after, at[axis] - gap));
    }
    return (size_t)at[0] * job->scan->reader->info.detector[1] + at[1];
}

/* Centres the grid on the disk, and finds the cells that the detector covers wherever the pattern drifts. */
static void place_box(const sb_job *job, sb_wave_grid *grid)
{
    const sb_detector *measured = &job->measured;
    const int *detector = job->scan->reader->info.detector, bin = grid->bin;
    const int rim_px = measured->drift_removed ? (int)ceil(sb_plane_reach_px(&measured->drift.plane)) : 0;
    for (int axis = 0; axis < 2; axis++) {
        const int gap = gap_px(&job->optics, axis);
        const double center_px = sb_open_gap_px(job->optics.center_px[axis], job->optics.gap_after_px[axis], gap);
        const int corner_px = (int)lround(center_px - (bin - 1) / 2.0) - grid->side / 2 * bin;
        const int first = SB_MAX(0, (int)ceil((double)(rim_px - corner_px) / bin));
        const int end = SB_MIN(grid->side, (int)floor((double)(detector[axis] + gap - rim_px - corner_px) / bin));
        grid->binning.first[axis] = first;
        grid->binning.cells[axis] = SB_MAX(0, end - first);
        grid->first_px[axis] = corner_px + first * bin;
        grid->center[axis] = (center_px - corner_px - (bin - 1) / 2.0) / bin;
    }
}

/* A point spread blurs the noise too, whose correlations are then the spread's own, with twice its variance. A cell
 * also sums over its area. The result is a sampled Gaussian of the whole variance. */
static void find_spread(const sb_noise *noise, sb_wave_grid *grid)
{
    double sum = 1, moment = 0;
    for (int lag = 1; lag <= SB_NOISE_REACH_PX; lag++) {
        const double both_sides = noise->correlation[0][lag - 1] + noise->correlation[1][lag - 1];
        sum += both_sides;
        moment += both_sides * lag * lag;
    }
    const double variance = moment / sum / 2 / (grid->bin * grid->bin) + 1.0 / 12;
    double low = 0, high = 1, next = 0;
    for (int i = 0; i < 30; i++) {
        next = (low + high) / 2;
        const double far = pow(next, 4);
        *((2 * next + 8 * far) / (1 + 2 * next + 2 * far) < variance ? &low : &high) = next;
    }
    for (int i = 0; i <= SB_SPREAD_REACH; i++)
        grid->spread[i] = (float)(pow(next, i * i) / (1 + 2 * next + 2 * pow(next, 4)));
}

/* Fills the mean pattern, unscaled, and the weights. */
static void bin_mean(const sb_job *job, sb_wave_grid *grid)
{
    const sb_binning *b = &grid->binning;
    const int bin = grid->bin;
    for (int row = 0; row < b->cells[0]; row++)
        for (int column = 0; column < b->cells[1]; column++) {
            double sum = 0, bad = 0;
            bool hole = false;
            for (int i = 0; i < bin * bin; i++) {
                bool missing = false;
                const size_t pixel = sb_box_pixel(job, grid, row * bin + i / bin, column * bin + i % bin, &missing);
                sum += job->measured.pattern[pixel];
                bad += job->scan->bad[pixel] != SB_PIXEL_GOOD;
                hole |= missing || job->measured.holes[pixel] != SB_HOLE_NONE;
            }
            const int at[2] = {b->first[0] + row, b->first[1] + column}, cell = at[0] * grid->side + at[1];
            const bool rim =
                SB_MIN(at[0], at[1]) < 1 || SB_MAX(at[0], at[1]) > grid->side - 2; /* the blur is cut there */
            grid->mean[cell] = isfinite(sum) ? (float)fmax(0, sum - b->pedestal) : 0;
            grid->cells[cell] = isfinite(sum) && !rim && !hole && bad <= MOST_BAD_SHARE * bin * bin;
            grid->total += grid->mean[cell];
        }
}

/* The probe's power is the mean pattern's sum, so what the disk lacks is made up with the level of the rest. */
static void fill_disk(sb_wave_grid *grid)
{
    double sum = 0, count = 0;
    for (int filling = 0; filling < 2; filling++)
        for (int cell = 0; cell < grid->side * grid->side; cell++) {
            double u[2];
            sb_cell_frequency(grid, cell, u);
            if (hypot(u[0], u[1]) >= 1)
                continue;
            if (!filling && grid->cells[cell] > 0) {
                sum += grid->mean[cell];
                count++;
            } else if (filling && grid->cells[cell] == 0 && count > 0) {
                grid->total += sum / count - grid->mean[cell];
                grid->mean[cell] = (float)(sum / count);
            }
        }
}

static sb_status scale_counts(const sb_noise *noise, sb_wave_grid *grid, sb_error *err)
{
    const int cells = grid->side * grid->side;
    if (!(grid->total > 0))
        return sb_fail(err, SB_BAD_INPUT, "the patterns hold no counts round the disk's centre; check the calibration");
    const double scale = SB_PI * grid->radius * grid->radius / grid->total;
    double level = 0, inside = 0;
    for (int cell = 0; cell < cells; cell++) {
        double u[2];
        sb_cell_frequency(grid, cell, u);
        grid->mean[cell] *= (float)scale;
        const bool bright = grid->cells[cell] > 0 && hypot(u[0], u[1]) < 0.9;
        level += bright ? grid->mean[cell] : 0;
        inside += bright;
    }
    grid->binning.scale = (float)scale;
    grid->total *= scale;
    grid->electron =
        noise->variance * sb_noise_excess(noise, 1) * pow(scale * grid->bin, 2) * inside / fmax(level, 1e-9);
    const double variance_per_count = grid->electron / sb_noise_excess(noise, grid->bin);
    for (int cell = 0; cell < cells; cell++) {
        grid->cells[cells + cell] =
            (float)(FLOOR_SHARE * grid->mean[cell] + LEAST_FLOOR + FLOOR_ELECTRONS * grid->electron);
        grid->noise_error += grid->cells[cell] * variance_per_count *
                             (grid->mean[cell] + fmax(0, scale * grid->binning.pedestal)) / grid->cells[cells + cell];
    }
    return SB_OK;
}

/* Ice, thermal motion and plasmons scatter alike from every position, in the shape of the mean dark field. Without a
 * background the slices would have to fake that, with speckle. Within the probe's reach, the probe takes it up. */
static void find_background(sb_wave_grid *grid)
{
    const int cells = grid->side * grid->side;
    grid->first_background = grid->weak ? 0.5 : 0;
    grid->probe_reach = 1 + EDGE_SHARE + EDGE_CELLS / grid->radius;
    for (int cell = 0; cell < cells; cell++) {
        double u[2];
        sb_cell_frequency(grid, cell, u);
        grid->cells[2 * cells + cell] =
            grid->mean[cell] * (float)fmax(0, fmin(1, (hypot(u[0], u[1]) - grid->probe_reach) * grid->radius + 1));
        grid->dark_total += grid->cells[2 * cells + cell];
    }
}

sb_status sb_wave_grid_make(sb_scope *scope, const sb_job *job, const sb_optics *optics, int side, int bin,
                            sb_wave_grid *grid, sb_error *err)
{
    const sb_noise *noise = &job->measured.noise;
    *grid = (sb_wave_grid){.side = side,
                           .bin = bin,
                           .weak = sb_direct_fit_serves(job),
                           .binning = {.side = side, .bin = bin, .pedestal = (float)(noise->pedestal * bin * bin)}};
    sb_wave_grid_orient(grid, optics);
    const double across = 2 * longest_radius_px(optics) / bin;
    if (across + 4 > side)
        return sb_fail(err, SB_BAD_OPTION,
                       "a grid of %d cells cannot hold a disk %.0f cells across; raise --grid or --detector-bin", side,
                       across);
    SB_NEW_IN(grid->mean, scope, (size_t)side * side, "the mean pattern", err);
    SB_NEW_IN(grid->cells, scope, 3 * (size_t)side * side, "the detector's weights", err);
    place_box(job, grid);
    find_spread(noise, grid);
    bin_mean(job, grid);
    fill_disk(grid);
    SB_TRY(scale_counts(noise, grid, err));
    find_background(grid);
    return SB_OK;
}
