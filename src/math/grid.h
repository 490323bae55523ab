/* How sums over half of the frequency plane cover an upsampled image.
 *
 * Counts are real, so spectra are kept for indices 0 to n/2 of one axis, the half axis, and for all of the other, the
 * full axis. Upsampling by U gives each kept index U aliases on each axis, and a sum has U x U planes of the spectra's
 * shape. The rest of the image follows from F(-q) = -conj F(q), with one exception: an even output grid has the
 * frequency -Nyquist but not +Nyquist. So planes have one more line, index n of the full axis, which is the line that
 * holds -Nyquist over again, with +Nyquist in its place. */
#ifndef SB_MATH_GRID_H
#define SB_MATH_GRID_H

/* The frequency of a DFT's index, from -n/2 to (n-1)/2. */
SB_FN int sb_signed_index(int index, int n)
{
    return index < (n + 1) / 2 ? index : index - n;
}

/* The line of the spectra that a line of the sums, 0 to n, reads. */
SB_FN int sb_source_line(int line, int n, int upsample)
{
    return line < n ? line : n * upsample / 2 % n;
}

/* The frequency of an alias, on either axis; only the full axis has the line n. */
SB_FN int sb_alias_frequency(int line, int alias, int n, int upsample)
{
    const int frequency = sb_signed_index(sb_source_line(line, n, upsample) + alias * n, n * upsample);
    return line == n && -2 * frequency == n * upsample ? -frequency : frequency;
}

typedef struct {
    int half_index, half_alias, line, line_alias;
    int mirrored; /* the value is minus the conjugate of what is stored there */
} sb_folded;

/* Where the sums keep an element of the output's DFT. The arguments are indices and sizes on the half and full axes. */
SB_FN sb_folded sb_fold(int half_index, int full, int half_n, int full_n, int upsample)
{
    sb_folded at;
    at.mirrored = half_index % half_n > half_n / 2;
    if (at.mirrored) {
        half_index = half_n * upsample - half_index;
        full = full ? full_n * upsample - full : 0;
    }
    at.half_index = half_index % half_n;
    at.half_alias = half_index / half_n;
    at.line = full % full_n;
    at.line_alias = full / full_n;
    if (at.mirrored && full_n * upsample % 2 == 0 && at.line == sb_source_line(full_n, full_n, upsample))
        at.line = full_n;
    return at;
}

#endif
