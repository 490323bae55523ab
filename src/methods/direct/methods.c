/* The direct methods, as rows of the table. */
#include <math.h>

#include "methods/direct/sections.h"
#include "optics/optics.h"

/* With less lens phase than this at the aperture's rim, sin chi passes little but noise. */
static const double LEAST_PARALLAX_RAD = 1;
/* On a simulated crystal, `parallax` and `wdd` were unharmed by 2 rad of coma and spherical aberration, and spoilt
 * by 9. */
static const double MOST_HIGHER_ORDER_RAD = 4;
/* The table of `wdd`, on the host and the device, and the grid that it is made on. */
static const double WDD_FILTER_BYTES = 9 << 20;

/* The sums and a share's, the whole spectrum and the images, which saving copies; then the scores and the detectors'
 * images. */
static double work_bytes(const sb_options *options, const sb_optics *optics, const int size[2])
{
    const sb_method method = options->method;
    const double upsample = options->upsample ? options->upsample : sb_auto_upsample(optics);
    const bool wdd = method == SB_METHOD_WDD;
    const double channels = wdd || method == SB_METHOD_OBF                                ? 3
                            : method == SB_METHOD_COMPLEX || method == SB_METHOD_PARALLAX ? 2
                                                                                          : 1;
    const double images = channels + (options->depths.count ? options->depths.count + channels : 0);
    return (upsample * upsample * (12 + 8 * images) + 80) * (size[0] + 32.0) * (size[1] + 1.0) +
           (wdd ? WDD_FILTER_BYTES : 0);
}

static sb_status run(sb_job *job, sb_error *err)
{
    SB_TRY(sb_direct_solve(job, job->options->method, "phase", err));
    return sb_add_sections(job, err);
}

static sb_status run_complex(sb_job *job, sb_error *err)
{
    float *log_amplitude = NULL;
    SB_TRY(run(job, err));
    const sb_image *phase = sb_image_list_find(job->images, "phase");
    SB_TRY(sb_image_list_add(job->images, "log_amplitude", phase->size, phase->pixel_A, &log_amplitude, err));
    return sb_direct_image_log_amplitude(&job->direct.image, log_amplitude, err);
}

/* The most lens phase at the aperture's rim from the terms of these orders. */
static double rim_rad(const sb_optics *optics, int lowest, int highest)
{
    double sum = 0;
    for (int term = 0; term < SB_LENS_TERMS; term++)
        if (sb_lens_terms[term].n >= lowest && sb_lens_terms[term].n <= highest)
            sum += fabs(optics->lens_nm[term]) * sb_rim_rad_per_nm(optics, term);
    return sum;
}

/* `parallax` and `wdd` take a sideband's phase for a ramp over the detector, as it is for first-order terms. */
static sb_status run_ramped(sb_job *job, sb_error *err)
{
    SB_TRY(run(job, err));
    const double higher_rad = rim_rad(&job->optics, 2, 5);
    if (higher_rad > MOST_HIGHER_ORDER_RAD)
        sb_job_warn(job, "higher_orders",
                    "aberrations above first order reach %.3g rad at the aperture's rim, and %s corrects them only in "
                    "part; use --method ssb, obf or phase",
                    higher_rad, sb_method_name(job->options->method));
    if (job->options->method == SB_METHOD_PARALLAX && rim_rad(&job->optics, 1, 5) < LEAST_PARALLAX_RAD)
        sb_job_warn(job, "parallax_in_focus",
                    "the probe is within %.2g nm of focus, where parallax has next to no phase contrast; use --method "
                    "ssb or obf",
                    LEAST_PARALLAX_RAD / sb_rim_rad_per_nm(&job->optics, 0));
    return SB_OK;
}

static const char *const SAVED[] = {"phase_sections", NULL};
static const char *const SAVED_BY_COMPLEX[] = {"phase_sections", "log_amplitude", NULL};

const sb_method_steps sb_ssb_method = {
    .work_bytes = work_bytes, .run = run, .saved_images = SAVED, .direct = true, .filtered = true};
const sb_method_steps sb_phase_method = {.work_bytes = work_bytes, .run = run, .saved_images = SAVED, .direct = true};
const sb_method_steps sb_complex_method = {
    .work_bytes = work_bytes, .run = run_complex, .saved_images = SAVED_BY_COMPLEX, .direct = true};
const sb_method_steps sb_parallax_method = {
    .work_bytes = work_bytes, .run = run_ramped, .saved_images = SAVED, .direct = true, .filtered = true};
const sb_method_steps sb_obf_method = {
    .work_bytes = work_bytes, .run = run, .saved_images = SAVED, .direct = true, .filtered = true};
const sb_method_steps sb_wdd_method = {
    .work_bytes = work_bytes, .run = run_ramped, .saved_images = SAVED, .direct = true, .filtered = true};
