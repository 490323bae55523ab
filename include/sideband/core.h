/* Pairs are (row, column) and arrays are row-major. The library never prints or exits, and keeps no global state.
 * A call that fails returns a status other than SB_OK, fills *err, and leaves nothing for the caller to free. Calls
 * that release something accept NULL. */
#ifndef SIDEBAND_CORE_H
#define SIDEBAND_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SB_API __attribute__((visibility("default")))

SB_API const char *sb_version(void);

/* ---- Errors ---- */

typedef enum {
    SB_OK,
    SB_BAD_OPTION, /* an option or argument is missing or absurd */
    SB_BAD_INPUT,  /* the data are damaged, ambiguous or unusable */
    SB_INCOMPLETE, /* a file is missing or shorter than it should be; it may still be growing */
    SB_IO,         /* the system refused a read or a write */
    SB_NO_MEMORY,  /* the memory limit is too low, or host or device memory ran out */
    SB_DEVICE,     /* a GPU is missing or failed */
    SB_CANCELLED,
} sb_status;

typedef struct {
    char message[1024]; /* the cause and its mend */
} sb_error;

/* ---- Options: the command's, by their names without the dashes ---- */

typedef struct sb_options sb_options;

/* Which calls read an option. */
enum {
    SB_FOR_CONTEXT = 1,
    SB_FOR_READING = 2,
    SB_FOR_COUNTS = 4,
    SB_FOR_OPTICS = 8,
    SB_FOR_RECONSTRUCT = 16,
    SB_FOR_CONVERT = 32,
    SB_FOR_SESSION = 64,
};

typedef struct {
    const char *name;  /* "semiangle" */
    const char *value; /* how help shows the value, or NULL for a switch */
    const char *help;
    unsigned uses; /* SB_FOR_... */
} sb_option;

/* Describes the options in turn; NULL past the last. */
SB_API const sb_option *sb_option_at(size_t index);
/* Starts from a copy of `like`, or from the defaults if that is NULL. Calls also take NULL for the defaults. */
SB_API sb_status sb_options_create(const sb_options *like, sb_options **options, sb_error *err);
/* A switch takes NULL, "true" or "false". */
SB_API sb_status sb_options_set(sb_options *options, const char *name, const char *value, sb_error *err);
SB_API void sb_options_destroy(sb_options *options);

/* ---- Contexts: threads, a memory limit and a device ---- */

/* One thread at a time may use a context and the scans and sessions made from it. It must outlive them. */
typedef struct sb_context sb_context;

/* Called every few milliseconds, on the thread that made the call in progress. Returning false cancels that call. */
typedef bool (*sb_progress)(void *user, const char *stage, double fraction);

SB_API sb_status sb_context_create(const sb_options *options, sb_context **context, sb_error *err);
SB_API void sb_context_on_progress(sb_context *context, sb_progress progress, void *user);
SB_API void sb_context_destroy(sb_context *context);

/* ---- Optics ---- */

enum { SB_LENS_TERMS = 14 };

/* A microscope's and specimen's settings. NaN, and -1 for `flip`, stand for unknown. */
typedef struct {
    double voltage_kV, semiangle_mrad, scan_step_A[2];
    double detector_step_mrad, center_px[2], rotation_deg;
    int flip;
    double lens_nm[SB_LENS_TERMS], lens_deg[SB_LENS_TERMS]; /* Cnm and phinm, ordered as sb_lens_terms */
    double tilt_mrad[2], depth_nm;
} sb_optics;

typedef struct {
    int n, m;
} sb_lens_term;

/* C10, C12, C21, C23, C30, ... C56. */
SB_API extern const sb_lens_term sb_lens_terms[SB_LENS_TERMS];

SB_API sb_optics sb_optics_unknown(void);
SB_API double sb_wavelength_A(double voltage_kV);
/* The phase at the aperture's rim that one nanometre of a lens term causes. */
SB_API double sb_rim_rad_per_nm(const sb_optics *optics, int term);
/* The optics 180 degrees round, which explain a scan equally well and negate its phase. */
SB_API sb_optics sb_optics_other_branch(const sb_optics *optics);
/* What the option "calibration" does with a file's optics. */
SB_API void sb_options_set_calibration(sb_options *options, const sb_optics *optics);

/* ---- Reconstruction ---- */

typedef struct sb_scan sb_scan;
typedef struct sb_result sb_result;

/* Rows first[0] to first[0] + size[0] - 1 of the scan, and likewise columns. */
typedef struct {
    int first[2], size[2];
} sb_region;

typedef enum { SB_METHOD_SSB, SB_METHOD_PHASE, SB_METHOD_COMPLEX } sb_method;

typedef struct {
    sb_optics optics;
    sb_region region; /* all zero for the whole scan */
    sb_method method;
    int upsample; /* 0 for auto */
} sb_settings;

/* What the options, their calibration and the file say before anything is measured, merged as sb_reconstruct() does. */
SB_API sb_settings sb_scan_settings(const sb_scan *scan, const sb_options *options);
/* Replaces what the options said. With `fit` the optics are a starting point, and what the options hold stays held;
 * without, they are used exactly as they are. */
SB_API void sb_options_set_settings(sb_options *options, const sb_settings *settings, bool fit);

/* Measures the beam, fits the optics and makes the images. An untrusted fit is still SB_OK: see sb_result_trusted().
 * The caller owns *result, which outlives the scan and the context. */
SB_API sb_status sb_reconstruct(sb_scan *scan, const sb_options *options, sb_result **result, sb_error *err);

#endif
