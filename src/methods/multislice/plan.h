/* What a multislice fit settles before its first pass over the whole scan. */
#pragma once
#include "methods/multislice/trials.h"

typedef struct {
    sb_geometry start;
    int side, bin, slices, modes;
    double step;          /* a factor on every step */
    int starts;           /* how many were tried */
    double rival_ratio;   /* the other branch's unexplained signal over this one's; NaN if it was not tried */
    double skewness_lead; /* of this branch's image over the other's */
    double other_step_factor, other_step_ratio; /* the better of two other scan steps, and its ratio likewise */
} sb_multislice_plan;

/* A ratio that settles the branch by itself. */
#define SB_CLEAR_RIVAL_RATIO 1.6

/* Tries starts round the direct fit on a small part of the scan, and takes the one that predicts best. It adds
 * to the log, which is zeroed or is what a cancelled search left. */
sb_status sb_multislice_plan_make(const sb_job *job, sb_trial_log *log, sb_multislice_plan *plan, sb_error *err);
/* Whether the user or the direct image has settled which way round the detector is. */
bool sb_branch_is_known(const sb_job *job);
