#include "counts/feed.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"

enum { PIECE = 1024 };

/* Conversions are kept in range and out of branches, so that the loops vectorise. Markers are left for a second look.
 */
#define NARROW(Type, is_marker)                                           \
    for (size_t i = 0; i < count; i++) {                                  \
        const Type x = ((const Type *)from)[i], above = x > 0 ? x : 0;    \
        to[i] = (uint32_t)(int32_t)(above < (Type)(1 << 30) ? above : 0); \
        misfits += (Type)(int32_t)to[i] != x ? 1 : 0;                     \
    }                                                                     \
    for (size_t i = 0; misfits && markers_fit && i < count; i++) {        \
        const Type x = ((const Type *)from)[i];                           \
        if (is_marker) {                                                  \
            to[i] = UINT32_MAX;                                           \
            misfits--;                                                    \
        }                                                                 \
    }                                                                     \
    break

static bool narrow_piece(sb_type type, const void *restrict from, size_t count, bool markers_fit, uint32_t *restrict to)
{
    int32_t misfits = 0;
    switch (type) {
    case SB_FLOAT32:
        NARROW(float, !isfinite(x));
    case SB_FLOAT64:
        NARROW(double, !isfinite(x));
    case SB_INT64:
        NARROW(int64_t, x == INT64_MAX);
    default:
        NARROW(uint64_t, x == UINT64_MAX);
    }
    return !misfits;
}

static bool narrow_in_place(const sb_feed_source *source, uint8_t *values, size_t count)
{
    const sb_type type = source->reader->info.type;
    for (size_t first = 0; first < count; first += PIECE) {
        uint32_t piece[PIECE];
        const size_t length = SB_MIN(PIECE, count - first);
        if (!narrow_piece(type, values + first * sb_type_bytes(type), length, source->markers_fit, piece))
            return false;
        memcpy(values + first * sizeof *piece, piece, length * sizeof *piece);
    }
    return true;
}

static size_t position_of(const sb_feed_source *source, size_t frame)
{
    return source->positions ? source->positions[frame] : frame;
}

static sb_status read_frames(const sb_feed *feed, size_t first, size_t frames, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *err)
{
    sb_feed_source *source = feed->state;
    sb_reader *reader = source->reader;
    for (size_t done = 0, run; done < frames; done += run) {
        const size_t position = position_of(source, first + done), start = done * feed->frame_bytes;
        for (run = 1; done + run < frames && position_of(source, first + done + run) == position + run;)
            run++;
        if (feed->packing == SB_PACKING_NONE) {
            SB_TRY(reader->read(reader, position, run, bytes + start, err));
            continue;
        }
        SB_TRY(reader->read_packed(reader, position, run, bytes + start, starts + done, sizes + done, err));
        for (size_t i = done; i < done + run; i++)
            starts[i] += start;
    }
    const size_t pixels = sb_area(feed->detector);
    for (size_t i = 0; feed->packing == SB_PACKING_NONE && i < frames; i++) {
        sizes[i] = pixels * sb_type_bytes(feed->type);
        starts[i] = i * sizes[i];
    }
    if (source->narrow && !narrow_in_place(source, bytes, frames * pixels)) {
        source->misfit = true;
        return sb_fail(err, SB_BAD_INPUT, "the scan's values changed while it was open; open it again");
    }
    return SB_OK;
}

static sb_status damaged(const sb_feed *feed, size_t frame, sb_error *err)
{
    const sb_feed_source *source = feed->state;
    return source->reader->damaged(source->reader, position_of(source, frame), err);
}

bool sb_feed_may_narrow(sb_type type)
{
    return sb_type_is_float(type) || sb_type_bytes(type) == 8;
}

sb_feed sb_feed_from(sb_feed_source *source)
{
    const sb_reader *reader = source->reader;
    const sb_scan_info *info = &reader->info;
    const sb_packing packing = source->narrow ? SB_PACKING_NONE : reader->packing;
    return (sb_feed){
        .scan = {source->positions ? 1 : info->scan[0], source->positions ? source->position_count : info->scan[1]},
        .detector = {info->detector[0], info->detector[1]},
        .type = source->narrow ? SB_UINT32 : info->type,
        .packing = packing,
        .frame_bytes = packing == SB_PACKING_NONE ? sb_area(info->detector) * sb_type_bytes(info->type)
                                                  : reader->packed_frame_bytes,
        .read = read_frames,
        .damaged = damaged,
        .state = source,
    };
}
