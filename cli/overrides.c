#include <stdio.h>

#include "cli.h"

void cli_print_overrides(const sb_scan *scan, const sb_options *options)
{
    sb_error sentence;
    cli_clear_progress();
    for (size_t i = 0; sb_scan_override(scan, options, i, &sentence); i++)
        fprintf(stderr, "note: %s\n", sentence.message);
}
