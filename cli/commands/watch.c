#include "serving.h"

static sb_status serve(const cli_call *call, sb_queue *queue, sb_context *context, sb_error *err)
{
    sb_dashboard *dashboard = NULL;
    SB_TRY(cli_start_dashboard(call, queue, NULL, context, &dashboard, err));
    const sb_status status = sb_queue_work(queue, context, err);
    sb_dashboard_stop(dashboard);
    return status == SB_CANCELLED ? SB_OK : status;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    sb_queue_plan plan = {.paths = (const char *[]){call->words[0], NULL},
                          .out = cli_value(call, "output"),
                          .watch = true,
                          .settle_s = 5};
    if (!plan.out)
        return sb_fail(err, SB_BAD_OPTION, "name a folder for the results with -o DIR");
    SB_TRY(cli_number(call, "settle", 0, 86400, &plan.settle_s, err));
    return cli_with_queue(call, plan, serve, err);
}

const cli_command cli_watch = {
    .name = "watch",
    .arguments = "FOLDER -o DIR",
    .summary =
        "Reconstruct each scan as it arrives in a folder, and show it on a dashboard.\n\n"
        "DIR gets a folder for each scan, summary.csv and contact_sheet.html. --step and --scan fill only what a\n"
        "file lacks. The first line printed is the dashboard's address. It holds a secret token: share it with no one.",
    .examples = "  sideband watch /mnt/microscope/today -o results --kv 300 --semiangle 30 --step 0.373\n\n"
                "  On a server, for a writer that may pause for half a minute:\n"
                "  sideband watch incoming -o results --semiangle 30 --settle 60 --port 8765 --no-browser\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_CONTEXT | SB_FOR_READING | SB_FOR_COUNTS | SB_FOR_OPTICS | SB_FOR_RECONSTRUCT,
    .own =
        (const sb_option[]){
            {"output", "DIR", "folder for the results; it is made if need be", 0},
            {"settle", "SECONDS", "quiet time for files that cannot show that they are whole (default 5)", 0},
            CLI_SERVER_OPTIONS,
            {0},
        },
    .run = run,
};
