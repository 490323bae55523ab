#include "methods/method.h"

#define DECLARATION(constant, name) extern const sb_method_steps sb_##name##_method;
SB_METHODS(DECLARATION)

const sb_method_steps *sb_method_steps_of(sb_method method)
{
#define ADDRESS(constant, name) &sb_##name##_method,
    static const sb_method_steps *const TABLE[] = {SB_METHODS(ADDRESS)};
    return TABLE[method];
}

void sb_job_lap(sb_job *job, const char *stage)
{
    const double now_s = sb_now_s(), earlier_s = json_number_value(json_object_get(job->times_s, stage));
    json_object_set_new(job->times_s, stage, json_real(earlier_s + now_s - job->clock_s));
    job->clock_s = now_s;
}
