/* A queue on the command line, with a line for each scan. */
#include <stdio.h>

#include "cli.h"

static void print_result(const sb_queue_item *item)
{
    char path[sizeof item->folder + sizeof "/calibration.json"];
    sb_result *result = NULL;
    sb_error why;
    snprintf(path, sizeof path, "%s/calibration.json", item->folder);
    if (sb_result_load_calibration(path, &result, &why) != SB_OK) {
        fprintf(stderr, "warning: %s\n", why.message);
        return;
    }
    const double *lens_nm = sb_result_optics(result)->lens_nm;
    printf("%s: %s, C10 %.3g nm, C12 %.3g nm, agreement %.3g, in %.2f s\n", item->folder,
           sb_result_trusted(result) ? "trusted" : "NOT TRUSTED", lens_nm[0], lens_nm[1],
           sb_result_quality(result)->agreement, item->took_s);
    fflush(stdout);
    sb_warning warning;
    for (size_t i = 0; (warning = sb_result_warning(result, i)).code; i++)
        fprintf(stderr, "warning (%s): %s: %s\n", warning.code, item->folder, warning.message);
    sb_result_destroy(result);
}

void cli_print_news(void *user, const sb_queue_item *item, const char *facts)
{
    cli_clear_progress();
    if (item->state != SB_QUEUE_DONE)
        fprintf(stderr, "%s: %s: %s\n", item->state == SB_QUEUE_FAILED ? "failed" : "waiting", item->path,
                item->reason.message);
    else if (item->skipped)
        printf("%s: finished before\n", item->folder);
    else
        print_result(item);
    fflush(stdout);
}

sb_status cli_with_queue(const cli_call *call, sb_queue_plan plan, cli_queue_work *work, sb_error *err)
{
    sb_context *context = NULL;
    sb_queue *queue = NULL;
    plan.tell = cli_print_news;
    sb_status status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_queue_create(&plan, call->options, &queue, err);
    if (status == SB_OK)
        status = work(call, queue, context, err);
    sb_queue_destroy(queue);
    sb_context_destroy(context);
    return status;
}
