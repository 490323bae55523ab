/* What a result says about itself: the fit's record, the warnings, and whether to trust it. */
#pragma once
#include "methods/method.h"

/* Adds the warnings, and records the fit with the verdict. */
void sb_judge_trust(const sb_job *job, sb_result *result);
