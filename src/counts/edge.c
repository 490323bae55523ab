#include "counts/edge.h"

#include "base/pool.h"

enum {
    STORE_RUN = 64, /* positions that the store reads together */
    FRAME_COST = 4, /* a value from a frame costs about so many from the store */
    SHARES = 4,     /* fixed, so that the rounding does not depend on the number of threads */
};
/* Memory is quicker than this, even on a busy machine. A disk is not. */
static const double PATIENCE_S = 0.02, LEAST_BYTES_PER_S = 1e9;

bool sb_edge_is_thin(const int8_t *signs, size_t positions)
{
    size_t signed_positions = 0, runs = 0;
    for (size_t first = 0; first < positions; first += STORE_RUN) {
        const size_t before = signed_positions;
        for (size_t i = first; i < SB_MIN(first + STORE_RUN, positions); i++)
            signed_positions += signs[i] != 0;
        runs += signed_positions > before;
    }
    return FRAME_COST * signed_positions < STORE_RUN * runs;
}

typedef struct {
    sb_frames *frames;
    const int8_t *signs;
    uint32_t *positions; /* those with a sign */
    size_t count;
    uint8_t *values[SHARES];
    double *sums[SHARES];
    double until_s;
} edge_job;

static void add_frame(sb_type type, const void *restrict values, double sign, size_t count, double *restrict sums)
{
    if (type == SB_FLOAT32)
        for (size_t i = 0; i < count; i++)
            sums[i] += sign * ((const float *)values)[i];
    else
        for (size_t i = 0; i < count; i++)
            sums[i] += sign * ((const double *)values)[i];
}

static sb_status sum_share(void *argument, size_t share, int worker, sb_error *err)
{
    const edge_job *job = argument;
    sb_frames *frames = job->frames;
    for (size_t i = share * job->count / SHARES; i < (share + 1) * job->count / SHARES; i++) {
        SB_TRY(frames->read(frames, job->positions[i], 1, job->values[share], err));
        if (sb_now_s() > job->until_s)
            return sb_fail(err, SB_IO, "the scan's frames come too slowly for a drag");
        add_frame(frames->type, job->values[share], job->signs[job->positions[i]], sb_area(frames->size),
                  job->sums[share]);
    }
    return SB_OK;
}

sb_status sb_edge_sum(sb_scope *scope, sb_frames *frames, const int8_t *signs, double *pattern, sb_error *err)
{
    const char *what = "the scan region's edge";
    const size_t pixels = sb_area(frames->size);
    edge_job job = {.frames = frames, .signs = signs};
    for (size_t i = 0; i < frames->count; i++)
        job.count += signs[i] != 0;
    SB_NEW_IN(job.positions, scope, job.count, what, err);
    for (size_t i = 0, listed = 0; listed < job.count; i++)
        if (signs[i])
            job.positions[listed++] = (uint32_t)i;
    for (int share = 0; share < SHARES; share++) {
        SB_NEW_IN(job.values[share], scope, sb_frame_bytes(frames), what, err);
        SB_NEW_IN(job.sums[share], scope, pixels, what, err);
    }
    job.until_s = sb_now_s() + PATIENCE_S + (double)(job.count * sb_frame_bytes(frames)) / LEAST_BYTES_PER_S;
    SB_TRY(sb_parallel(scope->host, SHARES, sum_share, &job, err));
    for (int share = 0; share < SHARES; share++)
        add_frame(SB_FLOAT64, job.sums[share], 1, pixels, pattern);
    return SB_OK;
}
