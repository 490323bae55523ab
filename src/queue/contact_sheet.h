/* Pictures for going through many results by eye. */
#pragma once
#include <jansson.h>

#include "base/output.h"

/* Adds thumbnail.png and fft.png to a result's folder. */
sb_status sb_save_thumbnails(sb_context *context, const sb_result *result, const char *folder, sb_error *err);
/* Write a contact sheet: its head, then a figure for each of the summary's rows. */
void sb_sheet_begin(FILE *page);
void sb_sheet_add(FILE *page, const json_t *row);
