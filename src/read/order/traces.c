#include "read/order/traces.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

static const float MOST_SPREADS = 8;

sb_status sb_traces_create(sb_scope *scope, size_t frames, size_t count, sb_traces *traces, sb_error *err)
{
    *traces = (sb_traces){.frames = frames, .count = count};
    SB_NEW_IN(traces->re, scope, 2 * count * frames, SB_TESTING_ORDER, err);
    traces->im = traces->re + count * frames;
    return SB_OK;
}

/* Takes off the mean, and returns the mean square that is left. */
static double centre(float *values, size_t count)
{
    double sum = 0, known = 0, power = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i])) {
            sum += values[i];
            known++;
        }
    const double mean = sum / fmax(1, known);
    for (size_t i = 0; i < count; i++) {
        values[i] = isfinite(values[i]) ? (float)(values[i] - mean) : 0;
        power += (double)values[i] * values[i];
    }
    return power / (double)count;
}

static void rescale(float *values, size_t count, double power)
{
    const float scale = power > 1e-30 && power < 1e60 ? (float)(1 / sqrt(power)) : 0;
    for (size_t i = 0; i < count; i++)
        values[i] = SB_MAX(-MOST_SPREADS, SB_MIN(scale * values[i], MOST_SPREADS));
}

void sb_traces_standardise(sb_traces *traces)
{
    const size_t frames = traces->frames;
    for (size_t k = 0; k < traces->count; k++) {
        float *re = traces->re + k * frames, *im = traces->im + k * frames;
        const double power = centre(re, frames) + centre(im, frames);
        rescale(re, frames, power);
        rescale(im, frames, power);
    }
}

/* Of a[i] and the conjugate of b[i * step]. Short runs are summed in floats, in lanes that the compiler can join;
 * a last few that fill no set of lanes are left out. */
static inline void add_products(const float *a_re, const float *a_im, const float *b_re, const float *b_im,
                                ptrdiff_t step, size_t count, sb_products *sums)
{
    enum { LANES = 4, RUN = 1024 };
    for (size_t first = 0; first + LANES <= count; first += RUN) {
        float re[LANES] = {0}, im[LANES] = {0}, a[LANES] = {0}, b[LANES] = {0};
        for (size_t start = first; start + LANES <= SB_MIN(count, first + RUN); start += LANES)
            for (size_t lane = 0; lane < LANES; lane++) {
                const ptrdiff_t i = (ptrdiff_t)(start + lane), j = i * step;
                re[lane] += a_re[i] * b_re[j] + a_im[i] * b_im[j];
                im[lane] += a_im[i] * b_re[j] - a_re[i] * b_im[j];
                a[lane] += a_re[i] * a_re[i] + a_im[i] * a_im[i];
                b[lane] += b_re[j] * b_re[j] + b_im[j] * b_im[j];
            }
        for (size_t lane = 0; lane < LANES; lane++)
            *sums = (sb_products){
                sums->re + re[lane], sums->im + im[lane], {sums->powers[0] + a[lane], sums->powers[1] + b[lane]}};
    }
}

sb_products sb_traces_products(const sb_traces *traces, size_t trace, const sb_frame_pairs *pairs)
{
    sb_products sums = {0};
    for (size_t row = 0; row < pairs->rows; row++) {
        const size_t start = trace * traces->frames + row * pairs->row_stride;
        const size_t a = start + pairs->first, b = start + pairs->partner;
        if (pairs->mirrored) /* a step that is known when compiling lets whole vectors be loaded */
            add_products(traces->re + a, traces->im + a, traces->re + b, traces->im + b, -1, pairs->length, &sums);
        else
            add_products(traces->re + a, traces->im + a, traces->re + b, traces->im + b, 1, pairs->length, &sums);
    }
    return sums;
}

double sb_traces_coherence(const sb_traces *traces, size_t trace, const sb_frame_pairs *pairs)
{
    const sb_products p = sb_traces_products(traces, trace, pairs);
    return (p.re * p.re + p.im * p.im) / (p.powers[0] * p.powers[1] + 1e-30);
}

/* No trace counts as more than nine tenths shared, so that one smooth ramp does not drown the rest. */
double sb_traces_likeness(const sb_traces *traces, const sb_frame_pairs *pairs)
{
    double nats = 0;
    for (size_t k = 0; k < traces->count; k++)
        nats -= log(1 - 0.9 * sb_traces_coherence(traces, k, pairs)) + 1 / (double)(pairs->rows * pairs->length);
    return nats;
}

double sb_traces_distance(const sb_traces *traces, const sb_frame_pairs *pairs)
{
    double sum = 0;
    for (size_t k = 0; k < traces->count; k++) {
        const sb_products p = sb_traces_products(traces, k, pairs);
        sum += p.powers[0] + p.powers[1] - 2 * p.re;
    }
    return sum / (double)(pairs->rows * pairs->length);
}

/* Of each frame with the one `lag` before it. */
static sb_products products_at(const sb_traces *traces, size_t trace, size_t lag)
{
    sb_products p =
        sb_traces_products(traces, trace, &(sb_frame_pairs){.first = lag, .length = traces->frames - lag, .rows = 1});
    p.re /= (double)(traces->frames - lag);
    p.im /= (double)(traces->frames - lag);
    return p;
}

static void add_turned(const float *restrict re, const float *restrict im, float gain_re, float gain_im, size_t count,
                       float *restrict sum_re, float *restrict sum_im)
{
    for (size_t i = 0; i < count; i++) {
        sum_re[i] += gain_re * re[i] - gain_im * im[i];
        sum_im[i] += gain_re * im[i] + gain_im * re[i];
    }
}

void sb_traces_smooth(const sb_traces *traces, size_t row_frames, sb_traces *smooth)
{
    enum { ROWS = 8 };
    const size_t frames = traces->frames;
    const double noise = 1 / sqrt((double)frames);
    smooth->count = 0;
    for (size_t k = 0; k < traces->count; k++) {
        const sb_products along = products_at(traces, k, 1), down = products_at(traces, k, row_frames);
        const double signal = fmin(1, fmax(hypot(along.re, along.im), hypot(down.re, down.im)) + noise);
        if (signal < 3 * noise)
            continue;
        const float *re = traces->re + k * frames, *im = traces->im + k * frames;
        float *out_re = memcpy(smooth->re + smooth->count * frames, re, frames * sizeof *re);
        float *out_im = memcpy(smooth->im + smooth->count++ * frames, im, frames * sizeof *im);
        for (size_t rows = 1, lag = row_frames; rows <= ROWS && 2 * lag < frames; rows++, lag += row_frames) {
            const sb_products p = products_at(traces, k, lag);
            const double weight = 0.5 * (1 - (double)rows / (ROWS + 1)) * (1 - signal) / signal;
            const float gain_re = (float)(weight * p.re), gain_im = (float)(weight * p.im);
            add_turned(re, im, gain_re, gain_im, frames - lag, out_re + lag, out_im + lag);
            add_turned(re + lag, im + lag, gain_re, -gain_im, frames - lag, out_re, out_im);
        }
    }
    sb_traces_standardise(smooth);
}
