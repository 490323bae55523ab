#include "methods/multislice/solver.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "math/scalar.h"

#include "math/transfer.h"

#include "math/multislice.h"

enum { TILE_AREA = SB_TILE_SIDE * SB_TILE_SIDE, MOST_CURVATURE_PATTERNS = 32 };
/* The object has room for a raster that is distorted by this share, and for places this far off. */
static const double MOST_DISTORTION = 0.08, MOST_OFFSET = 1.5;
/* Adam's usual memories of the slope and of its square, the second shortened for fits of a few hundred batches. */
static const double MEAN_MEMORY = 0.8, SQUARE_MEMORY = 0.97;
/* How fast each kind moves, beside the focus. Those that start near the truth need less, and are then less noisy. */
static const double LENS_RATE = 0.3, THICKNESS_RATE = 1.5, TILT_RATE = 0.1, DISTORTION_RATE = 0.15, WIDENING_RATE = 0.4,
                    BACKGROUND_RATE = 0.5;
/* The modes stay strong enough to learn other shapes, and few enough modes cannot hold a wider source. */
static const double LEAST_WIDENING = -1.5, MOST_WIDENING = 0.7;
/* Slices that lie closer than this in all act as one, and the thickness would have no slope to come back by. */
static const double LEAST_THICKNESS = 0.25;
/* As in sb_update_rule. The least illumination is a share of a batch's mean, and calms what only tails reach. */
static const float MOMENTUM = 0.8F, AMPLITUDE_SHARE = 0.4F, LEAST_ILLUMINATION_SHARE = 0.3F, ILLUMINATION_MEMORY = 0.9F;
/* A shift, in pixels, over which the likelihood is still quadratic. */
static const float CURVATURE_SHIFT_PX = 0.25F;

/* ---- Setting up ---- */

static sb_model_shape shape_of(const sb_solver *s, int slices, int modes, double origin_px[2])
{
    const sb_wave_grid *grid = s->patterns->grid;
    const sb_positions *p = &s->positions;
    const double rim = MOST_DISTORTION * fmax(p->size[0] * p->step[0], p->size[1] * p->step[1]) / 2 + MOST_OFFSET;
    int size[2] = {0, 0};
    for (int sign = -1; sign <= 1; sign += 2) {
        double corner_px[2];
        sb_place_to_pixels(
            grid, (double[]){p->size[0] * p->step[0] / 2 + rim, sign * (p->size[1] * p->step[1] / 2 + rim)}, corner_px);
        for (int i = 0; i < 2; i++)
            size[i] = SB_MAX(size[i], 2 * (int)fmin(1e8, ceil(fabs(corner_px[i]))) + grid->side);
    }
    sb_model_shape shape = {.side = grid->side,
                            .slices = slices,
                            .modes = modes,
                            .height = size[1],
                            .width = (int)sb_round_up((size_t)size[0], 16)};
    memcpy(shape.spread, grid->spread, sizeof shape.spread);
    origin_px[0] = shape.width / 2.0;
    origin_px[1] = shape.height / 2.0;
    return shape;
}

double sb_solver_bytes(const sb_model_shape *shape, const int raster_size[2], int threads)
{
    const double slices = shape->slices, modes = shape->modes, cells = (double)shape->side * shape->side;
    const double each_thread = 2 * modes * (2 * slices + 1) + 8 * (2 * (slices + modes) + 1) + 12;
    return sizeof(float) * ((8 * slices + 2) * shape->height * shape->width +
                            (8 * modes + 30 + threads * each_thread) * cells + 4.0 * (double)sb_area(raster_size));
}

static sb_status allocate_model(sb_solver *s, sb_error *err)
{
    sb_multislice_model *m = &s->model;
    const size_t plane = (size_t)m->shape.height * m->shape.width, cells = (size_t)m->shape.side * m->shape.side;
    const size_t object = 2 * plane * m->shape.slices, probe = 2 * cells * m->shape.modes;
    const struct {
        sb_buffer *buffer;
        size_t floats;
    } parts[] = {{&m->object, object},         {&m->velocity, object},          {&m->transmission, object},
                 {&m->slopes, object + plane}, {&m->usual_illumination, plane}, {&m->probe, probe},
                 {&m->probe_slopes, probe},    {&m->propagator, 2 * cells},     {&m->cells, 3 * cells}};
    for (size_t i = 0; i < SB_COUNT(parts); i++)
        SB_TRY(s->device->memory->allocate(s->device, parts[i].floats * sizeof(float),
                                           "the slices (use --region, or fewer --slices)", parts[i].buffer, err));
    SB_TRY(s->device->memory->upload(s->device, &m->cells, 0, s->patterns->grid->cells, m->cells.bytes, err));
    return s->device->multislice->update(s->device, m, &(sb_update_rule){.least_illumination = 1}, err);
}

/* Each is the change for a step of one radian, or 0 for what the user holds. */
static void set_rates(sb_solver *s)
{
    const sb_options *options = s->patterns->job->options;
    const sb_positions *p = &s->positions;
    const double fitted = !options->no_fit, thick = s->model.shape.slices > 1;
    for (int i = 0; i < SB_REFINED_LENS; i++)
        s->rates[SB_AT_LENS + i] = fitted * (i == 0 ? 1 : LENS_RATE);
    s->rates[SB_AT_WIDENING] = WIDENING_RATE;
    s->rates[SB_AT_BACKGROUND] = BACKGROUND_RATE;
    s->rates[SB_AT_THICKNESS] = fitted * thick * !options->multislice.thickness_nm * THICKNESS_RATE;
    const double extent = fmax(5, fmax(p->size[0] * p->step[0], p->size[1] * p->step[1]));
    for (int axis = 0; axis < 2; axis++) {
        s->rates[SB_AT_TILT + axis] =
            fitted * thick * !options->no_tilt * TILT_RATE / fmax(1, s->state.globals[SB_AT_THICKNESS]);
        for (int i = 0; i < 2; i++)
            s->rates[SB_AT_DISTORTION + 2 * i + axis] = DISTORTION_RATE / extent;
    }
}

sb_status sb_solver_open(sb_patterns *patterns, const sb_geometry *start, int slices, int modes, sb_solver *s,
                         sb_error *err)
{
    const char *what = "a batch of patterns";
    const sb_wave_grid *grid = patterns->grid;
    const sb_optics *optics = &start->optics;
    const size_t cells = (size_t)grid->side * grid->side;
    const int *size = patterns->raster.size;
    *s = (sb_solver){.scope = {.host = patterns->device->host},
                     .patterns = patterns,
                     .device = patterns->device,
                     .start = *start,
                     .tiles = sb_div_up(size[0], SB_TILE_SIDE) * sb_div_up(size[1], SB_TILE_SIDE),
                     .ordered = -1};
    SB_TRY(sb_positions_make(&s->scope, patterns->raster, optics, &s->positions, err));
    SB_TRY(sb_probe_modes_make(&s->scope, grid, optics, &patterns->job->options->given, modes, &s->probe, err));
    SB_NEW_IN(s->orders, &s->scope, s->tiles * TILE_AREA, what, err);
    SB_NEW_IN(s->numbers, &s->scope, s->tiles * SB_HELD_A_TILE, what, err);
    SB_NEW_IN(s->placements, &s->scope, s->tiles * SB_HELD_A_TILE, what, err);
    SB_NEW_IN(s->fits, &s->scope, s->tiles * SB_HELD_A_TILE + MOST_CURVATURE_PATTERNS, what, err);
    SB_NEW_IN(s->waves, &s->scope, 2 * cells * modes, what, err);
    SB_NEW_IN(s->frequencies, &s->scope, cells, what, err);
    for (size_t cell = 0; cell < cells; cell++) {
        double u[2];
        sb_cell_frequency(grid, (int)cell, u);
        s->frequencies[cell][0] = (float)u[0];
        s->frequencies[cell][1] = (float)u[1];
    }
    s->model.shape = shape_of(s, slices, modes, s->origin_px);
    s->state.globals[SB_AT_THICKNESS] = optics->depth_nm * sb_depth_per_nm(optics);
    for (int axis = 0; axis < 2; axis++)
        s->state.globals[SB_AT_TILT + axis] = optics->tilt_mrad[axis] / optics->semiangle_mrad;
    memcpy(s->state.globals + SB_AT_DISTORTION, start->distortion, sizeof start->distortion);
    s->state.globals[SB_AT_BACKGROUND] = grid->first_background;
    set_rates(s);
    return allocate_model(s, err);
}

void sb_solver_release(sb_solver *s)
{
    sb_multislice_model *m = &s->model;
    sb_buffer *buffers[] = {&m->object, &m->velocity,     &m->transmission, &m->slopes, &m->usual_illumination,
                            &m->probe,  &m->probe_slopes, &m->propagator,   &m->cells};
    for (size_t i = 0; s->device && i < SB_COUNT(buffers); i++)
        s->device->memory->release(s->device, buffers[i]);
    sb_scope_end(&s->scope, SB_OK);
    *s = (sb_solver){0};
}

sb_geometry sb_solver_geometry(const sb_solver *s)
{
    const double *globals = s->state.globals;
    sb_geometry found = s->start;
    sb_probe_modes_add_lens(&s->probe, globals + SB_AT_LENS, &found.optics);
    found.optics.depth_nm = globals[SB_AT_THICKNESS] / sb_depth_per_nm(&found.optics);
    for (int axis = 0; axis < 2; axis++)
        found.optics.tilt_mrad[axis] = globals[SB_AT_TILT + axis] * found.optics.semiangle_mrad;
    memcpy(found.distortion, globals + SB_AT_DISTORTION, sizeof found.distortion);
    return found;
}

/* ---- Batches ---- */

static void shuffle(uint8_t *values, int count, uint64_t seed)
{
    for (int i = count - 1; i > 0; i--) {
        const int other = (int)(sb_random(&seed) % (uint64_t)(i + 1));
        const uint8_t value = values[i];
        values[i] = values[other];
        values[other] = value;
    }
}

/* Lists the usable positions at `ranks` places of each tile's order, from `first` on. The held-out ones come last. */
static size_t list_numbers(sb_solver *s, int first, int ranks)
{
    const int pass = s->state.batches / SB_PASS_BATCHES, *size = s->positions.size;
    const size_t across = sb_div_up(size[1], SB_TILE_SIDE);
    size_t count = 0;
    for (size_t tile = 0; tile < s->tiles; tile++) {
        uint8_t *order = s->orders + tile * TILE_AREA;
        if (s->ordered != pass) {
            for (int i = 0; i < TILE_AREA; i++)
                order[i] = (uint8_t)i;
            shuffle(order, TILE_AREA, tile);
            shuffle(order, SB_PASS_BATCHES, tile + ((uint64_t)(pass + 1) << 32));
        }
        for (int rank = first; rank < first + ranks; rank++) {
            const int row = (int)(tile / across) * SB_TILE_SIDE + order[rank] / SB_TILE_SIDE;
            const int column = (int)(tile % across) * SB_TILE_SIDE + order[rank] % SB_TILE_SIDE;
            const uint32_t number = (uint32_t)row * size[1] + column;
            if (row < size[0] && column < size[1] && sb_pattern_is_usable(s->patterns, number))
                s->numbers[count++] = number;
        }
    }
    s->ordered = pass;
    return count;
}

static void place_patterns(sb_solver *s, size_t count)
{
    const sb_model_shape *shape = &s->model.shape;
    for (size_t i = 0; i < count; i++) {
        double place[2], at_px[2];
        int corner[2];
        sb_place_of(&s->positions, s->state.globals + SB_AT_DISTORTION, s->numbers[i], place);
        sb_place_to_pixels(s->patterns->grid, place, at_px);
        for (int axis = 0; axis < 2; axis++) {
            const double last = (axis ? shape->height : shape->width) - shape->side;
            at_px[axis] += s->origin_px[axis];
            corner[axis] = (int)lround(fmax(0, fmin(last, at_px[axis] - shape->side / 2.0)));
            s->placements[i].shift[axis] = (float)(at_px[axis] - corner[axis]);
        }
        s->placements[i].left = corner[0];
        s->placements[i].top = corner[1];
    }
}

/* The first slice's depth from the middle of the stack, as a share of the thickness. */
static double entrance_share(const sb_solver *s)
{
    return 0.5 / s->model.shape.slices - 0.5;
}

static sb_status upload_optics(sb_solver *s, sb_error *err)
{
    sb_multislice_model *m = &s->model;
    const double *globals = s->state.globals, gap = globals[SB_AT_THICKNESS] / m->shape.slices;
    const size_t cells = (size_t)m->shape.side * m->shape.side;
    m->shape.background = (float)globals[SB_AT_BACKGROUND];
    memset(s->waves, 0, m->probe.bytes);
    sb_probe_modes_lay_out(&s->probe, globals + SB_AT_LENS, entrance_share(s) * globals[SB_AT_THICKNESS],
                           globals + SB_AT_TILT, s->waves);
    SB_TRY(s->device->memory->upload(s->device, &m->probe, 0, s->waves, m->probe.bytes, err));
    for (size_t cell = 0; cell < cells; cell++) {
        const sb_c z = sb_phasor((float)sb_travel_turns(s->frequencies[cell], gap, globals + SB_AT_TILT));
        s->waves[cell] = z.re / (float)cells;
        s->waves[cells + cell] = z.im / (float)cells;
    }
    return s->device->memory->upload(s->device, &m->propagator, 0, s->waves, m->propagator.bytes, err);
}

/* Of the first `count` patterns. */
static sb_status evaluate(sb_solver *s, size_t count, sb_wanted wanted, sb_pattern_fit *fits, sb_error *err)
{
    for (size_t first = 0; first < count; first += s->patterns->slots) {
        const sb_batch batch = {.patterns = &s->patterns->cells,
                                .placements = s->placements + first,
                                .count = SB_MIN(s->patterns->slots, count - first),
                                .wanted = wanted};
        SB_TRY(sb_patterns_fetch(s->patterns, s->numbers + first, batch.count, s->placements + first, err));
        SB_TRY(s->device->multislice->evaluate(s->device, &s->model, &batch, fits + first, err));
    }
    return SB_OK;
}

/* ---- Learning ---- */

/* Adds to the distortion's slopes, unless they are NULL. */
static void move_positions(sb_solver *s, const sb_pace *pace, size_t count, double *by_distortion)
{
    const sb_wave_grid *grid = s->patterns->grid;
    for (size_t i = 0; i < count; i++) {
        const float *by_shift = s->fits[i].by_shift;
        double slope[2], nominal[2];
        for (int axis = 0; axis < 2; axis++)
            slope[axis] = grid->side * (grid->to_scan[axis][0] * by_shift[0] + grid->to_scan[axis][1] * by_shift[1]);
        sb_nominal_place(&s->positions, s->numbers[i], nominal);
        for (int j = 0; by_distortion && j < 4; j++)
            by_distortion[j] += slope[j / 2] * nominal[j % 2];
        if (pace->position_step > 0 && s->state.curvature > 0)
            sb_positions_learn(&s->positions, s->numbers[i], slope, s->state.curvature / pace->position_step,
                               grid->electron);
    }
}

/* The thickness and the tilt set the travel in each gap, and that from the stack's middle up to the first slice. */
static void add_travel_slopes(const sb_solver *s, size_t count, const sb_probe_slopes *entrance, double *slopes)
{
    const sb_wave_grid *grid = s->patterns->grid;
    const double *globals = s->state.globals, gap_share = 1.0 / s->model.shape.slices;
    double m[SB_GAP_MOMENTS] = {0}, middle[2], by_square = entrance_share(s) * entrance->by_square;
    for (size_t i = 0; i < count; i++)
        for (int j = 0; j < SB_GAP_MOMENTS; j++)
            m[j] += gap_share * s->fits[i].by_gap[j];
    sb_cell_frequency(grid, grid->side / 2 * (grid->side + 1), middle);
    for (int axis = 0; axis < 2; axis++) {
        const double *t = grid->to_scan[axis], in_gaps = t[0] * m[0] + t[1] * m[1];
        const double by_ramp = in_gaps + entrance_share(s) * entrance->by_ramp[axis];
        by_square += t[0] * t[0] * m[2] + 2 * t[0] * t[1] * m[3] + t[1] * t[1] * m[4] + 2 * middle[axis] * in_gaps;
        slopes[SB_AT_TILT + axis] = 2 * SB_PI * globals[SB_AT_THICKNESS] * by_ramp;
        slopes[SB_AT_THICKNESS] += 2 * SB_PI * globals[SB_AT_TILT + axis] * by_ramp;
    }
    slopes[SB_AT_THICKNESS] -= SB_PI * by_square;
}

static bool may_move(const sb_pace *pace, int at)
{
    const bool stretches = at == SB_AT_DISTORTION || at == SB_AT_DISTORTION + 3;
    return pace->settled || !(stretches || at == SB_AT_WIDENING);
}

/* Adam. */
static void move_global(sb_solver *s, int at, double slope, double step_rad)
{
    sb_solver_state *t = &s->state;
    t->steps[at]++;
    t->means[at] = slope + MEAN_MEMORY * (t->means[at] - slope);
    t->squares[at] = slope * slope + SQUARE_MEMORY * (t->squares[at] - slope * slope);
    const double size = sqrt(t->squares[at] / (1 - pow(SQUARE_MEMORY, t->steps[at])));
    if (size > 0)
        t->globals[at] -= step_rad * s->rates[at] * t->means[at] / size;
}

static void learn(sb_solver *s, const sb_pace *pace, size_t count, bool gaps)
{
    double slopes[SB_GLOBALS] = {0}, *globals = s->state.globals;
    const sb_probe_slopes probe =
        sb_probe_modes_learn(&s->probe, s->waves, (float)(pace->probe_step / (2.0 * (double)count)));
    memcpy(slopes + SB_AT_LENS, probe.by_lens, sizeof probe.by_lens);
    move_positions(s, pace, count, slopes + SB_AT_DISTORTION);
    if (!pace->settled) { /* jitter and a poor object would shear the raster, so it only turns */
        slopes[SB_AT_DISTORTION + 1] -= slopes[SB_AT_DISTORTION + 2];
        slopes[SB_AT_DISTORTION + 2] = -slopes[SB_AT_DISTORTION + 1];
    }
    if (gaps)
        add_travel_slopes(s, count, &probe, slopes);
    /* A thicker stack grows downwards, since a crystal's waves depend most on the focus at its entrance face. */
    const double lens_per_thickness =
        s->rates[SB_AT_LENS] > 0 && s->probe.to_lens[3][3] ? 0.5 * SB_PI / s->probe.to_lens[3][3] : 0;
    const double thickness = globals[SB_AT_THICKNESS], widening = globals[SB_AT_WIDENING];
    slopes[SB_AT_WIDENING] = probe.by_widening;
    for (size_t i = 0; i < count; i++)
        slopes[SB_AT_BACKGROUND] += s->fits[i].by_background;
    slopes[SB_AT_THICKNESS] += lens_per_thickness * slopes[SB_AT_LENS];
    for (int at = 0; at < SB_GLOBALS; at++)
        if (gaps || at < SB_AT_THICKNESS || at >= SB_AT_DISTORTION)
            move_global(s, at, slopes[at], may_move(pace, at) ? pace->global_step_rad : 0);
    globals[SB_AT_THICKNESS] = fmax(fmin(thickness, LEAST_THICKNESS), globals[SB_AT_THICKNESS]);
    globals[SB_AT_LENS] += lens_per_thickness * (globals[SB_AT_THICKNESS] - thickness);
    globals[SB_AT_WIDENING] = fmax(LEAST_WIDENING, fmin(MOST_WIDENING, globals[SB_AT_WIDENING]));
    globals[SB_AT_BACKGROUND] = fmax(0, fmin(1, globals[SB_AT_BACKGROUND]));
    sb_probe_modes_widen(&s->probe, globals[SB_AT_WIDENING] - widening);
    for (int at = SB_AT_DISTORTION; at < SB_AT_WIDENING; at++)
        globals[at] = fmax(-MOST_DISTORTION, fmin(MOST_DISTORTION, globals[at]));
    for (size_t i = 0; i < count; i++)
        s->state.error += s->fits[i].error;
    s->state.count += (double)count;
}

static sb_status update_object(sb_solver *s, const sb_pace *pace, sb_error *err)
{
    const sb_wave_grid *grid = s->patterns->grid;
    const double pixels_per_unit = grid->side / grid->radius;
    const double tile_px = TILE_AREA * s->positions.step[0] * s->positions.step[1] * pixels_per_unit * pixels_per_unit;
    const sb_update_rule rule = {.common_step = (float)pace->common_step,
                                 .own_step = (float)pace->own_step,
                                 .amplitude_share = AMPLITUDE_SHARE,
                                 .momentum = MOMENTUM,
                                 .least_phase_rad = 0, /* atoms only advance the phase */
                                 .least_illumination =
                                     (float)(LEAST_ILLUMINATION_SHARE * s->model.shape.slices * grid->total / tile_px),
                                 .memory = ILLUMINATION_MEMORY};
    sb_host *host = s->device->host;
    const sb_progress progress = host->progress;
    host->progress = NULL; /* half an update could not be taken back */
    const sb_status status = s->device->multislice->update(s->device, &s->model, &rule, err);
    host->progress = progress;
    return status;
}

sb_status sb_solver_step(sb_solver *s, const sb_pace *pace, sb_error *err)
{
    const sb_memory_steps *memory = s->device->memory;
    const size_t count = list_numbers(s, s->state.batches % SB_PASS_BATCHES, 1);
    const bool gaps = s->rates[SB_AT_THICKNESS] + s->rates[SB_AT_TILT] > 0 && s->state.batches % pace->gap_period == 0;
    if (count) {
        place_patterns(s, count);
        SB_TRY(upload_optics(s, err));
        SB_TRY(memory->clear(s->device, &s->model.probe_slopes, err));
        SB_TRY(evaluate(s, count, gaps ? SB_FIND_GAPS : SB_FIND_SLOPES, s->fits, err));
        SB_TRY(memory->download(s->device, &s->model.probe_slopes, 0, s->waves, s->model.probe_slopes.bytes, err));
        SB_TRY(update_object(s, pace, err));
        learn(s, pace, count, gaps);
    }
    if (++s->state.batches % SB_PASS_BATCHES == 0)
        sb_positions_pool(&s->positions);
    return SB_OK;
}

/* ---- Judging ---- */

/* Shifts a sample of the patterns that were just evaluated, and sees how their slopes change. */
static sb_status measure_curvature(sb_solver *s, size_t count, double *curvature, sb_error *err)
{
    const sb_wave_grid *grid = s->patterns->grid;
    const size_t some = SB_MIN(count, MOST_CURVATURE_PATTERNS), stride = count / some;
    sb_pattern_fit *shifted = s->fits + count;
    for (size_t i = 0; i < some; i++) {
        s->numbers[i] = s->numbers[i * stride];
        s->placements[i] = s->placements[i * stride];
        s->placements[i].shift[i % 2] += CURVATURE_SHIFT_PX;
    }
    SB_TRY(evaluate(s, some, SB_FIND_SHIFTS, shifted, err));
    double sum = 0;
    for (size_t i = 0; i < some; i++)
        sum += fabsf(shifted[i].by_shift[i % 2] - s->fits[i * stride].by_shift[i % 2]) / CURVATURE_SHIFT_PX;
    *curvature = sum / (double)some * pow(grid->side / grid->radius, 2);
    return SB_OK;
}

sb_status sb_solver_judge(sb_solver *s, const sb_pace *pace, double *error, sb_error *err)
{
    const size_t count = list_numbers(s, SB_PASS_BATCHES, SB_HELD_A_TILE);
    const bool moves = pace->position_step > 0 && count;
    place_patterns(s, count);
    SB_TRY(upload_optics(s, err));
    SB_TRY(evaluate(s, count, moves ? SB_FIND_SHIFTS : SB_FIND_ERROR, s->fits, err));
    *error = 0;
    for (size_t i = 0; i < count; i++)
        *error += s->fits[i].error / (double)count;
    if (moves) {
        SB_TRY(measure_curvature(s, count, &s->state.curvature, err));
        move_positions(s, pace, list_numbers(s, SB_PASS_BATCHES, SB_HELD_A_TILE), NULL);
    }
    return SB_OK;
}

sb_status sb_solver_blank_error(sb_solver *s, double *error, sb_error *err)
{
    const sb_wave_grid *grid = s->patterns->grid;
    const size_t count = list_numbers(s, SB_PASS_BATCHES, SB_HELD_A_TILE), cells = (size_t)grid->side * grid->side;
    const size_t bytes = cells * sizeof(float);
    *error = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % s->patterns->slots == 0)
            SB_TRY(sb_patterns_fetch(s->patterns, s->numbers + i, SB_MIN(s->patterns->slots, count - i),
                                     s->placements + i, err));
        SB_TRY(s->device->memory->download(s->device, &s->patterns->cells, s->placements[i].slot * bytes, s->waves,
                                           bytes, err));
        for (size_t cell = 0; cell < cells; cell++)
            *error += sb_count_error(grid->mean[cell], s->waves[cell], grid->cells[cell], grid->cells[cells + cell]) /
                      (double)count;
    }
    return SB_OK;
}
