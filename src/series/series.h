/* A series while it is worked on. */
#pragma once
#include "series/align.h"
#include "series/scans.h"

typedef struct {
    sb_scan_list list;
    sb_scope scope;
    sb_alignment alignment; /* its scans are numbered as the list's */
    sb_spool images;

    size_t first;                  /* the scan whose axes and grid the series has */
    sb_bright_field pixels;        /* its bright field, without counts */
    sb_witnesses witnesses;        /* its */
    sb_optics microscope;          /* its, as measured */
    sb_disk disk;                  /* its */
    sb_scan_set set;               /* of the joint fit */
    size_t joined[SB_MOST_JOINED]; /* their numbers in the list */
    sb_ranking ranking;
    sb_direct_solution solution; /* the joint fit, and the skew of the mean */
    sb_optics optics;            /* that the scans share */
    sb_image_request request;
    sb_wdd_filter wdd;
    float *mean, *half;
    sb_rings rings; /* of the mean */
    double clock_s, fit_s, image_s, align_s;
} sb_series;

/* optics.c. Fits the scans that are still in use, starting from the last fit if there was one. */
sb_status sb_series_fit(sb_series *s, bool keep_branch, sb_error *err);
/* Finds each scan's focus and turn, and makes its image. *changed says whether the fit should be made again with them;
 * with `may_stop` the images are then left unfinished. */
sb_status sb_series_make_images(sb_series *s, bool may_stop, bool *changed, sb_error *err);
/* Gives the optics, and each scan's focus, those of the other branch. */
void sb_series_change_branch(sb_series *s);

/* record.c: writes the record's section "series", and warns of what should be known. */
void sb_series_record(const sb_series *s, sb_job *job, sb_result *result);
