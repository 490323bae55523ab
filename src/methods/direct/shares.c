#include "methods/direct/shares.h"

#include <pthread.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/cpu.h"

/* More threads than this would wait too long for the last shares, and work on one share together instead. */
enum { SHARES = 24, MOST_WORKERS = 8 };
/* With fewer, a share's sums take too long to hand in beside its terms, or the spectra stay in the cache anyway. */
enum { LEAST_PIXELS = 2048, LEAST_POSITIONS = 128 * 128 };

typedef struct job job;

typedef struct {
    const job *job;
    sb_device *device;
    sb_sums sums[SB_MOST_SHARED_SUMS];
    sb_spectra batch;
    size_t first; /* pixel of the share in hand */
} worker;

struct job {
    const sb_bright_field *bright;
    const sb_shared_pass *pass;
    size_t first, count;
    worker workers[MOST_WORKERS];
    atomic_size_t taken; /* shares */
    pthread_mutex_t lock;
    pthread_cond_t turn;
    size_t handed_in;
};

bool sb_adds_in_shares(const sb_bright_field *bright)
{
    return bright->device->kind == SB_DEVICE_CPU && !bright->kept && bright->count >= LEAST_PIXELS &&
           sb_area(bright->region.size) >= LEAST_POSITIONS;
}

static sb_status add_batch(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    worker *w = user;
    const sb_shared_pass *pass = w->job->pass;
    return pass->add(pass->user, w->device, spectra, w->first + first, w->sums, err);
}

static sb_status add_share(const job *j, worker *w, size_t share, sb_error *err)
{
    sb_bright_field part = *j->bright;
    w->first = j->first + j->count * share / SHARES;
    part.device = w->device;
    part.count = j->first + j->count * (share + 1) / SHARES - w->first;
    part.half = 0;
    part.pixels += w->first;
    part.totals += w->first;
    return sb_bright_field_pass(&part, (sb_pass){.take = add_batch, .user = w, .kept_batch = &w->batch}, err);
}

/* Most of an upsampled sum lies beyond the probe's reach, and is better left untouched. */
static void move_sum(const sb_buffer *from, const sb_buffer *to)
{
    enum { FLOATS = 8 }; /* a sum is a whole number of these */
    float *restrict part = from->handle, *restrict whole = to->handle;
    for (size_t left = to->bytes / sizeof *part; left; left -= FLOATS, part += FLOATS, whole += FLOATS) {
        int any = 0;
        for (int i = 0; i < FLOATS; i++)
            any |= part[i] != 0;
        for (int i = 0; any && i < FLOATS; i++) {
            whole[i] += part[i];
            part[i] = 0;
        }
    }
}

/* In the shares' order. One that failed takes its turn too, as later ones wait for it. */
static void hand_in(job *j, const worker *w, size_t share)
{
    pthread_mutex_lock(&j->lock);
    while (j->handed_in < share)
        pthread_cond_wait(&j->turn, &j->lock);
    for (int i = 0; i < SB_MOST_SHARED_SUMS; i++)
        move_sum(&w->sums[i].values, &j->pass->sums[i].values);
    j->handed_in++;
    pthread_cond_broadcast(&j->turn);
    pthread_mutex_unlock(&j->lock);
}

static sb_status take_shares(void *argument, size_t index, int thread, sb_error *err)
{
    job *j = argument;
    sb_status status = SB_OK;
    for (size_t share; status == SB_OK && (share = j->taken++) < SHARES;) {
        const size_t done = j->first + j->count * share / SHARES;
        if (thread == 0)
            status = sb_report(j->bright->device->host, j->pass->stage, (double)done / (double)j->bright->count, err);
        if (status == SB_OK)
            status = add_share(j, &j->workers[index], share, err);
        if (status != SB_OK)
            j->taken = SHARES;
        hand_in(j, &j->workers[index], share);
    }
    return status;
}

static size_t count_workers(const job *j)
{
    sb_device *device = j->bright->device;
    const size_t threads = (size_t)device->host->threads,
                 plane_bytes = device->image->plane_bytes(device, j->bright->region.size);
    size_t bytes = (device->image->batch_planes(device, j->bright->region.size) / threads + 3) * plane_bytes;
    for (int i = 0; i < SB_MOST_SHARED_SUMS; i++)
        bytes += j->pass->sums[i].values.bytes;
    const bool apart = threads <= MOST_WORKERS && sb_counts_are_resident(j->bright->counts) &&
                       threads * bytes < device->memory->room_bytes(device) / 3;
    return apart ? threads : 1;
}

static sb_status run(job *j, sb_error *err)
{
    sb_device *device = j->bright->device;
    const size_t count = count_workers(j);
    const sb_store *store = NULL;
    size_t ready = 0;
    if (count > 1) /* a view of the counts is made on its first use */
        SB_TRY(sb_counts_hold(j->bright->counts, j->bright->pixels, 1, 1, &store, &ready, err));
    for (worker *w = j->workers; w < j->workers + count; w++) {
        w->job = j;
        w->device = device;
        if (w > j->workers)
            SB_TRY(sb_cpu_open_another(device, &w->device, err));
        for (int i = 0; i < SB_MOST_SHARED_SUMS; i++) {
            const size_t bytes = j->pass->sums[i].values.bytes;
            w->sums[i] = j->pass->sums[i];
            if (bytes)
                SB_TRY(device->memory->allocate(device, bytes, "the image's sums", &w->sums[i].values, err));
        }
    }
    return sb_parallel(device->host, count, take_shares, j, err);
}

sb_status sb_add_shares(const sb_bright_field *bright, size_t first, size_t end, const sb_shared_pass *pass,
                        sb_error *err)
{
    sb_device *device = bright->device;
    job j = {.bright = bright, .pass = pass, .first = first, .count = end - first};
    pthread_mutex_init(&j.lock, NULL);
    pthread_cond_init(&j.turn, NULL);
    const sb_status status = run(&j, err);
    for (worker *w = j.workers; w < j.workers + MOST_WORKERS; w++) {
        for (int i = 0; i < SB_MOST_SHARED_SUMS; i++)
            device->memory->release(device, &w->sums[i].values);
        device->memory->release(device, &w->batch.planes);
        if (w->device && w->device != device)
            device->memory->close(w->device);
    }
    pthread_cond_destroy(&j.turn);
    pthread_mutex_destroy(&j.lock);
    return status;
}
