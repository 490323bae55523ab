/* The optics for other programs. tests/peers/check_export.py confirms each convention by running the program. */
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/option.h"
#include "optics/detector_map.h"
#include "optics/optics.h"
#include "result/lens_terms.h"
#include "result/ptyrad.h"

/* Less than this moves the aperture's rim by a fraction of a pixel. */
static const double MOST_IGNORED_SHEAR = 0.002;

/* All three take angstroms and radians, the same sign of the lens phase, and defocus = -C10. */
static json_t *lens_terms(const sb_optics *optics)
{
    json_t *lens = json_pack("{sf}", "defocus", 0 - 10 * optics->lens_nm[0]);
    sb_add_lens_terms(lens, optics, SB_RAD_PER_DEG);
    return lens;
}

/* How to make patterns that a program with square pixels can use. */
static json_t *detector_shape(const sb_optics *o)
{
    const sb_matrix2 oval = sb_stretch_matrix(sb_stretch_of(o), 1);
    const bool has_gaps = o->gap_px[0] + o->gap_px[1] > 0;
    return json_pack("{ss s[ff] s[ff] s[[ff][ff]]}", "usage",
                     "This detector is not a plain grid of square pixels. In sideband's order of the axes, put gap_px "
                     "empty rows and columns back after gap_after_px. Then resample each pattern: the pixel at an "
                     "offset from the centre takes the counts at from_round times that offset. The other members suit "
                     "the patterns that this gives.",
                     "gap_px", has_gaps ? o->gap_px[0] : 0, has_gaps ? o->gap_px[1] : 0, "gap_after_px",
                     has_gaps ? o->gap_after_px[0] : 0, has_gaps ? o->gap_after_px[1] : 0, "from_round", oval.at[0][0],
                     oval.at[0][1], oval.at[1][0], oval.at[1][1]);
}

/* quantem takes a step for each detector axis, which is all that an ellipse along those axes needs. */
static bool quantem_takes_shape(const sb_optics *o)
{
    return !(o->gap_px[0] + o->gap_px[1] > 0) && fabs(sb_stretch_of(o).parts[1]) < MOST_IGNORED_SHEAR;
}

/* quantem's probe is in scan axes, as ours is, but it has no switch for a mirrored detector. */
static json_t *for_quantem(sb_optics o)
{
    const double longer = quantem_takes_shape(&o) ? exp(sb_stretch_of(&o).parts[0]) : 1;
    const double steps_mrad[2] = {o.detector_step_mrad / longer, o.detector_step_mrad * longer};
    return json_pack("{ss sb s{s[ffff] s[ssss]} s{sf sf sf so}}", "usage",
                     "Swap the last two axes of the 4-D array if swap_detector_axes is true. The other members are the "
                     "keywords of Dataset4dstem.from_array and DirectPtychography.from_dataset4d.",
                     "swap_detector_axes", o.flip, "from_array", "sampling", o.scan_step_A[0], o.scan_step_A[1],
                     steps_mrad[o.flip], steps_mrad[!o.flip], "units", "A", "A", "mrad", "mrad", "from_dataset4d",
                     "energy", 1e3 * o.voltage_kV, "semiangle_cutoff", o.semiangle_mrad, "rotation_angle",
                     o.rotation_deg, "aberration_coefs", lens_terms(&o));
}

/* py4DSTEM's ptychography turns the scan onto the detector, so its probe is in detector axes. Its aperture fades
 * inside the cutoff, so the cutoff lies half of that fade beyond the semiangle. */
static json_t *for_py4dstem(sb_optics o)
{
    for (int term = 0; term < SB_LENS_TERMS; term++)
        o.lens_deg[term] = o.flip ? 90 - (o.lens_deg[term] - o.rotation_deg) : o.lens_deg[term] - o.rotation_deg;
    const bool square = o.scan_step_A[0] == o.scan_step_A[1];
    return json_pack("{ss s[ff] s{sf sf sf so} s{sf sb sf sf}}", "usage",
                     square ? "The last two members are the keywords of SingleslicePtychography and of its preprocess."
                            : "The last two members are the keywords of SingleslicePtychography and of its preprocess. "
                              "py4DSTEM takes one scan step, so also give it initial_scan_positions from scan_step_A.",
                     "scan_step_A", o.scan_step_A[0], o.scan_step_A[1], "SingleslicePtychography", "energy",
                     1e3 * o.voltage_kV, "semiangle_cutoff", o.semiangle_mrad + o.detector_step_mrad / 2, "rolloff",
                     o.detector_step_mrad, "polar_parameters", lens_terms(&o), "preprocess", "force_com_rotation",
                     o.rotation_deg, "force_com_transpose", o.flip, "force_scan_sampling", o.scan_step_A[0],
                     "force_angular_sampling", o.detector_step_mrad);
}

/* abTEM's focus refers to the entrance face, and it tilts the beam where we lean the specimen's columns. */
static json_t *for_abtem(sb_optics o)
{
    o.lens_nm[0] -= o.depth_nm / 2;
    json_t *probe = json_pack("{sf sf s[ff]}", "energy", 1e3 * o.voltage_kV, "semiangle_cutoff", o.semiangle_mrad,
                              "tilt", 0 - o.tilt_mrad[0], 0 - o.tilt_mrad[1]);
    json_object_update_new(probe, lens_terms(&o));
    return json_pack("{ss sf ss so s{s[ff]}}", "usage",
                     "The last two members are the keywords of Probe and GridScan. x is the scan's row and y its "
                     "column; abTEM's patterns come out in those axes, with no rotation or mirror.",
                     "thickness_A", 10 * o.depth_nm, "thickness_note",
                     o.focal_spread_nm >= 0
                         ? "The given focal spread has been taken out."
                         : "This is the thickness and the focal spread together, and the defocus was moved by half of "
                           "it. Reconstruct with --focal-spread, or with --hold depth=, for the thickness alone.",
                     "Probe", probe, "GridScan", "sampling", o.scan_step_A[0], o.scan_step_A[1]);
}

static const char *missing_key(const sb_optics *o, bool needs_detector)
{
    if (isnan(o->voltage_kV) || isnan(o->semiangle_mrad))
        return isnan(o->voltage_kV) ? "voltage_kV" : "semiangle_mrad";
    if (isnan(o->scan_step_A[0] + o->scan_step_A[1]))
        return "scan_step_A";
    if (needs_detector && (isnan(o->rotation_deg) || o->flip < 0))
        return o->flip < 0 ? "flip" : "rotation_deg";
    return needs_detector && isnan(o->detector_step_mrad) ? "detector_step_mrad" : NULL;
}

/* The optics of the same scan with its rows in reverse order, which mirrors the scan's axes. */
static void reverse_scan_rows(sb_optics *o)
{
    o->rotation_deg = sb_wrap_deg(90 - o->rotation_deg);
    o->flip = !o->flip;
    for (int term = 0; term < SB_LENS_TERMS; term++)
        o->lens_deg[term] = 180 - o->lens_deg[term];
}

/* The lens is given in scan axes, so it stays. */
static void reverse_detector_rows(sb_optics *o)
{
    o->rotation_deg = sb_wrap_deg(o->rotation_deg + (o->flip ? -90 : 90));
    o->flip = !o->flip;
}

enum { QUANTEM, PY4DSTEM, ABTEM, PTYRAD };

static const struct {
    json_t *(*make)(sb_optics);
    const char *versions;
    /* The format whose array the program's own reader gives in another order than the file's. */
    const char *format, *array;
    void (*reorder)(sb_optics *);
} PROGRAMS[] = {
    [QUANTEM] = {.make = for_quantem,
                 .versions = "quantem 0.1.10, with RosettaSciIO 0.16",
                 .format = "Merlin",
                 .array = "as quantem's read_4dstem gives it: RosettaSciIO reverses the rows of a Merlin's patterns",
                 .reorder = reverse_detector_rows},
    [PY4DSTEM] = {.make = for_py4dstem,
                  .versions = "py4DSTEM 0.14.16 to 0.14.18",
                  .format = "Arina",
                  .array = "with the scan's rows reversed, as import_file gives an Arina's in py4DSTEM 0.14.16 and "
                           "0.14.17. In 0.14.18, give import_file fix_transpose=True for that",
                  .reorder = reverse_scan_rows},
    [ABTEM] = {.make = for_abtem, .versions = "abTEM 1.0.12"},
};

static sb_status export_for_ptyrad(sb_optics optics, const sb_result *source, sb_error *note, sb_bytes *text,
                                   sb_error *err)
{
    json_t *parameters = NULL;
    sb_optics_zero_unknown(&optics);
    if (optics.gap_px[0] + optics.gap_px[1] > 0)
        return sb_fail(err, SB_BAD_INPUT,
                       "PtyRAD cannot take patterns from which a gap was cut out; put it back, as resample_first of "
                       "--for py4dstem says, and reconstruct again");
    SB_TRY(sb_ptyrad_parameters(&optics, source, &parameters, err));
    const char *path = sb_ptyrad_array_path(source);
    sb_explain(note, "%sPtyRAD will read %s; if need be, `sideband convert FILE %s` writes it",
               optics.ellipticity > 0 ? "these parameters suit a round disk, so first resample the patterns, as "
                                        "resample_first of --for py4dstem says. "
                                      : "",
               path, path);
    const sb_status status = sb_json_format(parameters, text, err);
    json_decref(parameters);
    return status;
}

sb_status sb_optics_export_for(const sb_optics *optics, const sb_result *source, const char *program, sb_error *note,
                               sb_bytes *text, sb_error *err)
{
    sb_explain(note, "%s", "");
    int index = 0;
    if (sb_parse_choice(program, "quantem|py4dstem|abtem|ptyrad", &index, NULL) != SB_OK)
        return sb_fail(err, SB_BAD_OPTION, "--for %s: give quantem, py4dstem, abtem or ptyrad", program);
    const char *missing = missing_key(optics, index != ABTEM);
    if (missing)
        return sb_fail(err, SB_BAD_INPUT, "the calibration lacks %s, which %s needs; add it", missing, program);
    if (index == PTYRAD)
        return export_for_ptyrad(*optics, source, note, text, err);
    const char *format = source ? sb_record_of(source)->input_format : NULL, *special = PROGRAMS[index].format;
    const bool reordered = format && special && strncmp(format, special, strlen(special)) == 0;
    sb_optics complete = *optics;
    sb_optics_zero_unknown(&complete);
    if (reordered)
        PROGRAMS[index].reorder(&complete);
    json_t *root = json_pack("{ss}", "versions", PROGRAMS[index].versions);
    if (special) {
        const char *array = reordered ? PROGRAMS[index].array : "in the order in which sideband read it";
        json_object_set_new(root, "array", json_string(array));
        sb_explain(note, "these optics suit the array %s", array);
    }
    const bool is_plain = !(optics->ellipticity > 0) && !(optics->gap_px[0] + optics->gap_px[1] > 0);
    if (!is_plain && index != ABTEM && !(index == QUANTEM && quantem_takes_shape(optics)))
        json_object_set_new(root, "resample_first", detector_shape(optics));
    const bool whole = json_object_update_new(root, PROGRAMS[index].make(complete)) == 0;
    const sb_status status = sb_json_format(whole ? root : NULL, text, err);
    json_decref(root);
    return status;
}

sb_status sb_optics_export(const sb_optics *optics, const char *program, sb_bytes *text, sb_error *err)
{
    return sb_optics_export_for(optics, NULL, program, NULL, text, err);
}
