/* The direct methods, as rows of the table. */
#include "methods/method.h"
#include "optics/optics.h"

/* The sums, the whole spectrum and the images, which saving copies; then the scores and the detectors' images. */
static double work_bytes(const sb_options *options, const sb_optics *optics, const int size[2])
{
    const double upsample = options->upsample ? options->upsample : sb_auto_upsample(optics);
    const double channels = options->method == SB_METHOD_COMPLEX ? 2 : 1;
    return (upsample * upsample * (8 + 8 * channels) + 80) * (size[0] + 32.0) * (size[1] + 1.0);
}

static sb_status run(sb_job *job, sb_error *err)
{
    return sb_direct_solve(job, job->options->method, "phase", err);
}

static sb_status run_complex(sb_job *job, sb_error *err)
{
    float *log_amplitude = NULL;
    SB_TRY(run(job, err));
    const sb_image *phase = sb_image_list_find(job->images, "phase");
    SB_TRY(sb_image_list_add(job->images, "log_amplitude", phase->size, phase->pixel_A, &log_amplitude, err));
    return sb_direct_image_log_amplitude(&job->direct.image, log_amplitude, err);
}

const sb_method_steps sb_ssb_method = {.work_bytes = work_bytes, .run = run, .direct = true};
const sb_method_steps sb_phase_method = {.work_bytes = work_bytes, .run = run, .direct = true};
const sb_method_steps sb_complex_method = {.work_bytes = work_bytes,
                                           .run = run_complex,
                                           .direct = true,
                                           .saved_images = (const char *const[]){"log_amplitude", NULL}};
