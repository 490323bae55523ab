/* A result while it is put together: optics, named images, and a JSON record of everything else. It lives outside the
 * context's memory budget, because it outlives the context. */
#pragma once
#include "base/image_list.h"
#include "base/spool.h"
#include "optics/calibration.h"

sb_status sb_result_create(sb_result **result, sb_error *err);
sb_image_list *sb_result_images(sb_result *result);
/* A series' aligned scans, for the result to take over; closed for any other. */
sb_spool *sb_result_aligned_scans(sb_result *result);
/* An object of the record, made on first use and owned by the result, such as "fit" or "provenance". */
json_t *sb_result_section(sb_result *result, const char *name);
/* The message says what to do about it. */
void sb_result_warn(sb_result *result, const char *code, const char *format, ...) __attribute__((format(printf, 3, 4)));
/* Fixes the optics, the typed record and the text of sb_result_json(), once the record is complete. */
sb_status sb_result_seal(sb_result *result, const sb_optics *optics, sb_error *err);
