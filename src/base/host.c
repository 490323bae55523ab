#include "base/host.h"

#include <time.h>

#include "base/pool.h"
#include "base/system.h"

void sb_host_init(sb_host *host, int threads, size_t limit_bytes)
{
    *host = (sb_host){
        .threads = threads ? threads : sb_usable_cores(),
        .limit_bytes = limit_bytes ? limit_bytes : sb_free_memory_bytes() / 4 * 3,
        .stage = "",
    };
}

void sb_host_finish(sb_host *host)
{
    sb_pool_stop(host->pool);
    host->pool = NULL;
}

double sb_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

sb_status sb_report(sb_host *host, const char *stage, double fraction, sb_error *err)
{
    if (stage != host->stage)
        host->polled_s = 0;
    host->stage = stage;
    host->fraction = fraction;
    return sb_poll(host, err);
}

sb_status sb_poll(sb_host *host, sb_error *err)
{
    const double interval_s = 0.002;
    if (!host->progress)
        return SB_OK;
    const double now_s = sb_now_s();
    if (now_s - host->polled_s < interval_s)
        return SB_OK;
    host->polled_s = now_s;
    return host->progress(host->user, host->stage, host->fraction) ? SB_OK : sb_fail(err, SB_CANCELLED, "cancelled");
}
