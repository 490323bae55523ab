/* Each sweep takes a wave's strips through a transform, a product and the inverse transform, and transposes them. So a
 * slice and the gap after it cost two sweeps, and a strip stays in the first-level cache throughout each. */
#include "device/cpu/vector/propagate.h"

#include "base/numbers.h"
#include "math/multislice.h"

typedef struct {
    const sb_wave_lines *lines;
    const sb_multislice_model *model;
    const sb_placed_pattern *placed;
    sb_wanted wanted;
    int side, strips;
    size_t vectors; /* in a wave */
    sb_c *strip, *wave, *next;
    sb_c *far;                            /* [modes], at the detector, times side^2 */
    sb_c *inside;                         /* [modes][slices], just after each slice */
    sb_c *between;                        /* the same, just after each gap */
    sb_f *sums;                           /* the intensity, and then the slopes by the gaps' phase */
    sb_f *probe_sums;                     /* the slopes by the probe's phase */
    float *planes[2];                     /* [side][side], with zeros round them */
    size_t pitch;                         /* of those */
    float ramps[2][2][SB_MOST_WAVE_SIDE]; /* the probe's shift: [axis][real or imaginary][cell] */
} propagating;

/* Each row has a vector of zeros before it, and so has the row after the last. */
static size_t padded_floats(int side)
{
    return (size_t)(side + 2 * SB_SPREAD_REACH + 1) * (side + SB_LANES);
}

static size_t kept_waves(const sb_model_shape *shape, sb_wanted wanted)
{
    return (size_t)shape->modes * sb_kept_waves(shape, wanted);
}

size_t sb_propagation_work_bytes(const sb_model_shape *shape, sb_wanted wanted)
{
    const size_t waves = 4 + shape->modes + kept_waves(shape, wanted);
    return sb_round_up(2 * sizeof(float) * (waves * shape->side * shape->side + padded_floats(shape->side)), 64);
}

SB_FN sb_c load_planes(const float *real, size_t plane)
{
    return sb_complex(sb_load(real), sb_load(real + plane));
}

SB_FN sb_c get(const sb_c *from)
{
    return sb_complex(from->re, from->im);
}

SB_FN void set(sb_c *to, sb_c z)
{
    to->re = z.re;
    to->im = z.im;
}

SB_FN sb_c ramp_at(const propagating *e, int strip, int line)
{
    return sb_turn(load_planes(e->ramps[1][0] + strip * SB_LANES, SB_MOST_WAVE_SIDE),
                   (sb_root){e->ramps[0][0][line], e->ramps[0][1][line]});
}

typedef enum {
    FROM_PROBE,
    SLICE,
    KEPT_SLICE,
    GAP,
    KEPT_GAP,
    TO_DETECTOR,
    FROM_DETECTOR,
    BACK_SLICE,
    SLOPED_SLICE,
    BACK_GAP,
    SLOPED_GAP,
    TO_PROBE,
} sweep_kind;

/* What a sweep multiplies by, and the strips that it reads or writes beside the wave. */
typedef struct {
    const float *factor;
    size_t pitch, plane;
    sb_c *kept, *slopes;
    sb_f *sums;
} sweep_data;

/* `at` is the place among the strips. Waves in real space come and go with their parts swapped. */
SB_FN sb_c product(const propagating *e, sweep_kind kind, sweep_data d, sb_c x, int strip, int line, size_t at)
{
    const sb_c factor = load_planes(d.factor + line * d.pitch + strip * SB_LANES, d.plane);
    const sb_c zero = sb_complex(sb_splat(0), sb_splat(0));
    switch (kind) {
    case FROM_PROBE:
        return sb_mul(factor, ramp_at(e, strip, line));
    case SLICE:
    case KEPT_SLICE:
        x = sb_mul(sb_swapped(x), factor);
        if (kind == KEPT_SLICE)
            set(d.kept + at, x);
        return sb_swapped(x);
    case GAP:
    case KEPT_GAP:
        x = sb_mul(x, factor);
        if (kind == KEPT_GAP)
            set(d.kept + at, x);
        return x;
    case TO_DETECTOR:
        set(d.kept + at, x);
        d.sums[at] += sb_norm(x);
        return x;
    case FROM_DETECTOR:
        return sb_scale(get(d.kept + at), factor.re);
    case SLOPED_SLICE:
        set(d.slopes + at, sb_wave_slope(get(d.slopes + at), sb_swapped(x), get(d.kept + at)));
        d.sums[at] += sb_norm(get(d.kept + at));
        return sb_swapped(sb_mul(sb_swapped(x), sb_conj(factor)));
    case BACK_SLICE:
        return sb_swapped(sb_mul(sb_swapped(x), sb_conj(factor)));
    case SLOPED_GAP:
        d.sums[at] += sb_wave_slope(zero, x, get(d.kept + at)).im;
        return sb_mul(x, sb_conj(factor));
    case BACK_GAP:
        return sb_mul(x, sb_conj(factor));
    default:
        x = sb_mul(x, sb_conj(ramp_at(e, strip, line)));
        set(d.slopes + at, x);
        d.sums[at] += sb_wave_slope(zero, x, factor).im;
        return x;
    }
}

SB_FN void sweep(propagating *e, sweep_kind kind, sweep_data d)
{
    const bool starts = kind == FROM_PROBE || kind == FROM_DETECTOR, ends = kind == TO_DETECTOR || kind == TO_PROBE;
    const int side = e->side, outer = side / 8;
    for (int strip = 0; strip < e->strips; strip++) {
        if (!starts)
            e->lines->outer(e->lines, e->wave + strip * side, e->strip);
        sb_c *work = e->strip;
        for (int j = 0; j < outer; j++, work += 8) {
            sb_c x[8];
            SB_UNROLL
            for (int i = 0; i < 8; i++)
                x[i] = get(work + i);
            if (!starts)
                sb_dft8(x);
            SB_UNROLL
            for (int i = 0; i < 8; i++)
                x[i] = sb_swapped(product(e, kind, d, x[i], strip, j + i * outer, (size_t)strip * side + 8 * j + i));
            if (ends)
                continue;
            sb_dft8(x);
            SB_UNROLL
            for (int i = 0; i < 8; i++)
                set(work + i, x[i]);
        }
        if (!ends)
            e->lines->outer_back(e->lines, e->strip, strip, e->next);
    }
    sb_c *swept = e->next;
    e->next = e->wave;
    e->wave = swept;
}

static sweep_data wave_data(const propagating *e, const sb_buffer *waves, int index)
{
    const size_t cells = (size_t)e->side * e->side;
    return (sweep_data){.factor = (const float *)waves->handle + 2 * cells * index, .pitch = e->side, .plane = cells};
}

static sweep_data slice_data(const propagating *e, int mode, int slice)
{
    const sb_model_shape *shape = &e->model->shape;
    const size_t plane = (size_t)shape->height * shape->width;
    const size_t corner = (size_t)e->placed->top * shape->width + e->placed->left;
    const size_t kept = e->wanted >= SB_FIND_SLOPES ? (size_t)mode * shape->slices + slice : 0;
    return (sweep_data){.factor = (const float *)e->model->transmission.handle + 2 * plane * slice + corner,
                        .pitch = shape->width,
                        .plane = plane,
                        .kept = e->inside + kept * e->vectors};
}

static sweep_data gap_data(const propagating *e, int mode, int slice)
{
    sweep_data d = wave_data(e, &e->model->propagator, 0);
    if (e->wanted == SB_FIND_GAPS)
        d.kept = e->between + ((size_t)mode * e->model->shape.slices + slice) * e->vectors;
    d.sums = e->sums;
    return d;
}

static void go_forward(propagating *e, int mode)
{
    sweep(e, FROM_PROBE, wave_data(e, &e->model->probe, mode));
    for (int slice = 0; slice < e->model->shape.slices; slice++) {
        if (slice && e->wanted == SB_FIND_GAPS)
            sweep(e, KEPT_GAP, gap_data(e, mode, slice));
        else if (slice)
            sweep(e, GAP, gap_data(e, mode, slice));
        if (e->wanted >= SB_FIND_SLOPES)
            sweep(e, KEPT_SLICE, slice_data(e, mode, slice));
        else
            sweep(e, SLICE, slice_data(e, mode, slice));
    }
    sweep_data d = gap_data(e, mode, 0);
    d.kept = e->far + mode * e->vectors;
    sweep(e, TO_DETECTOR, d);
}

static void go_back(propagating *e, int mode, sb_pattern_slopes out)
{
    sb_c *far = e->far + mode * e->vectors;
    sweep(e, FROM_DETECTOR, (sweep_data){.factor = e->planes[0], .pitch = e->pitch, .kept = far});
    for (int slice = e->model->shape.slices - 1; slice >= 0; slice--) {
        sweep_data d = slice_data(e, mode, slice);
        if (e->wanted >= SB_FIND_SLOPES) {
            d.slopes = out.object + slice * e->vectors;
            d.sums = out.illumination;
            sweep(e, SLOPED_SLICE, d);
        } else {
            sweep(e, BACK_SLICE, d);
        }
        if (slice && e->wanted == SB_FIND_GAPS)
            sweep(e, SLOPED_GAP, gap_data(e, mode, slice));
        else if (slice)
            sweep(e, BACK_GAP, gap_data(e, mode, slice));
    }
    sweep_data d = wave_data(e, &e->model->probe, mode);
    d.slopes = e->wanted >= SB_FIND_SLOPES ? out.probe + mode * e->vectors : far;
    d.sums = e->probe_sums;
    sweep(e, TO_PROBE, d);
}

/* Blurs the first plane in place, and scales it. */
static void blur(const propagating *e, float scale)
{
    const float *spread = e->model->shape.spread;
    for (int axis = 0; axis < 2; axis++) {
        const ptrdiff_t step = axis ? (ptrdiff_t)e->pitch : 1;
        for (int line = 0; line < e->side; line++)
            for (int cell = 0; cell < e->side; cell += SB_LANES) {
                const float *from = e->planes[axis] + line * e->pitch + cell;
                sb_f sum = sb_load(from) * spread[0];
                for (int i = 1; i <= SB_SPREAD_REACH; i++)
                    sum += (sb_load(from - i * step) + sb_load(from + i * step)) * spread[i];
                sb_put(e->planes[!axis] + line * e->pitch + cell, axis ? sum * scale : sum);
            }
    }
}

/* Gives the error and its slope by the background, and leaves in the first plane what the waves at the detector are
 * multiplied by to go back. */
static sb_pattern_fit compare(const propagating *e, const float *counts)
{
    const int side = e->side;
    const float cells = (float)(side * side), *weights = e->model->cells.handle, *floors = weights + side * side;
    for (int strip = 0; strip < e->strips; strip++)
        for (int place = 0; place < side; place++)
            sb_put(e->planes[0] + sb_line_at(side, place) * e->pitch + strip * SB_LANES, e->sums[strip * side + place]);
    blur(e, 1 / (cells * cells));
    const float *background = floors + side * side;
    sb_f error = sb_splat(0), by_background = error;
    for (int line = 0; line < side; line++)
        for (int cell = 0; cell < side; cell += SB_LANES) {
            float *plane = e->planes[0] + line * e->pitch + cell;
            const int at = line * side + cell;
            const sb_f expected = sb_load(plane) + sb_load(background + at) * e->model->shape.background,
                       seen = sb_load(counts + at);
            error += sb_count_error(expected, seen, sb_load(weights + at), sb_load(floors + at));
            sb_put(plane, sb_count_slope(expected, seen, sb_load(weights + at), sb_load(floors + at)));
            by_background += sb_load(plane) * sb_load(background + at);
        }
    blur(e, 1 / cells);
    return (sb_pattern_fit){.error = sb_lane_sum(error), .by_background = sb_lane_sum(by_background)};
}

static void take_moments(const propagating *e, const sb_f *sums, float moments[SB_GAP_MOMENTS])
{
    const int side = e->side, middle = side / 2;
    sb_f totals[SB_GAP_MOMENTS] = {{0}};
    for (int strip = 0; strip < e->strips; strip++)
        for (int place = 0; place < side; place++) {
            const sb_f a = sb_splat((float)(sb_line_at(side, place) - middle)), slope = *sums++;
            const sb_f b = sb_lane_numbers() + (float)(strip * SB_LANES - middle);
            const sb_f factors[SB_GAP_MOMENTS] = {a, b, a * a, a * b, b * b};
            SB_UNROLL
            for (int i = 0; i < SB_GAP_MOMENTS; i++)
                totals[i] += slope * factors[i];
        }
    for (int i = 0; i < SB_GAP_MOMENTS; i++)
        moments[i] = sb_lane_sum(totals[i]) * 2 / (float)(side * side);
}

static void lay_out(propagating *e, sb_c *work)
{
    const sb_model_shape *shape = &e->model->shape;
    e->wave = work;
    e->next = work + e->vectors;
    e->strip = work + 2 * e->vectors;
    e->sums = (sb_f *)(work + 3 * e->vectors);
    e->probe_sums = e->sums + e->vectors;
    e->far = work + 4 * e->vectors;
    e->inside = e->far + shape->modes * e->vectors;
    e->between = e->wanted == SB_FIND_GAPS ? e->inside + (size_t)shape->modes * shape->slices * e->vectors : NULL;
    float *padded = (float *)(e->inside + kept_waves(shape, e->wanted) * e->vectors);
    memset(padded, 0, 2 * padded_floats(e->side) * sizeof *padded);
    memset(e->sums, 0, e->vectors * sizeof(sb_c));
    for (int i = 0; i < 2; i++)
        e->planes[i] = padded + i * padded_floats(e->side) + SB_SPREAD_REACH * e->pitch + SB_LANES;
    for (int axis = 0; axis < 2; axis++)
        for (int cell = 0; cell < e->side; cell += SB_LANES) {
            const sb_c ramp = sb_shift_ramp(sb_lane_numbers() + (float)cell, e->placed->shift[axis], e->side);
            sb_put(e->ramps[axis][0] + cell, ramp.re);
            sb_put(e->ramps[axis][1] + cell, ramp.im);
        }
}

sb_pattern_fit sb_propagate(const sb_propagation *job, const sb_placed_pattern *placed, void *work,
                            sb_pattern_slopes out)
{
    const sb_model_shape *shape = &job->model->shape;
    const size_t cells = (size_t)shape->side * shape->side;
    propagating e = {.lines = &job->lines,
                     .model = job->model,
                     .placed = placed,
                     .wanted = job->batch->wanted,
                     .side = shape->side,
                     .strips = shape->side / SB_LANES,
                     .vectors = cells / SB_LANES,
                     .pitch = (size_t)shape->side + SB_LANES};
    lay_out(&e, work);
    for (int mode = 0; mode < shape->modes; mode++)
        go_forward(&e, mode);
    sb_pattern_fit fit = compare(&e, (const float *)job->batch->patterns->handle + placed->slot * cells);
    if (e.wanted == SB_FIND_ERROR)
        return fit;
    memset(e.sums, 0, e.vectors * sizeof(sb_f));
    if (e.wanted >= SB_FIND_SLOPES) {
        memset(out.object, 0, shape->slices * e.vectors * sizeof(sb_c));
        memset(out.illumination, 0, e.vectors * sizeof(sb_f));
    }
    for (int mode = shape->modes - 1; mode >= 0; mode--) /* the last one's waves are still in the cache */
        go_back(&e, mode, out);
    float by_probe_phase[SB_GAP_MOMENTS];
    take_moments(&e, e.probe_sums, by_probe_phase);
    for (int axis = 0; axis < 2; axis++)
        fit.by_shift[axis] = by_probe_phase[axis] * -SB_TAU / (float)e.side;
    if (e.wanted == SB_FIND_GAPS)
        take_moments(&e, e.sums, fit.by_gap);
    return fit;
}
