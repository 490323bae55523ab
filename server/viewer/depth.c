/* Multislice: the run, and the slice or the sum that the Depth tab shows of it. */
#include <string.h>

#include "state.h"

sb_status viewer_draw_slice(sb_viewer *viewer, sb_error *err)
{
    const sb_image *stack = &viewer->worker.stack;
    if (!stack->values)
        return SB_OK;
    pthread_mutex_lock(&viewer->lock);
    const int wanted = viewer->inputs.slice, slice = wanted < stack->slices ? wanted : stack->slices - 1;
    viewer->wanted &= ~(1U << JOB_SLICE);
    pthread_mutex_unlock(&viewer->lock);
    const size_t area = (size_t)stack->size[0] * (size_t)stack->size[1];
    float *sum = calloc(area, sizeof *sum);
    if (!sum)
        return viewer_no_memory(err);
    for (int each = 0; each < stack->slices; each++)
        for (size_t i = 0; (slice < 0 || each == slice) && i < area; i++)
            sum[i] += stack->values[each * area + i];
    const sb_image shown = {
        .values = sum, .size = {stack->size[0], stack->size[1]}, .pixel_A = {stack->pixel_A[0], stack->pixel_A[1]}};
    viewer_publish_picture(viewer, CHANNEL_SLICE, &shown, false,
                           json_pack("{s:[ff]}", "step", stack->pixel_A[0], stack->pixel_A[1]));
    free(sum);
    return SB_OK;
}

/* The result is NULL while the run goes on. */
static void tell_of_run(sb_viewer *viewer, const sb_result *result)
{
    const viewer_worker *worker = &viewer->worker;
    viewer_publish(viewer, CHANNEL_MULTISLICE,
                   json_pack("{s:i,s:o,s:i,s:f,s:o?}", "pass", worker->pass, "unexplained",
                             sb_json_number(worker->unexplained), "slices", worker->stack.slices, "slice_nm",
                             worker->stack.slice_A / 10, "record",
                             result ? json_loads(sb_result_json(result), 0, NULL) : NULL));
}

/* Without the memory for a copy, the last picture stays. */
static void show_pass(void *user, const sb_multislice_pass *pass)
{
    sb_viewer *viewer = user;
    viewer_worker *worker = &viewer->worker;
    const sb_image *slices = &pass->slices;
    const size_t bytes = sizeof(float) * slices->slices * slices->size[0] * slices->size[1];
    float *copy = malloc(bytes);
    if (!copy)
        return;
    free((void *)worker->stack.values);
    sb_result_destroy(worker->multislice);
    worker->multislice = NULL;
    worker->stack = *slices;
    worker->stack.values = memcpy(copy, slices->values, bytes);
    worker->pass = pass->number;
    worker->unexplained = pass->unexplained_share;
    tell_of_run(viewer, NULL);
    viewer_draw_slice(viewer, NULL);
}

sb_status viewer_run_multislice(sb_viewer *viewer, sb_error *err)
{
    sb_settings start = viewer_fit_start(viewer, &viewer->worker.inputs.focus.region);
    start.method = SB_METHOD_MULTISLICE;
    sb_result *result = NULL;
    sb_context_on_pass(viewer->context, show_pass, viewer);
    const sb_status status = viewer_reconstruct(viewer, &start, true, &result, err);
    sb_context_on_pass(viewer->context, NULL, NULL);
    SB_TRY(status);
    sb_result_destroy(viewer->worker.multislice);
    viewer->worker.multislice = result;
    tell_of_run(viewer, result);
    return SB_OK;
}
