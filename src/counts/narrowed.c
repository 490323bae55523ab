#include "counts/narrowed.h"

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

static bool narrow_in_place(const sb_narrowed *view, uint8_t *values, size_t count)
{
    const sb_type type = view->wide->type;
    for (size_t first = 0; first < count; first += PIECE) {
        uint32_t piece[PIECE];
        const size_t length = SB_MIN(PIECE, count - first);
        if (!narrow_piece(type, values + first * sb_type_bytes(type), length, view->markers_fit, piece))
            return false;
        memcpy(values + first * sizeof *piece, piece, length * sizeof *piece);
    }
    return true;
}

static sb_status read_narrowed(sb_frames *frames, size_t first, size_t count, void *out, sb_error *err)
{
    sb_narrowed *view = (sb_narrowed *)frames;
    SB_TRY(view->wide->read(view->wide, first, count, out, err));
    if (narrow_in_place(view, out, count * sb_area(frames->size)))
        return SB_OK;
    view->misfit = true;
    return sb_fail(err, SB_BAD_INPUT, "the scan's values changed while it was open; open it again");
}

bool sb_type_may_narrow(sb_type type)
{
    return sb_type_is_float(type) || sb_type_bytes(type) == 8;
}

sb_frames *sb_frames_narrowed(sb_frames *wide, sb_bad_pixels repair, sb_narrowed *view)
{
    *view = (sb_narrowed){.frames = {.count = wide->count,
                                     .size = {wide->size[0], wide->size[1]},
                                     .type = SB_UINT32,
                                     .read = read_narrowed,
                                     .read_room_bytes = sb_frame_bytes(wide)},
                          .wide = wide,
                          .markers_fit = repair != SB_BAD_PIXELS_NONE};
    return &view->frames;
}
