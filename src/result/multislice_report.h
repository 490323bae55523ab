/* What the summary and report.html say of a multislice result. For any other they add nothing. */
#pragma once
#include "result/report.h"

/* Adds what was chosen, and what the held-out patterns say. */
void sb_add_multislice_facts(sb_facts *facts, const sb_result *result);
/* The depth section, the slices, the probe's modes, the positions and the course of the error. */
sb_status sb_html_multislice(FILE *page, const sb_result *result, sb_error *err);
