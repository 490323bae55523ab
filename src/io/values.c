#include "io/values.h"

#include <math.h>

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

#define WIDEN(name, type, is_count)                   \
    case name:                                        \
        for (size_t i = 0; i < count; i++) {          \
            const type v = ((const type *)in)[i];     \
            out[i] = (double)((is_count) ? v : (type)0); \
        }                                             \
        break

void sb_values_or_zero(const void *in, sb_type type, size_t count, double *out)
{
    switch (type) {
        WIDEN(SB_UINT8, uint8_t, v != UINT8_MAX);
        WIDEN(SB_UINT16, uint16_t, v != UINT16_MAX);
        WIDEN(SB_UINT32, uint32_t, v != UINT32_MAX);
        WIDEN(SB_UINT64, uint64_t, v != UINT64_MAX);
        WIDEN(SB_INT8, int8_t, v != INT8_MAX);
        WIDEN(SB_INT16, int16_t, v != INT16_MAX);
        WIDEN(SB_INT32, int32_t, v != INT32_MAX);
        WIDEN(SB_INT64, int64_t, v != INT64_MAX);
        WIDEN(SB_FLOAT32, float, isfinite(v));
        WIDEN(SB_FLOAT64, double, isfinite(v));
    }
}
