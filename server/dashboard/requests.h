/* What a request to the dashboard's API asks for. */
#pragma once
#include "http/server.h"
#include "viewer/support.h"

#define DASHBOARD_SCAN "/api/scans/"
#define DASHBOARD_LIVE "/api/live/"

enum { DASHBOARD_SETTINGS = 6 };

/* Arguments for sb_queue_change(). */
typedef struct {
    size_t count;
    const char *names[DASHBOARD_SETTINGS], *values[DASHBOARD_SETTINGS];
    char numbers[DASHBOARD_SETTINGS][32];
    json_t *body; /* the caller's to release, after a failure too */
} dashboard_changes;

sb_status dashboard_parse_changes(const sb_request *request, dashboard_changes *changes, sb_error *err);
/* The revision in the query, or 0. */
uint64_t dashboard_parse_since(const sb_request *request);
/* For a path that starts with DASHBOARD_SCAN: the scan's number, and what follows it. NULL if there is no number. */
const char *dashboard_parse_scan(const sb_request *request, size_t *id);
/* The media type of a result's file; NULL for a name that is not served. */
const char *dashboard_file_type(const char *name);
