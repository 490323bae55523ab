#include "read/order/breaks.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/regression.h"

/* ---- Predicting a trace, by Burg's method ---- */

/* Two traces: the error in telling each frame from those before it, and that in telling an earlier frame from those
 * after it. Both start as the trace itself. */
static void start_prediction(const sb_traces *traces, size_t trace, sb_traces *errors)
{
    const size_t frames = traces->frames;
    for (size_t k = 0; k < 2; k++) {
        memcpy(errors->re + k * frames, traces->re + trace * frames, frames * sizeof(float));
        memcpy(errors->im + k * frames, traces->im + trace * frames, frames * sizeof(float));
    }
}

/* Takes in the frame that is `order` away, and returns the errors' mean power. */
static float predict_further(sb_traces *errors, size_t order)
{
    const size_t frames = errors->frames, count = frames - order;
    const sb_frame_pairs pairs = {.first = order, .partner = frames, .length = count, .rows = 1};
    const sb_products p = sb_traces_products(errors, 0, &pairs);
    const double power = p.powers[0] + p.powers[1] + 1e-30;
    const float gain_re = (float)(2 * p.re / power), gain_im = (float)(2 * p.im / power);
    float *restrict ahead_re = errors->re + order, *restrict behind_re = errors->re + frames;
    float *restrict ahead_im = errors->im + order, *restrict behind_im = errors->im + frames;
    for (size_t i = 0; i < count; i++) {
        const float a_re = ahead_re[i], a_im = ahead_im[i], b_re = behind_re[i], b_im = behind_im[i];
        ahead_re[i] -= gain_re * b_re - gain_im * b_im;
        ahead_im[i] -= gain_re * b_im + gain_im * b_re;
        behind_re[i] -= gain_re * a_re + gain_im * a_im;
        behind_im[i] -= gain_re * a_im - gain_im * a_re;
    }
    return fmaxf(1e-4F, (float)(power / (2 * (double)count)) * (1 - gain_re * gain_re - gain_im * gain_im));
}

static void add_power(const sb_traces *errors, size_t first, size_t count, float weight, float *restrict sums)
{
    const float *re = errors->re + first, *im = errors->im + first;
    for (size_t i = 0; i < count; i++)
        sums[i] += weight * (re[i] * re[i] + im[i] * im[i]);
}

/* ---- Sharp breaks ---- */

enum { ORDER = 6, AROUND = 12, SPREAD_SAMPLES = 2048 };
static const float HIGHEST_PEAK = 20, DEEPEST_DIP = 8; /* in spreads */

/* Adds the log likelihood ratio of a break before each frame. After a break, the next frames are predicted better from
 * only those that follow it. */
static void add_odds(sb_traces *errors, float *odds)
{
    const size_t count = errors->frames - ORDER;
    float power = 1;
    for (size_t known = 0; known < ORDER; known++) {
        add_power(errors, known, count, -1 / power, odds);
        power = predict_further(errors, known + 1);
    }
    for (size_t later = 0; later < ORDER; later++)
        add_power(errors, later, count, 1 / power, odds);
}

/* The odds also rise and fall with the specimen's contrast, but only a break makes them peak at one frame. A peak is
 * measured against those AROUND it, and large ones are compressed, so that a few frames cannot outvote many. */
static void sharpen(const float *odds, size_t frames, float *peaks, float *breaks)
{
    double sample[SPREAD_SAMPLES], around = 0;
    size_t count = 0;
    memset(peaks, 0, frames * sizeof *peaks);
    for (size_t i = ORDER; i + ORDER + 1 < frames; i++)
        peaks[i] = 2 * odds[i] - odds[i - 1] - odds[i + 1];
    for (size_t i = 0, stride = sb_div_up(frames, SPREAD_SAMPLES) | 1; i < frames; i += stride)
        sample[count++] = fabsf(peaks[i]);
    const float least_spread = 0.3F * (float)sb_quantile(sample, count, 0.5) + 1e-20F;
    for (size_t i = 0; i <= AROUND; i++)
        around += fabsf(peaks[i]);
    for (size_t i = 1; i + 1 < frames; i++) {
        around += i + AROUND < frames ? fabsf(peaks[i + AROUND]) : 0;
        around -= i > AROUND ? fabsf(peaks[i - AROUND - 1]) : 0;
        const float others = (float)around - fabsf(peaks[i - 1]) - fabsf(peaks[i]) - fabsf(peaks[i + 1]);
        const float spread = least_spread + SB_MAX(0, others) / (2 * AROUND - 2);
        breaks[i] = peaks[i] / (spread + SB_MAX(peaks[i] / HIGHEST_PEAK, -peaks[i] / DEEPEST_DIP));
    }
}

/* ---- Broad breaks ---- */

enum { LONG_ORDER = 12, REACH = 12, EDGE = LONG_ORDER + REACH };

/* Adds how much harder each frame is to tell from those before it than from those after it. */
static void add_surprise(sb_traces *errors, float *surprise)
{
    const size_t frames = errors->frames, count = frames - 2 * (size_t)LONG_ORDER;
    float power = 1;
    for (size_t order = 1; order <= LONG_ORDER; order++)
        power = predict_further(errors, order);
    const float foretold = fmaxf(0, 1 - power - (float)LONG_ORDER / (float)frames);
    const float weight = foretold / (foretold + 0.05F) / power;
    add_power(errors, LONG_ORDER, count, weight, surprise + LONG_ORDER);
    add_power(errors, frames + LONG_ORDER, count, -weight, surprise + LONG_ORDER);
}

/* Surprise rises after a break and falls before it. */
static void find_rises(const float *surprise, size_t frames, float *breaks)
{
    for (size_t i = EDGE; i < frames - EDGE; i++)
        for (size_t j = REACH; j-- > 0;)
            breaks[i] = 0.84F * breaks[i] + surprise[i + j] - surprise[i - 1 - j];
}

static sb_status find_breaks(sb_scope *scope, const sb_traces *traces, bool broad, float *breaks, sb_error *err)
{
    const size_t frames = traces->frames;
    sb_traces errors;
    float *sums = NULL;
    SB_TRY(sb_traces_create(scope, frames, 2, &errors, err));
    SB_NEW_IN(sums, scope, frames, SB_TESTING_ORDER, err);
    for (size_t k = 0; k < traces->count; k++) {
        start_prediction(traces, k, &errors);
        (broad ? add_surprise : add_odds)(&errors, sums);
    }
    memset(breaks, 0, frames * sizeof *breaks);
    if (broad)
        find_rises(sums, frames, breaks);
    else
        sharpen(sums, frames, errors.re, breaks);
    sb_traces_standardise(
        &(sb_traces){.frames = frames, .count = 1, .re = breaks, .im = memset(sums, 0, frames * sizeof *sums)});
    return SB_OK;
}

sb_status sb_traces_breaks(sb_host *host, const sb_traces *traces, float *breaks, sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, find_breaks(&scope, traces, false, breaks, err));
}

sb_status sb_traces_broad_breaks(sb_host *host, const sb_traces *traces, float *breaks, sb_error *err)
{
    sb_scope scope = {.host = host};
    return sb_scope_end(&scope, find_breaks(&scope, traces, true, breaks, err));
}
