/* Starting and ending live work. */
#include <stdlib.h>

#include "base/output.h"
#include "live/series.h"
#include "live/state.h"

/* Before any frame has come its size is unknown. This is a bright frame of an Arina's 192 x 192 pixels, compressed; and
 * the scan is taken to be of this side if the options give none. */
static const double USUAL_FRAME_BYTES = 16e3, USUAL_SCAN_SIDE = 256;

static sb_status check_room(const sb_live *live, const sb_options *options, sb_error *err)
{
    const double frames =
        options->read.scan[0] ? (double)sb_area(options->read.scan) : USUAL_SCAN_SIDE * USUAL_SCAN_SIDE;
    const double needed_bytes = live->plan.room_bytes ? live->plan.room_bytes : frames * USUAL_FRAME_BYTES;
    const double free_bytes = sb_free_disk_bytes(live->out);
    if (free_bytes >= needed_bytes)
        return SB_OK;
    return sb_fail(
        err, SB_IO,
        "there is no room for a scan: %s has %.3g GB of free disk space, and a scan needs about %.3g GB. Free "
        "some space, choose another output, or say with --room what your scans need",
        live->plan.out, free_bytes / 1e9, needed_bytes / 1e9);
}

static sb_status prepare(sb_live *live, const sb_options *options, sb_error *err)
{
    static const char *const NO_FOLDERS[] = {NULL};
    const sb_live_plan *plan = &live->plan;
    const sb_read_options *read = &options->read;
    if (sb_area(read->scan) > SB_MOST_LIVE_FRAMES)
        return sb_fail(err, SB_BAD_OPTION,
                       "--scan is past the limit of %d positions for a live scan; give a smaller one",
                       SB_MOST_LIVE_FRAMES);
    if (plan->repeats && !read->scan[0])
        return sb_fail(err, SB_BAD_OPTION, "--repeats needs the shape of one scan; give it with --scan");
    if (read->dataset[0] || read->raw_type.given || read->raw_detector[0] || read->axes.detector_first)
        return sb_fail(err, SB_BAD_OPTION,
                       "a stream describes its own frames; leave out --dataset, --axes and --raw-...");
    if (read->frames_per_position > 1 || read->scan_passes > 1 || read->index.given)
        return sb_fail(err, SB_BAD_OPTION,
                       "a live scan is neither summed nor picked; give --frames-per-position, --scan-passes or --index "
                       "to `sideband reconstruct` afterwards");
    SB_TRY(sb_address_parse(plan->address, &live->address, err));
    const sb_queue_plan queue_plan = {
        .paths = NO_FOLDERS, .out = plan->out, .watch = true, .settle_s = 1, .tell = plan->tell, .user = plan->user};
    SB_TRY(sb_queue_create(&queue_plan, options, &live->queue, err));
    live->queue->surveyed = true;
    if (!realpath(plan->out, live->out))
        return sb_write_failed(plan->out, err);
    SB_TRY(check_room(live, options, err));
    return sb_live_take_stock(live, err);
}

sb_status sb_live_create(const sb_live_plan *plan, const sb_options *options, sb_live **live, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    if (!(*live = calloc(1, sizeof **live)))
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to listen with; close other programs");
    (*live)->plan = *plan;
    (*live)->created_s = sb_unix_now_s();
    pthread_mutex_init(&(*live)->lock, NULL);
    pthread_mutex_init(&(*live)->shown_lock, NULL);
    const sb_status status = prepare(*live, &chosen, err);
    if (status != SB_OK) {
        sb_live_destroy(*live);
        *live = NULL;
    }
    return status;
}

sb_status sb_live_listen(sb_live *live, sb_error *err)
{
    SB_TRY(sb_connection_open(&live->address, &live->connection, err));
    SB_TRY(sb_start_thread(&live->receiver, sb_live_receive, live, err));
    live->listening = true;
    return SB_OK;
}

void sb_live_stop_listening(sb_live *live)
{
    live->stopping = true;
    if (live->listening)
        pthread_join(live->receiver, NULL);
    live->listening = false;
    sb_connection_close(live->connection);
    live->connection = NULL;
}

sb_queue *sb_live_queue(sb_live *live)
{
    return live->queue;
}

void sb_live_destroy(sb_live *live)
{
    if (!live)
        return;
    sb_live_stop_listening(live);
    sb_recording_release(live->newest);
    sb_queue_destroy(live->queue);
    for (int i = 0; i < SB_SHOWN_IMAGES; i++)
        free(live->shown.images[i].values);
    pthread_mutex_destroy(&live->lock);
    pthread_mutex_destroy(&live->shown_lock);
    free(live);
}
