/* What the commands that serve a page share. */
#pragma once
#include "cli.h"
#include "dashboard/dashboard.h"

/* Rows for a command's own options. */
#define CLI_SERVER_OPTIONS                                                             \
    {"port", "N", "the page's port (default: any free one)", 0},                       \
        {"listen", "ADDRESS", "its IPv4 address, unencrypted (default 127.0.0.1)", 0}, \
    {                                                                                  \
        "no-browser", NULL, "only print the address", 0                                \
    }

/* Starts the device and the dashboard, and prints its address. From then on the context draws no progress bar. */
sb_status cli_start_dashboard(const cli_call *call, sb_queue *queue, sb_live *live, sb_context *context,
                              sb_dashboard **dashboard, sb_error *err);
