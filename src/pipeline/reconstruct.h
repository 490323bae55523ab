/* The main job, for callers that make its image in their own way. */
#pragma once
#include "methods/method.h"

/* Stands in for the method. It gets a job whose detector is measured. */
typedef sb_status (*sb_job_step)(sb_job *job, sb_result *result, void *user, sb_error *err);

/* Fails unless the job's options say enough about the microscope, and it fits in memory. */
sb_status sb_check_job(const sb_job *job, sb_error *err);
/* As sb_reconstruct(), which has no step. */
sb_status sb_reconstruct_with(sb_scan *scan, const sb_options *options, sb_job_step step, void *user,
                              sb_result **result, sb_error *err);
