/* Whether the held-out patterns bear a multislice result out. */
#pragma once
#include "methods/multislice/course.h"

/* Withholds trust, with a warning, for each reason that it finds; and records the evidence. */
sb_status sb_multislice_judge(sb_job *job, const sb_multislice_plan *plan, const sb_course *course, sb_error *err);
