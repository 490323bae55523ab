/* The scan's strongest spots in a result: the stacks "spot_1" and so on, the record's "image.spots", and their part of
 * report.html. */
#pragma once
#include "base/output.h"

struct sb_job;

sb_status sb_record_spots(struct sb_job *job, sb_result *result, sb_error *err);
/* Writes a heading and the figures, or nothing if the result has no spots. */
sb_status sb_html_spots(FILE *page, const sb_result *result, sb_error *err);
