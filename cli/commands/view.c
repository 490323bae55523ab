#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "serving.h"

static void answer_page(void *user, const sb_request *request)
{
    sb_reply_page(request, "standalone.js");
}

static sb_status serve(const cli_call *call, sb_viewer *viewer, const char *folder, sb_error *err)
{
    static const sb_route ROUTES[] = {{"/", answer_page}, {NULL, NULL}};
    const sb_server_plan plan = {cli_value(call, "listen"), cli_value(call, "port"), ROUTES, NULL};
    sb_server *server = NULL;
    const sb_status status = sb_server_start(&plan, &server, err);
    if (status != SB_OK)
        return status;
    sb_server_show(server, viewer);
    printf("%s\n", sb_server_url(server));
    fflush(stdout);
    fprintf(stderr, "Open that address in a browser. Saves go to %s. Ctrl-C stops the viewer.\n", folder);
    if (!cli_value(call, "no-browser"))
        sb_server_open_browser(server);
    while (!cli_interrupted())
        usleep(50000);
    sb_viewer_hold(viewer); /* stops a fit now, since the server takes a second or two */
    sb_server_stop(server);
    return SB_OK;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    const char *path = call->words[0], *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    char beside[PATH_MAX];
    const size_t stem = strrchr(name, '.') ? (size_t)(strrchr(name, '.') - name) : strlen(name);
    snprintf(beside, sizeof beside, "%.*s_sideband", (int)stem, name);
    const char *folder = cli_value(call, "output") ? cli_value(call, "output") : beside;
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    sb_viewer *viewer = NULL;
    sb_status status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_scan_open(context, path, call->options, &scan, err);
    cli_clear_progress();
    if (status == SB_OK && !sb_method_is_direct(sb_scan_settings(scan, call->options).method))
        status = sb_fail(err, SB_BAD_OPTION, "the viewer runs multislice from its Depth tab; leave out --method");
    if (status == SB_OK) {
        cli_print_notes(scan);
        cli_print_overrides(scan, call->options);
        status = sb_viewer_open(context, scan, call->options, name, folder, &viewer, err);
    }
    if (status == SB_OK)
        status = serve(call, viewer, folder, err);
    sb_viewer_close(viewer);
    sb_scan_close(scan);
    sb_context_destroy(context);
    return status;
}

const cli_command cli_view = {
    .name = "view",
    .arguments = "FILE",
    .summary = "Opens a scan in the browser, to explore it and focus it by hand.\n"
               "The first line printed is the page's address. It holds a secret token: share it with no one.",
    .examples = "  sideband view scan_master.h5 --kv 300 --semiangle 30 --step 0.373\n"
                "  sideband view scan_master.h5 --port 8765 --no-browser\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_CONTEXT | SB_FOR_READING | SB_FOR_COUNTS | SB_FOR_OPTICS | SB_FOR_RECONSTRUCT | SB_FOR_SESSION,
    .own =
        (const sb_option[]){
            {"output", "DIR", "where Save writes, under new names (default: NAME_sideband, here)", 0},
            CLI_SERVER_OPTIONS,
            {0},
        },
    .run = run,
};
