/* A reader's frames, as a device's load wants them. */
#pragma once
#include "device/count_steps.h"
#include "read/reader.h"

/* Float and 8-byte files often hold plain counts, which are smaller and quicker as uint32. While `narrow` is set they
 * are fed as that, until a value does not fit: the read then fails and sets `misfit`. */
typedef struct {
    sb_reader *reader;
    bool narrow;
    bool markers_fit;        /* markers are repaired, so it does not matter what they were */
    const size_t *positions; /* to feed only these, ascending, as one scan row; or NULL */
    int position_count;
    atomic_bool misfit;
} sb_feed_source;

bool sb_feed_may_narrow(sb_type type);
/* The source must outlive the feed. */
sb_feed sb_feed_from(sb_feed_source *source);
