/* The fit: the optics that explain the most of a scan's spectra, and the evidence for them. */
#pragma once
#include "methods/direct/bright_field.h"
#include "methods/direct/fit/joint.h"
#include "methods/direct/fit/misfit.h"
#include "methods/direct/spots.h"
#include "read/order/verdict.h"

typedef struct {
    sb_optics microscope;   /* the voltage, semiangle, step, centre, detector step and any focal spread */
    sb_optics given;        /* the rotation, mirror, lens terms and depth that the user fixes; the rest unknown */
    const sb_optics *start; /* complete optics to try before any search; or NULL */
    const sb_witnesses *witnesses; /* or NULL */
    /* Several scans to fit together, or NULL. The bright field and the witnesses are then the first's. */
    const sb_scan_set *set;
    sb_ranking *ranking; /* NULL, or takes over the fit's last ranking, for sb_find_focus() */
    int order;           /* the highest to free */
    bool thin;
    /* To test the frames' order with the fitted optics: the width of the whole scan, and a CPU. Otherwise 0. */
    int row_frames;
    sb_device *cpu;
    bool keep_branch; /* stay on the start's peak, and on its branch */
} sb_fit_request;

/* Reasons not to trust a fit. */
enum {
    SB_NO_SIGNAL = 1 << 0,
    SB_AMBIGUOUS = 1 << 1,
    SB_IMPRECISE = 1 << 2,
    SB_WRONG_STEP = 1 << 3,
    SB_TINY_STEP = 1 << 4,
    SB_WRONG_ORIENTATION = 1 << 5,
    SB_STRONG_SCATTERING = 1 << 6,
    SB_UNEXPLAINED = 1 << 7,
    SB_CURL_OBJECTS = 1 << 8,
};

/* One standard deviation of each value; unknown for what was not fitted. */
typedef struct {
    sb_optics optics;
    double probe_rad;
} sb_error_bars;

typedef struct {
    sb_optics optics;    /* either branch, unless the request fixes it */
    sb_error_bars noise; /* what repeated exposures would show */
    sb_error_bars total; /* with the model's own error, and the terms that were not fitted */
    int order;
    bool warm; /* the request's start served */
    double band[2];
    size_t frequencies, band_frequencies; /* used, and in the band */
    double weakest_signal;                /* over the noise, in the weakest quarter of those used */

    /* Leads in standard deviations: over noise, the best of the other mirror, and the next best of the same. */
    double signal_sigmas, mirror_sigmas, rival_sigmas;
    double curl_sigmas; /* by which the centre of mass prefers another orientation */
    sb_misfit misfit;
    double
        modulation; /* the rms variation of a bright-field pixel over the scan, noise aside, as a share of its mean */
    double start_share; /* of the explained signal, what the request's start explains as it is */
    double step_factor; /* 1, unless this multiple of the scan step explains the data clearly better */
    sb_optics unbound;  /* a clearly better orientation than the request's, with SB_WRONG_ORIENTATION */
    unsigned problems;
    sb_order frames; /* a fault that the optics show in their order, with rows counted in the region; or else open */
    sb_frequency spots[SB_REPORTED_SPOTS]; /* the scan's strongest frequencies */
    size_t spot_count;
} sb_fit;

/* Whether a scan has enough frequencies for a fit. */
bool sb_can_fit(const sb_optics *microscope, const int scan[2]);
sb_status sb_fit_optics(sb_bright_field *bright, const sb_fit_request *request, sb_fit *fit, sb_error *err);
/* Whether a held lens term differs between the branches. */
bool sb_holds_tell_branch(const sb_optics *given);
/* The most that the samples of the fit's first attempt take, on so many pixels. */
size_t sb_fit_bytes(const int scan[2], size_t pixels);

/* problems.c: for optics that were given, and a fit that started from them. Widens the fit's total error bars by the
 * difference, and returns whether they are still as short as trust needs. */
bool sb_fit_vouches_for(sb_fit *fit, const sb_optics *optics);
/* uncertainty.c: widens the total error bars for a detector step that may be wrong by this share. The image does not
 * suffer from that, so it is no ground for distrust. */
void sb_fit_add_scale_error(sb_fit *fit, double share);
