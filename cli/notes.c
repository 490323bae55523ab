/* What a reader decided on the user's behalf, and what the user decided against the file. */
#include <stdio.h>

#include "cli.h"

void cli_print_notes(const sb_scan *scan)
{
    const sb_shape_guess guess = sb_scan_shape_guess(scan);
    const int *shape = sb_scan_describe(scan)->scan;
    cli_clear_progress();
    if (guess != SB_GUESS_NONE)
        fprintf(stderr, "note: the file records no scan shape; %d x %d is a guess%s, which --scan overrides\n",
                shape[0], shape[1], guess == SB_GUESS_CONFIRMED ? "" : " that the patterns cannot confirm");
    for (size_t i = 0; sb_scan_note(scan, i); i++)
        fprintf(stderr, "note: %s\n", sb_scan_note(scan, i));
}

void cli_print_overrides(const sb_scan *scan, const sb_options *options)
{
    sb_error sentence;
    cli_clear_progress();
    for (size_t i = 0; sb_scan_override(scan, options, i, &sentence); i++)
        fprintf(stderr, "note: %s\n", sentence.message);
}
