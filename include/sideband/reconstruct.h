/* The methods, and the call that runs one. */
#ifndef SIDEBAND_RECONSTRUCT_H
#define SIDEBAND_RECONSTRUCT_H

#include "result.h"
#include "scan.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A row for each method: its constant, and its name for the option "method". */
#define SB_METHODS(ROW)               \
    ROW(SB_METHOD_SSB, ssb)           \
    ROW(SB_METHOD_PHASE, phase)       \
    ROW(SB_METHOD_COMPLEX, complex)   \
    ROW(SB_METHOD_PARALLAX, parallax) \
    ROW(SB_METHOD_OBF, obf)           \
    ROW(SB_METHOD_WDD, wdd)           \
    ROW(SB_METHOD_MULTISLICE, multislice)

#define SB_METHOD_CONSTANT(constant, name) constant,
typedef enum { SB_METHODS(SB_METHOD_CONSTANT) SB_METHOD_COUNT } sb_method;

/* NULL past the last. */
SB_API const char *sb_method_name(sb_method method);
/* Whether it makes its image in one pass. A session draws only these. */
SB_API bool sb_method_is_direct(sb_method method);
/* False if its phase is band-pass filtered. */
SB_API bool sb_method_is_in_radians(sb_method method);

typedef struct {
    sb_optics optics;
    sb_region region; /* all zero for the whole scan */
    sb_method method;
    int upsample; /* 0 for auto */
} sb_settings;

/* What the options, their calibration and the file say before anything is measured, merged as sb_reconstruct() does. */
SB_API sb_settings sb_scan_settings(const sb_scan *scan, const sb_options *options);
/* Replaces what the options said. With `fit` the optics are a starting point, and what the options hold stays held;
 * without, they are used exactly as they are. Options that the method cannot use are dropped. */
SB_API void sb_options_set_settings(sb_options *options, const sb_settings *settings, bool fit);

/* A multislice fit after one of its passes over the scan. */
typedef struct {
    int number;               /* from 1 */
    double unexplained_share; /* of the signal in the held-out patterns */
    sb_image slices;          /* their phase, whose values last until the callback returns */
} sb_multislice_pass;

typedef void (*sb_pass_callback)(void *user, const sb_multislice_pass *pass);
/* The callback runs on the thread that called sb_reconstruct(). NULL turns it off. */
SB_API void sb_context_on_pass(sb_context *context, sb_pass_callback callback, void *user);

/* Measures the bright-field disk, fits the optics and makes the images. An untrusted fit is still SB_OK: see
 * sb_result_trusted(). The caller owns *result, which outlives the scan and the context. */
SB_API sb_status sb_reconstruct(sb_scan *scan, const sb_options *options, sb_result **result, sb_error *err);

#ifdef __cplusplus
}
#endif

#endif
