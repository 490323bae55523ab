/* An open scan: its reader and, once something needs them, its counts. */
#pragma once
#include "counts/counts.h"
#include "detector/survey.h"
#include "read/order/verdict.h"
#include "runtime/context.h"
#include "runtime/options.h"

typedef struct {
    bool tested;
    sb_order found;    /* without its list of frames */
    sb_frames *stored; /* once the frames were put right, those that the reader had before */
    sb_scope memory;
} sb_scan_order;

struct sb_scan {
    sb_context *context;
    sb_reader *reader;
    sb_bad_pixels repair;
    sb_counts *counts; /* NULL until loaded */
    uint8_t *bad;      /* an SB_PIXEL_ kind for each pixel; NULL until loaded */
    sb_survey survey;  /* once loaded, as is the next */
    sb_disk disk;      /* in the mean pattern, drift and all */
    sb_scan_order order;
    char *json;
    sb_options *job;      /* the last that sb_scan_budget() found room for, or NULL */
    size_t callers_bytes; /* counted against the limit by it */
    /* What loading must leave free for the work that follows. It depends on the survey, which loading makes. */
    size_t (*spare_bytes)(const sb_scan *);
};

/* Makes scan->counts hold the bright-field disk with a margin, or with `whole` every pixel. Counts that already do are
 * kept. `disk` may give the centre and detector step to keep room for, or be NULL. */
sb_status sb_scan_need(sb_scan *scan, bool whole, const sb_optics *disk, sb_error *err);
/* Forgets the counts and all that was learnt from them. */
void sb_scan_unload(sb_scan *scan);
