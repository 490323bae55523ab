/* Fits an ellipse to where the pattern steps down, sector by sector. */
#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"
#include "detector/disk.h"

enum { SECTORS = 96, LEAST_SECTORS = 8, ROUNDS = 7 };
/* A profile runs outward across the edge: LEVEL_SAMPLES of the inside, EDGE_SAMPLES, then as many of the outside. */
enum { LEVEL_SAMPLES = 4, EDGE_SAMPLES = 16, SAMPLES = EDGE_SAMPLES + 2 * LEVEL_SAMPLES };

/* A hard aperture on pixels has its step at the radius. A wave whose amplitude falls over one pixel, as in the
 * transfer function and in simulators, has it 1/6 pixel further in. The two look alike, so the radius splits the
 * difference. */
static const double SOFT_EDGE_PX = 1.0 / 12;
/* Part of an outline cannot tell an ellipse from a shifted circle. */
static const double WHOLE_SHARE = 0.55;

typedef struct {
    double azimuth_rad, inside, outside;
    double offset_px, width_px; /* of the step, from the ellipse */
} sector;

double sb_disk_longest_px(const sb_disk *disk)
{
    return disk->radius_px * sb_stretch_longest(disk->stretch);
}

double sb_disk_shortest_px(const sb_disk *disk)
{
    return disk->radius_px / sb_stretch_longest(disk->stretch);
}

/* Blur draws a curved edge inward, by its variance over the diameter. */
double sb_disk_edge_bias_px(const sb_disk *disk)
{
    return SOFT_EDGE_PX + disk->edge_px * disk->edge_px / (4 * SB_PI * disk->radius_px);
}

double sb_pattern_at(const sb_pattern *pattern, double row, double column)
{
    if (!(row >= 0 && column >= 0 && row < pattern->size[0] - 1 && column < pattern->size[1] - 1))
        return NAN;
    const int top = (int)row, left = (int)column;
    const double *upper = pattern->values + (size_t)top * pattern->size[1] + left, *lower = upper + pattern->size[1];
    const double down = row - top, across = column - left;
    return (1 - down) * (upper[0] + across * (upper[1] - upper[0])) +
           down * (lower[0] + across * (lower[1] - lower[0]));
}

/* Adds one ray to the profile, unless it meets an unusable pixel. */
static bool add_ray(const sb_pattern *pattern, const sb_disk *disk, double azimuth_rad, double pitch_px,
                    double profile[SAMPLES])
{
    const sb_matrix2 oval = sb_stretch_matrix(disk->stretch, 1);
    double ray[SAMPLES], way[2] = {cos(azimuth_rad), sin(azimuth_rad)};
    sb_transform(&oval, way);
    for (int i = 0; i < SAMPLES; i++) {
        const double r = disk->radius_px + (i - (SAMPLES - 1) / 2.0) * pitch_px;
        if (isnan(ray[i] = sb_pattern_at(pattern, disk->center_px[0] + r * way[0], disk->center_px[1] + r * way[1])))
            return false;
    }
    for (int i = 0; i < SAMPLES; i++)
        profile[i] += ray[i];
    return true;
}

static double level(const double *samples)
{
    double sum = 0;
    for (int i = 0; i < LEVEL_SAMPLES; i++)
        sum += samples[i];
    return sum / LEVEL_SAMPLES;
}

/* Where the step down starts, and its height over the inside's: later and higher if the disk has a bright rim. */
typedef struct {
    int sample;
    double height;
} crest;

static crest find_crest(const double profile[SAMPLES])
{
    const double outside = level(profile + SAMPLES - LEVEL_SAMPLES), step = level(profile) - outside;
    crest top = {LEVEL_SAMPLES - 1, 1};
    for (int i = LEVEL_SAMPLES; i < SAMPLES / 2 && step > 0; i++)
        if (profile[i] - outside > top.height * step)
            top = (crest){i, (profile[i] - outside) / step};
    return top;
}

/* The edge lies where a sharp step would enclose the same area, which no symmetric blur moves. */
static void read_profile(const double profile[SAMPLES], crest top, double pitch_px, sector *to)
{
    to->inside = level(profile);
    to->outside = level(profile + SAMPLES - LEVEL_SAMPLES);
    const double step = top.height * (to->inside - to->outside);
    double area = top.sample + 1, steepest = 0;
    for (int i = top.sample + 1; i < SAMPLES - LEVEL_SAMPLES; i++) {
        area += (profile[i] - to->outside) / step;
        steepest = fmax(steepest, (profile[i - 1] - profile[i + 1]) / 2);
    }
    to->offset_px = (area - SAMPLES / 2.0) * pitch_px;
    to->width_px = step / steepest * pitch_px;
}

/* Gives the sectors that show a step down, and in *seen how many could be looked at. */
static int read_sectors(const sb_pattern *pattern, const sb_disk *disk, double reach_px, sector *sectors, int *seen)
{
    const int rays = 1 + (int)(2 * SB_PI * disk->radius_px / SECTORS);
    const double pitch_px = 2 * reach_px / EDGE_SAMPLES;
    double steps[SECTORS], profiles[SECTORS][SAMPLES] = {{0}}, all[SAMPLES] = {0};
    *seen = 0;
    for (int at = 0; at < SECTORS; at++) {
        double azimuths_rad = 0, used = 0;
        for (int ray = 0; ray < rays; ray++) {
            const double azimuth_rad = 2 * SB_PI * (at + (ray + 0.5) / rays) / SECTORS;
            if (add_ray(pattern, disk, azimuth_rad, pitch_px, profiles[*seen])) {
                azimuths_rad += azimuth_rad;
                used++;
            }
        }
        for (int i = 0; i < SAMPLES && used > 0; i++)
            all[i] += profiles[*seen][i] /= used;
        if (used > 0)
            sectors[(*seen)++].azimuth_rad = azimuths_rad / used;
    }
    const crest top = find_crest(all);
    for (int at = 0; at < *seen; at++) {
        read_profile(profiles[at], top, pitch_px, &sectors[at]);
        steps[at] = sectors[at].inside - sectors[at].outside;
    }
    const double least_step = fmax(0, 0.25 * sb_quantile(steps, (size_t)*seen, 0.75));
    int count = 0;
    for (int at = 0; at < *seen; at++)
        if (sectors[at].inside - sectors[at].outside > least_step && fabs(sectors[at].offset_px) < reach_px &&
            isfinite(sectors[at].width_px))
            sectors[count++] = sectors[at];
    return count;
}

/* Moves the ellipse by the sectors' offsets, giving no weight to those far from the rest. Returns their scatter. */
static double move_ellipse(const sector *sectors, int count, sb_disk *disk)
{
    disk->whole = count > WHOLE_SHARE * SECTORS;
    const double roundness = disk->whole ? 0 : 0.02 * count;
    double change[5] = {0}, misses_px[SECTORS], sorted_px[SECTORS], basis[SECTORS][5], scatter_px = 0;
    for (int at = 0; at < count; at++) {
        const double c = cos(sectors[at].azimuth_rad), s = sin(sectors[at].azimuth_rad);
        const double terms[5] = {1, c, s, c * c - s * s, 2 * c * s};
        for (int term = 0; term < 5; term++)
            basis[at][term] = terms[term];
    }
    for (int round = 0; round < 4; round++) {
        for (int at = 0; at < count; at++) {
            misses_px[at] = sectors[at].offset_px;
            for (int term = 0; term < 5; term++)
                misses_px[at] -= change[term] * basis[at][term];
            sorted_px[at] = fabs(misses_px[at]);
        }
        scatter_px = 1.5 * sb_quantile(sorted_px, (size_t)count, 0.5);
        sb_regression regression = {.terms = 5};
        for (int at = 0; at < count; at++) {
            const double far = misses_px[at] / (4.7 * scatter_px + 0.1), near = fmax(0, 1 - far * far);
            sb_regression_add(&regression, basis[at], sectors[at].offset_px, near * near);
        }
        sb_regression_add(&regression, (double[]){0, 0, 0, 1, 0}, -disk->radius_px * disk->stretch.parts[0], roundness);
        sb_regression_add(&regression, (double[]){0, 0, 0, 0, 1}, -disk->radius_px * disk->stretch.parts[1], roundness);
        sb_regression_solve(regression, change);
    }
    const sb_matrix2 oval = sb_stretch_matrix(disk->stretch, 1);
    sb_transform(&oval, change + 1);
    for (int axis = 0; axis < 2; axis++) {
        disk->center_px[axis] += change[1 + axis];
        disk->stretch.parts[axis] += change[3 + axis] / disk->radius_px;
    }
    /* Sectors within about two pixels of each other share their noise. */
    disk->error_px = scatter_px * sqrt(2 / (count * fmin(1, SB_PI * disk->radius_px / SECTORS)));
    disk->radius_px += change[0];
    return scatter_px;
}

static void note_levels(const sector *sectors, int count, sb_disk *disk)
{
    double insides[SECTORS], outsides[SECTORS], widths_px[SECTORS];
    for (int at = 0; at < count; at++) {
        insides[at] = sectors[at].inside;
        outsides[at] = sectors[at].outside;
        widths_px[at] = sectors[at].width_px;
    }
    disk->inside = sb_quantile(insides, (size_t)count, 0.5);
    disk->outside = sb_quantile(outsides, (size_t)count, 0.5);
    disk->edge_px = sb_quantile(widths_px, (size_t)count, 0.5);
}

bool sb_disk_refine(const sb_pattern *pattern, sb_disk *disk)
{
    double reach_px = fmax(1.5, 0.08 * disk->radius_px), scatter_px = 0;
    for (int round = 0; round < ROUNDS; round++) {
        sector sectors[SECTORS];
        int seen = 0;
        const int count = read_sectors(pattern, disk, reach_px, sectors, &seen);
        if (count < LEAST_SECTORS || (round == ROUNDS - 1 && count < 0.6 * seen))
            return false;
        scatter_px = move_ellipse(sectors, count, disk);
        note_levels(sectors, count, disk);
        if (!(disk->radius_px > 1.5 && sb_disk_longest_px(disk) < pattern->size[0] + pattern->size[1]))
            return false;
        reach_px = fmin(fmax(fmax(1.4, 0.7 * reach_px), disk->edge_px + scatter_px), 0.6 * disk->radius_px);
    }
    disk->radius_px += sb_disk_edge_bias_px(disk);
    return scatter_px < 0.25 + 0.04 * disk->radius_px && disk->edge_px < 0.8 * disk->radius_px &&
           sb_stretch_longest(disk->stretch) < SB_MOST_STRETCH;
}
