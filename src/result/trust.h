/* What a result says about itself: the fit's record, the warnings, and whether to trust it. */
#pragma once
#include "detector/scan.h"
#include "methods/direct/fit/fit.h"
#include "methods/direct/image.h"

/* A skew that settles the branch. */
#define SB_LEAST_BRANCH_SIGMAS 3.0

typedef struct {
    const sb_options *options;
    const sb_scan_info *info;
    const sb_optics *optics;
    const sb_fit *fit; /* NULL with --no-fit */
    const sb_bright_field *bright;
    const sb_direct_image *direct;
    double branch_sigmas;
    bool shape_in_doubt;
} sb_evidence;

/* Fills the sections "fit" and "image", and adds the warnings. */
void sb_judge_trust(const sb_evidence *evidence, sb_result *result);
