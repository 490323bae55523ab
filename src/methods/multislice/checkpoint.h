/* A cancelled fit, in the file that the option "checkpoint" names. Only the same version goes on from it, with the same
 * counts and options. */
#pragma once
#include "methods/multislice/course.h"

/* How far a fit has come, its passes apart. */
typedef struct {
    sb_trial_log trials;
    bool in_passes; /* the plan is made, and the file also holds the course and the solver's state */
    sb_multislice_plan plan;
} sb_checkpoint;

/* *found is false if no file is named, there is none, or it is of another job. A file that is no checkpoint is an
 * error. */
sb_status sb_checkpoint_read(const sb_job *job, sb_checkpoint *checkpoint, bool *found, sb_error *err);
/* Into a solver that was opened with the checkpoint's plan. */
sb_status sb_checkpoint_restore(const sb_job *job, sb_course *course, sb_solver *solver, sb_error *err);
sb_status sb_checkpoint_write(const sb_job *job, const sb_checkpoint *checkpoint, sb_course *course, sb_solver *solver,
                              sb_error *err);
