/* A result for people to read: what the summary and report.html share. */
#pragma once
#include "base/output.h"

enum { SB_MOST_FACTS = 40 };

typedef struct {
    size_t count;
    sb_fact rows[SB_MOST_FACTS];
} sb_facts;

/* Adds the optics, leaving out lens terms that are zero. */
void sb_add_optics_facts(sb_facts *facts, const sb_result *result);
/* Adds the agreement, the evidence for the orientation, and the resolution. */
void sb_add_quality_facts(sb_facts *facts, const sb_result *result);
/* Adds the image's size and kind, the device, and the stages' times. */
void sb_add_job_facts(sb_facts *facts, const sb_result *result);

/* An sb_writer for an sb_result. The command is quoted for a POSIX shell. */
sb_status sb_write_command(FILE *stream, const void *result, sb_error *err);

typedef struct {
    const sb_result *result;
    sb_context *context; /* for the figures, or NULL */
} sb_report_request;

/* An sb_writer for an sb_report_request. */
sb_status sb_write_report(FILE *stream, const void *request, sb_error *err);
