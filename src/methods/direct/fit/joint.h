/* Fitting several scans of one microscope together. They are read one at a time, and brought to the pixels, the axes
 * and the noise of the first. Each keeps its own amplitude at every frequency, so they need not be aligned. */
#pragma once
#include "methods/direct/fit/sampling.h"

enum { SB_MOST_JOINED = 32 };

/* How a scan differs from the optics that all share. */
typedef struct {
    int quarter_turns; /* added to the rotation; only for a square scan */
    double focus_nm;   /* added to C10 */
} sb_scan_change;

struct sb_scan_set {
    size_t count;
    sb_scan_change changes[SB_MOST_JOINED];
    /* What it gives lasts until the next call. */
    sb_status (*open)(void *user, size_t index, sb_bright_field **bright, sb_error *err);
    void *user;
};

/* A scan's optics in its own axes. */
sb_optics sb_changed_optics(const sb_optics *shared, sb_scan_change change);
/* Turns a (row, column) vector from the shared axes to those of a scan. */
void sb_turn_vector(int quarter_turns, double vector[2]);

/* As sb_rank(), with the mean power of the scans. Of `first`, only the list of pixels and the noise are read. */
sb_status sb_rank_set(const sb_bright_field *first, const sb_scan_set *set, const float step[2], int bin,
                      sb_ranking *ranking, sb_error *err);
/* Fills the values of a sampling from its set. */
sb_status sb_gather_set(sb_sampling *sampling, sb_error *err);

typedef struct {
    sb_scan_change change;           /* the best; the focus is 0 unless it is clearly not */
    double focus_nm, focus_sigma_nm; /* as measured */
    bool twin_fits;                  /* half a turn more, with C10 negated, explains the scan as well */
} sb_scan_focus;

/* focus.c: how the one scan of `own` differs from the shared optics. Its change is the best guess so far. */
sb_status sb_find_focus(sb_bright_field *first, const sb_scan_set *own, const sb_ranking *ranking, const double band[2],
                        const sb_optics *shared, bool may_turn, sb_scan_focus *found, sb_error *err);
