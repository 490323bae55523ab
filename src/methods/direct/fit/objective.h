/* The power that a model explains on some of the sampled frequencies, and the climb to its nearest maximum. */
#pragma once
#include "methods/direct/fit/model.h"
#include "methods/direct/fit/sampling.h"

typedef struct {
    const sb_fit_geometry *geometry;
    const sb_sampling *sampling;
    const sb_samples *samples; /* the sampling's own, or binned ones */
    int bin;
    size_t count; /* the strongest this many frequencies */
    int fold;     /* 0 for all of them; 1 or 2 for one of two random halves, with the other held out */
    sb_score *scores;
    size_t capacity; /* of `scores`: at least `count`. With several scans, as many more must follow */
} sb_objective;

typedef struct {
    double explained, held_out;
    double slopes[SB_VALUES]; /* of `explained`, for the free values */
} sb_value;

/* With one model, objective->scores is left holding each frequency's, summed over the scans. */
sb_status sb_evaluate(const sb_objective *objective, const sb_model *models, size_t count, sb_free_mask free_mask,
                      sb_value *values, sb_error *err);
/* Sets the models' `explained`. */
sb_status sb_rate(const sb_objective *objective, sb_model *models, size_t count, sb_error *err);
/* Goes uphill until the steps are shorter than `tolerance`, in the units of sb_basis. */
sb_status sb_climb(const sb_objective *objective, sb_free_mask free_mask, double tolerance, sb_model *model,
                   sb_error *err);

typedef struct {
    double noise;  /* the variance of one G: a frequency with no signal explains this much in each scan */
    double signal; /* what is explained beyond that */
    double share;  /* the signal, as a part of the power above the sampling's floor */
    /* The signal and all that is explained, weighted by q^2, which is how much each says about the optics. */
    double leverage, gross_leverage;
} sb_explained_power;

sb_status sb_split_power(const sb_objective *objective, const sb_model *model, sb_explained_power *split,
                         sb_error *err);
/* The slopes along each direction of a basis. */
void sb_slopes_along(const sb_basis *basis, const sb_value *value, double *along);
