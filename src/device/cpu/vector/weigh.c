/* The last step of `obf`, `parallax` and `wdd`, which takes each frequency by itself. */
#include "device/cpu/vector/weigh.h"

typedef struct {
    const sb_probe *probe;
    sb_sums *sums;
} job;

SB_FN sb_c times_i(sb_c z)
{
    return sb_complex(-z.im, z.re);
}

static sb_status weigh_strip(void *argument, size_t index, int worker, sb_error *err)
{
    const job *j = argument;
    const sb_sums *sums = j->sums;
    const size_t strip = index % sb_strip_count(sums->scan), second = sb_channel_count(sums);
    const div_t alias = div((int)(index / sb_strip_count(sums->scan)), sums->upsample);
    const sb_f q_row = sb_strip_rows_of(sums, j->probe, strip, alias.quot).q;
    sb_c *sum = sb_sums_strip(sums, 0, strip, alias.quot, alias.rem);
    for (int line = 0; line <= sums->scan[1]; line++, sum++) {
        const float q_column =
            (float)sb_alias_frequency(line, alias.rem, sums->scan[1], sums->upsample) * j->probe->frequency_step[1];
        if (sums->kind == SB_SUM_OBF)
            *sum = sb_scale(*sum, sb_obf_gain(sum[second].re));
        else if (sums->kind == SB_SUM_PARALLAX)
            *sum = sb_scale(times_i(*sum), sb_parallax_gain(j->probe, q_row, sb_splat(q_column)));
        else
            sum[second] = times_i(sum[second]);
    }
    return SB_OK;
}

sb_status SB_AT_LEVEL(sb_weigh)(sb_device *device, const sb_probe *probe, sb_sums *sums, sb_error *err)
{
    const size_t strips = sb_strip_count(sums->scan) * (size_t)(sums->upsample * sums->upsample);
    return sb_parallel(device->host, strips, weigh_strip, &(job){probe, sums}, err);
}
