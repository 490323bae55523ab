/* One try at the fit, on one sampling of the spectra, and its stages. */
#pragma once
#include "methods/direct/fit/fit.h"
#include "methods/direct/fit/objective.h"

typedef struct {
    const sb_fit_request *request;
    const sb_fit_geometry *geometry;
    sb_model fixed;       /* the values that the user holds, and zero for the rest */
    sb_free_mask allowed; /* what the user leaves free */
    sb_sampling sampling;
    sb_binned binned;
    /* The few strongest frequencies, binned; some hundreds, binned and not; and all that were sampled. */
    sb_objective quick, coarse, exact, all;
    sb_model best;
    sb_free_mask free_mask; /* of the best */
    sb_fit *out;
} sb_attempt;

/* Points `quick` and `coarse` at a newly binned detector. */
sb_status sb_attempt_bin(sb_attempt *attempt, int bin, sb_error *err);

/* explore.c: finds the right hill, with first-order terms, and the evidence against the others. */
sb_status sb_explore(sb_attempt *attempt, sb_error *err);

/* refine.c: gives a thin model the depth and tilt that suit it best. */
sb_status sb_thicken(const sb_attempt *attempt, const sb_objective *objective, sb_free_mask free_mask, sb_model *model,
                     sb_error *err);
/* Frees what the data support, and climbs to the top. */
sb_status sb_refine(sb_attempt *attempt, sb_error *err);

/* uncertainty.c: the error bars, the signal's significance, and whether another scan step does better. */
sb_status sb_find_errors(sb_attempt *attempt, sb_error *err);
sb_status sb_find_signal(sb_attempt *attempt, sb_error *err);
sb_status sb_try_other_steps(sb_attempt *attempt, sb_error *err);
