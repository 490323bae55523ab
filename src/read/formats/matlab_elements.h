/* A MATLAB file is a header and then an element for each variable. matio gives values for an element that is cut short
 * or fails its checksum, so that is checked here. */
#pragma once
#include "read/formats/candidates.h"
#include "read/source.h"

enum { SB_MAT_HEADER_BYTES = 128, SB_MOST_DEFLATION = 1032 };

/* SB_INCOMPLETE if the last one is cut short. */
sb_status sb_mat_count_elements(const sb_input *file, size_t *count, sb_error *err);
/* Whether the element of that number is sound, and has a byte at least for each of `values`. */
sb_status sb_mat_check_element(sb_source *source, size_t number, size_t values, sb_error *err);
