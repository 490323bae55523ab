/* A run of frames, each reduced to a few numbers that follow the specimen. */
#pragma once
#include "read/stacks/stack.h"

/* The lowest Fourier components of the pattern: its brightness, its centre of mass, and finer detail. A shadow image
 * that moves across the disk only turns their phases. */
enum { SB_FEATURES = 41 };

typedef struct {
    float re[SB_FEATURES], im[SB_FEATURES];
} sb_features;

/* Of `count` frames from `first` on. Over these, each feature has mean 0 and power 1, or
 * is 0. `quick` looks at only some rows of a large detector. */
sb_status sb_features_read(sb_scope *scope, sb_frames *stack, size_t first, size_t count, bool quick,
                           sb_features *features, sb_error *err);
