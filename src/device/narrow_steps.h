/* Steps on narrow matrices. math/narrow.h has the formats. No matrix here is empty. */
#pragma once
#include "device/device.h"
#include "math/narrow_layout.h"

typedef struct {
    sb_layout layout;
    sb_buffer codes;
    sb_buffer scales; /* float, one for each block */
} sb_operand;

/* out = silu(a b' + bias) + residual. */
typedef struct {
    sb_operand a, b;
    sb_buffer bias, residual; /* either may be empty, and the residual may be `out` */
    bool silu;
    sb_buffer out;
} sb_product;

enum { SB_NARROW_SLOTS = 6 };

typedef struct sb_narrow_steps {
    /* A buffer that stands for a host array until its slot is used again, with the array's contents if `filled`. The
     * CPU hands back the array itself. `encode` takes slot 0. */
    sb_status (*mirror)(sb_device *, int slot, const void *array, size_t bytes, bool filled, sb_buffer *, sb_error *);
    /* The largest finite magnitude in each block. Both arrays are the host's, so only the CPU has this step. */
    sb_status (*peaks)(sb_device *, const float *values, const sb_layout *, float *peaks, sb_error *);
    /* Fills to->codes. */
    sb_status (*encode)(sb_device *, const sb_buffer *values, const sb_operand *to, bool *saw_nan, sb_error *);
    sb_status (*decode)(sb_device *, const sb_operand *from, sb_buffer *values, sb_error *);
    sb_status (*multiply)(sb_device *, const sb_product *, sb_error *);
} sb_narrow_steps;
