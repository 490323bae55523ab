/* The parts of report.html. */
#pragma once
#include <jansson.h>

#include "base/output.h"

/* Escaped, so that users' text stays text. */
void sb_html_text(FILE *page, const char *text);

/* Each writes <figure> elements, or nothing if the result lacks what they show. */
sb_status sb_html_phase(FILE *page, sb_context *context, const sb_result *result, sb_error *err);
sb_status sb_html_detector(FILE *page, sb_context *context, const sb_result *result, sb_error *err);
sb_status sb_html_companions(FILE *page, const sb_result *result, sb_error *err);
void sb_html_ring_correlation(FILE *page, const sb_result *result);
