/* Which stored frames are the scan's, and in what shape: as the user says, else the file, else an exact square. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "read/source.h"

/* Rows and columns are in the stored order until the end. */
typedef struct {
    size_t rows, columns, skip, skip_end, flyback;
    const char *from;
    bool given, guessed, confirmed; /* `given` is by --scan */
} layout;

static size_t frames_needed(const layout *l)
{
    return l->skip + l->rows * (l->columns + l->flyback) + l->skip_end;
}

/* Acquisition often stops before the last row's flyback. */
static bool fits(const layout *l, size_t frames)
{
    return frames <= frames_needed(l) && frames + l->flyback >= frames_needed(l);
}

static size_t whole_rows(const layout *l, size_t frames)
{
    return frames < l->skip ? 0 : (frames - l->skip + l->flyback) / (l->columns + l->flyback);
}

static sb_status refuse_short(const sb_source *source, const layout *l, sb_error *err)
{
    const size_t held = source->stack ? source->stack->count : 0, rows = l->columns ? whole_rows(l, held) : 0;
    const size_t expected = l->columns ? frames_needed(l) : source->planned;
    char count[64] = "", advice[96] = "";
    if (expected > held)
        snprintf(count, sizeof count, " of %zu", expected);
    if (rows)
        snprintf(advice, sizeof advice, ", or keep its %zu whole rows with --whole-rows", SB_MIN(rows, l->rows));
    else if (held && !l->columns)
        snprintf(advice, sizeof advice, ", or keep its whole rows with --scan and --whole-rows");
    const bool named = source->lacking.message[0];
    return sb_fail(err, SB_INCOMPLETE, "%s%s: found %zu%s frames. " SB_MAY_GROW "%s",
                   named ? source->lacking.message : source->file.path, named ? "" : " ends early", held, count,
                   advice);
}

static sb_status refuse_unknown(const sb_source *source, size_t frames, sb_error *err)
{
    char likely[256] = "";
    const size_t root = (size_t)sqrt((double)frames), above = (size_t)sqrt((double)frames + 1);
    if (root > 1 && (root * (root + 1) == frames || root * (root + 1) == frames + 1))
        snprintf(likely, sizeof likely, "; %zux%zu with --flyback 1", root, root);
    else if (above * above == frames + 1 && above > 2)
        snprintf(likely, sizeof likely, "; %zux%zu with --whole-rows, if a frame was lost", above, above);
    for (size_t rows = root, shown = 0; rows > 0 && shown < 3; rows--)
        if (frames % rows == 0 && (rows > 1 || !shown)) {
            snprintf(likely + strlen(likely), sizeof likely - strlen(likely), "; %zux%zu or %zux%zu", rows,
                     frames / rows, frames / rows, rows);
            shown++;
        }
    return sb_fail(err, SB_BAD_INPUT,
                   "%s holds %zu frames and records no scan shape; give it with --scan ROWSxCOLUMNS (likely: %s)",
                   source->file.path, frames, likely + (likely[0] ? 2 : 0));
}

static sb_status refuse_mismatch(const sb_source *source, const layout *l, sb_error *err)
{
    const size_t held = source->stack->count, needed = frames_needed(l), extra = held - SB_MIN(held, needed);
    char advice[160] = "";
    if (extra && l->rows > 1 && (extra % l->rows == 0 || (l->rows > 2 && extra == l->rows - 1)))
        snprintf(advice, sizeof advice,
                 ". If each row ends with flyback frames give --flyback %zu, and if it starts with "
                 "them --skip as well",
                 l->flyback + sb_div_up(extra, l->rows));
    else if (extra)
        snprintf(advice, sizeof advice, ", or say which %zu frames to leave out with --skip, --skip-end or --flyback",
                 extra);
    return sb_fail(err, SB_BAD_INPUT, "%s holds %zu frames, but a %zu x %zu scan (from %s) needs %zu; correct --scan%s",
                   source->file.path, held, l->rows, l->columns, l->from, needed, advice);
}

static sb_status guess_square(const sb_source *source, layout *l, sb_error *err)
{
    const size_t held = source->stack->count;
    const bool cut = source->lacking.message[0] || source->planned > held;
    if (cut && !(source->options->whole_rows && source->planned > held))
        return refuse_short(source, l, err);
    const size_t total = cut ? source->planned : held, frames = total - SB_MIN(total, l->skip + l->skip_end);
    const double flyback = (double)l->flyback;
    l->rows = l->columns = (size_t)llround((sqrt(flyback * flyback + 4 * (double)frames) - flyback) / 2);
    l->from = "a guess: the frames make a square";
    l->guessed = true;
    return l->rows && fits(l, total) ? SB_OK : refuse_unknown(source, frames, err);
}

static layout stated_layout(const sb_source *source, bool swapped)
{
    const sb_read_options *o = source->options;
    layout l = {source->scan[0],     source->scan[1],    (size_t)o->skip,
                (size_t)o->skip_end, (size_t)o->flyback, .from = source->scan_from};
    l.given = o->scan[0] && !(o->scan_fills_only && source->scan[0]);
    if (l.given) {
        l.rows = (size_t)o->scan[swapped];
        l.columns = (size_t)o->scan[!swapped];
        l.from = "--scan";
    }
    const bool user_skips = l.skip || l.skip_end || l.flyback;
    if (!user_skips && l.columns == source->scan[1]) {
        l.skip = source->skip;
        l.skip_end = source->skip_end;
        l.flyback = source->flyback;
    } else if (!l.given && l.columns > l.flyback &&
               l.rows * l.columns == SB_MAX(source->planned, source->stack->count)) {
        l.columns -= l.flyback; /* the recorded rows include their flyback */
    }
    return l;
}

/* Checks the layout against the frames that there are, and drops cut rows if that was asked for. */
static sb_status fit_frames(sb_source *source, layout *l, sb_error *err)
{
    const size_t held = source->stack->count, rows = SB_MIN(l->rows, whole_rows(l, held));
    const bool lacking = source->lacking.message[0];
    if (l->rows > SB_MOST_SCAN_SIDE || l->columns > SB_MOST_SCAN_SIDE || l->rows * l->columns > SB_MOST_FRAMES)
        return sb_fail(err, SB_BAD_INPUT,
                       "%s: a %zu x %zu scan (from %s) is past the limits of %d a side and %d in all",
                       source->file.path, l->rows, l->columns, l->from, SB_MOST_SCAN_SIDE, SB_MOST_FRAMES);
    source->may_grow |= lacking || source->planned > held;
    if (fits(l, held) && !lacking)
        return SB_OK;
    const bool too_few = held < frames_needed(l), cut = lacking || source->planned > held;
    if (source->options->whole_rows && rows && (too_few || cut)) {
        sb_source_note(source, "kept %zu whole rows of %zu, and left out %zu of the %zu frames found", rows, l->rows,
                       held - rows * l->columns, held);
        l->rows = rows;
        source->may_grow = true;
        return SB_OK;
    }
    const bool user_wrong = l->given && source->planned && !cut;
    return lacking || (too_few && !user_wrong) ? refuse_short(source, l, err) : refuse_mismatch(source, l, err);
}

static sb_status check_guess(sb_source *source, layout *l, sb_error *err)
{
    size_t length = 0;
    if (l->rows == l->columns)
        SB_TRY(sb_row_length(source, l->columns, &length, err));
    l->confirmed = length == l->columns;
    l->from = l->confirmed ? "a guess: the frames make a square, and its rows line up"
                           : "a guess: the frames make a square, but they cannot confirm it";
    if (!length || l->confirmed)
        return SB_OK;
    const size_t frames = source->stack->count;
    return sb_fail(err, SB_BAD_INPUT,
                   "%s records no scan shape. Its %zu frames would make %zu x %zu, but the image's rows line up at a "
                   "width of %zu; give --scan %zux%zu, or the true shape",
                   source->file.path, frames, l->rows, l->columns, length, frames / length, length);
}

/* A recorded row may include its flyback, and a single row or column is a list of frames rather than a shape. */
static void note_override(sb_source *source, const layout *l, bool swapped)
{
    const size_t *recorded = source->scan;
    if (!l->given || SB_MIN(recorded[0], recorded[1]) < 2 || l->columns == recorded[1] ||
        l->columns + l->flyback == recorded[1])
        return;
    source->layout.overridden[0] = (int)recorded[swapped];
    source->layout.overridden[1] = (int)recorded[!swapped];
    sb_source_note(source, "--scan overrides the shape of %zu x %zu, from %s", recorded[swapped], recorded[!swapped],
                   source->scan_from);
}

/* Puts the scan's axes first. *axes is left with what is still to be swapped. */
static sb_status take_array(sb_source *source, sb_axes *axes, sb_error *err)
{
    const size_t *shape = source->shape;
    if (!axes->detector_first) {
        if (source->rank == 4 && !source->shape_is_guess)
            sb_record_scan(source, (double)shape[0], (double)shape[1], "the array's shape");
        return SB_OK;
    }
    if (!source->rank)
        return sb_fail(err, SB_BAD_OPTION, "--axes: %s stores whole frames, so the scan's axes (YX) come first",
                       source->file.path);
    if (source->stack->count < source->planned)
        return sb_fail(err, SB_INCOMPLETE, "%s, and as it is stored by detector pixel no frame is whole. " SB_MAY_GROW,
                       source->lacking.message);
    const bool swap = source->rank == 4 && axes->scan_swapped;
    if (source->rank == 4)
        sb_record_scan(source, (double)shape[2 + swap], (double)shape[3 - swap], "the array's shape");
    axes->scan_swapped &= !swap;
    SB_TRY(sb_frames_detector_first(source, swap, &source->stack, err));
    source->planned = source->stack->count;
    return SB_OK;
}

sb_status sb_source_settle(sb_source *source, sb_error *err)
{
    if (!source->stack)
        return refuse_short(source, &(layout){0}, err);
    sb_axes axes = sb_source_axes(source);
    SB_TRY(take_array(source, &axes, err));
    const int *size = source->stack->size;
    if (size[0] > SB_MOST_DETECTOR_SIDE || size[1] > SB_MOST_DETECTOR_SIDE)
        return sb_fail(err, SB_BAD_INPUT, "%s has frames of %d x %d, past the limit of %d a side; check --axes",
                       source->file.path, size[0], size[1], SB_MOST_DETECTOR_SIDE);
    layout l = stated_layout(source, axes.scan_swapped);
    if (!l.rows)
        SB_TRY(guess_square(source, &l, err));
    SB_TRY(fit_frames(source, &l, err));
    if (l.skip || l.flyback || l.skip_end)
        sb_source_note(source, "frames left out: %zu before the scan, %zu after each row, %zu after the scan", l.skip,
                       l.flyback, l.skip_end);
    const sb_frames_part scan = {
        .stack = source->stack, .first = l.skip, .frames = l.rows * l.columns, .run = l.columns, .gap = l.flyback};
    SB_TRY(sb_frames_join(&source->scope, source->file.path, &scan, 1, &source->stack, err));
    if (l.guessed)
        SB_TRY(check_guess(source, &l, err));
    if (source->options->serpentine)
        SB_TRY(sb_frames_serpentine(&source->scope, source->stack, l.columns, &source->stack, err));
    const size_t stored[2] = {l.rows, l.columns};
    if (axes.scan_swapped || axes.detector_swapped)
        SB_TRY(
            sb_frames_swapped(source, axes.scan_swapped ? stored : NULL, axes.detector_swapped, &source->stack, err));
    source->info.scan[0] = (int)stored[axes.scan_swapped];
    source->info.scan[1] = (int)stored[!axes.scan_swapped];
    json_object_set_new(json_object_get(source->about, "from"), "scan", sb_json_text(l.from));
    json_object_set_new(source->about, "scan_guessed", json_boolean(l.guessed));
    source->layout = (sb_layout){.guessed = l.guessed,
                                 .unconfirmed = l.guessed && !l.confirmed,
                                 .skip = l.skip,
                                 .flyback = l.flyback,
                                 .serpentine = source->options->serpentine,
                                 .transposed = axes.scan_swapped,
                                 .keep_order = source->options->keep_order};
    note_override(source, &l, axes.scan_swapped);
    if (l.guessed)
        json_object_set_new(source->about, "scan_confirmed", json_boolean(l.confirmed));
    return SB_OK;
}
