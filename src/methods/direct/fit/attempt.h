/* One try at the fit, on one sampling of the spectra, and its stages. */
#pragma once
#include "methods/direct/fit/fit.h"
#include "methods/direct/fit/objective.h"

enum { SB_QUICK_FREQUENCIES = 96 };

/* The searches that an attempt may try, in this order. */
enum { SB_SEARCH_USUAL = 1, SB_SEARCH_FAINT = 2, SB_SEARCH_ASTIGMATIC = 4, SB_SEARCH_UNBINNED = 8, SB_SEARCH_ALL = 15 };
/* Below this lead over noise, nothing will make a signal of a model: it would only be fitted to the noise. */
#define SB_HOPELESS_SIGMAS 2.0

typedef struct sb_attempt {
    unsigned searches;
    /* NULL, or one that had the same strongest frequencies and so has made every choice. Its samples are gone. */
    const struct sb_attempt *earlier;
    const sb_fit_request *request;
    const sb_fit_geometry *geometry;
    sb_model fixed;       /* the values that the user holds, and zero for the rest */
    sb_free_mask allowed; /* what the user leaves free */
    sb_sampling sampling;
    sb_binned binned, strongest; /* for the search, and for the misfit */
    /* The few strongest frequencies, binned; some hundreds, binned and not; and all that were sampled. */
    sb_objective quick, coarse, exact, all;
    sb_model best;
    sb_free_mask free_mask; /* of the best; 0 until it is refined */
    /* What the best of the search explained beyond its best rival with the same mirror, and with the other. */
    double leads[2];
    sb_explained_power explained;
    bool unfolded; /* some of the sampling's fine frequencies lie beyond the scan's Nyquist frequency */
    sb_fit *out;
} sb_attempt;

/* Points `quick` and `coarse` at a newly binned detector. */
sb_status sb_attempt_bin(sb_attempt *attempt, int bin, sb_error *err);

/* Searches, refines and climbs, and finds the best's misfit and its lead over noise. */
sb_status sb_optimize(sb_attempt *attempt, sb_error *err);

/* The misfit of a model, at the strongest frequencies. */
sb_status sb_attempt_misfit(const sb_attempt *attempt, const sb_model *model, sb_misfit *misfit, sb_error *err);

/* explore.c: finds the right peak of the agreement with first-order terms, its misfit, and its leads. */
sb_status sb_explore(sb_attempt *attempt, sb_error *err);
/* Whether a model hardly stands out of the noise, and leaves no clear signal over. */
bool sb_fit_is_faint(const sb_fit *fit);
/* The best model in any orientation, whatever the request fixes. */
sb_status sb_explore_unbound(const sb_attempt *attempt, sb_model *best, sb_error *err);
/* The highest peaks of the usual search. */
sb_status sb_list_peaks(const sb_attempt *attempt, sb_model *peaks, size_t most, size_t *count, sb_error *err);
/* On either branch. */
bool sb_is_same_peak(const sb_fit_geometry *geometry, const sb_model *a, const sb_model *b);

/* aliases.c: fits again, or shortens the leads, if other optics suit the strongest frequencies once unfolded. */
sb_status sb_allow_for_aliases(sb_attempt *attempt, sb_error *err);

/* refine.c: gives a thin model the depth and tilt that suit it best. */
sb_status sb_thicken(const sb_attempt *attempt, const sb_objective *objective, sb_free_mask free_mask, sb_model *model,
                     sb_error *err);
/* Frees what the strongest frequencies support. */
sb_status sb_refine(sb_attempt *attempt, sb_error *err);
/* Climbs to the top, on all of the frequencies. */
sb_status sb_polish(sb_attempt *attempt, sb_error *err);

/* uncertainty.c: the power that is left unexplained, for so much signal. */
double sb_misfit_power(const sb_misfit *misfit, double signal);
sb_error_bars sb_unknown_errors(void);
/* The error bars, and the signal's significance. */
sb_status sb_find_errors(sb_attempt *attempt, sb_error *err);
sb_status sb_signal_sigmas(const sb_attempt *attempt, const sb_model *model, double *sigmas, sb_error *err);

/* problems.c: whether the weak-phase model could fail, and whether it clearly does. */
bool sb_may_scatter_strongly(double modulation);
bool sb_explains_poorly(const sb_misfit *misfit);
/* Tests the step and the orientation that were given, and weighs all of the evidence. */
sb_status sb_find_problems(sb_attempt *attempt, sb_error *err);
/* Whether more frequencies might help. */
bool sb_fit_is_loose(const sb_fit *fit);

/* slide.c: whether each row lies further to the side than the last. It spoils the binned samples, so it comes last. */
sb_status sb_find_slide(sb_attempt *attempt, sb_error *err);
