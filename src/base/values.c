#include "base/values.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"

size_t sb_type_bytes(sb_type type)
{
    static const size_t BYTES[] = {1, 2, 4, 8, 1, 2, 4, 8, 4, 8};
    return BYTES[type];
}

const char *sb_type_name(sb_type type)
{
    static const char *const NAMES[] = {"uint8", "uint16", "uint32", "uint64",  "int8",
                                        "int16", "int32",  "int64",  "float32", "float64"};
    return NAMES[type];
}

/* X(name, type, whether v is a count rather than a marker, a type for sums) */
#define EACH_INTEGER(X)                              \
    X(SB_UINT8, uint8_t, v != UINT8_MAX, int64_t)    \
    X(SB_UINT16, uint16_t, v != UINT16_MAX, int64_t) \
    X(SB_UINT32, uint32_t, v != UINT32_MAX, int64_t) \
    X(SB_UINT64, uint64_t, v != UINT64_MAX, wide)    \
    X(SB_INT8, int8_t, v != INT8_MAX, int64_t)       \
    X(SB_INT16, int16_t, v != INT16_MAX, int64_t)    \
    X(SB_INT32, int32_t, v != INT32_MAX, int64_t)    \
    X(SB_INT64, int64_t, v != INT64_MAX, wide)
#define EACH_FLOAT(X)                         \
    X(SB_FLOAT32, float, isfinite(v), double) \
    X(SB_FLOAT64, double, isfinite(v), double)

__extension__ typedef __int128 wide;

#define ADD(name, type, is_count, sum_type)                \
    case name:                                             \
        for (size_t i = 0; i < count; i++) {               \
            const type v = ((const type *)in)[i];          \
            sums[i] += (double)((is_count) ? v : (type)0); \
        }                                                  \
        break;

void sb_add_values(const void *restrict in, sb_type type, size_t count, double *restrict sums)
{
    switch (type) {
        EACH_INTEGER(ADD)
        EACH_FLOAT(ADD)
    }
}

#define ADD_MARKED(name, type, is_count, sum_type)   \
    case name:                                       \
        for (size_t i = 0; i < count; i++) {         \
            const type v = ((const type *)in)[i];    \
            sums[i] += (is_count) ? (double)v : NAN; \
        }                                            \
        break;

void sb_add_marked(const void *restrict in, sb_type type, size_t count, double *restrict sums)
{
    switch (type) {
        EACH_INTEGER(ADD_MARKED)
        EACH_FLOAT(ADD_MARKED)
    }
}

#define STORE_WHOLE(name, type, ...)                                \
    case name:                                                      \
        for (size_t i = 0; i < count; i++) {                        \
            const bool fits = fabs(sums[i]) < 0x1p53;               \
            exact &= fits || isnan(sums[i]);                        \
            ((type *)out)[i] = fits ? (type)sums[i] : (type)marker; \
        }                                                           \
        break;
#define STORE_REAL(name, type, ...)           \
    case name:                                \
        for (size_t i = 0; i < count; i++)    \
            ((type *)out)[i] = (type)sums[i]; \
        break;

bool sb_store_sums(const double *restrict sums, size_t count, sb_type type, void *restrict out)
{
    const uint64_t marker = UINT64_MAX >> (64 - 8 * sb_type_bytes(type) + (type >= SB_INT8));
    bool exact = true;
    switch (type) {
        EACH_INTEGER(STORE_WHOLE)
        EACH_FLOAT(STORE_REAL)
    }
    return exact;
}

/* With masks for branches, so that its loop vectorises. */
static float from_half(uint32_t half)
{
    const int32_t magnitude = (int32_t)(half & 0x7fff), infinity = 0x7c00, least_normal = 0x400;
    const uint32_t special = -(uint32_t)(magnitude >= infinity), subnormal = -(uint32_t)(magnitude < least_normal);
    const uint32_t exponent_shift = (127 - 15) << 23;
    const uint32_t normal = ((uint32_t)magnitude << 13) + exponent_shift + (exponent_shift & special);
    float value = (float)magnitude * 0x1p-24F;
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    bits = (bits & subnormal) | (normal & ~subnormal) | half >> 15 << 31;
    memcpy(&value, &bits, sizeof value);
    return value;
}

void sb_widen_halves(void *values, size_t count)
{
    uint16_t halves[1024];
    for (size_t length; count; count -= length) { /* from the end, so that nothing is overwritten before it is read */
        length = SB_MIN(count, SB_COUNT(halves));
        memcpy(halves, (const char *)values + (count - length) * sizeof *halves, length * sizeof *halves);
        for (size_t i = 0; i < length; i++)
            ((float *)values)[count - length + i] = from_half(halves[i]);
    }
}

void sb_pick_runs(const void *restrict in, size_t groups, size_t runs, size_t index, size_t run_bytes,
                  void *restrict out)
{
    for (size_t i = 0; i < groups; i++)
        memcpy((char *)out + i * run_bytes, (const char *)in + (i * runs + index) * run_bytes, run_bytes);
}

sb_type sb_binned_type(sb_type type, int bin)
{
    while (bin > 1 && type < SB_FLOAT32 && sb_type_bytes(type) < 8) {
        const int covered = 1 << 4 * sb_type_bytes(type); /* twice the bits hold the square of this many */
        bin = (bin + covered - 1) / covered;
        type++;
    }
    return type;
}

static bool put_whole(wide sum, bool marker, sb_type type, void *out, size_t at)
{
    const size_t bytes = sb_type_bytes(type);
    const wide top = ((wide)1 << (8 * bytes - (type >= SB_INT8))) - 1, value = marker ? top : sum;
    memcpy((char *)out + at * bytes, &value, bytes); /* the low bytes come first */
    return marker || (sum < top && sum >= -top - 1);
}

static bool put_real(double sum, bool marker, sb_type type, void *out, size_t at)
{
    if (type == SB_FLOAT32)
        ((float *)out)[at] = (float)sum;
    else
        ((double *)out)[at] = sum;
    return marker || fabs(sum) <= (type == SB_FLOAT32 ? FLT_MAX : DBL_MAX);
}

#define BIN(name, type, is_count, sum_type)                                                                   \
    static bool bin_##name(const type *in, size_t width, size_t bin, size_t count, sb_type binned, void *out) \
    {                                                                                                         \
        bool fits = true;                                                                                     \
        for (size_t at = 0; at < count; at++) {                                                               \
            sum_type sum = 0;                                                                                 \
            bool marker = false;                                                                              \
            for (size_t row = 0; row < bin; row++)                                                            \
                for (size_t column = 0; column < bin; column++) {                                             \
                    const type v = in[row * width + at * bin + column];                                       \
                    marker |= !(is_count);                                                                    \
                    sum += v;                                                                                 \
                }                                                                                             \
            fits &= _Generic(sum, double : put_real, default : put_whole)(sum, marker, binned, out, at);      \
        }                                                                                                     \
        return fits;                                                                                          \
    }
EACH_INTEGER(BIN)
EACH_FLOAT(BIN)

#define CALL_BIN(name, ...) \
    case name:              \
        return bin_##name(in, width, (size_t)bin, count, sb_binned_type(type, bin), out);

bool sb_bin_row(const void *in, sb_type type, size_t width, int bin, size_t count, void *out)
{
    switch (type) {
        EACH_INTEGER(CALL_BIN)
        EACH_FLOAT(CALL_BIN)
    }
    return false;
}
