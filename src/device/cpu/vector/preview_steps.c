#include "device/preview_steps.h"

#include "device/cpu/vector/accumulate.h"
#include "device/cpu/vector/packed.h"

#define accumulate_chosen SB_AT_LEVEL(sb_accumulate_chosen)

enum { BLENDED_PER_TASK = 512 };

static size_t plane_bytes(sb_device *device, const int scan[2], int format)
{
    return sb_strip_count(scan) * sb_packed_strip_bytes(scan, format);
}

typedef struct {
    const sb_spectra *from, *to;
    size_t first_plane;
} packing;

SB_FN float lane_max(sb_f x)
{
#if SB_LANES == 16
    return _mm512_reduce_max_ps(x);
#else
    float largest = 0;
    SB_UNROLL
    for (int lane = 0; lane < SB_LANES; lane++)
        largest = SB_MAX(largest, x[lane]);
    return largest;
#endif
}

SB_FN void pack_strip(int format, const sb_c *lines, size_t count, sb_packed_strip strip)
{
    for (size_t first = 0; first < count; first += SB_LINES_PER_SCALE) {
        const size_t end = SB_MIN(first + SB_LINES_PER_SCALE, count);
        sb_f largest = {0};
        for (size_t line = first; line < end; line++)
            largest = sb_max(largest, sb_max(sb_abs(lines[line].re), sb_abs(lines[line].im)));
        const sb_u code = sb_scale_code(format, sb_splat(lane_max(largest)));
        const sb_f inverse = sb_recip(sb_scale_of(code));
        strip.scales[first / SB_LINES_PER_SCALE] = (uint16_t)code[0];
        for (size_t line = first; line < end; line++) {
            char *to = strip.lines + line * sb_packed_line_bytes(format);
            sb_put_narrow(format, to, lines[line].re * inverse);
            sb_put_narrow(format, to + sb_narrow_bytes(format, SB_LANES), lines[line].im * inverse);
        }
    }
}

static sb_status pack_plane(void *argument, size_t plane, int worker, sb_error *err)
{
    const packing *p = argument;
    for (size_t strip = 0; strip < sb_strip_count(p->from->scan); strip++)
        SB_WITH_FORMAT(p->to->format,
                       pack_strip(FORMAT, sb_spectra_strip(p->from, plane, strip), (size_t)p->from->scan[1],
                                  sb_packed_strip_of(p->to, p->first_plane + plane, strip)));
    return SB_OK;
}

static sb_status pack(sb_device *device, const sb_spectra *from, sb_spectra *to, size_t first_plane, sb_error *err)
{
    return sb_parallel(device->host, from->count, pack_plane, &(packing){from, to, first_plane}, err);
}

static sb_status add_moments(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                             const sb_probe *probe, const sb_drag *drag, sb_sums *moments, sb_error *err)
{
    return accumulate_chosen(device, spectra, offsets, probe, (sb_term_choice){.drag = drag}, moments, err);
}

static sb_status add_paired(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                            const sb_probe *probe, sb_sums *sums, sb_error *err)
{
    return accumulate_chosen(device, spectra, offsets, probe, (sb_term_choice){.paired_only = true}, sums, err);
}

typedef struct {
    const sb_c *moments;
    const sb_blend *factors;
    sb_c *sums;
    size_t count;
} blending;

static sb_status blend_some(void *argument, size_t index, int worker, sb_error *err)
{
    const blending *b = argument;
    for (size_t at = index * BLENDED_PER_TASK; at < SB_MIN(b->count, (index + 1) * BLENDED_PER_TASK); at++) {
        sb_c sum = {0};
        SB_UNROLL
        for (size_t n = 0; n < SB_DRAG_MOMENTS; n++)
            sum = sb_add(sum, sb_mul(b->moments[n * b->count + at],
                                     sb_complex(sb_splat(b->factors->re[n]), sb_splat(b->factors->im[n]))));
        b->sums[at] = sum;
    }
    return SB_OK;
}

static sb_status blend(sb_device *device, const sb_sums *moments, const sb_blend *factors, sb_sums *sums, sb_error *err)
{
    blending b = {moments->values.handle, factors, sums->values.handle, sb_channel_count(sums)};
    return sb_parallel(device->host, sb_div_up(b.count, BLENDED_PER_TASK), blend_some, &b, err);
}

const sb_preview_steps SB_AT_LEVEL(sb_cpu_preview_steps) = {
    .plane_bytes = plane_bytes,
    .pack = pack,
    .add_moments = add_moments,
    .blend = blend,
    .add_paired = add_paired,
};
