#include <stdio.h>
#include <sys/resource.h>

#include "serving.h"

enum { WORK_NICENESS = 5 };

static void print_notice(void *user, const char *notice)
{
    fprintf(stderr, "%s\n", notice);
}

static sb_status serve(const cli_call *call, sb_live *live, sb_context *context, sb_error *err)
{
    sb_dashboard *dashboard = NULL;
    SB_TRY(cli_start_dashboard(call, sb_live_queue(live), live, context, &dashboard, err));
    if (cli_value(call, "no-keep"))
        fputs("warning: with --no-keep the frames are dropped, and the detector cannot send them again\n", stderr);
    sb_status status = sb_live_listen(live, err);
    /* On Linux this lowers only the calling thread and those that it starts later, so the receiver comes first. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + WORK_NICENESS);
    if (status == SB_OK)
        status = sb_live_work(live, context, err);
    sb_dashboard_stop(dashboard);
    return status == SB_CANCELLED ? SB_OK : status;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    sb_live_plan plan = {.address = call->words[0],
                         .out = cli_value(call, "output"),
                         .drop_frames = cli_value(call, "no-keep"),
                         .repeats = cli_value(call, "repeats"),
                         .tell = cli_print_news,
                         .notify = print_notice};
    if (!plan.out)
        return sb_fail(err, SB_BAD_OPTION, "name a folder for the scans and their results with -o DIR");
    SB_TRY(cli_number(call, "room", 1e-6, 1e9, &plan.room_bytes, err));
    plan.room_bytes *= 1e9;
    sb_context *context = NULL;
    sb_live *live = NULL;
    sb_status status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_live_create(&plan, call->options, &live, err);
    if (status == SB_OK)
        status = serve(call, live, context, err);
    sb_live_destroy(live);
    sb_context_destroy(context);
    return status;
}

const cli_command cli_live = {
    .name = "live",
    .arguments = "ADDRESS -o DIR",
    .summary = "Take frames straight from a detector, keep them, and show the image while it grows.\n\n"
               "ADDRESS is tcp://HOST:31001 for DECTRIS Stream V2, tcp://HOST:9999 for Stream V1, or merlin://HOST.\n"
               "It only listens. DIR gets a folder for each scan, with its frames and its result, and summary.csv.\n"
               "The first line printed is the dashboard's address. It holds a secret token: share it with no one.",
    .examples =
        "  sideband live tcp://detector:31001 --scan 512x512 --kv 300 --semiangle 30 --step 0.373 -o today\n\n"
        "  For focusing, with small scans whose frames are not wanted:\n"
        "  sideband live tcp://detector:31001 --scan 64x64 --kv 300 --semiangle 30 --step 0.373 --no-keep -o focus\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_CONTEXT | SB_FOR_READING | SB_FOR_COUNTS | SB_FOR_OPTICS | SB_FOR_RECONSTRUCT,
    .own =
        (const sb_option[]){
            {"output", "DIR", "folder for the scans and their results; it is made if need be", 0},
            {"no-keep", NULL, "for focusing only: drop each scan's frames once it is fitted", 0},
            {"repeats", NULL, "a series holds one scan after another, each as --scan says", 0},
            {"room", "GB", "free disk space that a scan needs (default: 16 kB a position)", 0},
            CLI_SERVER_OPTIONS,
            {0},
        },
    .run = run,
};
