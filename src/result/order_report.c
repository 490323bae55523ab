#include "result/order_report.h"

#include <math.h>
#include <stdio.h>

#include "base/numbers.h"
#include "result/result.h"

/* A region of fewer rows is seldom enough for a fit. */
enum { LEAST_USEFUL_ROWS = 16 };

static const char *const KINDS[] = {[SB_ORDER_OPEN] = "open",
                                    [SB_ORDER_CONFIRMED] = "confirmed",
                                    [SB_ORDER_SERPENTINE] = "serpentine",
                                    [SB_ORDER_LATE_START] = "late_start",
                                    [SB_ORDER_ROW_LENGTH] = "row_length",
                                    [SB_ORDER_TRIGGERS] = "triggers"};

typedef struct {
    char text[256];
} sentence;

static sentence name_fault(const sb_order *found, size_t columns)
{
    sentence s = {""};
    if (found->slide != 0)
        snprintf(s.text, sizeof s.text, "Each row lies about %g steps to the side of the last, as when %s",
                 fabs(found->slide),
                 found->kind == SB_ORDER_ROW_LENGTH ? "the rows have another length than was stated"
                                                    : "the camera missed triggers or the specimen drifts fast");
    else if (found->kind == SB_ORDER_SERPENTINE)
        snprintf(s.text, sizeof s.text, "Every second row runs backwards");
    else if (found->kind == SB_ORDER_LATE_START)
        snprintf(s.text, sizeof s.text, "The rows start at column %zu, as when the camera starts early or late",
                 found->first);
    else if (found->kind == SB_ORDER_ROW_LENGTH)
        snprintf(s.text, sizeof s.text, "The patterns show rows of %zu frames, not %zu", found->row_frames, columns);
    else if (found->missed + found->extra)
        snprintf(s.text, sizeof s.text,
                 "The camera missed triggers or took extra ones, first near row %zu: the rows lack %zu frames and "
                 "have %zu too many",
                 found->faulty_row, found->missed, found->extra);
    else
        snprintf(s.text, sizeof s.text, "The camera missed triggers, so the last rows start too soon");
    return s;
}

/* The options that leave out the frames before `first`, and those of a last row that is then cut. */
static sentence skip_options(const sb_layout *layout, size_t first, bool cut)
{
    sentence s = {""};
    if (first)
        snprintf(s.text, sizeof s.text, " --skip %zu --whole-rows", layout->skip + first);
    else if (cut)
        snprintf(s.text, sizeof s.text, " --whole-rows");
    return s;
}

static sentence name_mend(const sb_reader *reader, const sb_order *found)
{
    const sb_layout *layout = &reader->layout;
    const size_t columns = (size_t)reader->info.scan[1], frames = sb_area(reader->info.scan),
                 length = found->row_frames;
    const size_t *sound = found->sound_rows;
    const sentence skip = skip_options(layout, found->first, frames % length != 0);
    sentence s = {""};
    if (found->kind == SB_ORDER_SERPENTINE)
        snprintf(s.text, sizeof s.text, "%s --serpentine", layout->serpentine ? "Leave out" : "Give");
    else if (layout->serpentine || layout->transposed) /* the options count frames as they are stored */
        snprintf(s.text, sizeof s.text, "Check --scan, --skip and %s", layout->serpentine ? "--serpentine" : "--axes");
    else if (found->kind == SB_ORDER_LATE_START)
        snprintf(s.text, sizeof s.text, "Give%.80s", skip.text);
    else if (found->kind == SB_ORDER_ROW_LENGTH && layout->flyback)
        snprintf(s.text, sizeof s.text, "Check --scan and --flyback");
    else if (found->kind == SB_ORDER_ROW_LENGTH && sb_order_has_spare_frames(found, frames, columns))
        snprintf(s.text, sizeof s.text, "If the rest are spare, give --scan %zux%zu --flyback %zu%.80s",
                 sb_div_up(frames, length), columns, length - columns, skip.text);
    else if (found->kind == SB_ORDER_ROW_LENGTH)
        snprintf(s.text, sizeof s.text, "Give --scan %zux%zu%.80s", sb_div_up(frames, length), length, skip.text);
    else if (sound[1] >= sound[0] + LEAST_USEFUL_ROWS)
        snprintf(s.text, sizeof s.text, "Keep the longest run of sound rows with%.80s --region %zu:%zu,0:%zu",
                 skip.text, sound[0], sound[1], columns);
    else
        snprintf(s.text, sizeof s.text,
                 "No long run of sound rows was found; record the scan again with a longer dwell time");
    return s;
}

/* Whether the job keeps to rows that no missed trigger has touched. */
static bool avoids_fault(const sb_order *found, const sb_region *region)
{
    const size_t top = (size_t)region->first[0], bottom = top + (size_t)region->size[0];
    /* A row to spare at each end, as the options that leave frames out change the evidence a little. */
    return found->kind == SB_ORDER_TRIGGERS && found->first == 0 && top + 1 >= found->sound_rows[0] &&
           bottom <= found->sound_rows[1] + 1;
}

static void report_reordering(const sb_scan *scan, sb_result *result)
{
    const sb_order *found = &scan->order.found;
    const size_t lost_rows = (size_t)scan->reader->info.scan[0] - found->whole_rows;
    sentence loss = {""};
    if (lost_rows)
        snprintf(loss.text, sizeof loss.text, ", which leaves %zu whole rows", found->whole_rows);
    sb_result_warn(result, "frames_reordered",
                   "%s. The frames were put in their places%s%s; --keep-order prevents that.",
                   name_fault(found, (size_t)scan->reader->info.scan[1]).text, loss.text,
                   found->missed ? ", and each gap was filled from the row above" : "");
}

/* The patterns' own verdict, unless the job escapes it and the fitted optics show a fault. */
static sb_order last_verdict(const sb_job *job, bool *scrambled)
{
    const sb_scan_order *order = &job->scan->order;
    const sb_region *region = &job->measured.region;
    sb_order seen = job->direct.fit.frames;
    *scrambled = sb_order_is_faulty(&order->found) && !order->stored && !avoids_fault(&order->found, region);
    if (*scrambled || !sb_order_is_faulty(&seen))
        return order->found;
    *scrambled = true;
    if (seen.first && order->stored) { /* the options count frames as they are stored */
        seen.sound_rows[0] = 0;
        seen.sound_rows[1] = seen.faulty_row - (seen.faulty_row > 0);
        seen.first = seen.kind == SB_ORDER_TRIGGERS ? 0 : seen.first;
    }
    seen.faulty_row += (size_t)region->first[0];
    for (int end = 0; end < 2; end++)
        seen.sound_rows[end] += (size_t)region->first[0];
    return seen;
}

sb_frames_state sb_report_order(const sb_job *job, sb_result *result)
{
    const sb_reader *reader = job->scan->reader;
    const sb_layout *layout = &reader->layout;
    const int *shape = reader->info.scan;
    bool scrambled = false;
    const sb_order found = last_verdict(job, &scrambled);
    json_object_set_new(sb_result_section(result, "provenance"), "frame_order", json_string(KINDS[found.kind]));
    if (job->scan->order.stored)
        report_reordering(job->scan, result);
    if (scrambled) {
        const bool bad_guess = layout->guessed && found.kind == SB_ORDER_ROW_LENGTH;
        sb_result_warn(result, bad_guess ? "shape_guessed" : "frames_out_of_order", "%s. %s.",
                       name_fault(&found, (size_t)shape[1]).text, name_mend(reader, &found).text);
        return SB_FRAMES_SCRAMBLED;
    }
    if (sb_order_is_faulty(&found) || found.proves_shape || !(layout->unconfirmed || layout->overridden[0]))
        return SB_FRAMES_IN_ORDER;
    if (layout->unconfirmed)
        sb_result_warn(result, "shape_guessed",
                       "The file records no scan shape, and its patterns could not confirm the guess of %d x %d. "
                       "Give the true shape with --scan.",
                       shape[0], shape[1]);
    else
        sb_result_warn(result, "shape_contradicted",
                       "The file records a scan of %d x %d, and its patterns could not confirm the %d x %d that was "
                       "given. Leave out --scan or, if the file is wrong, write a true one with convert.",
                       layout->overridden[0], layout->overridden[1], shape[0], shape[1]);
    return SB_FRAMES_IN_DOUBT;
}
