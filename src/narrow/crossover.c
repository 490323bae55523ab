/* Measures from which size the GPU in this machine beats its CPU. */
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "narrow/narrow.h"
#include "runtime/context.h"

static const size_t SIDES[] = {256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192};
/* By then fixed costs no longer count, so a device that is behind stays behind. */
static const double LONGEST_S = 0.03;
/* The CPU ends a product of this many terms in tens of microseconds, before a GPU's copies and launch could. */
static const double TOO_FEW_TERMS = 0x1p20;

/* The best of three after one that warms up. */
static sb_status time_product(sb_device *device, const sb_narrow_matrix *a, const sb_narrow_matrix *b, bool resident,
                              float *out, double *best_s, sb_error *err)
{
    sb_operand kept = {0};
    sb_status status = resident ? sb_narrow_keep(device, b, &kept, err) : SB_OK;
    *best_s = INFINITY;
    for (int run = 0; run < 4 && status == SB_OK; run++) {
        const double start_s = sb_now_s();
        status = sb_narrow_multiply_on(device, a, b, resident ? &kept : NULL, &(sb_narrow_extras){0}, out, err);
        if (run > 0)
            *best_s = fmin(*best_s, sb_now_s() - start_s);
    }
    sb_narrow_release(device, &kept);
    return status;
}

static sb_status time_both(sb_scope *scope, sb_device *const devices[2], size_t rows, size_t side, bool resident,
                           double times_s[2], sb_error *err)
{
    uint8_t *codes = NULL;
    float *values = NULL;
    SB_NEW_IN(codes, scope, side * side, "a trial product", err);
    SB_NEW_IN(values, scope, 2 * rows * side, "a trial product", err);
    /* Pages that were never written would all be one page, and always in the cache. */
    memset(codes, 0x38, side * side);
    memset(values, 0x38, 2 * rows * side * sizeof *values);
    const sb_narrow_matrix a = {.format = SB_NARROW_FLOAT32, .rows = rows, .columns = side, .codes = values};
    const sb_narrow_matrix b = {.format = SB_NARROW_E4M3FN, .rows = side, .columns = side, .codes = codes};
    for (int i = 0; i < 2; i++)
        SB_TRY(time_product(devices[i], &a, &b, resident, values + rows * side, &times_s[i], err));
    return SB_OK;
}

/* Times ever larger products on both devices, copies included, until the rival wins. */
static sb_status race(sb_device *cpu, sb_device *rival, size_t rows, bool resident, double *weight_count, sb_error *err)
{
    sb_device *const devices[2] = {cpu, rival};
    double times_s[2] = {0, 0}, found = INFINITY;
    for (size_t i = 0; i < SB_COUNT(SIDES) && isinf(found) && fmax(times_s[0], times_s[1]) < LONGEST_S; i++) {
        sb_scope scope = {.host = cpu->host};
        const sb_status status =
            sb_scope_end(&scope, time_both(&scope, devices, rows, SIDES[i], resident, times_s, err));
        if (status == SB_NO_MEMORY)
            break;
        SB_TRY(status);
        if (times_s[1] < times_s[0])
            found = (double)(SIDES[i] * SIDES[i]);
    }
    *weight_count = found;
    return SB_OK;
}

sb_status sb_narrow_crossover(sb_context *context, size_t rows, bool resident, double *weight_count, sb_error *err)
{
    sb_device *device;
    SB_TRY(sb_context_device(context, INFINITY, &device, err));
    *weight_count = INFINITY;
    if (device == context->cpu)
        return SB_OK;
    /* Measured for 1, 4, 16, ... rows, of which the nearest stands for the rest. */
    const int last = SB_COUNT(context->narrow_crossovers[0]) - 1;
    const int step = SB_MIN(last, (int)lround(log2((double)SB_MAX(rows, 1)) / 2));
    double *known = &context->narrow_crossovers[resident][step];
    if (*known == 0)
        SB_TRY(race(context->cpu, device, (size_t)1 << 2 * step, resident, known, err));
    *weight_count = *known;
    return SB_OK;
}

sb_status sb_narrow_device(sb_context *context, size_t rows, double weight_count, bool resident, sb_device **device,
                           sb_error *err)
{
    if (context->wanted != SB_DEVICE_AUTO)
        return sb_context_device(context, INFINITY, device, err);
    double crossover = INFINITY;
    if ((double)rows * weight_count > TOO_FEW_TERMS)
        SB_TRY(sb_narrow_crossover(context, rows, resident, &crossover, err));
    *device = weight_count >= crossover ? context->gpu : context->cpu;
    return SB_OK;
}
