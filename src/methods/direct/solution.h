/* The optics of a scan, on the branch that shows matter, and its direct image. */
#pragma once
#include "detector/detector.h"
#include "methods/direct/fit/fit.h"
#include "methods/direct/image.h"

/* A skew that settles the branch. */
#define SB_LEAST_BRANCH_SIGMAS 3.0

typedef struct {
    sb_bright_field bright;
    /* With --no-fit it only judges the optics that were given, and is left out if the scan is too small. Its branch is
     * the image's. */
    sb_fit fit;
    bool fitted, vouched; /* whether there is a fit, and whether the image's optics are the fit's, or as good */
    sb_direct_image image;
    double skew_sigmas;
    sb_spot_samples spots; /* of the fit's strongest frequencies */
    sb_wdd_filter wdd;
} sb_direct_solution;

struct sb_job;

/* Fills job->direct and job->optics, and adds the image of a direct method under `name`. */
sb_status sb_direct_solve(struct sb_job *job, sb_method method, const char *name, sb_error *err);
/* The evidence that the image shows matter bright: the dark field's where that can see, and otherwise the skew. */
double sb_branch_sigmas(const sb_direct_solution *solution);
/* Its steps that a series shares. */
bool sb_starts_warm(const sb_options *options, const sb_optics *optics);
void sb_direct_accept_fit(sb_direct_solution *solution, const sb_options *options, const sb_disk *disk,
                          const sb_optics *given);
bool sb_wants_other_branch(const sb_direct_solution *solution, const sb_options *options, const sb_optics *optics);
void sb_direct_solution_release(sb_direct_solution *solution);
