/* What is known of the series that is arriving, and how its frames make scans. */
#pragma once
#include "live/message.h"
#include "live/recording.h"

/* A series of more frames than this counts as having no stated length. docs/guide/live.md states it. */
enum { SB_MOST_LIVE_FRAMES = 1 << 24 };

/* Start with zeros. */
typedef struct {
    uint64_t id;
    uint64_t planned; /* or 0 */
    int scan[2], detector[2];
    double voltage_kV;
    uint8_t *flagged; /* a byte for each pixel of the mask; or NULL */
    int mask_size[2];
    sb_scan_layout layout; /* all zero until the first frame */
    uint64_t extent;       /* the highest frame's number, plus one */
} sb_series;

/* Forgets the series before. */
void sb_series_start(sb_series *series, uint64_t id);
/* Takes what a start or a settings message says. */
void sb_series_learn(sb_series *series, const sb_message *message);
/* Fixes the layout. `doubt` gets a sentence if the options' shape is not the series', and is otherwise left alone. */
void sb_series_lay_out(sb_series *series, const sb_read_options *options, bool repeats, sb_error *doubt);
