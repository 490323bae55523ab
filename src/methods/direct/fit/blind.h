/* Starting points for the fit, from no guess at all. */
#pragma once
#include "methods/direct/fit/model.h"
#include "methods/direct/fit/sampling.h"

typedef struct {
    size_t frequencies;
    double reach;          /* of the defocus; at 1 the shifts of a typical frequency reach the edge of its map */
    int astigmatism_count; /* the nearest this many points of the grid */
    double rotation_deg;   /* NaN to try all */
    int flip;              /* -1 to try both */
} sb_blind_plan;

enum { SB_BLIND_STARTS = 8, SB_MOST_SEARCHED = 256 /* frequencies */ };

/* Gives up to SB_BLIND_STARTS distinct peaks of the search, some of them from each mirror. */
sb_status sb_blind_search(const sb_sampling *sampling, const sb_binned *binned, const sb_blind_plan *plan,
                          sb_model starts[SB_BLIND_STARTS], size_t *count, sb_error *err);
