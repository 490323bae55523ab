/* Short forward DFTs, in place. */
#pragma once
#include "base/vector.h"
#include "math/transfer.h"

/* Lengths with a larger prime factor go through Bluestein's algorithm. */
enum { SB_LARGEST_RADIX = 31 };

typedef struct {
    float re, im;
} sb_root;

SB_FN sb_c sb_turn(sb_c z, sb_root root)
{
    return sb_mul(z, sb_complex(sb_splat(root.re), sb_splat(root.im)));
}

/* -i z */
SB_FN sb_c sb_quarter_turn(sb_c z)
{
    return sb_complex(z.im, -z.re);
}

SB_FN void sb_dft2(sb_c *a, sb_c *b)
{
    const sb_c difference = sb_sub(*a, *b);
    *a = sb_add(*a, *b);
    *b = difference;
}

SB_FN void sb_dft4(sb_c x[4])
{
    sb_dft2(&x[0], &x[2]);
    sb_dft2(&x[1], &x[3]);
    const sb_c odd = x[1];
    x[1] = x[2];
    x[2] = odd;
    x[3] = sb_quarter_turn(x[3]);
    sb_dft2(&x[0], &x[2]);
    sb_dft2(&x[1], &x[3]);
}

SB_FN void sb_dft8(sb_c x[8])
{
    sb_c even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    sb_dft4(even);
    sb_dft4(odd);
    const sb_f root_half = sb_splat(0.70710678F);
    odd[1] = sb_scale(sb_add(sb_quarter_turn(odd[1]), odd[1]), root_half);
    odd[2] = sb_quarter_turn(odd[2]);
    odd[3] = sb_scale(sb_sub(sb_quarter_turn(odd[3]), odd[3]), root_half);
    SB_UNROLL
    for (int k = 0; k < 4; k++) {
        x[k] = sb_add(even[k], odd[k]);
        x[k + 4] = sb_sub(even[k], odd[k]);
    }
}

/* Pairing j with n - j leaves only real factors. roots[j] is exp(-2 pi i j / n). */
#define SB_ODD_DFT(name, UNROLL)                                                     \
    SB_FN void name(sb_c *x, int n, const sb_root *roots)                            \
    {                                                                                \
        sb_c sums[SB_LARGEST_RADIX / 2], differences[SB_LARGEST_RADIX / 2];          \
        const sb_c first = x[0];                                                     \
        UNROLL for (int j = 1; j <= n / 2; j++)                                      \
        {                                                                            \
            sums[j - 1] = sb_add(x[j], x[n - j]);                                    \
            differences[j - 1] = sb_quarter_turn(sb_sub(x[n - j], x[j]));            \
            x[0] = sb_add(x[0], sums[j - 1]);                                        \
        }                                                                            \
        UNROLL for (int k = 1; k <= n / 2; k++)                                      \
        {                                                                            \
            sb_c even = first, odd = sb_complex(sb_splat(0), sb_splat(0));           \
            int at = 0;                                                              \
            UNROLL for (int j = 0; j < n / 2; j++)                                   \
            {                                                                        \
                at += at + k < n ? k : k - n;                                        \
                even = sb_add(even, sb_scale(sums[j], sb_splat(roots[at].re)));      \
                odd = sb_add(odd, sb_scale(differences[j], sb_splat(roots[at].im))); \
            }                                                                        \
            x[k] = sb_add(even, odd);                                                \
            x[n - k] = sb_sub(even, odd);                                            \
        }                                                                            \
    }
SB_ODD_DFT(sb_dft_odd, SB_UNROLL) /* for an n that the compiler knows */
SB_ODD_DFT(sb_dft_any_odd, )
