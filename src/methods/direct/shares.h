/* A pass that adds a large bright field up in shares. Spectra that go from one core to another cost as much as their
 * transforms, so each of a CPU's threads takes whole shares, and keeps their spectra and sums to itself. */
#pragma once
#include "methods/direct/bright_field.h"

enum { SB_MOST_SHARED_SUMS = 3 };

typedef struct {
    const char *stage;
    /* Adds the planes from number `first` on to sums like those below. Several threads may be at it, each with a device
     * and sums of its own. */
    sb_status (*add)(void *user, sb_device *, const sb_spectra *, size_t first, sb_sums *sums, sb_error *);
    void *user;
    sb_sums sums[SB_MOST_SHARED_SUMS]; /* those without values are not wanted */
} sb_shared_pass;

/* It depends on the scan alone, so that neither threads nor memory change a sum's rounding. */
bool sb_adds_in_shares(const sb_bright_field *bright);
/* Takes the pixels from `first` up to `end`, and fills in their totals. */
sb_status sb_add_shares(const sb_bright_field *bright, size_t first, size_t end, const sb_shared_pass *pass,
                        sb_error *err);
