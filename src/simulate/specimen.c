#include "simulate/specimen.h"

#include <math.h>

#include "base/numbers.h"
#include "base/random.h"
#include "optics/optics.h"
#include "simulate/raster.h"

/* Lengths for a probe that resolves atoms. For a wider one, the whole specimen is enlarged to suit it. */
static const double ATOM_WIDTH_A = 0.28, GRAIN_CELL_A = 2.35, GRAIN_RADIUS_A = 7;
static const double FILM_ATOMS_PER_A2 = 0.35, GRAINS_PER_A2 = 0.003, MOST_ATOMS = 2e8;

/* A rectangular cell, with the weight of the column at each point of a grid. */
typedef struct {
    double cell_A[2];
    int points[2];
    double weights[2][6];
} lattice;

/* Seen along a cube edge. */
static const lattice PEROVSKITE = {.cell_A = {3.905, 3.905}, .points = {2, 2}, .weights = {{1, 0.25}, {0.25, 0.7}}};
/* Graphene's. */
static const lattice HONEYCOMB = {
    .cell_A = {2.46, 4.260845}, .points = {2, 6}, .weights = {{1, 0, 1, 0, 0, 0}, {0, 0, 0, 1, 0, 1}}};

/* Places atoms in a box, or only counts them while `atoms->atoms` is NULL. */
typedef struct {
    sb_atoms *atoms;
    double low_A[2], size_A[2], scale, peak_rad;
    uint64_t seed;
} builder;

int sb_distinct_positions(const sb_simulation *simulation, int axis)
{
    return simulation->tile ? SB_MIN(simulation->tile, simulation->scan[axis]) : simulation->scan[axis];
}

/* The least aperture that resolves the atoms; for the honeycomb, one that passes only its first reflections. */
static double enlargement(const sb_simulation *simulation)
{
    const double least_per_A = simulation->specimen == SB_SPECIMEN_HONEYCOMB ? 0.3 : 0.7;
    return fmax(1, least_per_A / sb_aperture_per_A(&simulation->optics));
}

double sb_atom_width_A(const sb_simulation *simulation)
{
    return ATOM_WIDTH_A * enlargement(simulation);
}

double sb_stacked_cells(const sb_simulation *simulation)
{
    const double cells = rint(10 * simulation->optics.depth_nm / PEROVSKITE.cell_A[0]);
    return simulation->specimen == SB_SPECIMEN_OXIDE ? fmax(1, cells) : 1;
}

static void place(builder *b, double row_A, double column_A, double weight)
{
    if (b->atoms->atoms)
        b->atoms->atoms[b->atoms->count] = (sb_atom){{row_A, column_A}, weight * b->peak_rad};
    b->atoms->count++;
}

static void random_spot(builder *b, double at_A[2])
{
    for (int axis = 0; axis < 2; axis++)
        at_A[axis] = b->low_A[axis] + b->size_A[axis] * sb_random_unit(&b->seed);
}

static size_t how_many(const builder *b, double per_A2)
{
    return (size_t)ceil(per_A2 * b->size_A[0] * b->size_A[1] / (b->scale * b->scale));
}

static void place_film(builder *b, double light, double heavy)
{
    for (size_t left = how_many(b, FILM_ATOMS_PER_A2); left > 0; left--) {
        double at_A[2];
        random_spot(b, at_A);
        place(b, at_A[0], at_A[1], sb_random_unit(&b->seed) < 0.8 ? light : heavy);
    }
}

static void place_grains(builder *b)
{
    const int reach = (int)(GRAIN_RADIUS_A / GRAIN_CELL_A);
    for (size_t left = how_many(b, GRAINS_PER_A2); left > 0; left--) {
        double at_A[2];
        random_spot(b, at_A);
        const double turn_rad = SB_PI * sb_random_unit(&b->seed), cell_A = GRAIN_CELL_A * b->scale;
        const double c = cell_A * cos(turn_rad), s = cell_A * sin(turn_rad);
        for (int i = -reach; i <= reach; i++)
            for (int j = -reach; j <= reach; j++)
                if (hypot(i, j) * GRAIN_CELL_A < GRAIN_RADIUS_A)
                    place(b, at_A[0] + i * c - j * s, at_A[1] + i * s + j * c, 1);
    }
}

static double weight_at(const lattice *l, long i, long j)
{
    return l
        ->weights[(i % l->points[0] + l->points[0]) % l->points[0]][(j % l->points[1] + l->points[1]) % l->points[1]];
}

/* Where the specimen repeats, the lattice is strained to fit the period. */
static void place_lattice(builder *b, const lattice *l)
{
    const double *period_A = b->atoms->period_A;
    const double turn_rad = period_A[0] || period_A[1] ? 0 : SB_PI / 2 * sb_random_unit(&b->seed);
    const double c = cos(turn_rad), s = sin(turn_rad);
    double grid_A[2], corner_A[2];
    for (int axis = 0; axis < 2; axis++) {
        const double cell_A = l->cell_A[axis] * b->scale;
        grid_A[axis] =
            (period_A[axis] ? period_A[axis] / fmax(1, rint(period_A[axis] / cell_A)) : cell_A) / l->points[axis];
        corner_A[axis] = fmax(b->size_A[axis], fmax(-b->low_A[axis], b->low_A[axis] + b->size_A[axis]));
    }
    const double far_A = hypot(corner_A[0], corner_A[1]);
    for (long i = -lrint(far_A / grid_A[0]) - 1; (double)i * grid_A[0] < far_A; i++) {
        /* Along this line of the lattice, the stretch that can lie between the box's first and last columns. */
        const double u = ((double)i + 0.3) * grid_A[0], first_A = (b->low_A[1] - u * s) / c;
        const double last_A = fmin(far_A, first_A + b->size_A[1] / c);
        for (long j = lrint(fmax(-far_A, first_A) / grid_A[1]) - 1; (double)j * grid_A[1] < last_A; j++) {
            const double v = ((double)j + 0.3) * grid_A[1], row_A = u * c - v * s, column_A = u * s + v * c;
            if (weight_at(l, i, j) && row_A >= b->low_A[0] && row_A < b->low_A[0] + b->size_A[0] &&
                column_A >= b->low_A[1] && column_A < b->low_A[1] + b->size_A[1])
                place(b, row_A, column_A, weight_at(l, i, j));
        }
    }
}

/* Fills the box that lies so many boxes from the scan's own. */
static void place_box(builder b, sb_specimen specimen, int down, int across)
{
    b.low_A[0] += down * b.size_A[0];
    b.low_A[1] += across * b.size_A[1];
    if (specimen == SB_SPECIMEN_CRYSTAL || specimen == SB_SPECIMEN_OXIDE || specimen == SB_SPECIMEN_HONEYCOMB) {
        place_lattice(&b, specimen == SB_SPECIMEN_HONEYCOMB ? &HONEYCOMB : &PEROVSKITE);
        return;
    }
    b.seed ^= (uint64_t)(uint16_t)down << 48 | (uint64_t)(uint16_t)across << 32;
    if (specimen == SB_SPECIMEN_AMORPHOUS) {
        place_film(&b, 0.4, 1);
    } else if (specimen == SB_SPECIMEN_PARTICLES) {
        place_film(&b, 0.15, 0.15);
        place_grains(&b);
    }
}

/* A probe that strays gets more boxes and not a larger one, so that it finds the same specimen. */
static void place_all(const builder *b, sb_specimen specimen, const int beyond[2])
{
    b->atoms->count = 0;
    for (int down = -beyond[0]; down <= beyond[0]; down++)
        for (int across = -beyond[1]; across <= beyond[1]; across++)
            place_box(*b, specimen, down, across);
}

sb_status sb_atoms_make(sb_scope *scope, const sb_simulation *simulation, const sb_optics *optics, double margin_A,
                        sb_atoms *atoms, sb_error *err)
{
    const double stray_A = sb_raster_reach_A(simulation);
    int beyond[2];
    builder b = {atoms, .scale = enlargement(simulation),
                 .peak_rad = simulation->peak_rad * sb_stacked_cells(simulation), .seed = (uint64_t)simulation->seed};
    *atoms = (sb_atoms){.width_A = ATOM_WIDTH_A * b.scale, .margin_A = margin_A + GRAIN_RADIUS_A * b.scale};
    for (int axis = 0; axis < 2; axis++) {
        const int distinct = sb_distinct_positions(simulation, axis);
        const bool repeats = distinct < simulation->scan[axis];
        atoms->period_A[axis] = repeats ? distinct * optics->scan_step_A[axis] : 0;
        b.low_A[axis] = repeats ? 0 : -atoms->margin_A;
        b.size_A[axis] = distinct * optics->scan_step_A[axis] - 2 * b.low_A[axis];
        beyond[axis] = repeats ? 0 : (int)ceil(stray_A / b.size_A[axis]);
        if (repeats && atoms->period_A[axis] < b.scale)
            return sb_fail(err, SB_BAD_OPTION, "--tile is too short to hold an atom; give at least %.0f",
                           ceil(b.scale / optics->scan_step_A[axis]));
    }
    atoms->margin_A += stray_A;
    if ((2 * beyond[0] + 1) * b.size_A[0] * (2 * beyond[1] + 1) * b.size_A[1] / (b.scale * b.scale) > MOST_ATOMS)
        return sb_fail(err, SB_BAD_OPTION, "the field of view holds too many atoms; give a smaller --step or a --tile");
    place_all(&b, simulation->specimen, beyond);
    SB_NEW_IN(atoms->atoms, scope, atoms->count + 1, "the specimen's atoms", err);
    place_all(&b, simulation->specimen, beyond);
    return SB_OK;
}

static void draw_atom(const sb_canvas *canvas, const double at_A[2], double width_A, double peak_rad, float *phase_rad)
{
    double center[2], steepness[2];
    int first[2], last[2];
    for (int axis = 0; axis < 2; axis++) {
        const double turned_A = canvas->turn[axis][0] * at_A[0] + canvas->turn[axis][1] * at_A[1];
        const double width = width_A / canvas->pixel_A[axis];
        center[axis] = (turned_A - canvas->origin_A[axis]) / canvas->pixel_A[axis];
        steepness[axis] = 0.5 / (width * width);
        first[axis] = (int)fmin(canvas->size[axis], fmax(0, ceil(center[axis] - 5 * width)));
        last[axis] = (int)fmax(-1, fmin(canvas->size[axis] - 1, floor(center[axis] + 5 * width)));
    }
    /* Along a Gaussian the ratio of neighbours is itself a geometric series. */
    const double from = first[1] - center[1], start = exp(-steepness[1] * from * from);
    const double first_ratio = exp(-steepness[1] * (2 * from + 1)), ratio_ratio = exp(-2 * steepness[1]);
    for (int row = first[0]; row <= last[0] && first[1] <= last[1]; row++) {
        double value = peak_rad * start * exp(-steepness[0] * (row - center[0]) * (row - center[0]));
        double ratio = first_ratio;
        for (int column = first[1]; column <= last[1]; column++) {
            phase_rad[(size_t)row * canvas->size[1] + column] += (float)value;
            value *= ratio;
            ratio *= ratio_ratio;
        }
    }
}

sb_status sb_atoms_draw(sb_host *host, const sb_atoms *atoms, const double extent_A[2], const double shift_A[2],
                        const sb_canvas *canvas, float *phase_rad, sb_error *err)
{
    int first[2] = {0, 0}, last[2] = {0, 0};
    for (int axis = 0; axis < 2; axis++)
        if (atoms->period_A[axis]) {
            first[axis] = (int)floor(-atoms->margin_A / atoms->period_A[axis]);
            last[axis] = (int)floor((extent_A[axis] + atoms->margin_A) / atoms->period_A[axis]);
        }
    for (int down = first[0]; down <= last[0]; down++)
        for (int across = first[1]; across <= last[1]; across++)
            for (size_t at = 0; at < atoms->count; at++) {
                const sb_atom *atom = &atoms->atoms[at];
                const double at_A[2] = {atom->at_A[0] + shift_A[0] + down * atoms->period_A[0],
                                        atom->at_A[1] + shift_A[1] + across * atoms->period_A[1]};
                draw_atom(canvas, at_A, atoms->width_A, atom->peak_rad, phase_rad);
                if (at % 1024 == 0)
                    SB_TRY(sb_poll(host, err));
            }
    return SB_OK;
}
