/* Narrow spectra on the CPU. A strip holds its lines as float32 spectra do, in fewer bits, and then its scales. */
#pragma once
#include "device/cpu/vector/layout.h"
#include "device/cpu/vector/narrow_lanes.h"
#include "math/preview.h"

enum { SB_LINES_PER_SCALE = SB_SCALE_BLOCK / SB_LANES };

SB_FN size_t sb_packed_line_bytes(int format)
{
    return sb_narrow_bytes(format, 2 * (size_t)SB_LANES);
}

SB_FN size_t sb_packed_strip_bytes(const int scan[2], int format)
{
    const size_t lines = (size_t)scan[1], scales = format == SB_F32 ? 0 : sb_div_up(lines, SB_LINES_PER_SCALE);
    return lines * sb_packed_line_bytes(format) + sb_round_up(scales * sizeof(uint16_t), 64);
}

typedef struct {
    char *lines;
    uint16_t *scales;
} sb_packed_strip;

SB_FN sb_packed_strip sb_packed_strip_of(const sb_spectra *spectra, size_t plane, size_t strip)
{
    char *lines = (char *)spectra->planes.handle + (plane * sb_strip_count(spectra->scan) + strip) *
                                                       sb_packed_strip_bytes(spectra->scan, spectra->format);
    return (sb_packed_strip){lines, (void *)(lines + (size_t)spectra->scan[1] * sb_packed_line_bytes(spectra->format))};
}

/* Runs `call` with a narrow format as a constant, named FORMAT. */
#define SB_WITH_FORMAT(format, call)     \
    do {                                 \
        if ((format) == SB_I8) {         \
            enum { FORMAT = SB_I8 };     \
            call;                        \
        } else if ((format) == SB_F16) { \
            enum { FORMAT = SB_F16 };    \
            call;                        \
        } else {                         \
            enum { FORMAT = SB_E4M3FN }; \
            call;                        \
        }                                \
    } while (0)

SB_FN void sb_unpack_lines(int format, sb_packed_strip strip, size_t first, size_t count, sb_c *out)
{
    for (size_t line = first; line < first + count; line++, out++) {
        const sb_f scale = sb_scale_of((sb_u){0} + strip.scales[line / SB_LINES_PER_SCALE]) * SB_FORMAT_UNIT(format);
        sb_f parts[2];
        sb_load_narrow_units_twice(format, strip.lines + line * sb_packed_line_bytes(format), parts);
        out->re = scale * parts[0];
        out->im = scale * parts[1];
    }
}
