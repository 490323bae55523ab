/* Sessions redraw a scan as its optics change. */
#ifndef SIDEBAND_SESSION_H
#define SIDEBAND_SESSION_H

#include "reconstruct.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct sb_session sb_session;

/* Measures the disk and makes the spectra of the options' region resident, as far as the memory limit allows. The
 * scan must outlive the session. */
SB_API sb_status sb_session_open(sb_scan *scan, const sb_options *options, sb_session **session, sb_error *err);
/* Complete optics to start from: the options', the file's and the measured disk, with zero for the rest. */
SB_API const sb_optics *sb_session_optics(const sb_session *session);
/* A sentence that says what the session keeps in memory. */
SB_API const char *sb_session_plan(const sb_session *session);
/* Shows only a part of the scan from now on, in the whole scan's rows and columns; NULL returns to the options' region.
 * If it is cancelled, the next drawing finishes it. */
SB_API sb_status sb_session_crop(sb_session *session, const sb_region *region, sb_error *err);

typedef struct {
    sb_optics optics; /* the voltage, angles, step and centre stay the session's */
    sb_method method;
    int upsample;      /* 0 for auto */
    bool preview;      /* quick and approximate, with no scores */
    bool loss;         /* for an exact image */
    bool no_agreement; /* an exact image without it, which is quicker */
    int pixel_share;   /* a preview from one bright-field pixel in this many, up to 1024; 0 or 1 for all */
} sb_view;

typedef struct {
    sb_image phase;         /* the session's, until its next call */
    double agreement, loss; /* NaN if not computed */
} sb_drawing;

/* Previews are quickest while only the size of one lens term changes, in small steps. An exact image does not depend on
 * what came before it. After a failure or a cancellation the session is as good as before, but its last image is lost.
 */
SB_API sb_status sb_session_draw(sb_session *session, const sb_view *view, sb_drawing *drawing, sb_error *err);

/* The slices of a spot's maps. Amplitudes are shares of a bright-field pixel's mean count. Phases are in radians, less
 * the specimen's own phase at that frequency, and mean nothing where the amplitude is 0, as it is outside the disk. */
typedef enum {
    SB_SPOT_AMPLITUDE, /* of G */
    SB_SPOT_PHASE,
    SB_SPOT_MODEL_AMPLITUDE,
    SB_SPOT_MODEL_PHASE,
    SB_SPOT_DIFFERENCE_AMPLITUDE, /* of G less the model */
    SB_SPOT_PHASE_DIFFERENCE,     /* G's phase less the model's */
    SB_SPOT_MAPS
} sb_spot_map;

/* One frequency of the scan over the detector, beside the weak phase object that fits it best. */
typedef struct {
    double per_A[2];  /* the frequency, in scan axes */
    double explained; /* the model's share of the maps' power, which includes the noise */
    int bin;          /* a faint spot is averaged over squares of so many detector pixels */
    sb_image maps;    /* a stack over the disk, in the detector's axes */
} sb_spot;

/* Finds the frequency of the shown region that the optics explain best, within `within_per_A` of `near_per_A` on each
 * axis and at most 4 steps of the frequency grid. The maps are the session's, until its next call. Asking again for the
 * frequency that was found, within 0, does not read the scan. */
SB_API sb_status sb_session_spot(sb_session *session, const sb_optics *optics, const double near_per_A[2],
                                 double within_per_A, sb_spot *spot, sb_error *err);
SB_API void sb_session_close(sb_session *session);

#ifdef __cplusplus
}
#endif

#endif
