/* What the record keeps of the fit and the direct image. */
#pragma once
#include "methods/method.h"

/* Fills the sections "fit" and "image". */
void sb_record_fit(const sb_job *job, bool trusted, sb_result *result);
