/* Each pixel's own image, for the loss. Since F(-q) = -conj F(q), the image f = x + i y needs only a real-output
 * transform, for y. x is constant but for the Nyquist lines, which add a row and a column of alternating sign.
 *
 * Forward transforms stand in for inverse ones, so every image comes out turned half round, and is read backwards. */
#include "device/cpu/vector/loss.h"

#include "device/cpu/vector/accumulate.h"
#include "device/cpu/vector/fft.h"
#include "math/angle.h"

#define accumulate_plane SB_AT_LEVEL(sb_accumulate_plane)

/* Each group of planes has moments of its own, merged in order, so that a run can be repeated exactly. */
enum { PLANES_PER_GROUP = 64, BLOCK = 2 * SB_LANES };

typedef struct {
    const sb_spectra *spectra;
    const sb_offset *offsets;
    const sb_probe *probe;
    float zero;
    size_t rows, columns, blocks, strips;
    const sb_fft *plans[2];
    size_t group_planes, first_group, slot_count; /* a slot is one group's scratch, in sb_c */
    sb_c *scratch;
    float *moments;
    size_t slots_used;
    sb_host *host;
    atomic_bool cancelled;
} job;

typedef struct {
    sb_c *moments; /* [block][row][2] */
    sb_c *sums, *wave, *packed, *work;
} slot;

static slot slot_at(const job *j, size_t index)
{
    slot s = {.moments = j->scratch + index * j->slot_count};
    s.sums = s.moments + 2 * j->blocks * j->rows;
    s.wave = s.sums + j->strips * (j->columns + 1) + BLOCK;
    s.packed = s.wave + j->rows;
    s.work = s.packed + j->rows;
    return s;
}

/* Leaves in the Nyquist column only the part that is odd like the rest, and puts the transform of the other in `wave`.
 */
static void split_nyquist_column(const job *j, const slot *s)
{
    memset(s->wave, 0, j->rows * sizeof *s->wave);
    for (size_t row = 1; j->columns % 2 == 0 && 2 * row < j->rows; row++) {
        sb_c *lines = s->sums + row / SB_LANES * (j->columns + 1), *minus = &lines[j->columns / 2];
        const sb_c *plus = &lines[j->columns];
        const size_t lane = row % SB_LANES;
        s->wave[row] =
            sb_complex(sb_splat(minus->re[lane] - plus->re[lane]), sb_splat(minus->im[lane] - plus->im[lane]));
        minus->re[lane] = (minus->re[lane] + plus->re[lane]) / 2;
        minus->im[lane] = (minus->im[lane] + plus->im[lane]) / 2;
    }
    sb_fft_lanes(j->plans[0], s->wave, 1, s->wave, 1, s->work);
}

/* Packs two sets of columns, a and b, so that one transform down the rows gives y as a + i b. Rows 0 and rows / 2 are
 * their own mirror images: their real parts, of a and b, go to ends[0] and ends[1]. */
static void pack_block(const job *j, const slot *s, size_t block, sb_c ends[2])
{
    for (size_t strip = 0; strip < j->strips; strip++) {
        const sb_c *lines = s->sums + strip * (j->columns + 1) + block * BLOCK;
        sb_f parts[4][SB_LANES];
        SB_UNROLL
        for (size_t part = 0; part < 4; part++) {
            SB_UNROLL
            for (size_t lane = 0; lane < SB_LANES; lane++) {
                const size_t line = part / 2 * SB_LANES + lane;
                parts[part][lane] = block * BLOCK + line >= j->columns ? sb_splat(0)
                                    : part % 2                         ? lines[line].im
                                                                       : lines[line].re;
            }
            sb_transpose(parts[part]);
        }
        for (size_t lane = 0, row = strip * SB_LANES; lane < SB_LANES && row <= j->rows / 2; lane++, row++) {
            const sb_f a_re = parts[0][lane], a_im = parts[1][lane], b_re = parts[2][lane], b_im = parts[3][lane];
            if (row == 0 || 2 * row == j->rows) {
                ends[row != 0] = sb_complex(a_re, b_re);
                s->packed[row] = sb_complex(a_im, b_im);
            } else {
                s->packed[row] = sb_complex(a_im + b_re, b_im - a_re);
                s->packed[j->rows - row] = sb_complex(a_im - b_re, b_im + a_re);
            }
        }
    }
}

static void add_plane(const job *j, const slot *s, size_t plane)
{
    sb_sums sums = {{s->sums, 0}, SB_SUM_SSB, {(int)j->rows, (int)j->columns}, 1, 4};
    memset(s->sums, 0, sb_channel_count(&sums) * sizeof(sb_c));
    accumulate_plane(j->spectra, plane, j->offsets[plane], j->probe, &sums);
    split_nyquist_column(j, s);
    for (size_t strip = 0; strip < j->strips; strip++) {
        sb_c *lines = s->sums + strip * (j->columns + 1);
        sb_fft_lanes(j->plans[1], lines, 1, lines, 1, s->work);
    }
    const sb_f alternating = 1.0F - 4.0F * sb_abs(sb_fraction(0.5F * sb_lane_numbers()));
    for (size_t block = 0; block < j->blocks; block++) {
        sb_c ends[2] = {0};
        pack_block(j, s, block, ends);
        sb_fft_lanes(j->plans[0], s->packed, 1, s->packed, 1, s->work);
        const sb_c level[2] = {sb_add(ends[0], ends[1]), sb_sub(ends[0], ends[1])};
        sb_c *moments = s->moments + 2 * block * j->rows;
        for (size_t row = 0; row < j->rows; row++, moments += 2) {
            const sb_f x = j->zero + alternating * s->wave[row].re;
            const sb_f a = sb_angle(sb_complex(x + level[row % 2].re, s->packed[row].re));
            const sb_f b = sb_angle(sb_complex(x + level[row % 2].im, s->packed[row].im));
            moments[0] = sb_add(moments[0], sb_complex(a, b));
            moments[1] = sb_add(moments[1], sb_complex(a * a, b * b));
        }
    }
}

static sb_status add_group(void *argument, size_t index, int worker, sb_error *err)
{
    job *j = argument;
    const slot s = slot_at(j, index);
    memset(s.moments, 0, 2 * j->blocks * j->rows * sizeof(sb_c));
    const size_t first = (j->first_group + index) * j->group_planes;
    for (size_t plane = first; plane < SB_MIN(first + j->group_planes, j->spectra->count) && !j->cancelled; plane++) {
        add_plane(j, &s, plane);
        if (worker == 0 && sb_poll(j->host, err) != SB_OK) { /* a group can outlast a frame */
            j->cancelled = true;
            return SB_CANCELLED;
        }
    }
    return SB_OK;
}

SB_FN sb_f reversed(sb_f x)
{
    sb_f backwards = {0};
    SB_UNROLL
    for (int lane = 0; lane < SB_LANES; lane++)
        backwards[lane] = x[SB_LANES - 1 - lane];
    return backwards;
}

static sb_status merge_row(void *argument, size_t row, int worker, sb_error *err)
{
    const job *j = argument;
    for (size_t index = 0; index < j->slots_used; index++)
        for (size_t moment = 0; moment < 2; moment++) {
            float *out = j->moments + (moment * j->rows + (j->rows - row) % j->rows) * j->columns;
            const float *in = (const float *)(slot_at(j, index).moments + 2 * row + moment);
            out[0] += in[0];
            for (size_t column = 1, lanes; column < j->columns; column += lanes) {
                const float *from = in + column / BLOCK * 2 * j->rows * BLOCK + column % BLOCK;
                lanes = column % SB_LANES == 0 && column + SB_LANES <= j->columns ? SB_LANES : 1;
                float *to = out + j->columns - column - (lanes - 1);
                if (lanes == 1)
                    *to += *from;
                else
                    sb_put(to, sb_load(to) + reversed(sb_load(from)));
            }
        }
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_phase_moments)(sb_device *device, const sb_spectra *spectra, const sb_offset *offsets,
                                        const sb_probe *probe, float zero, sb_buffer *moments, sb_error *err)
{
    const size_t rows = (size_t)spectra->scan[0], columns = (size_t)spectra->scan[1];
    job j = {spectra, offsets, probe, zero, rows, columns, sb_div_up(columns, BLOCK), .moments = moments->handle};
    j.host = device->host;
    j.strips = sb_strip_count(spectra->scan);
    for (int axis = 0; axis < 2; axis++)
        SB_TRY(sb_fft_plan(device, spectra->scan[axis], &j.plans[axis], err));
    j.slot_count = (2 * j.blocks + 2) * rows + j.strips * (columns + 1) + BLOCK +
                   SB_MAX(sb_fft_work_count(j.plans[0]), sb_fft_work_count(j.plans[1]));
    const size_t slots = (size_t)device->host->threads;
    j.group_planes = SB_MIN(PLANES_PER_GROUP, sb_div_up(spectra->count, slots));
    if (!(j.scratch = sb_cpu_scratch(device, slots * j.slot_count * sizeof(sb_c), err)))
        return SB_NO_MEMORY;
    for (; j.first_group * j.group_planes < spectra->count; j.first_group += slots) {
        j.slots_used = SB_MIN(slots, sb_div_up(spectra->count, j.group_planes) - j.first_group);
        SB_TRY(sb_parallel(device->host, j.slots_used, add_group, &j, err));
        SB_TRY(sb_parallel(device->host, rows, merge_row, &j, err));
    }
    return SB_OK;
}
