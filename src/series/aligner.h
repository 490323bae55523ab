/* What the stages of the alignment share. */
#pragma once
#include "series/align.h"

/* Chance gives no such peak. */
#define SB_MATCH_SIGMAS 5.5

/* Error bars come from the scatter among so many bands of a scan's rows, which the jitter of whole rows shows in. */
enum { SB_BANDS = 16 };

typedef struct {
    sb_alignment *job;
    sb_host *host;
    size_t count, pixels;
    sb_correlator correlator;
    float *raw, *filtered;
    sb_layer own, reference;
    sb_layer sum; /* of weighted values, and of the weights */
} sb_aligner;

/* sum.c */
/* Reads a scan's image, and moves it by its placement. */
sb_status sb_take_scan(sb_aligner *a, size_t index, const sb_layer *into, sb_error *err);
/* Adds the layer `own` to the sum; a negative weight takes it out. */
void sb_add_own(sb_aligner *a, double weight);
/* Starts the sum afresh, with the first `most` of the scans that are used. */
sb_status sb_sum_used(sb_aligner *a, size_t most, sb_error *err);
/* Makes `reference` the mean of the sum. */
void sb_take_reference(sb_aligner *a);
size_t sb_count_used(const sb_aligner *a);
int sb_band_at(double time);

/* search.c: finds each scan's place to about a pixel, and marks those that have none. */
sb_status sb_search_places(sb_aligner *a, sb_error *err);
sb_status sb_check_closure(sb_aligner *a, sb_error *err);
/* drift.c: fits each scan's shift and shear, with their errors, and puts the first at zero. */
sb_status sb_fit_drift(sb_aligner *a, sb_error *err);
/* signal.c */
sb_status sb_measure_signals(sb_aligner *a, sb_error *err);
/* Returns whether it left any scan out. */
bool sb_leave_out_weak(sb_aligner *a);
