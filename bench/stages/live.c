/* A live scan, sent over this machine's loopback as fast as it is taken: from the connection to the saved result. */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

#include "stages/stages.h"

typedef struct {
    const sb_bench *bench;
    char address[64];
    atomic_bool bound, over;
    sb_status sent;
    sb_error unsent;
    sb_queue_item item;
} stream;

static bool goes_on(void *user, const char *stage, double fraction)
{
    return !((stream *)user)->over;
}

/* The benchmark's own callback can still cancel. */
static bool work_goes_on(void *user, const char *stage, double fraction)
{
    const stream *s = user;
    return !s->over && (!s->bench->progress || s->bench->progress(s->bench->user, stage, fraction));
}

static void note_address(void *user, const char *address)
{
    stream *s = user;
    snprintf(s->address, sizeof s->address, "%s", address);
    s->bound = true;
}

static void note_result(void *user, const sb_queue_item *item, const char *facts)
{
    stream *s = user;
    s->item = *item;
    if (item->state == SB_QUEUE_DONE || item->state == SB_QUEUE_FAILED)
        s->over = true;
}

static void *send_scan(void *argument)
{
    stream *s = argument;
    const sb_options *options = &s->bench->options;
    const sb_replay_plan plan = {.series = 1, .bound = note_address, .user = s};
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    if ((s->sent = sb_context_create(options, &context, &s->unsent)) == SB_OK) {
        sb_context_on_progress(context, goes_on, s);
        s->sent = sb_scan_open(context, s->bench->plan->path, options, &scan, &s->unsent);
    }
    if (s->sent == SB_OK)
        s->sent = sb_replay(scan, &plan, &(sb_replay_outcome){0}, &s->unsent);
    if (s->sent != SB_OK)
        s->over = true;
    sb_scan_close(scan);
    sb_context_destroy(context);
    return NULL;
}

static sb_status receive(sb_bench *bench, stream *s, const sb_options *options, sb_error *err)
{
    char out[4096];
    snprintf(out, sizeof out, "%s-live", bench->plan->scratch);
    const sb_live_plan plan = {.address = s->address, .out = out, .drop_frames = true, .tell = note_result, .user = s};
    sb_live *live = NULL;
    SB_TRY(sb_live_create(&plan, options, &live, err));
    sb_context_on_progress(bench->context, work_goes_on, s);
    sb_status status = sb_live_listen(live, err);
    if (status == SB_OK)
        status = sb_live_work(live, bench->context, err);
    sb_context_on_progress(bench->context, bench->progress, bench->user);
    sb_live_destroy(live);
    return status;
}

sb_status sb_bench_live(sb_bench *bench, void *options, int step, sb_error *err)
{
    stream s = {.bench = bench};
    pthread_t sender;
    if (pthread_create(&sender, NULL, send_scan, &s) != 0)
        return sb_fail(err, SB_NO_MEMORY, "cannot start a thread to send the scan; close other programs");
    while (!s.bound && !s.over)
        usleep(100);
    const sb_status status = s.bound ? receive(bench, &s, options, err) : SB_OK;
    s.over = true;
    pthread_join(sender, NULL);
    if (s.item.state == SB_QUEUE_DONE)
        return SB_OK;
    if (s.item.state == SB_QUEUE_FAILED)
        return sb_fail(err, SB_BAD_INPUT, "%s", s.item.reason.message);
    if (s.sent != SB_OK && s.sent != SB_CANCELLED)
        return sb_fail(err, s.sent, "%s", s.unsent.message);
    return status == SB_OK ? sb_fail(err, SB_CANCELLED, "cancelled") : status;
}
