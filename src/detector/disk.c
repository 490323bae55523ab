/* Searches a pattern for the strongest edge, among circles and ellipses through a few steep places. */
#include "detector/disk.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "base/regression.h"

enum { TRIALS = 400, ELLIPSE_TRIALS = 200, AZIMUTHS = 96, LEAST_SIDE_PX = 8, ELLIPSE_POINTS = 6 };
/* An ellipse has more ways to follow a cluster of Bragg disks, so its edge must be this much stronger than a circle's.
 */
static const double ELLIPSE_HANDICAP = 1.25;

typedef struct {
    double *calm, *work, *binned;
} scratch;

static double middle(double a, double b, double c)
{
    const double low = SB_MIN(a, b), high = SB_MAX(a, b), capped = SB_MIN(high, c);
    return isnan(a + b + c) ? b : SB_MAX(low, capped);
}

/* Takes out hot pixels and lines by medians of three, and caps what is bright over less than the least area. */
static void calm_down(const sb_pattern *pattern, double least_area_px, const scratch *s)
{
    const size_t pixels = sb_area(pattern->size), width = (size_t)pattern->size[1];
    const double *raw = pattern->values;
    for (size_t row = 0; row < pixels; row += width)
        for (size_t at = row; at < row + width; at++)
            s->work[at] = middle(raw[at > row ? at - 1 : at + 1], raw[at], raw[at + 1 < row + width ? at + 1 : at - 1]);
    for (size_t at = 0; at < pixels; at++)
        s->calm[at] = middle(s->work[at >= width ? at - width : at + width], s->work[at],
                             s->work[at + width < pixels ? at + width : at - width]);
    size_t count = 0;
    for (size_t at = 0; at < pixels; at++)
        if (!isnan(s->calm[at]))
            s->work[count++] = s->calm[at];
    const double cap = sb_quantile(s->work, count, fmax(0.5, 1 - least_area_px / (double)(count + 1)));
    for (size_t at = 0; at < pixels; at++)
        s->calm[at] = s->calm[at] > cap ? cap : s->calm[at];
}

/* A running sum of the squared slope. */
static double sum_slopes(const sb_pattern *calm, double *sums)
{
    const size_t pixels = sb_area(calm->size), width = (size_t)calm->size[1];
    double total = 0;
    for (size_t row = 0; row < pixels; row += width)
        for (size_t at = row; at < row + width; at++) {
            if (row > 0 && row + width < pixels && at > row && at + 1 < row + width) {
                const double down = calm->values[at + width] - calm->values[at - width];
                const double across = calm->values[at + 1] - calm->values[at - 1];
                total += isnan(down + across) ? 0 : down * down + across * across;
            }
            sums[at] = total;
        }
    return total;
}

static void pick_steep_pixel(const sb_pattern *calm, const double *sums, uint64_t *seed, double point[2])
{
    size_t low = 0, high = sb_area(calm->size) - 1;
    const double wanted = sb_random_unit(seed) * sums[high];
    while (low < high) {
        const size_t half = (low + high) / 2;
        if (sums[half] > wanted)
            high = half;
        else
            low = half + 1;
    }
    const size_t row = low / (size_t)calm->size[1];
    point[0] = (double)row;
    point[1] = (double)(low % (size_t)calm->size[1]);
}

static sb_disk circle_through(const double a[2], const double b[2], const double c[2])
{
    const double u[2] = {b[0] - a[0], b[1] - a[1]}, v[2] = {c[0] - a[0], c[1] - a[1]};
    const double uu = u[0] * u[0] + u[1] * u[1], vv = v[0] * v[0] + v[1] * v[1];
    const double cross = 2 * (u[0] * v[1] - u[1] * v[0]);
    if (cross == 0)
        return (sb_disk){0};
    const double to[2] = {(v[1] * uu - u[1] * vv) / cross, (u[0] * vv - v[0] * uu) / cross};
    return (sb_disk){.center_px = {a[0] + to[0], a[1] + to[1]}, .radius_px = hypot(to[0], to[1])};
}

/* Least squares for x^2 + y^2 = a (x^2 - y^2) + 2 b x y + 2 c x + 2 d y + e, about the first point. */
static sb_disk ellipse_through(double points[ELLIPSE_POINTS][2])
{
    sb_regression regression = {.terms = 5};
    double v[5];
    for (int i = 0; i < ELLIPSE_POINTS; i++) {
        const double x = points[i][0] - points[0][0], y = points[i][1] - points[0][1];
        sb_regression_add(&regression, (double[]){x * x - y * y, 2 * x * y, 2 * x, 2 * y, 1}, x * x + y * y, 1);
    }
    sb_regression_solve(regression, v);
    const double size = hypot(v[0], v[1]), determinant = 1 - size * size;
    if (!(size > 0 && determinant > 0))
        return (sb_disk){0};
    const double to[2] = {((1 + v[0]) * v[2] + v[1] * v[3]) / determinant,
                          (v[1] * v[2] + (1 - v[0]) * v[3]) / determinant};
    const double scale = atanh(size) / (2 * size);
    return (sb_disk){.center_px = {points[0][0] + to[0], points[0][1] + to[1]},
                     .radius_px = sqrt(fmax(0, v[4] + to[0] * v[2] + to[1] * v[3]) / sqrt(determinant)),
                     .stretch = {{scale * v[0], scale * v[1]}}};
}

static double nearest(const sb_pattern *pattern, const sb_disk *disk, const double direction[2], double distance_px)
{
    const double row = disk->center_px[0] + distance_px * direction[0] + 0.5;
    const double column = disk->center_px[1] + distance_px * direction[1] + 0.5;
    if (row < 0 || column < 0 || row >= pattern->size[0] || column >= pattern->size[1])
        return NAN;
    return pattern->values[(size_t)row * (size_t)pattern->size[1] + (size_t)column];
}

/* The root of the radius favours the disk over a bright speck, yet not a wide, faint ring over the disk. */
static double edge_strength(const sb_pattern *calm, const sb_disk *disk, double directions[AZIMUTHS][2])
{
    const double reach_px = 1 + 0.05 * disk->radius_px;
    const sb_matrix2 oval = sb_stretch_matrix(disk->stretch, 1);
    double sum = 0;
    for (int at = 0; at < AZIMUTHS; at++) {
        double way[2] = {directions[at][0], directions[at][1]};
        sb_transform(&oval, way);
        const double step =
            nearest(calm, disk, way, disk->radius_px - reach_px) - nearest(calm, disk, way, disk->radius_px + reach_px);
        sum += isnan(step) ? 0 : step;
    }
    return sum * sqrt(disk->radius_px);
}

static sb_disk strongest_edge(const sb_pattern *calm, double *sums)
{
    sb_disk best = {0};
    if (!(sum_slopes(calm, sums) > 0))
        return best;
    double directions[AZIMUTHS][2], strongest = 0;
    for (int at = 0; at < AZIMUTHS; at++) {
        directions[at][0] = cos(2 * SB_PI * at / AZIMUTHS);
        directions[at][1] = sin(2 * SB_PI * at / AZIMUTHS);
    }
    uint64_t seed = 1;
    for (int trial = 0; trial < TRIALS + ELLIPSE_TRIALS; trial++) {
        const bool round = trial < TRIALS;
        double points[ELLIPSE_POINTS][2];
        for (int i = 0; i < (round ? 3 : ELLIPSE_POINTS); i++)
            pick_steep_pixel(calm, sums, &seed, points[i]);
        const sb_disk disk = round ? circle_through(points[0], points[1], points[2]) : ellipse_through(points);
        if (disk.radius_px < 2 || disk.radius_px > SB_MAX(calm->size[0], calm->size[1]) ||
            sb_stretch_longest(disk.stretch) > SB_MOST_STRETCH)
            continue;
        const double strength = edge_strength(calm, &disk, directions) / (round ? 1 : ELLIPSE_HANDICAP);
        if (strength > strongest) {
            strongest = strength;
            best = disk;
        }
    }
    return best;
}

/* The mean difference between neighbours on and just around the disk, with each held to the height of the edge. */
static double roughness(const sb_pattern *pattern, const sb_disk *disk)
{
    const double reach_px = disk->radius_px + 8, step = disk->inside - disk->outside;
    const int top = (int)fmax(0, disk->center_px[0] - reach_px), left = (int)fmax(0, disk->center_px[1] - reach_px);
    double sum = 0, count = 0;
    for (int row = top; row < fmin(pattern->size[0], disk->center_px[0] + reach_px); row++)
        for (int column = left; column + 1 < fmin(pattern->size[1], disk->center_px[1] + reach_px); column++) {
            const double *pair = pattern->values + (size_t)row * pattern->size[1] + column;
            if (!isnan(pair[0] - pair[1])) {
                sum += fmin(fabs(pair[0] - pair[1]), step);
                count++;
            }
        }
    return sum / count;
}

static bool search(const sb_pattern *pattern, double least_area_px, const scratch *s, sb_disk *disk)
{
    calm_down(pattern, least_area_px, s);
    *disk = strongest_edge(&(sb_pattern){s->calm, {pattern->size[0], pattern->size[1]}}, s->work);
    return disk->radius_px > 0 && sb_disk_refine(pattern, disk) && SB_PI * pow(disk->radius_px, 2) > least_area_px &&
           disk->inside - disk->outside > 4 * roughness(pattern, disk);
}

/* `binned` may be the pattern's own values. */
static sb_pattern bin_by_two(const sb_pattern *pattern, double *binned)
{
    const sb_pattern half = {binned, {pattern->size[0] / 2, pattern->size[1] / 2}};
    for (size_t row = 0; row < (size_t)half.size[0]; row++)
        for (size_t column = 0; column < (size_t)half.size[1]; column++) {
            double sum = 0, count = 0;
            for (size_t corner = 0; corner < 4; corner++) {
                const double value =
                    pattern->values[(2 * row + corner / 2) * pattern->size[1] + 2 * column + corner % 2];
                sum += isnan(value) ? 0 : value;
                count += !isnan(value);
            }
            *binned++ = count > 0 ? sum / count : NAN;
        }
    return half;
}

static sb_status find_in(sb_scope *scope, const sb_pattern *full, sb_disk *disk, sb_error *err)
{
    scratch s;
    SB_NEW_IN(s.calm, scope, sb_area(full->size), "the search for the disk", err);
    SB_NEW_IN(s.work, scope, sb_area(full->size), "the search for the disk", err);
    SB_NEW_IN(s.binned, scope, sb_area(full->size) / 4, "the search for the disk", err);
    /* Too few counts for an edge may still show one in larger pixels. */
    sb_pattern pattern = *full;
    for (int bin = 1; SB_MIN(pattern.size[0], pattern.size[1]) >= LEAST_SIDE_PX; bin *= 2) {
        /* A large disk goes first, so that a cluster of hot pixels does not pass for a small one. */
        if (search(&pattern, 20 + 0.015 * (double)sb_area(pattern.size), &s, disk) || search(&pattern, 12, &s, disk)) {
            disk->radius_px *= bin;
            disk->edge_px *= bin;
            disk->error_px *= bin;
            for (int axis = 0; axis < 2; axis++)
                disk->center_px[axis] = (disk->center_px[axis] + 0.5) * bin - 0.5;
            return SB_OK;
        }
        pattern = bin_by_two(&pattern, s.binned);
    }
    *disk = (sb_disk){0};
    return SB_OK;
}

sb_status sb_disk_find(sb_host *host, const sb_pattern *pattern, sb_disk *disk, sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, find_in(&scope, pattern, disk, err));
}
