/* One-dimensional DFTs, one in each lane, so that no butterfly ever shuffles. */
#pragma once
#include "base/vector.h"
#include "device/cpu/cpu.h"
#include "math/transfer.h"

#define sb_fft_plan SB_AT_LEVEL(sb_fft_plan)
#define sb_fft_work_count SB_AT_LEVEL(sb_fft_work_count)
#define sb_fft_lanes SB_AT_LEVEL(sb_fft_lanes)
#define sb_fft_streamed SB_AT_LEVEL(sb_fft_streamed)
#define sb_fft_unordered SB_AT_LEVEL(sb_fft_unordered)

typedef struct sb_fft sb_fft;

/* The device owns the plan, and keeps it while a step plans a few more. Not for use inside tasks. */
sb_status sb_fft_plan(sb_device *device, int length, const sb_fft **plan, sb_error *err);
size_t sb_fft_work_count(const sb_fft *plan);
/* Forward and unnormalised; `in` may be `out`. Conjugating before and after gives the inverse. */
void sb_fft_lanes(const sb_fft *plan, const sb_c *in, size_t in_stride, sb_c *out, size_t out_stride, sb_c *work);
/* The same for consecutive lines, written with sb_stream(). */
void sb_fft_streamed(const sb_fft *plan, const sb_c *in, sb_c *out, sb_c *work);

/* Lines that lie `stride` apart; or else rows of bytes, with SB_LANES real parts and then as many imaginary ones. */
typedef struct {
    const sb_c *lines;
    const uint8_t *bytes;
    size_t stride;
} sb_fft_input;

/* Works within `out`, and so in half of the cache that sb_fft_lanes() needs. Returns where each frequency lies there.
 * `out` has room for the length and the work, and does not hold the input. */
const uint32_t *sb_fft_unordered(const sb_fft *plan, sb_fft_input in, sb_c *out);
