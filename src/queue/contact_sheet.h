/* Pictures for going through many results by eye. */
#pragma once
#include "base/output.h"

typedef struct {
    const char *name, *reason; /* the first is its folder's */
    sb_queue_state state;
    bool trusted;
    double C10_nm, C12_nm, agreement;
} sb_sheet_entry;

/* Adds thumbnail.png and fft.png to a result's folder. */
sb_status sb_save_thumbnails(sb_context *context, const sb_result *result, const char *folder, sb_error *err);
/* Write a contact sheet: its head, then a figure for each scan. */
void sb_sheet_begin(FILE *page);
void sb_sheet_add(FILE *page, const sb_sheet_entry *scan);
