#include "methods/method.h"

#include <stdarg.h>
#include <stdio.h>

#define DECLARATION(constant, name) extern const sb_method_steps sb_##name##_method;
SB_METHODS(DECLARATION)

const sb_method_steps *sb_method_steps_of(sb_method method)
{
#define ADDRESS(constant, name) &sb_##name##_method,
    static const sb_method_steps *const TABLE[] = {SB_METHODS(ADDRESS)};
    return TABLE[method];
}

bool sb_method_is_direct(sb_method method)
{
    return (unsigned)method < SB_METHOD_COUNT && sb_method_steps_of(method)->direct;
}

bool sb_method_is_in_radians(sb_method method)
{
    return (unsigned)method < SB_METHOD_COUNT && !sb_method_steps_of(method)->filtered;
}

void sb_job_warn(sb_job *job, const char *code, const char *format, ...)
{
    if (job->warning_count == SB_MOST_JOB_WARNINGS)
        return;
    sb_job_warning *warning = &job->warnings[job->warning_count++];
    warning->code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(warning->message, sizeof warning->message, format, arguments);
    va_end(arguments);
}

void sb_job_lap(sb_job *job, const char *stage)
{
    const double now_s = sb_now_s(), earlier_s = json_number_value(json_object_get(job->times_s, stage));
    json_object_set_new(job->times_s, stage, json_real(earlier_s + now_s - job->clock_s));
    job->clock_s = now_s;
}
