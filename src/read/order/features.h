/* A run of frames, each reduced to a few numbers that follow the specimen. */
#pragma once
#include "read/order/traces.h"
#include "read/stacks/stack.h"

/* The lowest Fourier components of the pattern: its brightness, its centre of mass, and finer detail. A shadow image
 * that moves across the disk only turns their phases. */
enum { SB_FEATURES = 41 };

typedef struct {
    size_t first;  /* frame */
    sb_region box; /* of the detector */
    bool quick;    /* takes only some rows of a large box */
} sb_feature_sample;

/* Fills the first SB_FEATURES traces. */
sb_status sb_features_read(sb_host *host, sb_frames *stack, const sb_feature_sample *wanted, sb_traces *traces,
                           sb_error *err);
/* How many frames the memory limit allows for, with all that is done with their traces. */
size_t sb_features_room(const sb_host *host);
