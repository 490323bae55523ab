/* One row times 4096 x 4096 narrow weights, taken in turn from more copies than a cache holds. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/random.h"
#include "stages/stages.h"

enum { SIDE = 4096, COPIES = 12 };

typedef struct {
    sb_narrow_weights *weights[COPIES];
    float *values, *scales, *out;
    uint8_t *codes;
} product;

static sb_status multiply(sb_bench *bench, void *state, int step, sb_error *err)
{
    const product *p = state;
    const sb_narrow_matrix row = {SB_NARROW_FLOAT32, 1, SIDE, .codes = p->values};
    return sb_narrow_weights_multiply(p->weights[step % COPIES], &row, NULL, p->out, err);
}

static sb_status time_format(sb_bench *bench, product *p, const char *name, sb_narrow_format format, sb_error *err)
{
    sb_narrow_matrix matrix = {format, SIDE, SIDE, .block = {1, format == SB_NARROW_INT4 ? SB_NARROW_INT4_GROUP : 0}};
    matrix.scales = p->scales;
    matrix.scale_count = sb_narrow_scale_count(&matrix);
    SB_TRY(sb_narrow_choose_scales(bench->context, p->values, &matrix, p->scales, err));
    SB_TRY(sb_narrow_encode(bench->context, p->values, &matrix, p->codes, err));
    matrix.codes = p->codes;
    for (int i = 0; i < COPIES; i++)
        SB_TRY(sb_narrow_weights_create(bench->context, &matrix, &p->weights[i], err));
    const double bytes = (double)sb_narrow_code_bytes(&matrix);
    return sb_bench_time(bench, (sb_bench_stage){name, multiply, .state = p, .bytes = bytes, .steps = 5 * COPIES}, err);
}

static sb_status time_formats(sb_bench *bench, sb_scope *scope, sb_error *err)
{
    static const char *const NAMES[] = {"narrow_e4m3fn", "narrow_int8", "narrow_int4"};
    static const sb_narrow_format FORMATS[] = {SB_NARROW_E4M3FN, SB_NARROW_INT8, SB_NARROW_INT4};
    const size_t count = (size_t)SIDE * SIDE;
    product p = {0};
    SB_NEW_IN(p.values, scope, count, "the weights", err);
    SB_NEW_IN(p.codes, scope, count, "the weights", err);
    SB_NEW_IN(p.scales, scope, count / SB_NARROW_INT4_GROUP, "the weights", err);
    SB_NEW_IN(p.out, scope, SIDE, "the product", err);
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++)
        p.values[i] = (float)(sb_random_unit(&seed) - 0.5);
    sb_status status = SB_OK;
    for (size_t i = 0; i < SB_COUNT(NAMES) && status == SB_OK; i++) {
        status = time_format(bench, &p, NAMES[i], FORMATS[i], err);
        for (int copy = 0; copy < COPIES; copy++) {
            sb_narrow_weights_destroy(p.weights[copy]);
            p.weights[copy] = NULL;
        }
    }
    return status;
}

sb_status sb_bench_narrow(sb_bench *bench, sb_error *err)
{
    sb_scope scope = {.host = &bench->context->host};
    return sb_bench_wants(bench, "narrow") ? sb_scope_end(&scope, time_formats(bench, &scope, err)) : SB_OK;
}
