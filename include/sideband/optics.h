/* A microscope's settings, and calibration.json. */
#ifndef SIDEBAND_OPTICS_H
#define SIDEBAND_OPTICS_H

#include "context.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { SB_LENS_TERMS = 14 };

/* A microscope's and specimen's settings. NaN, and -1 for `flip`, stand for unknown. */
typedef struct {
    double voltage_kV, semiangle_mrad, scan_step_A[2];
    double detector_step_mrad, center_px[2], rotation_deg;
    int flip;
    double lens_nm[SB_LENS_TERMS], lens_deg[SB_LENS_TERMS]; /* Cnm and phinm, ordered as sb_lens_terms */
    double tilt_mrad[2], depth_nm;
    double focal_spread_nm; /* a standard deviation. While it is unknown, depth_nm includes it */
    /* An elliptical disk: its axes' difference over their mean, and the long one's angle from the row axis toward the
     * column axis. detector_step_mrad is then the geometric mean of the steps along the two. */
    double ellipticity, long_axis_deg;
    /* Rows and columns between modules that the array leaves out: how many, and after which of its own. These four are
     * measured along with detector_step_mrad; where that is given, unknown stands for none. */
    double gap_px[2], gap_after_px[2];
} sb_optics;

typedef struct {
    int n, m;
} sb_lens_term;

/* C10, C12, C21, C23, C30, ... C56. */
SB_API extern const sb_lens_term sb_lens_terms[SB_LENS_TERMS];

SB_API sb_optics sb_optics_unknown(void);
/* Sets unknown lens terms, tilt and depth to zero. */
SB_API void sb_optics_zero_unknown(sb_optics *optics);
SB_API double sb_wavelength_A(double voltage_kV);
/* The phase at the aperture's rim that one nanometre of a lens term causes. */
SB_API double sb_rim_rad_per_nm(const sb_optics *optics, int term);
/* The optics 180 degrees round, which explain a scan equally well and negate its phase. */
SB_API sb_optics sb_optics_other_branch(const sb_optics *optics);
/* What the option "calibration" does with a file's optics. */
SB_API void sb_options_set_calibration(sb_options *options, const sb_optics *optics);

/* Reads the text of a calibration.json. Keys that it lacks are unknown in *optics. `name` is for messages. */
SB_API sb_status sb_calibration_parse(const char *text, size_t bytes, const char *name, sb_optics *optics,
                                      sb_error *err);
SB_API sb_status sb_calibration_load(const char *path, sb_optics *optics, sb_error *err);
/* The text of a calibration.json that holds the known values of these optics. */
SB_API sb_status sb_calibration_format(const sb_optics *optics, sb_bytes *text, sb_error *err);
/* The optics as JSON, in the names, units and signs of "quantem", "py4dstem" or "abtem", for the array as read. */
SB_API sb_status sb_optics_export(const sb_optics *optics, const char *program, sb_bytes *text, sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
