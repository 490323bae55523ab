/* PtyRAD works in the detector's axes, after a transposition for the mirror, and turns the scan onto them. It refuses
 * keys that it does not know. bench/multislice.py runs these files, and compares its images with the truth. */
#include "result/ptyrad.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "optics/optics.h"
#include "result/lens_terms.h"

/* Where the result is not of multislice, slices are this far apart, in wavelengths over the squared semiangle. */
static const double GAP = 0.35;
enum { USUAL_MODES = 4, MOST_SLICES = 32, PASSES = 100 };

/* Its angles are in degrees, from the detector's columns towards its rows, and its focus is at the first slice. */
static json_t *aberrations(const sb_optics *o, int slices)
{
    json_t *lens = json_pack("{sf}", "C10", 10 * (o->lens_nm[0] - o->depth_nm / 2 * (1 - 1.0 / slices)));
    sb_optics turned = *o;
    for (int term = 0; term < SB_LENS_TERMS; term++)
        turned.lens_deg[term] = 90 - (o->lens_deg[term] - o->rotation_deg);
    sb_add_lens_terms(lens, &turned, 1);
    return lens;
}

/* The region, and the largest square of even side round the disk. */
static json_t *crop(const sb_optics *o, const sb_result *source, int side)
{
    const long center[2] = {lround(o->center_px[o->flip]), lround(o->center_px[!o->flip])};
    const long half = SB_MIN(SB_MIN(center[0], center[1]), side - SB_MAX(center[0], center[1]));
    json_t *ranges = json_deep_copy(sb_record_at(source, "image.region"));
    for (int axis = 0; axis < 2; axis++)
        json_array_append_new(ranges,
                              json_pack("[II]", (json_int_t)(center[axis] - half), (json_int_t)(center[axis] + half)));
    return ranges;
}

const char *sb_ptyrad_array_path(const sb_result *source)
{
    const sb_record *record = sb_record_of(source);
    bool plain = record->input_path && record->input_format && strcmp(record->input_format, "NumPy") == 0 &&
                 json_array_size(sb_record_at(source, "provenance.input.notes")) == 0;
    for (size_t i = 0; sb_option_at(i); i++)
        plain &= !(sb_option_at(i)->uses & SB_FOR_READING &&
                   json_object_get(sb_record_at(source, "provenance.options"), sb_option_at(i)->name));
    return plain ? record->input_path : "scan.npy";
}

static json_t *start_of(const sb_optics *o, const sb_result *source, const int scan[2], int side)
{
    const double found_slices = sb_json_double(sb_record_at(source, "multislice.slices"));
    const double found_modes = sb_json_double(sb_record_at(source, "multislice.modes"));
    const int slices = (int)fmax(1, found_slices > 0 ? fmin(found_slices, 256)
                                                     : fmin(MOST_SLICES, ceil(o->depth_nm * sb_depth_per_nm(o) / GAP)));
    const double step_A = (o->scan_step_A[0] + o->scan_step_A[1]) / 2, *tilt = o->tilt_mrad;
    const double cosine = cos(o->rotation_deg * SB_RAD_PER_DEG), sine = sin(o->rotation_deg * SB_RAD_PER_DEG);
    json_t *start = json_pack("{sf sf so si si sf si sf}", "probe_kv", o->voltage_kV, "probe_conv_angle",
                              o->semiangle_mrad, "probe_aberrations", aberrations(o, slices), "probe_pmode_max",
                              found_modes > 0 ? (int)fmin(found_modes, SB_MOST_MODES) : USUAL_MODES, "obj_Nlayer",
                              slices, "obj_slice_thickness", fmax(0.1, 10 * o->depth_nm / slices), "meas_Npix", side,
                              "pos_scan_step_size", step_A);
    json_object_update_new(
        start, json_pack("{si si s[ffff] s{ss s[[ff]]}}", "pos_N_scan_slow", scan[0], "pos_N_scan_fast", scan[1],
                         "pos_scan_affine", 1.0, (o->scan_step_A[0] - o->scan_step_A[1]) / step_A,
                         remainder(0 - o->rotation_deg, 360), 0.0, "tilt_params", "tilt_type", "all", "init_tilts",
                         cosine * tilt[0] + sine * tilt[1], cosine * tilt[1] - sine * tilt[0]));
    json_object_update_new(start, json_pack("{s{ss sf} s[iii] s[iii] so s{ss}}", "meas_calibration", "mode", "da",
                                            "value", o->detector_step_mrad, "meas_reshape", -1, side, side,
                                            "meas_flipT", 0, 0, o->flip, "meas_crop", crop(o, source, side),
                                            "meas_params", "path", sb_ptyrad_array_path(source)));
    return start;
}

sb_status sb_ptyrad_parameters(const sb_optics *optics, const sb_result *source, json_t **parameters, sb_error *err)
{
    const sb_image *pattern = source ? sb_result_image(source, "mean_pattern") : NULL;
    int scan[2];
    if (!pattern || isnan(optics->center_px[0] + optics->center_px[1]) ||
        json_unpack((json_t *)sb_record_at(source, "provenance.scan"), "[ii]", &scan[0], &scan[1]) != 0)
        return sb_fail(
            err, SB_BAD_INPUT,
            "PtyRAD needs the scan's shape; export from a folder that this version of `sideband reconstruct` wrote");
    if (pattern->size[0] != pattern->size[1])
        return sb_fail(err, SB_BAD_INPUT,
                       "PtyRAD reads only square patterns, not %d x %d; crop them and reconstruct again",
                       pattern->size[0], pattern->size[1]);
    /* A Gaussian point spread multiplies the variance of a sum by 4 pi times its own. */
    const double excess = sb_json_double(sb_record_at(source, "beam.noise_excess"));
    *parameters = json_pack("{so s{so} s{s{si si}} s{si si ss}}", "init_params",
                            start_of(optics, source, scan, pattern->size[0]), "model_params", "detector_blur_std",
                            excess > 1.5 ? json_real(sqrt(excess / (4 * SB_PI))) : json_null(), "constraint_params",
                            "objp_postiv", "start_iter", 1, "step", 1, "recon_params", "NITER", PASSES, "SAVE_ITERS",
                            PASSES / 10, "output_dir", "ptyrad_output/");
    return SB_OK;
}
