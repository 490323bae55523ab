/* One-dimensional DFTs, one in each lane, so that no butterfly ever shuffles. */
#pragma once
#include "base/vector.h"
#include "device/cpu/cpu.h"
#include "math/transfer.h"

#define sb_fft_plan SB_AT_LEVEL(sb_fft_plan)
#define sb_fft_work_count SB_AT_LEVEL(sb_fft_work_count)
#define sb_fft_run SB_AT_LEVEL(sb_fft_run)

typedef struct sb_fft sb_fft;

/* The device owns the plan, and keeps it while a step plans a few more. Not for use inside tasks. */
sb_status sb_fft_plan(sb_device *device, int length, const sb_fft **plan, sb_error *err);
size_t sb_fft_work_count(const sb_fft *plan);

/* Lines that lie `stride` apart; or else rows of bytes, with SB_LANES real parts and then as many imaginary ones. */
typedef struct {
    const sb_c *lines;
    const uint8_t *bytes;
    size_t stride;
} sb_fft_input;

typedef struct {
    sb_c *lines;
    size_t stride;
    bool streamed; /* written with sb_stream() */
} sb_fft_output;

/* Forward and unnormalised. Conjugating before and after gives the inverse. The output may be the input, or the start
 * of `work`, but must not otherwise overlap them. */
void sb_fft_run(const sb_fft *plan, sb_fft_input in, sb_fft_output out, sb_c *work);

SB_FN void sb_fft_lanes(const sb_fft *plan, const sb_c *in, size_t in_stride, sb_c *out, size_t out_stride, sb_c *work)
{
    sb_fft_run(plan, (sb_fft_input){.lines = in, .stride = in_stride}, (sb_fft_output){out, out_stride, false}, work);
}
