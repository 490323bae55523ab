#include "methods/direct/sections.h"

#include "base/numbers.h"

/* A section is one plane, so the specimen's depth, which averages over many, is left out. */
static sb_optics section_optics(const sb_job *job, size_t section)
{
    const sb_depths *depths = &job->options->depths;
    sb_optics optics = job->optics;
    optics.lens_nm[0] += depths->from_nm + (double)section * depths->step_nm;
    optics.depth_nm = 0;
    return optics;
}

static sb_status draw_sections(sb_job *job, const sb_image_request *request, size_t first, size_t count, size_t area,
                               float *stack, sb_error *err)
{
    sb_optics optics[SB_MOST_IMAGES_AT_ONCE] = {0};
    sb_direct_image images[SB_MOST_IMAGES_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        optics[i] = section_optics(job, first + i);
    sb_status status = sb_direct_images_make(&job->direct.bright, optics, count, request, images, err);
    for (size_t i = 0; i < count; i++) {
        if (status == SB_OK)
            status = sb_direct_image_phase(&images[i], stack + (first + i) * area, err);
        sb_direct_image_release(&images[i]);
    }
    return status;
}

/* Sections share a pass over the counts, as far as half of the free memory allows. */
sb_status sb_add_sections(sb_job *job, sb_error *err)
{
    const sb_depths *depths = &job->options->depths;
    const sb_direct_solution *direct = &job->direct;
    const sb_image *phase = sb_image_list_find(job->images, "phase");
    const size_t count = (size_t)depths->count;
    if (count == 0)
        return SB_OK;
    const sb_image_request request = {.method = job->options->method,
                                      .upsample = direct->image.sums.upsample,
                                      .strength = direct->image.strength,
                                      .wdd = &direct->wdd};
    float *stack = NULL;
    SB_TRY(sb_image_list_add_stack(job->images, "phase_sections", phase->size, phase->pixel_A, depths->count,
                                   10 * depths->step_nm, &stack, err));
    sb_device *device = direct->bright.device;
    const size_t fitting = device->memory->room_bytes(device) / 2 / sb_direct_image_bytes(&direct->bright, &request);
    const size_t at_once = SB_MAX(1, SB_MIN(fitting, SB_MOST_IMAGES_AT_ONCE));
    for (size_t first = 0; first < count; first += at_once)
        SB_TRY(draw_sections(job, &request, first, SB_MIN(at_once, count - first), sb_area(phase->size), stack, err));
    sb_job_lap(job, "image");
    return SB_OK;
}
