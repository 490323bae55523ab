/* The stages from loaded counts to an exact image. */
#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "detector/detector.h"
#include "methods/direct/fit/fit.h"
#include "methods/direct/image.h"
#include "optics/optics.h"
#include "stages/stages.h"

enum { ENLARGED_SIDE = 1024 };

typedef struct {
    sb_detector measured;
    sb_bright_field bright;
    float *image;
    sb_fit_request request;
    sb_optics optics;
    sb_image_request wanted;
    sb_wdd_filter wdd;
} work;

static sb_status calibrate(sb_bench *bench, void *state, int step, sb_error *err)
{
    sb_optics optics = sb_scan_settings(bench->scan, &bench->options).optics;
    sb_detector measured;
    SB_TRY(sb_detector_measure(bench->scan, &bench->options, &optics, &measured, err));
    sb_detector_release(&measured);
    return SB_OK;
}

static sb_status discard(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    return SB_OK;
}

static sb_status spectra(sb_bench *bench, void *state, int step, sb_error *err)
{
    return sb_bright_field_pass(&((work *)state)->bright, (sb_pass){"spectra", discard, .user = NULL}, err);
}

static sb_status fit(sb_bench *bench, void *state, int step, sb_error *err)
{
    work *w = state;
    sb_fit found;
    return sb_fit_optics(&w->bright, &w->request, &found, err);
}

static sb_status image(sb_bench *bench, void *state, int step, sb_error *err)
{
    work *w = state;
    sb_direct_image direct;
    if (w->wanted.method == SB_METHOD_WDD) /* once, as in a session */
        SB_TRY(sb_wdd_filter_make(bench->context->cpu, &w->bright, &w->wdd, err));
    sb_status status = sb_direct_image_make(&w->bright, &w->optics, &w->wanted, &direct, err);
    if (status == SB_OK)
        status = sb_direct_image_phase(&direct, w->image, err);
    sb_direct_image_release(&direct);
    return status;
}

/* The last image, as if it were a native one, is enlarged for display. */
static sb_status enlarge(sb_bench *bench, void *state, int step, sb_error *err)
{
    const work *w = state;
    const int *size = w->bright.region.size;
    const sb_image native = {.values = w->image, .size = {size[0], size[1]}, .pixel_A = {1, 1}};
    sb_image figure;
    SB_TRY(sb_figure_smooth(&native, ENLARGED_SIDE, 0, &figure, err));
    sb_figure_free(&figure);
    return SB_OK;
}

/* The fitted C10 and C12 on a thin specimen; or all 14 terms, with depth and tilt. */
static sb_optics optics_like(const sb_optics *fitted, bool full)
{
    sb_optics optics = *fitted;
    for (int term = 2; term < SB_LENS_TERMS; term++)
        optics.lens_nm[term] = full ? optics.lens_nm[term] + 0.1 / sb_rim_rad_per_nm(fitted, term) : 0;
    optics.tilt_mrad[0] += full ? 0.01 * fitted->semiangle_mrad : 0;
    optics.depth_nm = full ? fmax(optics.depth_nm, 1 / sb_depth_per_nm(fitted)) : 0;
    return optics;
}

static sb_status time_images(sb_bench *bench, work *w, sb_error *err)
{
    static const struct {
        const char *name;
        sb_method method;
        bool full, loss;
    } IMAGES[] = {{"image_native", SB_METHOD_SSB, false, false},
                  {"image_loss", SB_METHOD_SSB, false, true},
                  {"image_3x", SB_METHOD_SSB, true, false},
                  {"image_phase_3x", SB_METHOD_PHASE, true, false},
                  {"image_complex_3x", SB_METHOD_COMPLEX, true, false},
                  {"image_parallax_3x", SB_METHOD_PARALLAX, true, false},
                  {"image_obf_3x", SB_METHOD_OBF, true, false},
                  {"image_wdd_3x", SB_METHOD_WDD, true, false}};
    SB_NEW(w->image, &bench->context->host, 9 * sb_area(w->bright.region.size), "the image", err);
    for (size_t i = 0; i < SB_COUNT(IMAGES); i++) {
        w->optics = optics_like(&bench->optics, IMAGES[i].full);
        w->wanted = (sb_image_request){IMAGES[i].method, IMAGES[i].full ? 3 : 1, bench->options.strength,
                                       .loss = IMAGES[i].loss, .wdd = &w->wdd};
        SB_TRY(sb_bench_time(bench, (sb_bench_stage){IMAGES[i].name, image, .state = w, .bytes = bench->spectra_bytes},
                             err));
        sb_bench_note(bench, IMAGES[i].name, "spectra", json_string(w->bright.kept ? "resident" : "streamed"));
    }
    const double bytes = sizeof(float) * (double)ENLARGED_SIDE * ENLARGED_SIDE;
    return sb_bench_time(bench, (sb_bench_stage){"image_enlarged", enlarge, .state = w, .bytes = bytes}, err);
}

static sb_status time_all(sb_bench *bench, work *w, sb_error *err)
{
    sb_optics optics = bench->optics;
    const double radius_px = optics.semiangle_mrad / optics.detector_step_mrad;
    const double disk_share = SB_PI * radius_px * radius_px / (double)sb_area(sb_scan_describe(bench->scan)->detector);
    SB_TRY(sb_bench_time(
        bench, (sb_bench_stage){"calibration", calibrate, .bytes = disk_share * sb_bench_counts_bytes(bench)}, err));
    SB_TRY(sb_detector_measure(bench->scan, &bench->options, &optics, &w->measured, err));
    SB_TRY(sb_bright_field_of(&w->measured, w->measured.region, &optics, &w->bright, err));
    json_object_set_new(json_object_get(bench->report, "scan"), "bright_field_pixels",
                        json_integer((json_int_t)w->bright.count));
    const int *scan = w->bright.region.size, kept_columns = scan[1] / 2 + 1;
    const double bytes = bench->spectra_bytes = (double)w->bright.count * scan[0] * kept_columns * 2 * sizeof(float);
    SB_TRY(sb_bench_time(bench, (sb_bench_stage){"spectra", spectra, .state = w, .bytes = bytes}, err));
    if ((sb_bench_wants(bench, "fit") || sb_bench_wants(bench, "image")) &&
        1.2 * bytes < (double)bench->device->memory->room_bytes(bench->device))
        SB_TRY(sb_bright_field_keep_spectra(&w->bright, 0, err));
    for (int order = 1; order <= 5; order += 4) {
        const char *name = order == 1 ? "fit_first_order" : "fit_fifth_order";
        w->request = (sb_fit_request){.microscope = optics, .given = bench->options.given, .order = order};
        SB_TRY(sb_bench_time(bench, (sb_bench_stage){name, fit, .state = w, .bytes = bytes}, err));
        sb_bench_note(bench, name, "spectra", json_string(w->bright.kept ? "resident" : "streamed"));
    }
    return time_images(bench, w, err);
}

sb_status sb_bench_images(sb_bench *bench, sb_error *err)
{
    work w = {0};
    const sb_status status = time_all(bench, &w, err);
    sb_free(w.image);
    sb_wdd_filter_release(&w.wdd);
    sb_bright_field_release(&w.bright);
    sb_detector_release(&w.measured);
    return status;
}
