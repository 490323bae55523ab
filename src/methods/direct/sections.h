/* Depth sections: the job's direct image, focused on planes along the beam. */
#pragma once
#include "methods/method.h"

/* Adds the stack "phase_sections" to a job that has been through sb_direct_solve(), if the options ask for it. */
sb_status sb_add_sections(sb_job *job, sb_error *err);
