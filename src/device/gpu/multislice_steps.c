/* Multislice ptychography, as many patterns at a time as the work space holds. */
#include "device/multislice_steps.h"

#include "device/gpu/gpu.h"
#include "device/gpu/kernels/multislice_launch.h"

/* Groups that give each core a few rounds of work. */
enum { BEAMS_A_CORE = 12 };

static sb_status prepare(sb_device *device, const sb_buffer *boxes, const sb_binning *binning, size_t count,
                         size_t first_slot, sb_buffer *patterns, sb_error *err)
{
    return SB_LAUNCH(device, "multislice.prepare", sb_grid_of(count * sb_area(binning->cells)), err,
                     SB_ARG_BUFFER(boxes), SB_ARG_STRUCT(binning), SB_ARG_LONG(count), SB_ARG_LONG(first_slot),
                     SB_ARG_BUFFER(patterns));
}

typedef struct {
    sb_device *device;
    const sb_multislice_model *model;
    const sb_batch *batch;
    sb_wave_launch launch;
    sb_buffer placements, fits, moments, work;
} evaluating;

static sb_status travel(const evaluating *v, bool back, sb_error *err)
{
    const char *kernel = NULL;
#define CHOOSE(a, b)                           \
    if (v->launch.shape.side == 8 * (a) * (b)) \
        kernel = back ? "multislice.back_" #a "x" #b : "multislice.forward_" #a "x" #b;
    SB_WAVE_SIDES(CHOOSE)
    const sb_multislice_model *model = v->model;
    const size_t beams = (size_t)v->launch.count * model->shape.modes;
    SB_TRY(sb_gpu_pace(v->device, 2 * beams * model->shape.slices * model->shape.side * model->shape.side, err));
    return SB_LAUNCH(v->device, kernel, ((sb_grid){beams, SB_GPU_THREADS}), err, SB_ARG_STRUCT(&v->launch),
                     SB_ARG_BUFFER(&v->placements), SB_ARG_BUFFER(&model->probe), SB_ARG_BUFFER(&model->propagator),
                     SB_ARG_BUFFER(&model->transmission), SB_ARG_BUFFER(&v->work), SB_ARG_BUFFER(&v->moments));
}

static sb_status add_slopes(const evaluating *v, sb_error *err)
{
    const sb_model_shape *shape = &v->launch.shape;
    int first_row = shape->height, end_row = 0;
    for (int i = v->launch.first; i < v->launch.first + v->launch.count; i++) {
        first_row = SB_MIN(first_row, v->batch->placements[i].top);
        end_row = SB_MAX(end_row, v->batch->placements[i].top + shape->side);
    }
    const size_t pixels = (size_t)(end_row - first_row) * shape->width * (shape->slices + 1);
    SB_TRY(SB_LAUNCH(v->device, "multislice.add_slopes", sb_grid_of(pixels), err, SB_ARG_STRUCT(&v->launch),
                     SB_ARG_INT(first_row), SB_ARG_INT(end_row - first_row), SB_ARG_BUFFER(&v->placements),
                     SB_ARG_BUFFER(&v->work), SB_ARG_BUFFER(&v->model->slopes)));
    return SB_LAUNCH(v->device, "multislice.add_probe_slopes",
                     sb_grid_of((size_t)shape->modes * shape->side * shape->side), err, SB_ARG_STRUCT(&v->launch),
                     SB_ARG_BUFFER(&v->work), SB_ARG_BUFFER(&v->model->probe_slopes));
}

static sb_status evaluate_some(const evaluating *v, sb_error *err)
{
    SB_TRY(travel(v, false, err));
    SB_TRY(SB_LAUNCH(v->device, "multislice.compare", ((sb_grid){(size_t)v->launch.count, SB_GPU_THREADS}), err,
                     SB_ARG_STRUCT(&v->launch), SB_ARG_BUFFER(&v->placements), SB_ARG_BUFFER(v->batch->patterns),
                     SB_ARG_BUFFER(&v->model->cells), SB_ARG_BUFFER(&v->work), SB_ARG_BUFFER(&v->fits)));
    if (v->batch->wanted == SB_FIND_ERROR)
        return SB_OK;
    SB_TRY(travel(v, true, err));
    SB_TRY(SB_LAUNCH(v->device, "multislice.add_moments", sb_grid_of((size_t)v->launch.count), err,
                     SB_ARG_STRUCT(&v->launch), SB_ARG_BUFFER(&v->moments), SB_ARG_BUFFER(&v->fits)));
    return v->batch->wanted >= SB_FIND_SLOPES ? add_slopes(v, err) : SB_OK;
}

/* Waves are so large that the usual piece would leave most cores idle, so this takes up to half of the room. */
static size_t most_placements(sb_device *device, const sb_model_shape *shape, size_t placement_bytes)
{
    const size_t room = SB_MIN(device->memory->room_bytes(device) / 2, device->memory->largest_bytes(device));
    const size_t fit = SB_MAX(room, sb_gpu_piece_bytes(device)) / placement_bytes;
    const size_t busy = sb_div_up((size_t)BEAMS_A_CORE * sb_gpu_traits_of(device)->cores, (size_t)shape->modes);
    const size_t terms = 2 * (size_t)shape->modes * shape->slices * shape->side * shape->side;
    return SB_MAX(1, SB_MIN(SB_MIN(fit, busy), sb_gpu_launch_terms(device) / terms));
}

static sb_status evaluate(sb_device *device, sb_multislice_model *model, const sb_batch *batch, sb_pattern_fit *fits,
                          sb_error *err)
{
    const sb_model_shape *shape = &model->shape;
    if (!batch->count)
        return SB_OK;
    const int waves = SB_WAVE_KEPT + sb_kept_waves(shape, batch->wanted);
    const size_t placement_bytes = 2 * sizeof(float) * shape->modes * waves * shape->side * shape->side;
    const size_t rounds = sb_div_up(batch->count, most_placements(device, shape, placement_bytes));
    const size_t most = sb_div_up(batch->count, rounds), moments = most * shape->modes * (SB_GAP_MOMENTS + 2);
    evaluating v = {.device = device,
                    .model = model,
                    .batch = batch,
                    .launch = {.shape = *shape, .wanted = (int)batch->wanted, .waves = waves}};
    SB_TRY(sb_gpu_scratch_from(device, SB_LIST_SLOT, batch->placements, batch->count * sizeof(sb_placed_pattern),
                               &v.placements, err));
    SB_TRY(sb_gpu_scratch(device, SB_LIST_SLOT + 1, batch->count * sizeof *fits, &v.fits, err));
    SB_TRY(sb_gpu_scratch(device, SB_LIST_SLOT + 2, moments * sizeof(float), &v.moments, err));
    SB_TRY(sb_gpu_scratch(device, SB_PIECE_SLOT, most * placement_bytes, &v.work, err));
    for (size_t first = 0; first < batch->count; first += most) {
        v.launch.first = (int)first;
        v.launch.count = (int)SB_MIN(most, batch->count - first);
        SB_TRY(evaluate_some(&v, err));
    }
    return device->memory->download(device, &v.fits, 0, fits, batch->count * sizeof *fits, err);
}

static sb_status update(sb_device *device, sb_multislice_model *model, const sb_update_rule *rule, sb_error *err)
{
    const size_t plane = (size_t)model->shape.height * model->shape.width;
    return SB_LAUNCH(device, "multislice.update", sb_grid_of(plane), err, SB_ARG_STRUCT(rule), SB_ARG_LONG(plane),
                     SB_ARG_INT(model->shape.slices), SB_ARG_BUFFER(&model->object), SB_ARG_BUFFER(&model->velocity),
                     SB_ARG_BUFFER(&model->transmission), SB_ARG_BUFFER(&model->slopes),
                     SB_ARG_BUFFER(&model->usual_illumination));
}

const sb_multislice_steps sb_gpu_multislice_steps = {
    .prepare = prepare,
    .evaluate = evaluate,
    .update = update,
};
