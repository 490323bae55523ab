/* A MATLAB file is a header and then an element for each variable, in which further elements nest. matio sets memory
 * aside for whatever size they claim, and gives values for one that is cut short or fails its checksum. So they are
 * checked here first. */
#pragma once
#include "read/source.h"

enum { SB_MAT_HEADER_BYTES = 128 };

/* Checks all but the values of plain arrays, which take long to inflate. SB_INCOMPLETE if the file is cut short. */
sb_status sb_mat_check_variables(sb_source *source, size_t *count, sb_error *err);
/* Checks the variable of that number to its end. */
sb_status sb_mat_check_values(sb_source *source, size_t number, sb_error *err);
