/* The fit: the optics that explain the most of a scan's spectra, and the evidence for them. */
#pragma once
#include "methods/direct/bright_field.h"

typedef struct {
    sb_optics microscope;   /* the voltage, semiangle, step, centre and detector step */
    sb_optics given;        /* the rotation, mirror and lens terms that the user fixes; the rest unknown */
    const sb_optics *start; /* complete optics to try before any search; or NULL */
    int order;              /* the highest to free */
    bool thin;
    bool keep_branch; /* stay on the start's hill, and on its branch */
} sb_fit_request;

/* Reasons not to trust a fit. */
enum { SB_NO_SIGNAL = 1, SB_AMBIGUOUS = 2, SB_IMPRECISE = 4, SB_WRONG_STEP = 8, SB_WRONG_ORIENTATION = 16 };

typedef struct {
    sb_optics optics; /* either branch, unless the request fixes it */
    sb_optics sigma;  /* unknown for what was not fitted */
    double probe_sigma_rad;
    int order;
    bool warm; /* the request's start served */
    double band[2];
    size_t frequencies, band_frequencies; /* used, and in the band */

    /* Leads in standard deviations: over noise, the best of the other mirror, and the next best of the same. */
    double signal_sigmas, mirror_sigmas, rival_sigmas;
    double step_factor; /* 1, unless this multiple of the scan step explains the data clearly better */
    sb_optics unbound;  /* the best with a free orientation, where the request fixes it; and its lead */
    double unbound_sigmas;
    unsigned problems;
} sb_fit;

sb_status sb_fit_optics(sb_bright_field *bright, const sb_fit_request *request, sb_fit *fit, sb_error *err);
/* Whether a held lens term differs between the branches. */
bool sb_holds_tell_branch(const sb_optics *given);
/* The room in which the fit's first attempt, on so many pixels, is the same as with any more. */
size_t sb_fit_bytes(const int scan[2], size_t pixels);
