/* A few complex numbers for each frame that follow the specimen, in the order in which the frames are stored. */
#pragma once
#include "base/memory.h"

#define SB_TESTING_ORDER "testing the frames' order"

typedef struct {
    size_t frames, count;
    float *re, *im; /* [count][frames] */
} sb_traces;

sb_status sb_traces_create(sb_scope *scope, size_t frames, size_t count, sb_traces *traces, sb_error *err);
/* Gives each trace mean 0 and power 1, or leaves it 0. A value that is not finite becomes the mean, and one that lies
 * far out is drawn in. The functions below need this done. */
void sb_traces_standardise(sb_traces *traces);

/* Pairs of frames in each of several rows: frame `first + i` with `partner + i`, or with `partner - i` if mirrored. */
typedef struct {
    size_t first, partner, length, rows, row_stride;
    bool mirrored;
} sb_frame_pairs;

typedef struct {
    double re, im;    /* the sum of each first frame's value times the conjugate of its partner's */
    double powers[2]; /* and of the squares of each */
} sb_products;

sb_products sb_traces_products(const sb_traces *traces, size_t trace, const sb_frame_pairs *pairs);
/* Of one trace, the square of the pairs' correlation. */
double sb_traces_coherence(const sb_traces *traces, size_t trace, const sb_frame_pairs *pairs);
/* How much one frame of a pair tells of the other, in nats, less what noise would seem to. */
double sb_traces_likeness(const sb_traces *traces, const sb_frame_pairs *pairs);
/* The mean squared difference within the pairs. */
double sb_traces_distance(const sb_traces *traces, const sb_frame_pairs *pairs);

/* Those traces that hold a signal, each with the frames of nearby rows mixed in as far as they resemble it. That takes
 * out noise, and keeps breaks that lie at one column of rows of this length. `smooth` has room for all the traces. */
void sb_traces_smooth(const sb_traces *traces, size_t row_frames, sb_traces *smooth);
