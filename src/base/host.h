/* What a context lends to all of its work: threads, a memory budget, and the progress callback. */
#pragma once
#include <stdatomic.h>

#include "base/error.h"

typedef struct sb_pool sb_pool;

typedef struct {
    int threads;
    sb_pool *pool; /* started on first use */
    bool sharing;  /* the pool is at work on a batch */
    size_t limit_bytes;
    atomic_size_t used_bytes, peak_bytes;
    bool cache_grows; /* a reader's cache takes up to half of any higher limit */
    bool keeps_warm;  /* see sb_keep_warm(), which owns the next three */
    atomic_flag spares_busy;
    void *spares;
    size_t spare_bytes;
    _Atomic double huge_pages_slow_s; /* when one last was */
    sb_progress progress;
    void *user;
    const char *stage;
    double fraction, polled_s;
    bool loading; /* a scan's counts are coming from its file */
} sb_host;

/* Zero stands for every core, and for a safe share of the free memory. */
void sb_host_init(sb_host *host, int threads, size_t limit_bytes);
void sb_host_finish(sb_host *host);

/* Notes how far the work has come, and fails with SB_CANCELLED if the user wants it stopped. For the thread that made
 * the public call only. `stage` must be a literal. */
sb_status sb_report(sb_host *host, const char *stage, double fraction, sb_error *err);
/* The same with no news. */
sb_status sb_poll(sb_host *host, sb_error *err);
/* The same inside a long task of sb_parallel(), where it does nothing on the other threads. */
sb_status sb_poll_in_task(sb_host *host, sb_error *err);

/* `worker` is below host->threads and picks scratch memory; worker 0 is the calling thread. */
typedef sb_status (*sb_task)(void *job, size_t index, int worker, sb_error *err);

/* How many threads the next sb_parallel() will have. */
static inline size_t sb_workers(const sb_host *host)
{
    return host->sharing ? 1 : (size_t)host->threads;
}

/* Runs tasks 0 to count - 1, started in that order, and polls for cancellation between them. If several fail, the error
 * is the lowest one's. Called from a task, it runs all of its own on that thread, as worker 0. */
sb_status sb_parallel(sb_host *host, size_t count, sb_task task, void *job, sb_error *err);
