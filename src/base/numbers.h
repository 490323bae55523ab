/* Small arithmetic that every layer uses. */
#pragma once
#include <stddef.h>

#define SB_PI 3.14159265358979323846
#define SB_RAD_PER_DEG (SB_PI / 180)
#define SB_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SB_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SB_MAX(a, b) ((a) > (b) ? (a) : (b))

static inline size_t sb_div_up(size_t n, size_t unit)
{
    return (n + unit - 1) / unit;
}

static inline size_t sb_round_up(size_t n, size_t unit)
{
    return sb_div_up(n, unit) * unit;
}

static inline size_t sb_area(const int size[2])
{
    return (size_t)size[0] * (size_t)size[1];
}
