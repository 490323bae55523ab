/* The receiver's rounds: it takes what has come, and looks after the connection and the open scans. */
#include "live/receiver.h"

#include <stdlib.h>
#include <unistd.h>

/* While frames flow, the receiver sleeps between rounds: being woken for each would cost more than writing it. */
enum { ROUND_US = 2000, IDLE_MS = 20 };
static const double LONGEST_ROUND_S = 0.02, NOTICE_EVERY_S = 1, LONGEST_DRAIN_S = 2;

static void tell(receiver *r, complaint *c, bool now)
{
    if (!c->untold || (!now && r->now_s < c->told_s + NOTICE_EVERY_S))
        return;
    if (c->untold == 1)
        sb_live_notice(r->live, "%s.", c->last.message);
    else
        sb_live_notice(r->live, "%s (the last of %zu).", c->last.message, c->untold);
    *c = (complaint){.told_s = r->now_s};
}

static void note_malformed(receiver *r, const sb_error *why)
{
    sb_explain(&r->malformed.last, "A malformed message was skipped: %s", why->message);
    r->malformed.untold++;
    if (r->current)
        r->current->tally.malformed++;
}

/* Takes messages until there are no more, which it returns, or the round is over. */
static bool take_messages(receiver *r, bool *any)
{
    const double until_s = (r->now_s = sb_now_s()) + LONGEST_ROUND_S;
    for (*any = false; (r->now_s = sb_now_s()) < until_s; *any = true) {
        sb_message message;
        sb_error why;
        const sb_status status = sb_connection_next(r->live->connection, &message, &why);
        if (status == SB_INCOMPLETE)
            return true;
        if (status != SB_OK || sb_receiver_take(r, &message, &why) != SB_OK)
            note_malformed(r, &why);
    }
    return false;
}

static void check_connection(receiver *r)
{
    sb_live *live = r->live;
    const bool was_connected = r->connected;
    sb_error why;
    if (sb_connection_check(live->connection, &r->connected, &why) != SB_OK)
        note_malformed(r, &why);
    if (!r->connected && !r->unreachable_told && r->now_s > r->connection_s + SILENCE_S) {
        sb_live_notice(live, "Nothing answers at %s yet. Check the address, and that the detector's stream is on.",
                       live->plan.address);
        r->unreachable_told = true;
    }
    if (r->connected == was_connected)
        return;
    sb_live_notice(live, r->connected ? "Connected to %s." : "The connection to %s is lost; it is tried again.",
                   live->plan.address);
    r->unreachable_told = true;
    r->connection_s = r->now_s;
    r->whole_count = 0;
    for (open_scan *scan = r->open; !r->connected && scan < r->open + MOST_OPEN; scan++)
        if (scan->recording && !scan->ending)
            scan->ending = LOST;
}

static void publish_status(receiver *r)
{
    sb_live *live = r->live;
    const bool counts = r->now_s > r->counted_s + REPORT_EVERY_S;
    if (r->current)
        sb_receiver_publish_newest(r, r->current);
    pthread_mutex_lock(&live->lock);
    live->connected = r->connected;
    if (counts)
        live->frames_per_s = (double)(r->frames - r->counted_frames) / (r->now_s - r->counted_s);
    pthread_mutex_unlock(&live->lock);
    if (counts) {
        r->counted_frames = r->frames;
        r->counted_s = r->now_s;
    }
}

static void run_round(receiver *r)
{
    bool any = false;
    const bool caught_up = take_messages(r, &any);
    check_connection(r);
    for (open_scan *scan = r->open; scan < r->open + MOST_OPEN; scan++)
        if (scan->recording)
            sb_receiver_look_after(r, scan, caught_up);
    tell(r, &r->malformed, false);
    tell(r, &r->repeated, false);
    publish_status(r);
    if (!caught_up)
        return;
    r->live->caught_up_s = r->now_s;
    if (any)
        usleep(ROUND_US);
    else
        sb_connection_wait(r->live->connection, IDLE_MS);
}

void *sb_live_receive(void *live)
{
    receiver r = {.live = live, .connection_s = sb_now_s(), .counted_s = sb_now_s()};
    while (!r.live->stopping)
        run_round(&r);
    bool any = false;
    for (const double until_s = sb_now_s() + LONGEST_DRAIN_S; !take_messages(&r, &any) && r.now_s < until_s;)
        continue;
    for (open_scan *scan = r.open; scan < r.open + MOST_OPEN; scan++)
        if (scan->recording)
            sb_receiver_close_scan(&r, scan, scan->ending ? scan->ending : STOPPED);
    tell(&r, &r.malformed, true);
    tell(&r, &r.repeated, true);
    sb_series_start(&r.series, 0);
    sb_series_start(&r.unannounced, 0);
    free(r.scratch);
    return NULL;
}
