/* Pictures for going through many results by eye. */
#pragma once
#include "io/output.h"

/* Adds thumbnail.png and fft.png to a result's folder. */
sb_status sb_save_glances(const sb_result *result, const char *folder, sb_error *err);
/* An sb_writer for the summary's rows. */
sb_status sb_write_contact_sheet(FILE *page, const void *rows, sb_error *err);
