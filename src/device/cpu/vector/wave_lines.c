#include "device/cpu/vector/wave_lines.h"

#include <math.h>
#include <stdbool.h>

#include "base/numbers.h"

enum { MOST_OUTER = SB_MOST_WAVE_SIDE / 8 };

SB_FN void short_dft(const sb_wave_lines *lines, sb_c *x, int n)
{
    if (n == 2)
        sb_dft2(&x[0], &x[1]);
    else if (n == 4)
        sb_dft4(x);
    else if (n == 8)
        sb_dft8(x);
    else if (n > 1)
        sb_dft_odd(x, n, lines->short_roots);
}

/* One butterfly of the outer pass, of a * b points that lie eight apart. Going back, the twiddles come first. */
SB_FN void outer_butterfly(const sb_wave_lines *lines, const sb_c *in, sb_c *out, int turn, int a, int b, bool back)
{
    sb_c middle[MOST_OUTER], x[8];
    SB_UNROLL
    for (int j = 0; j < b; j++) {
        SB_UNROLL
        for (int i = 0; i < a; i++) {
            const int n = i * b + j;
            x[i] = sb_complex(in[8 * n].re, in[8 * n].im);
            if (back && n)
                x[i] = sb_turn(x[i], lines->roots[turn * n]);
        }
        short_dft(lines, x, a);
        SB_UNROLL
        for (int i = 0; i < a; i++)
            middle[i * b + j] = i && j ? sb_turn(x[i], lines->roots[8 * i * j]) : x[i];
    }
    SB_UNROLL
    for (int i = 0; i < a; i++) {
        short_dft(lines, middle + i * b, b);
        SB_UNROLL
        for (int j = 0; j < b; j++) {
            const int k = i + a * j;
            const sb_c z = !back && k ? sb_turn(middle[i * b + j], lines->roots[turn * k]) : middle[i * b + j];
            out[8 * k].re = z.re;
            out[8 * k].im = z.im;
        }
    }
}

static void transpose_strip(const sb_c *strip, int side, int index, sb_c *wave)
{
    for (int block = 0; block < side / SB_LANES; block++)
        for (int part = 0; part < 2; part++) {
            const sb_f *from = (const sb_f *)(strip + block * SB_LANES) + part;
            sb_f rows[SB_LANES], *to = (sb_f *)(wave + block * side + index * SB_LANES) + part;
            SB_UNROLL
            for (int i = 0; i < SB_LANES; i++)
                rows[i] = from[2 * i];
            sb_transpose(rows);
            SB_UNROLL
            for (int i = 0; i < SB_LANES; i++)
                to[2 * i] = rows[i];
        }
}

#define PASSES(a, b)                                                                          \
    static void outer_##a##_##b(const sb_wave_lines *lines, const sb_c *strip, sb_c *work)    \
    {                                                                                         \
        for (int turn = 0; turn < 8; turn++)                                                  \
            outer_butterfly(lines, strip + turn, work + turn, turn, a, b, false);             \
    }                                                                                         \
    static void back_##a##_##b(const sb_wave_lines *lines, sb_c *work, int index, sb_c *wave) \
    {                                                                                         \
        for (int turn = 0; turn < 8; turn++)                                                  \
            outer_butterfly(lines, work + turn, work + turn, turn, a, b, true);               \
        transpose_strip(work, lines->side, index, wave);                                      \
    }
SB_WAVE_SIDES(PASSES)

static void fill_roots(int n, sb_root *roots)
{
    for (int k = 0; k < n; k++)
        roots[k] = (sb_root){(float)cos(2 * SB_PI * k / n), (float)-sin(2 * SB_PI * k / n)};
}

void sb_wave_lines_for(int side, sb_wave_lines *lines)
{
    lines->side = side;
    fill_roots(side, lines->roots);
#define CHOOSE(a, b)                        \
    if (side == 8 * (a) * (b)) {            \
        lines->outer = outer_##a##_##b;     \
        lines->outer_back = back_##a##_##b; \
        fill_roots(b, lines->short_roots);  \
    }
    SB_WAVE_SIDES(CHOOSE)
}
