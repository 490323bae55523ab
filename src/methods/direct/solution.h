/* The optics of a scan, on the branch that shows matter, and its direct image. */
#pragma once
#include "detector/detector.h"
#include "methods/direct/fit/fit.h"
#include "methods/direct/image.h"

/* A skew that settles the branch. */
#define SB_LEAST_BRANCH_SIGMAS 3.0

typedef struct {
    sb_bright_field bright;
    sb_fit fit; /* all zero with --no-fit */
    sb_direct_image image;
    double branch_sigmas;
} sb_direct_solution;

struct sb_job;

/* Fills job->direct and job->optics, and adds the image of a direct method under `name`. */
sb_status sb_direct_solve(struct sb_job *job, sb_method method, const char *name, sb_error *err);
void sb_direct_solution_release(sb_direct_solution *solution);
