/* What a result says about itself: the fit's record, the warnings, and whether to trust it. */
#pragma once
#include "methods/method.h"

/* Fills the sections "fit" and "image", and adds the warnings. */
void sb_judge_trust(const sb_job *job, sb_result *result);
