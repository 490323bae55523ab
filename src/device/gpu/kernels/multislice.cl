/* Multislice ptychography. One group carries one mode of one pattern through all of the slices, so that its wave never
 * leaves the cache between launches. Each sweep takes strips of the wave through shared memory: a transform, a product
 * and the inverse transform.
 *
 * A transform of side = 8 outer points has two passes. The outer one makes `outer`-point transforms of points eight
 * apart; the inner one, of eight neighbours, gives lines j + i outer. The way back mirrors them. */
#include "device/gpu/kernels/terms.h"

#include "math/multislice.h"

#include "device/gpu/kernels/multislice_launch.h"

#define THREADS 256
#define MOST_OUTER (SB_MOST_WAVE_SIDE / 8)
#define STRIP_FLOAT2S (16 * 193) /* the largest strip: its lines are padded by one point */

SB_FN sb_c swapped(sb_c z)
{
    return sb_complex(z.im, z.re);
}

SB_FN sb_c load_planes(SB_GLOBAL const float *real, int64_t plane)
{
    return sb_complex(real[0], real[plane]);
}

/* exp(-2 pi i k / n). Once loops are unrolled, the compiler knows its value. */
SB_FN sb_c root(int k, int n)
{
    const float angle = -SB_TAU * (float)(k % n) / (float)n;
    return sb_complex(cos(angle), sin(angle));
}

SB_FN sb_c turned(sb_c z, int k, int n)
{
    k %= n;
    if (4 * k % n)
        return sb_mul(z, root(k, n));
    const sb_c quarter = 4 * k / n % 2 ? sb_complex(z.im, -z.re) : z;
    return 2 * k >= n ? sb_scale(quarter, -1.0f) : quarter;
}

/* In place, of at most five points, `stride` apart. */
SB_FN void plain_dft(sb_c *x, int stride, int n)
{
    sb_c sums[5];
    if (n == 4) {
        const sb_c even = sb_add(x[0], x[2 * stride]), odd = sb_add(x[stride], x[3 * stride]);
        const sb_c near = sb_sub(x[0], x[2 * stride]), far = turned(sb_sub(x[stride], x[3 * stride]), 1, 4);
        sums[0] = sb_add(even, odd), sums[1] = sb_add(near, far);
        sums[2] = sb_sub(even, odd), sums[3] = sb_sub(near, far);
    } else {
        SB_UNROLL
        for (int k = 0; k < n; k++) {
            sums[k] = x[0];
            SB_UNROLL
            for (int i = 1; i < n; i++)
                sums[k] = sb_add(sums[k], turned(x[i * stride], i * k, n));
        }
    }
    SB_UNROLL
    for (int k = 0; k < n; k++)
        x[k * stride] = sums[k];
}

/* Defines a transform of a * b points, in place, from transforms of a and of b points. */
#define COMPOSITE_DFT(name, first_dft, most)                                                            \
    SB_FN void name(sb_c *x, int stride, int a, int b)                                                  \
    {                                                                                                   \
        sb_c y[most];                                                                                   \
        SB_UNROLL for (int j = 0; j < b; j++) first_dft(x + j * stride, b * stride, a);                 \
        SB_UNROLL for (int n = 0; n < a * b; n++) y[n] = turned(x[n * stride], n / b * (n % b), a * b); \
        SB_UNROLL for (int i = 0; i < a; i++) plain_dft(y + i * b, 1, b);                               \
        SB_UNROLL for (int n = 0; n < a * b; n++) x[(n / b + a * (n % b)) * stride] = y[n];             \
    }
COMPOSITE_DFT(eight_point_dft, plain_dft, 8)

SB_FN void short_dft(sb_c *x, int stride, int n)
{
    if (n == 8)
        eight_point_dft(x, stride, 4, 2);
    else
        plain_dft(x, stride, n);
}
COMPOSITE_DFT(outer_dft, short_dft, MOST_OUTER)

/* One mode of one pattern. */
typedef struct {
    sb_model_shape shape;
    sb_placed_pattern placed;
    int wanted;
    SB_GLOBAL const float *probe, *propagator, *transmission, *count_slopes;
    SB_GLOBAL float2 *wave, *next; /* [side][side]; sweeps read columns, and write them as rows of the next */
    SB_GLOBAL float2 *far;         /* the wave at the detector, and then the slopes by the probe */
    SB_GLOBAL float2 *inside;      /* [slices]: the wave just after each, and then the slopes by it */
    SB_GLOBAL float2 *between;     /* [slices]: the wave just after the gap above each */
    SB_GLOBAL float *illumination;
    SB_LOCAL float2 *strip, *roots;
    float moments[SB_GAP_MOMENTS + 2]; /* this thread's share of by_gap, and then of by_shift */
} beam;

SB_FN sb_c ramp_at(const beam *b, int line, int column)
{
    return sb_mul(sb_shift_ramp((float)line, b->placed.shift[0], b->shape.side),
                  sb_shift_ramp((float)column, b->placed.shift[1], b->shape.side));
}

/* Steps count the sweeps from the probe, 0, to the detector, 2 slices; the odd ones are slices. */
SB_FN sb_c transmission_at(const beam *b, int step, int line, int column)
{
    const int64_t plane = (int64_t)b->shape.height * b->shape.width;
    const int64_t pixel = (int64_t)(b->placed.top + line) * b->shape.width + b->placed.left + column;
    return load_planes(b->transmission + (step - 1) * plane + pixel, plane);
}

/* Both products give what the second transform of the sweep takes. Waves on their way to real space are swapped. */
SB_FN sb_c forward_product(beam *b, int side, int step, sb_c x, int line, int column)
{
    const int cells = side * side, at = line * side + column;
    if (step == 0)
        return swapped(sb_mul(load_planes(b->probe + at, cells), ramp_at(b, line, column)));
    if (step == 2 * b->shape.slices) {
        b->far[at] = as_pair(x);
        return x;
    }
    if (step % 2) {
        x = sb_mul(swapped(x), transmission_at(b, step, line, column));
        if (b->wanted >= SB_FIND_SLOPES)
            b->inside[step / 2 * cells + at] = as_pair(x);
        return x;
    }
    x = sb_mul(x, load_planes(b->propagator + at, cells));
    if (b->wanted == SB_FIND_GAPS)
        b->between[step / 2 * cells + at] = as_pair(x);
    return swapped(x);
}

SB_FN sb_c back_product(beam *b, int side, int step, sb_c x, int line, int column)
{
    const int cells = side * side, at = line * side + column;
    const sb_c zero = sb_complex(0.0f, 0.0f);
    const float down = (float)(line - side / 2), across = (float)(column - side / 2);
    if (step == 2 * b->shape.slices)
        return swapped(sb_scale(as_complex(b->far[at]), b->count_slopes[at]));
    if (step % 2) {
        x = swapped(x);
        if (b->wanted >= SB_FIND_SLOPES) {
            const sb_c wave = as_complex(b->inside[step / 2 * cells + at]);
            b->inside[step / 2 * cells + at] = as_pair(sb_wave_slope(zero, x, wave));
            b->illumination[at] = sb_norm(wave) + (step == 2 * b->shape.slices - 1 ? 0.0f : b->illumination[at]);
        }
        return sb_mul(x, sb_conj(transmission_at(b, step, line, column)));
    }
    if (step == 0) {
        x = sb_mul(x, sb_conj(ramp_at(b, line, column)));
        b->far[at] = as_pair(x);
        const float slope = sb_wave_slope(zero, x, load_planes(b->probe + at, cells)).im * (-SB_TAU / (float)side);
        b->moments[SB_GAP_MOMENTS] += slope * down;
        b->moments[SB_GAP_MOMENTS + 1] += slope * across;
        return x;
    }
    if (b->wanted == SB_FIND_GAPS) {
        const float slope = sb_wave_slope(zero, x, as_complex(b->between[step / 2 * cells + at])).im;
        b->moments[0] += slope * down, b->moments[1] += slope * across;
        b->moments[2] += slope * down * down, b->moments[3] += slope * down * across;
        b->moments[4] += slope * across * across;
    }
    return swapped(sb_mul(x, sb_conj(load_planes(b->propagator + at, cells))));
}

/* Neighbouring threads take neighbouring columns, so that every access to a buffer is coalesced. */
SB_FN void outer_pass(const beam *b, int columns, int first, int fa, int fb, bool back, bool active)
{
    const int outer = fa * fb, side = 8 * outer, column = sb_thread() % columns, turn = sb_thread() / columns;
    if (!active || turn >= 8)
        return;
    SB_LOCAL float2 *points = b->strip + column * (side + 1) + turn;
    sb_c x[MOST_OUTER];
    SB_UNROLL
    for (int n = 0; n < outer; n++)
        x[n] = back ? sb_mul(as_complex(points[8 * n]), as_complex(b->roots[turn * n]))
                    : as_complex(b->wave[(8 * n + turn) * side + first + column]);
    outer_dft(x, 1, fa, fb);
    SB_UNROLL
    for (int k = 0; k < outer; k++)
        points[8 * k] = as_pair(back ? x[k] : sb_mul(x[k], as_complex(b->roots[turn * k])));
}

SB_FN void inner_pass(beam *b, int columns, int first, int side, int step, bool back, bool starts)
{
    for (int item = sb_thread(); item < columns * side / 8; item += THREADS) {
        const int column = item % columns, j = item / columns;
        SB_LOCAL float2 *points = b->strip + column * (side + 1) + 8 * j;
        sb_c x[8];
        SB_UNROLL
        for (int i = 0; i < 8; i++)
            x[i] = starts ? sb_complex(0.0f, 0.0f) : as_complex(points[i]);
        short_dft(x, 1, 8);
        SB_UNROLL
        for (int i = 0; i < 8; i++)
            x[i] = back ? back_product(b, side, step, x[i], j + i * (side / 8), first + column)
                        : forward_product(b, side, step, x[i], j + i * (side / 8), first + column);
        short_dft(x, 1, 8);
        SB_UNROLL
        for (int i = 0; i < 8; i++)
            points[i] = as_pair(x[i]);
    }
}

SB_FN void travel(beam *b, int fa, int fb, bool back)
{
    const int side = 8 * fa * fb, last = 2 * b->shape.slices;
    const int columns = side > 192 ? 8 : side <= 96 && side % 32 == 0 ? 32 : 16;
    for (int k = sb_thread(); k < side; k += THREADS)
        b->roots[k] = as_pair(root(k, side));
    sb_barrier();
    for (int done = 0; done <= last; done++) {
        for (int first = 0; first < side; first += columns) {
            outer_pass(b, columns, first, fa, fb, false, done > 0);
            sb_barrier();
            inner_pass(b, columns, first, side, back ? last - done : done, back, done == 0);
            sb_barrier();
            outer_pass(b, columns, first, fa, fb, true, done < last);
            sb_barrier();
            for (int item = sb_thread(); done < last && item < columns * side; item += THREADS)
                b->next[first * side + item] = b->strip[item + item / side];
            sb_global_barrier();
        }
        SB_GLOBAL float2 *swept = b->next;
        b->next = b->wave;
        b->wave = swept;
    }
}

/* The group's sum, for its first thread. */
SB_FN float group_sum(SB_LOCAL float *shared, float x)
{
    sb_barrier();
    shared[sb_thread()] = x;
    for (int reach = THREADS / 2; reach > 0; reach /= 2) {
        sb_barrier();
        if (sb_thread() < reach)
            shared[sb_thread()] += shared[sb_thread() + reach];
    }
    return shared[sb_thread()];
}

SB_FN SB_GLOBAL float2 *wave_of(SB_GLOBAL float2 *work, sb_wave_launch launch, int beam_index, int wave)
{
    return work + ((int64_t)beam_index * launch.waves + wave) * (launch.shape.side * launch.shape.side);
}

SB_FN beam beam_of(sb_wave_launch launch, SB_GLOBAL const sb_placed_pattern *placements, SB_GLOBAL const float *probe,
                   SB_GLOBAL const float *propagator, SB_GLOBAL const float *transmission, SB_GLOBAL float2 *work)
{
    const int cells = launch.shape.side * launch.shape.side, placed = sb_group() / launch.shape.modes;
    beam b;
    b.shape = launch.shape;
    b.placed = placements[launch.first + placed];
    b.wanted = launch.wanted;
    b.probe = probe + 2 * cells * (sb_group() % launch.shape.modes);
    b.propagator = propagator;
    b.transmission = transmission;
    b.count_slopes = (SB_GLOBAL const float *)wave_of(work, launch, placed * launch.shape.modes, SB_WAVE_SPARE) + cells;
    b.wave = wave_of(work, launch, sb_group(), SB_WAVE_TURNS);
    b.next = b.wave + cells;
    b.far = wave_of(work, launch, sb_group(), SB_WAVE_FAR);
    b.illumination = (SB_GLOBAL float *)wave_of(work, launch, sb_group(), SB_WAVE_SPARE);
    b.inside = wave_of(work, launch, sb_group(), SB_WAVE_KEPT);
    b.between = b.inside + launch.shape.slices * cells;
    for (int i = 0; i < SB_GAP_MOMENTS + 2; i++)
        b.moments[i] = 0.0f;
    return b;
}

#define TRAVEL_KERNEL(name, fa, fb, back)                                                                \
    SB_KERNEL name##_##fa##x##fb(SB_VALUE(sb_wave_launch) launch, SB_IN(sb_placed_pattern) placements,   \
                                 SB_IN(float) probe, SB_IN(float) propagator, SB_IN(float) transmission, \
                                 SB_GLOBAL float2 *work, SB_OUT(float) moments)                          \
    {                                                                                                    \
        SB_SHARED float2 strip[STRIP_FLOAT2S + 16], roots[SB_MOST_WAVE_SIDE];                            \
        beam b = beam_of(launch, placements, probe, propagator, transmission, work);                     \
        b.strip = strip;                                                                                 \
        b.roots = roots;                                                                                 \
        travel(&b, fa, fb, back);                                                                        \
        SB_UNROLL for (int i = 0; i < (back ? SB_GAP_MOMENTS + 2 : 0); i++)                              \
        {                                                                                                \
            const float sum = group_sum((SB_LOCAL float *)strip, b.moments[i]);                          \
            if (sb_thread() == 0)                                                                        \
                moments[sb_group() * (SB_GAP_MOMENTS + 2) + i] = sum;                                    \
        }                                                                                                \
    }
#define BOTH_WAYS(fa, fb) TRAVEL_KERNEL(forward, fa, fb, false) TRAVEL_KERNEL(back, fa, fb, true)
/* The rows of SB_WAVE_SIDES. */
#if SB_WANTED(4x1)
BOTH_WAYS(4, 1)
#endif
#if SB_WANTED(2x3)
BOTH_WAYS(2, 3)
#endif
#if SB_WANTED(8x1)
BOTH_WAYS(8, 1)
#endif
#if SB_WANTED(2x5)
BOTH_WAYS(2, 5)
#endif
#if SB_WANTED(4x3)
BOTH_WAYS(4, 3)
#endif
#if SB_WANTED(4x4)
BOTH_WAYS(4, 4)
#endif
#if SB_WANTED(8x3)
BOTH_WAYS(8, 3)
#endif
#if SB_WANTED(8x4)
BOTH_WAYS(8, 4)
#endif

/* Blurs `values` in place, and scales them. */
SB_FN void blur(sb_model_shape shape, SB_GLOBAL float *values, SB_GLOBAL float *spare, float scale)
{
    const int side = shape.side;
    for (int axis = 0; axis < 2; axis++) {
        SB_GLOBAL const float *from = axis ? spare : values;
        SB_GLOBAL float *to = axis ? values : spare;
        sb_global_barrier();
        for (int at = sb_thread(); at < side * side; at += THREADS) {
            const int place = axis ? at / side : at % side, step = axis ? side : 1;
            float sum = from[at] * shape.spread[0];
            SB_UNROLL
            for (int i = 1; i <= SB_SPREAD_REACH; i++)
                sum += shape.spread[i] *
                       ((place >= i ? from[at - i * step] : 0.0f) + (place + i < side ? from[at + i * step] : 0.0f));
            to[at] = axis ? sum * scale : sum;
        }
    }
}

/* A group for each pattern. It leaves the slopes by the counts after the first mode's illumination. */
SB_KERNEL compare(SB_VALUE(sb_wave_launch) launch, SB_IN(sb_placed_pattern) placements, SB_IN(float) patterns,
                  SB_IN(float) weights, SB_GLOBAL float2 *work, SB_OUT(sb_pattern_fit) fits)
{
    SB_SHARED float shared[THREADS];
    const int cells = launch.shape.side * launch.shape.side, first_beam = sb_group() * launch.shape.modes;
    SB_GLOBAL float *spare = (SB_GLOBAL float *)wave_of(work, launch, first_beam, SB_WAVE_SPARE),
                    *values = spare + cells;
    SB_GLOBAL const float *counts = patterns + (int64_t)placements[launch.first + sb_group()].slot * cells;
    for (int at = sb_thread(); at < cells; at += THREADS) {
        float sum = 0.0f;
        for (int mode = 0; mode < launch.shape.modes; mode++)
            sum += sb_norm(as_complex(wave_of(work, launch, first_beam + mode, SB_WAVE_FAR)[at]));
        values[at] = sum;
    }
    blur(launch.shape, values, spare, 1.0f / ((float)cells * (float)cells));
    float error = 0.0f, by_background = 0.0f;
    for (int at = sb_thread(); at < cells; at += THREADS) {
        const float background = weights[2 * cells + at], expected = values[at] + launch.shape.background * background;
        error += sb_count_error(expected, counts[at], weights[at], weights[cells + at]);
        values[at] = sb_count_slope(expected, counts[at], weights[at], weights[cells + at]);
        by_background += values[at] * background;
    }
    blur(launch.shape, values, spare, 1.0f / (float)cells);
    error = group_sum(shared, error);
    by_background = group_sum(shared, by_background);
    if (sb_thread() == 0) {
        const sb_pattern_fit fit = {error, by_background, {0.0f}, {0.0f}};
        fits[launch.first + sb_group()] = fit;
    }
}

/* A thread for each pattern. */
SB_KERNEL add_moments(SB_VALUE(sb_wave_launch) launch, SB_IN(float) moments, SB_OUT(sb_pattern_fit) fits)
{
    const int placed = (int)sb_index(), count = SB_GAP_MOMENTS + 2;
    if (placed >= launch.count)
        return;
    for (int i = 0; i < count; i++) {
        float sum = 0.0f;
        for (int mode = 0; mode < launch.shape.modes; mode++)
            sum += moments[(placed * launch.shape.modes + mode) * count + i];
        sum *= 2.0f / (float)(launch.shape.side * launch.shape.side);
        if (i < SB_GAP_MOMENTS)
            fits[launch.first + placed].by_gap[i] = sum;
        else
            fits[launch.first + placed].by_shift[i - SB_GAP_MOMENTS] = sum;
    }
}

/* A thread for each pixel of the launch's rows: of each slice, and then of the illumination. */
SB_KERNEL add_slopes(SB_VALUE(sb_wave_launch) launch, int first_row, int rows, SB_IN(sb_placed_pattern) placements,
                     SB_GLOBAL float2 *work, SB_OUT(float) slopes)
{
    const sb_model_shape shape = launch.shape;
    const int64_t band = (int64_t)rows * shape.width, plane = (int64_t)shape.height * shape.width;
    const int slice = (int)(sb_index() / band), pixel = (int)(sb_index() % band), side = shape.side;
    if (slice > shape.slices)
        return;
    sb_c sum = sb_complex(0.0f, 0.0f);
    for (int i = 0; i < launch.count; i++) {
        const int line = first_row + pixel / shape.width - placements[launch.first + i].top;
        const int column = pixel % shape.width - placements[launch.first + i].left, at = line * side + column;
        if (line < 0 || line >= side || column < 0 || column >= side)
            continue;
        for (int index = i * shape.modes; index < (i + 1) * shape.modes; index++)
            if (slice < shape.slices)
                sum = sb_add(sum, as_complex(wave_of(work, launch, index, SB_WAVE_KEPT + slice)[at]));
            else
                sum.re += 0.5f * ((SB_GLOBAL const float *)wave_of(work, launch, index, SB_WAVE_SPARE))[at];
    }
    sum = sb_scale(sum, 2.0f / (float)(side * side));
    slopes += 2 * slice * plane + (int64_t)first_row * shape.width + pixel;
    slopes[0] += sum.re;
    if (slice < shape.slices)
        slopes[plane] += sum.im;
}

/* A thread for each cell of each mode. */
SB_KERNEL add_probe_slopes(SB_VALUE(sb_wave_launch) launch, SB_GLOBAL float2 *work, SB_OUT(float) slopes)
{
    const int cells = launch.shape.side * launch.shape.side;
    const int mode = (int)(sb_index() / cells), at = (int)(sb_index() % cells);
    if (mode >= launch.shape.modes)
        return;
    sb_c sum = sb_complex(0.0f, 0.0f);
    for (int i = 0; i < launch.count; i++)
        sum = sb_add(sum, as_complex(wave_of(work, launch, i * launch.shape.modes + mode, SB_WAVE_FAR)[at]));
    slopes[2 * mode * cells + at] += sum.re / (float)cells;
    slopes[(2 * mode + 1) * cells + at] += sum.im / (float)cells;
}

SB_FN void put_planes(SB_GLOBAL float *real, int64_t plane, sb_c z)
{
    real[0] = z.re;
    real[plane] = z.im;
}

/* A thread for each pixel. */
SB_KERNEL update(SB_VALUE(sb_update_rule) rule, int64_t plane, int slices, SB_OUT(float) object, SB_OUT(float) velocity,
                 SB_OUT(float) transmission, SB_OUT(float) slopes, SB_OUT(float) usual)
{
    const int64_t pixel = sb_index(), end = 2 * plane * slices;
    if (pixel >= plane)
        return;
    const sb_c zero = sb_complex(0.0f, 0.0f);
    usual[pixel] = sb_usual_illumination(rule, usual[pixel], slopes[end + pixel]);
    const float scale = sb_newton_scale(rule, slopes[end + pixel], usual[pixel]);
    slopes[end + pixel] = 0.0f;
    sb_c mean = zero;
    for (int64_t at = pixel; at < end; at += 2 * plane)
        mean = sb_add(mean, load_planes(slopes + at, plane));
    mean = sb_scale(mean, 1.0f / (float)slices);
    for (int64_t at = pixel; at < end; at += 2 * plane) {
        sb_voxel v = {load_planes(object + at, plane), load_planes(velocity + at, plane)};
        v = sb_voxel_step(rule, v, load_planes(slopes + at, plane), mean, scale);
        put_planes(object + at, plane, v.value);
        put_planes(velocity + at, plane, v.velocity);
        put_planes(transmission + at, plane, sb_transmission(v.value));
        put_planes(slopes + at, plane, zero);
    }
}

/* A thread for each cell of each box. */
SB_KERNEL prepare(SB_IN(float) boxes, SB_VALUE(sb_binning) b, int64_t count, int64_t first_slot, SB_OUT(float) patterns)
{
    const int cells = b.cells[0] * b.cells[1], columns = b.cells[1] * b.bin;
    const int64_t box = sb_index() / cells;
    const int row = (int)(sb_index() % cells) / b.cells[1], column = (int)(sb_index() % cells) % b.cells[1];
    if (box >= count)
        return;
    boxes += ((box * b.cells[0] + row) * columns + column) * b.bin;
    float sum = 0.0f;
    for (int i = 0; i < b.bin; i++)
        for (int j = 0; j < b.bin; j++)
            sum += boxes[i * columns + j];
    patterns[((first_slot + box) * b.side + b.first[0] + row) * b.side + b.first[1] + column] =
        (sum - b.pedestal) * b.scale;
}
