/* Each pattern is a task that leaves its slopes in a window of its own. The windows are then added in the batch's
 * order, so that no sum depends on the number of threads. */
#include "device/multislice_steps.h"

#include "base/numbers.h"
#include "device/cpu/cpu.h"
#include "device/cpu/vector/propagate.h"
#include "math/multislice.h"

/* Enough that threads seldom wait for the last, and few enough that the windows stay in the cache. */
enum { PATTERNS_A_THREAD = 8, UPDATE_ROWS = 16 };

typedef struct {
    const float *boxes;
    const sb_binning *binning;
    float *patterns;
} preparing;

static sb_status prepare_task(void *argument, size_t index, int worker, sb_error *err)
{
    const preparing *p = argument;
    const sb_binning b = *p->binning;
    const size_t columns = (size_t)b.cells[1] * b.bin, band = columns * b.bin;
    for (int row = 0; row < b.cells[0]; row++) {
        const float *pixels = p->boxes + (index * b.cells[0] + row) * band;
        float *cells = p->patterns + (index * b.side + b.first[0] + row) * b.side + b.first[1];
        for (int column = 0; column < b.cells[1]; column++, pixels += b.bin) {
            float sum = 0;
            for (int i = 0; i < b.bin; i++)
                for (int j = 0; j < b.bin; j++)
                    sum += pixels[i * columns + j];
            cells[column] = (sum - b.pedestal) * b.scale;
        }
    }
    return SB_OK;
}

static sb_status prepare(sb_device *device, const sb_buffer *boxes, const sb_binning *binning, size_t count,
                         size_t first_slot, sb_buffer *patterns, sb_error *err)
{
    preparing p = {.boxes = boxes->handle,
                   .binning = binning,
                   .patterns = (float *)patterns->handle + first_slot * binning->side * binning->side};
    return sb_parallel(device->host, count, prepare_task, &p, err);
}

typedef struct {
    sb_propagation job;
    const sb_placed_pattern *placements;
    sb_pattern_fit *fits;
    size_t count;
    char *work, *windows;
    size_t work_bytes, window_bytes;
} evaluating;

static sb_pattern_slopes window_of(const evaluating *v, size_t index)
{
    const sb_model_shape *shape = &v->job.model->shape;
    const size_t vectors = (size_t)shape->side * shape->side / SB_LANES;
    sb_c *object = (sb_c *)(v->windows + index * v->window_bytes), *probe = object + shape->slices * vectors;
    return (sb_pattern_slopes){
        .object = object, .probe = probe, .illumination = (sb_f *)(probe + shape->modes * vectors)};
}

static sb_status propagate_task(void *argument, size_t index, int worker, sb_error *err)
{
    const evaluating *v = argument;
    v->fits[index] = sb_propagate(&v->job, v->placements + index, v->work + worker * v->work_bytes,
                                  v->window_bytes ? window_of(v, index) : (sb_pattern_slopes){0});
    return SB_OK;
}

/* Adds strips, of one part or of two, to as many planes. */
SB_FN void add_strips(const sb_f *from, int parts, int side, float scale, float *to, size_t pitch, size_t plane)
{
    for (int place = 0; place < side; place++) {
        float *row = to + sb_line_at(side, place) * pitch;
        for (int strip = 0; strip < side / SB_LANES; strip++, row += SB_LANES)
            for (int part = 0; part < parts; part++)
                sb_put(row + part * plane,
                       sb_load(row + part * plane) + from[(strip * side + place) * parts + part] * scale);
    }
}

/* One task for each slice, one for the illumination, and one for each mode. */
static sb_status add_task(void *argument, size_t task, int worker, sb_error *err)
{
    const evaluating *v = argument;
    const sb_multislice_model *model = v->job.model;
    const int side = model->shape.side;
    const size_t slices = model->shape.slices, width = model->shape.width, plane = model->shape.height * width;
    const size_t cells = (size_t)side * side, vectors = cells / SB_LANES;
    const float scale = 1 / (float)cells;
    for (size_t i = 0; i < v->count; i++) {
        const sb_pattern_slopes window = window_of(v, i);
        if (task > slices) {
            const size_t mode = task - slices - 1;
            add_strips((const sb_f *)(window.probe + mode * vectors), 2, side, scale,
                       (float *)model->probe_slopes.handle + 2 * mode * cells, side, cells);
            continue;
        }
        float *to =
            (float *)model->slopes.handle + 2 * task * plane + v->placements[i].top * width + v->placements[i].left;
        if (task < slices)
            add_strips((const sb_f *)(window.object + task * vectors), 2, side, 2 * scale, to, width, plane);
        else
            add_strips(window.illumination, 1, side, scale, to, width, plane);
    }
    return SB_OK;
}

static sb_status evaluate(sb_device *device, sb_multislice_model *model, const sb_batch *batch, sb_pattern_fit *fits,
                          sb_error *err)
{
    const sb_model_shape *shape = &model->shape;
    const size_t threads = (size_t)device->host->threads, planes = 2 * (size_t)(shape->slices + shape->modes) + 1;
    const bool adds = batch->wanted >= SB_FIND_SLOPES;
    const size_t most = adds ? SB_MIN(batch->count, PATTERNS_A_THREAD * threads) : batch->count;
    evaluating v = {.job = {.model = model, .batch = batch},
                    .work_bytes = sb_propagation_work_bytes(shape, batch->wanted),
                    .window_bytes = adds ? planes * shape->side * shape->side * sizeof(float) : 0};
    sb_wave_lines_for(shape->side, &v.job.lines);
    if (!(v.work = sb_cpu_scratch(device, threads * v.work_bytes + most * v.window_bytes, err)))
        return SB_NO_MEMORY;
    v.windows = v.work + threads * v.work_bytes;
    for (size_t first = 0; first < batch->count; first += most) {
        v.placements = batch->placements + first;
        v.fits = fits + first;
        v.count = SB_MIN(most, batch->count - first);
        SB_TRY(sb_parallel(device->host, v.count, propagate_task, &v, err));
        if (adds)
            SB_TRY(sb_parallel(device->host, (size_t)shape->slices + 1 + shape->modes, add_task, &v, err));
    }
    return SB_OK;
}

typedef struct {
    const sb_multislice_model *model;
    sb_update_rule rule;
} updating;

SB_FN sb_c load_pair(const sb_buffer *buffer, size_t at, size_t plane)
{
    return sb_complex(sb_load((const float *)buffer->handle + at), sb_load((const float *)buffer->handle + at + plane));
}

SB_FN void put_pair(const sb_buffer *buffer, size_t at, size_t plane, sb_c z)
{
    sb_put((float *)buffer->handle + at, z.re);
    sb_put((float *)buffer->handle + at + plane, z.im);
}

static sb_status update_task(void *argument, size_t task, int worker, sb_error *err)
{
    const sb_multislice_model *model = ((const updating *)argument)->model;
    const sb_update_rule rule = ((const updating *)argument)->rule;
    const size_t plane = (size_t)model->shape.height * model->shape.width, end = 2 * plane * model->shape.slices;
    const size_t band = (size_t)UPDATE_ROWS * model->shape.width;
    const sb_c zero = sb_complex(sb_splat(0), sb_splat(0));
    float *illumination = (float *)model->slopes.handle + end, *usual = model->usual_illumination.handle;
    for (size_t pixel = task * band; pixel < SB_MIN(plane, (task + 1) * band); pixel += SB_LANES) {
        const sb_f lit = sb_load(illumination + pixel),
                   usually = sb_usual_illumination(rule, sb_load(usual + pixel), lit);
        const sb_f scale = sb_newton_scale(rule, lit, usually);
        sb_put(usual + pixel, usually);
        sb_put(illumination + pixel, zero.re);
        sb_c mean = zero;
        for (size_t at = pixel; at < end; at += 2 * plane)
            mean = sb_add(mean, load_pair(&model->slopes, at, plane));
        mean = sb_scale(mean, sb_splat(1 / (float)model->shape.slices));
        for (size_t at = pixel; at < end; at += 2 * plane) {
            sb_voxel v = {load_pair(&model->object, at, plane), load_pair(&model->velocity, at, plane)};
            v = sb_voxel_step(rule, v, load_pair(&model->slopes, at, plane), mean, scale);
            put_pair(&model->object, at, plane, v.value);
            put_pair(&model->velocity, at, plane, v.velocity);
            put_pair(&model->transmission, at, plane, sb_transmission(v.value));
            put_pair(&model->slopes, at, plane, zero);
        }
    }
    return SB_OK;
}

static sb_status update(sb_device *device, sb_multislice_model *model, const sb_update_rule *rule, sb_error *err)
{
    updating u = {.model = model, .rule = *rule};
    return sb_parallel(device->host, sb_div_up(model->shape.height, UPDATE_ROWS), update_task, &u, err);
}

const sb_multislice_steps SB_AT_LEVEL(sb_cpu_multislice_steps) = {
    .prepare = prepare,
    .evaluate = evaluate,
    .update = update,
};
