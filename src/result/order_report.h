/* What the test of the frames' order found, as warnings. */
#pragma once
#include "methods/method.h"

typedef enum {
    SB_FRAMES_IN_ORDER,  /* as far as anything shows */
    SB_FRAMES_IN_DOUBT,  /* nothing vouches for the scan's shape */
    SB_FRAMES_SCRAMBLED, /* so whatever else seems wrong may only follow from that */
} sb_frames_state;

sb_frames_state sb_report_order(const sb_job *job, sb_result *result);
