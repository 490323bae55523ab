/* Which frequencies hold the signal. */
#pragma once
#include "device/fit_steps.h"
#include "methods/direct/bright_field.h"

/* The power of every frequency in half the plane, on a binned detector. */
typedef struct {
    int bin;
    float step[2]; /* between frequencies, in aperture radii */
    size_t count;
    sb_frequency *frequencies;
    float *power;
    double total;                    /* the counts of all pixels, less the pedestal */
    double floor_power, floor_sigma; /* of a frequency that holds only noise */
    /* G at the frequencies that were strongest in the first few cells, for all of the other cells; or none. It can
     * spare a thinned sampling another pass over those. */
    sb_frequency *likely;
    size_t likely_count, likely_stride;
    float *likely_values; /* laid out as in sb_samples */
} sb_ranking;

/* Makes a pass over the counts. Release the ranking whether or not this fails. */
sb_status sb_rank(const sb_bright_field *bright, const float step[2], int bin, bool keep_likely, sb_ranking *ranking,
                  sb_error *err);
/* Its first and last steps, for a caller that fills in the powers. */
sb_status sb_ranking_open(const sb_bright_field *bright, const float step[2], int bin, sb_ranking *ranking,
                          sb_error *err);
sb_status sb_ranking_find_floor(sb_host *host, sb_ranking *ranking, sb_error *err);
void sb_ranking_release(sb_ranking *ranking);
/* Whether noise alone would hardly give a frequency this much power. */
bool sb_stands_out(const sb_ranking *ranking, double power);
/* The power above noise of the frequencies that stand out in a band. */
double sb_ranked_signal(const sb_ranking *ranking, const double band[2]);

/* A band is given by its two limits, in aperture radii. */
bool sb_is_in_band(sb_frequency q, const float frequency_step[2], const double band[2]);
/* How many frequencies of half the plane lie in a band; they are listed too, unless `frequencies` is NULL. */
size_t sb_list_band(const int scan[2], const float frequency_step[2], const double band[2], sb_frequency *frequencies);
