/* Mixed-radix decimation in time. The first pass reads the input in order and scatters it, and the others work in
 * place, depth first, so that all but the last stay in the first-level cache. */
#include "device/cpu/vector/fft.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/vector_bytes.h"
#include "device/cpu/vector/butterflies.h"

typedef struct {
    int radix;
    size_t span;             /* the length of each transform that this pass joins */
    const sb_root *roots;    /* [radix] */
    const sb_root *twiddles; /* [span][radix - 1] */
} pass;

struct sb_fft {
    size_t length;
    size_t smooth_length; /* what the passes transform: more than `length` for Bluestein's algorithm */
    int pass_count;
    pass passes[32];
    sb_root *chirp, *filter; /* Bluestein's: exp(-i pi k^2 / length), and the scaled DFT of its conjugate */
    uint32_t *places;        /* where the first pass leaves each input's butterfly */
    sb_root tables[];
};

/* `count` butterflies: number j takes in[j * in_step + i * in_stride], and likewise for the output. */
typedef struct {
    const sb_c *in;
    size_t in_step, in_stride;
    sb_c *out;
    size_t out_step, out_stride, count;
    bool streamed;
    const uint8_t *bytes;   /* stands in for `in`, with its step and stride in bytes */
    const uint32_t *places; /* if set, the first pass's butterfly j writes from out[places[j]] on */
} sweep;

SB_FN sb_c widen(const uint8_t *bytes)
{
    return sb_complex(sb_load_bytes(bytes), sb_load_bytes(bytes + SB_LANES));
}

SB_FN sb_c get_line(const sb_c *from)
{
    return sb_complex(sb_in_register(from->re), sb_in_register(from->im));
}

SB_FN void put_line(sb_c *to, sb_c line, bool streamed)
{
    if (streamed) {
        sb_stream(&to->re, line.re);
        sb_stream(&to->im, line.im);
    } else {
        to->re = line.re;
        to->im = line.im;
    }
}

SB_FN void butterflies(const pass *p, sweep s, int radix, bool from_bytes, bool twiddle, bool streamed)
{
    const sb_root *twiddles = p->twiddles, *roots = p->roots;
    for (size_t j = 0, at = 0; j < s.count; j++, at += s.in_step, s.out += s.out_step, twiddles += radix - 1) {
        sb_c x[8], *const first = !twiddle && s.places ? s.out + s.places[j] : s.out;
        SB_UNROLL
        for (int i = 0; i < radix; i++) {
            x[i] = from_bytes ? widen(s.bytes + at + i * s.in_stride) : get_line(s.in + at + i * s.in_stride);
            x[i] = twiddle && i ? sb_turn(x[i], twiddles[i - 1]) : x[i];
        }
        if (radix == 2)
            sb_dft2(&x[0], &x[1]);
        else if (radix == 4)
            sb_dft4(x);
        else if (radix == 8)
            sb_dft8(x);
        else
            sb_dft_odd(x, radix, roots);
        SB_UNROLL
        for (int i = 0; i < radix; i++)
            put_line(twiddle ? &s.out[i * s.out_stride] : &first[i], x[i], streamed);
    }
}

static void long_butterflies(const pass *p, sweep s)
{
    const int radix = p->radix;
    for (size_t j = 0, at = 0; j < s.count; j++, at += s.in_step, s.out += s.out_step) {
        sb_c x[SB_LARGEST_RADIX] = {0};
        for (int i = 0; i < radix; i++) {
            x[i] = s.bytes ? widen(s.bytes + at + i * s.in_stride) : s.in[at + i * s.in_stride];
            x[i] = p->span > 1 && i ? sb_turn(x[i], p->twiddles[j * (radix - 1) + i - 1]) : x[i];
        }
        sb_dft_any_odd(x, radix, p->roots);
        for (int i = 0; i < radix; i++)
            s.out[i * s.out_stride + (s.places ? s.places[j] : 0)] = x[i];
    }
}

static void run_pass(const pass *p, const sweep *s)
{
#define RADIX(n)                                        \
    case n:                                             \
        if (s->bytes)                                   \
            butterflies(p, *s, n, true, false, false);  \
        else if (p->span == 1)                          \
            butterflies(p, *s, n, false, false, false); \
        else if (s->streamed)                           \
            butterflies(p, *s, n, false, true, true);   \
        else                                            \
            butterflies(p, *s, n, false, true, false);  \
        break
    switch (p->radix) {
        RADIX(2);
        RADIX(3);
        RADIX(4);
        RADIX(5);
        RADIX(7);
        RADIX(8);
    default:
        long_butterflies(p, *s);
    }
}

/* Runs the passes that follow the first, which are listed in reverse, up to `p`. */
static void join(const pass *p, sb_c *lines, sb_fft_output out)
{
    const size_t span = p->span;
    for (size_t i = 0; p[1].span > 1 && i < (size_t)p->radix; i++)
        join(p + 1, lines + i * span, (sb_fft_output){lines + i * span, 1, false});
    run_pass(p, &(sweep){lines, 1, span, out.lines, out.stride, span * out.stride, span, out.streamed, NULL, NULL});
}

static void transform(const sb_fft *plan, sb_fft_input in, sb_fft_output out, sb_c *work)
{
    const pass *first = &plan->passes[plan->pass_count - 1];
    const size_t count = plan->smooth_length / (size_t)first->radix;
    run_pass(first, &(sweep){in.lines, in.stride, count * in.stride, work, 0, 1, count, false, in.bytes, plan->places});
    if (plan->pass_count > 1)
        join(plan->passes, work, out);
    else
        for (size_t k = 0; k < plan->length; k++)
            out.lines[k * out.stride] = work[k];
}

size_t sb_fft_work_count(const sb_fft *plan)
{
    return plan->chirp ? 2 * plan->smooth_length : plan->length;
}

static void transform_plainly(const sb_fft *plan, const sb_c *in, sb_c *out)
{
    transform(plan, (sb_fft_input){.lines = in, .stride = 1}, (sb_fft_output){out, 1, false}, out);
}

static void by_chirp(const sb_fft *plan, sb_fft_input in, sb_fft_output out, sb_c *work)
{
    sb_c *padded = work + plan->smooth_length;
    for (size_t k = 0; k < plan->length; k++)
        padded[k] = sb_turn(in.bytes ? widen(in.bytes + k * in.stride) : in.lines[k * in.stride], plan->chirp[k]);
    memset(padded + plan->length, 0, (plan->smooth_length - plan->length) * sizeof *padded);
    transform_plainly(plan, padded, work);
    for (size_t k = 0; k < plan->smooth_length; k++)
        work[k] = sb_conj(sb_turn(work[k], plan->filter[k]));
    transform_plainly(plan, work, padded);
    for (size_t k = 0; k < plan->length; k++)
        put_line(&out.lines[k * out.stride], sb_turn(sb_conj(padded[k]), plan->chirp[k]), out.streamed);
}

void sb_fft_run(const sb_fft *plan, sb_fft_input in, sb_fft_output out, sb_c *work)
{
    if (plan->chirp)
        by_chirp(plan, in, out, work);
    else /* working within the output takes half as much of the cache */
        transform(plan, in, out, out.stride == 1 && !out.streamed && out.lines != in.lines ? out.lines : work);
}

/* Each pass takes an input from the part that its lowest remaining digit names. */
static void plan_places(sb_fft *plan)
{
    for (size_t k = 0; k < plan->smooth_length; k++) {
        size_t place = 0, rest = k;
        for (int i = 0; i < plan->pass_count; rest /= (size_t)plan->passes[i++].radix)
            place += rest % (size_t)plan->passes[i].radix * plan->passes[i].span;
        plan->places[k] = (uint32_t)place;
    }
}

static sb_root root(size_t k, size_t n)
{
    const double angle = -2 * SB_PI * (double)(k % n) / (double)n;
    return (sb_root){(float)cos(angle), (float)sin(angle)};
}

static bool is_smooth(size_t n, size_t largest_factor)
{
    for (size_t factor = 2; factor <= largest_factor; factor++)
        while (n % factor == 0)
            n /= factor;
    return n == 1;
}

static int next_radix(size_t n)
{
    if (n % 2 == 0)
        return n % 8 == 0 && n % 32 != 16 ? 8 : n % 4 == 0 ? 4 : 2; /* 4 x 4 beats 8 x 2 */
    int radix = n == 1 ? 1 : 3;
    while (n % (size_t)radix)
        radix += 2;
    return radix;
}

/* Returns the end of the tables that it filled. */
static sb_root *plan_passes(sb_fft *plan)
{
    sb_root *next = plan->tables;
    size_t n = plan->smooth_length;
    do {
        const size_t radix = (size_t)next_radix(n);
        plan->passes[plan->pass_count++] = (pass){(int)radix, n / radix, next, next + radix};
        for (size_t i = 0; i < radix; i++)
            *next++ = root(i, radix);
        for (size_t j = 0; j < n / radix; j++)
            for (size_t i = 1; i < radix; i++)
                *next++ = root(i * j, n);
        n /= radix;
    } while (n > 1);
    return next;
}

static sb_status plan_chirp(sb_host *host, sb_fft *plan, sb_root *tables, sb_error *err)
{
    const size_t n = plan->length, m = plan->smooth_length;
    sb_c *wave = NULL;
    SB_NEW(wave, host, 2 * m, "the FFT's tables", err);
    plan->chirp = tables;
    plan->filter = tables + n;
    for (size_t k = 0; k < n; k++) {
        plan->chirp[k] = root(k * k, 2 * n);
        wave[k] = wave[k ? m - k : 0] = sb_complex(sb_splat(plan->chirp[k].re), sb_splat(-plan->chirp[k].im));
    }
    transform_plainly(plan, wave, wave + m);
    for (size_t k = 0; k < m; k++)
        plan->filter[k] = (sb_root){wave[m + k].re[0] / (float)m, wave[m + k].im[0] / (float)m};
    sb_free(wave);
    return SB_OK;
}

sb_status sb_fft_plan(sb_device *device, int length, const sb_fft **plan, sb_error *err)
{
    void **kept = sb_cpu_fft_tables(device, length);
    if ((*plan = *kept))
        return SB_OK;
    const size_t n = (size_t)length;
    size_t m = n;
    if (!is_smooth(n, SB_LARGEST_RADIX))
        for (m = sb_round_up(2 * n - 1, 16); !is_smooth(m, 5);)
            m += 16;
    const size_t roots = 3 * m + n + 1;
    sb_fft *made = sb_alloc(device->host, 1, sizeof *made + roots * sizeof(sb_root) + m * sizeof(uint32_t),
                            "the FFT's tables", err);
    if (!made)
        return SB_NO_MEMORY;
    made->length = n;
    made->smooth_length = m;
    made->places = (uint32_t *)(made->tables + roots);
    sb_root *rest = plan_passes(made);
    plan_places(made);
    if (m > n && plan_chirp(device->host, made, rest, err) != SB_OK) {
        sb_free(made);
        return SB_NO_MEMORY;
    }
    *plan = *kept = made;
    return SB_OK;
}
