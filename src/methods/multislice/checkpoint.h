/* A cancelled fit, in the file that the option "checkpoint" names. Only the same version goes on from it, with the same
 * counts and options. Without that option these do nothing. */
#pragma once
#include "methods/multislice/course.h"

/* *found is false if there is no file, or it is of another job. A file that is no checkpoint is an error. */
sb_status sb_checkpoint_read_plan(const sb_job *job, sb_multislice_plan *plan, bool *found, sb_error *err);
/* Into a solver that was opened with that plan. */
sb_status sb_checkpoint_restore(const sb_job *job, sb_course *course, sb_solver *solver, sb_error *err);
sb_status sb_checkpoint_write(const sb_job *job, const sb_multislice_plan *plan, sb_course *course, sb_solver *solver,
                              sb_error *err);
