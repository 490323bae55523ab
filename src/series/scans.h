/* The scans of a series, of which one at a time is open. */
#pragma once
#include "detector/dose.h"
#include "methods/method.h"

enum { SB_MOST_SERIES_SCANS = 10000 };

typedef struct {
    char *path;
    const sb_frame_source *frames; /* if there is no path */
    int index;                     /* within its file, or -1 if that holds one scan */
    char *failure;                 /* why it cannot be used, or NULL */
    /* Known once it has been loaded. */
    sb_dose dose;
    sb_scan_focus focus;
} sb_series_scan;

typedef struct {
    sb_context *context;
    const sb_options *options;
    size_t count, room;
    sb_series_scan *scans;
    json_t *files;     /* of all scans */
    sb_scan_info info; /* of the first that opened, as is the next */
    sb_optics optics;
    double radius_px; /* of the first that loaded */
    size_t failures;
    bool reordered; /* the inputs were put in the order of the numbers in their names */
    size_t open_index;
    sb_job open; /* its scan is NULL if none is open */
} sb_scan_list;

/* Fill in the context and the options before. Fails if the scans differ in shape or setting, but only notes one that
 * cannot be read. Release the list whether or not this fails. */
sb_status sb_scan_list_make(sb_scan_list *list, const sb_series_input *inputs, size_t count, sb_error *err);
void sb_scan_list_release(sb_scan_list *list);

/* Closes the open scan, and opens another without reading its frames. */
sb_status sb_scan_list_open(sb_scan_list *list, size_t index, sb_error *err);
/* Makes list->open a measured scan with its bright field. If the scan itself is at fault, it gets a failure. */
sb_status sb_scan_list_load(sb_scan_list *list, size_t index, sb_error *err);
void sb_scan_list_close(sb_scan_list *list);
/* Notes the error as the scan's failure, if the scan is to blame for it. Passes the status through. */
sb_status sb_scan_list_blame(sb_scan_list *list, size_t index, sb_status status, const sb_error *err);
