#include "serving.h"

#include <signal.h>
#include <stdio.h>

static bool goes_on(void *user, const char *stage, double fraction)
{
    return !cli_interrupted();
}

sb_status cli_start_dashboard(const cli_call *call, sb_queue *queue, sb_live *live, sb_context *context,
                              sb_dashboard **dashboard, sb_error *err)
{
    sb_device_info device;
    SB_TRY(sb_context_start_device(context, &device, err));
    SB_TRY(sb_dashboard_start(queue, live, cli_value(call, "listen"), cli_value(call, "port"), dashboard, err));
    printf("%s\n", sb_server_url(sb_dashboard_server(*dashboard)));
    fflush(stdout);
    fprintf(stderr, "%s %s, on %s. Open that address for the dashboard. Ctrl-C stops.\n",
            live ? "Listening to" : "Watching", call->words[0], device.name);
    if (!cli_value(call, "no-browser"))
        sb_server_open_browser(sb_dashboard_server(*dashboard));
    signal(SIGPIPE, SIG_IGN); /* the work outlasts whoever read the address */
    sb_context_on_progress(context, goes_on, NULL);
    return SB_OK;
}
