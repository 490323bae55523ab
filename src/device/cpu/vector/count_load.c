/* Loads a scan block by block. First the threads share out the block's frames: each is read, unpacked, repaired and
 * totalled within a core's cache, and only its kept pixels go on into a batch. Then they share out the batch's strips,
 * which they transpose and encode. */
#include <pthread.h>

#include "device/cpu/vector/count_frame.h"

_Static_assert((int)SB_GROUP_VALUES == (int)SB_BLOCK_POSITIONS, "a block is the positions of one group");

enum {
    READ_BYTES = 1 << 19,
    PAGE_BYTES = 4096,
    ROW_BYTES = SB_GROUP_VALUES + 64, /* of a transposed strip; a power of two would crowd a few cache sets */
    SHORT_SUM_FRAMES = UINT16_MAX / 255,
    /* Sums of floats depend on their order, so they are kept for fixed shares of each block and not for each thread. */
    FLOAT_SHARES = 16,
};

typedef struct {
    uint8_t *input;
    size_t *starts;
    uint32_t *sizes;
    sb_frame frame;
    sb_repairer repairer;
    /* [plane][stride], of the last short_frames frames. A vector's even pixels come before its odd ones. */
    uint16_t *short_sums;
    int short_frames, short_planes;
    uint8_t *transposed, *encoded;
    uint8_t *slab;
    size_t slab_left, stored_bytes;
} worker_space;

/* Kept pixels that follow each other. */
typedef struct {
    uint32_t pixel, count;
} run;

typedef struct sb_loader {
    sb_host *host;
    sb_load_job *job;
    sb_store *store;
    sb_scope scope;
    pthread_mutex_t lock; /* for allocating from tasks */
    worker_space **workers;
    sb_word **patterns; /* for each worker, or each share of floats */
    run *runs;
    size_t run_count, strips, read_frames, task_frames;
    size_t block, frames; /* those in hand */

    size_t batch_stride, batch_bytes;
    uint8_t *_Atomic batch[SB_MOST_PLANES];               /* [frame][slot]; each plane is made when first needed */
    const uint8_t *rows[SB_MOST_PLANES][SB_GROUP_VALUES]; /* each frame's row of the batch, or `zeros` */
    uint8_t *zeros;
    int planes_in_use;
} loader;

static sb_status allocate_worker(loader *l, worker_space *w, sb_error *err)
{
    const char *what = "the frames being read";
    sb_frames *source = l->job->frames;
    sb_scope *scope = &l->scope;
    SB_TRY(SB_AT_LEVEL(sb_frame_create)(scope, source->type, source->size, &w->frame, err));
    SB_NEW_IN(w->input, scope, l->read_frames * sb_frames_fetch_bytes(source) + SB_SLACK_BYTES, what, err);
    SB_NEW_IN(w->starts, scope, l->read_frames, what, err);
    SB_NEW_IN(w->sizes, scope, l->read_frames, what, err);
    SB_NEW_IN(w->short_sums, scope, w->frame.planes * w->frame.stride, what, err);
    SB_NEW_IN(w->transposed, scope, SB_STRIP_GROUPS * ROW_BYTES, what, err);
    SB_NEW_IN(w->encoded, scope, SB_STRIP_MOST_BYTES + SB_SLACK_BYTES, what, err);
    return SB_AT_LEVEL(sb_repairer_create)(scope, &w->frame, l->job->bad, l->job->repair, &w->repairer, err);
}

static void flush_short_sums(worker_space *w, sb_word *pattern)
{
    for (int plane = 0; plane < w->short_planes; plane++) {
        uint16_t *sums = w->short_sums + plane * w->frame.stride;
        for (size_t first = 0; first < w->frame.pixels; first += SB_BYTES)
            for (size_t i = 0; i < SB_BYTES / 2; i++) {
                pattern[first + 2 * i].whole += (uint64_t)sums[first + i] << 8 * plane;
                pattern[first + 2 * i + 1].whole += (uint64_t)sums[first + SB_BYTES / 2 + i] << 8 * plane;
            }
        memset(sums, 0, w->frame.stride * sizeof *sums);
    }
    w->short_frames = w->short_planes = 0;
}

/* Returns the piece's sum, spread over a vector. */
SB_FN sb_b8 total_piece(const uint8_t *restrict bytes, uint16_t *restrict short_sums)
{
    sb_b8 sums = {0};
    SB_UNROLL
    for (int i = 0; i < SB_PIECE_VALUES; i += SB_BYTES) {
        const sb_b2 pairs = (sb_b2)sb_b_load(bytes + i);
        uint16_t *even = short_sums + i, *odd = even + SB_BYTES / 2;
        sb_b_put(even, (sb_b)((sb_b2)sb_b_load(even) + (pairs & 255)));
        sb_b_put(odd, (sb_b)((sb_b2)sb_b_load(odd) + (pairs >> 8)));
        sums += sb_b_sums((sb_b)pairs);
    }
    return sums;
}

static sb_word total_words(const sb_frame *frame, size_t piece, sb_word sum, sb_word *pattern)
{
    const bool real = sb_type_is_float(frame->type);
    _Alignas(64) sb_word words[SB_PIECE_VALUES];
    SB_AT_LEVEL(sb_join_words)(frame->type, sb_piece(frame, 0, piece), frame->stride, SB_PIECE_VALUES, words);
    sb_add_words(words, SB_PIECE_VALUES, real, false, pattern + piece * SB_PIECE_VALUES);
    if (real)
        sum.real += sb_fold_reals(words, NULL, (1 << SB_PIECE_VALUES / SB_LINE_BYTES) - 1);
    for (int i = 0; !real && i < SB_PIECE_VALUES; i++)
        sum.whole += words[i].whole;
    return sum;
}

/* Floats, and pieces that may hold a negative number, are not the plain sum of their planes. */
SB_FN bool needs_words(const sb_frame *frame, size_t piece)
{
    return sb_type_is_float(frame->type) ||
           (sb_type_is_signed(frame->type) && *sb_piece_used(frame, frame->planes - 1, piece));
}

/* Adds the frame to the pattern, and returns its sum. */
static sb_word total_frame(worker_space *w, sb_word *pattern)
{
    const sb_frame frame = w->frame;
    sb_word sum = {0};
    for (size_t piece = 0; piece < frame.pieces; piece++)
        if (needs_words(&frame, piece))
            sum = total_words(&w->frame, piece, sum, pattern);
    if (sb_type_is_float(frame.type))
        return sum;
    for (int plane = 0; plane < frame.planes; plane++) {
        uint16_t *short_sums = w->short_sums + plane * frame.stride;
        sb_b8 sums = {0};
        for (size_t piece = 0; piece < frame.pieces; piece++)
            if (*sb_piece_used(&frame, plane, piece) && !needs_words(&frame, piece))
                sums += total_piece(sb_piece(&frame, plane, piece), short_sums + piece * SB_PIECE_VALUES);
        sum.whole += sb_b8_total(sums) << 8 * plane;
        if (sb_b8_total(sums))
            w->short_planes = SB_MAX(w->short_planes, plane + 1);
    }
    if (++w->short_frames == SHORT_SUM_FRAMES)
        flush_short_sums(w, pattern);
    return sum;
}

static uint8_t *batch_plane(loader *l, int plane, sb_error *err)
{
    if (!l->batch[plane]) {
        pthread_mutex_lock(&l->lock);
        if (!l->batch[plane]) {
            const size_t frames = SB_MIN(SB_GROUP_VALUES, sb_area(l->store->scan));
            l->batch_bytes += frames * l->batch_stride;
            l->batch[plane] = sb_scope_alloc(&l->scope, frames, l->batch_stride, "a block of frames", err);
        }
        pthread_mutex_unlock(&l->lock);
    }
    return l->batch[plane];
}

/* Copies the kept pixels into the batch. */
static sb_status keep_frame(loader *l, const sb_frame *frame, size_t index, sb_error *err)
{
    const size_t first = l->job->kept[0] / SB_PIECE_VALUES;
    const size_t pieces = l->job->kept[l->job->kept_count - 1] / SB_PIECE_VALUES + 1 - first;
    for (int plane = 0; plane < frame->planes; plane++) {
        l->rows[plane][index] = l->zeros;
        if (!memchr(sb_piece_used(frame, plane, first), 1, pieces))
            continue;
        uint8_t *to = batch_plane(l, plane, err);
        if (!to)
            return SB_NO_MEMORY;
        l->rows[plane][index] = to += index * l->batch_stride;
        for (const run *r = l->runs, *end = r + l->run_count; r < end; r++) {
            const uint8_t *from = sb_piece(frame, plane, 0) + r->pixel;
            const size_t count = r->count;
            for (size_t i = 0; i < count; i += 64)
                memcpy(to + i, from + i, 64);
            to += count;
        }
        memset(to, 0, 64);
    }
    return SB_OK;
}

static sb_status read_task(loader *l, size_t task, int worker, sb_error *err)
{
    const sb_load_job *job = l->job;
    sb_frames *source = job->frames;
    worker_space *w = l->workers[worker];
    sb_word *pattern = l->patterns[sb_type_is_float(source->type) ? task : (size_t)worker];
    const size_t end = SB_MIN((task + 1) * l->task_frames, l->frames), block_start = l->block * SB_GROUP_VALUES;
    for (size_t first = task * l->task_frames; first < end; first += l->read_frames) {
        const size_t count = SB_MIN(l->read_frames, end - first);
        SB_TRY(sb_frames_fetch(source, block_start + first, count, w->input, w->starts, w->sizes, err));
        for (size_t i = 0; i < count; i++) {
            if (!SB_AT_LEVEL(sb_frame_fill)(&w->frame, source->packing, w->input + w->starts[i], w->sizes[i]))
                return source->damaged(source, block_start + first + i, err);
            SB_AT_LEVEL(sb_frame_repair)(&w->frame, &w->repairer);
            if (job->frame_sums)
                job->frame_sums[block_start + first + i] = total_frame(w, pattern);
            if (job->kept_count)
                SB_TRY(keep_frame(l, &w->frame, first + i, err));
        }
    }
    return SB_OK;
}

/* A fresh huge page can take milliseconds to arrive, which would hold up all threads at the end of the short encoding
 * phase. So the first tasks of the long phase touch the memory that each worker is about to fill. */
static sb_status prefault_or_read(void *argument, size_t task, int worker, sb_error *err)
{
    loader *l = argument;
    if (task >= (size_t)l->host->threads)
        return read_task(l, task - l->host->threads, worker, err);
    const worker_space *w = l->workers[task];
    const size_t soon_bytes = l->block ? w->stored_bytes / l->block * 3 / 2 : 0;
    for (size_t at = 0; at < SB_MIN(soon_bytes, w->slab_left); at += PAGE_BYTES)
        w->slab[at] = 0;
    return SB_OK;
}

/* False if the strip is all zeros. */
static bool transpose_strip(const uint8_t *const *rows, size_t first_slot, uint8_t *out)
{
    enum { AHEAD = 32 };
    sb_b any = {0};
    for (int frame = 0; frame < SB_GROUP_VALUES; frame += 16) {
        SB_UNROLL
        for (int i = 0; i < 16; i++)
            __builtin_prefetch(rows[(frame + AHEAD) % SB_GROUP_VALUES + i] + first_slot);
        for (int slot = 0; slot < SB_STRIP_GROUPS; slot += SB_BYTES) {
            sb_b square[16];
            SB_UNROLL
            for (int i = 0; i < 16; i++)
                any |= square[i] = sb_b_load(rows[frame + i] + first_slot + slot);
            sb_b_interleave(square, 16);
            SB_UNROLL
            for (int i = 0; i < 16; i++)
                sb_b_scatter(out + (slot + i) * ROW_BYTES + frame, (size_t)16 * ROW_BYTES, square[i]);
        }
    }
    return sb_b_any(any);
}

/* Slabs grow with the store, so that little is wasted in a small one and a large one gets huge pages. */
static uint8_t *reserve(loader *l, worker_space *w, size_t bytes, sb_error *err)
{
    if (w->slab_left < bytes + SB_SLACK_BYTES) {
        const size_t expected = w->stored_bytes / (l->block + 1) * l->store->blocks - w->stored_bytes / 2;
        const size_t huge = expected >= 32 << 20 ? 3 << 20 : 0; /* allows a slab of one huge page */
        const size_t most = SB_MIN(SB_MAX(SB_MIN(expected, w->stored_bytes * 8) / 32, huge), 32 << 20);
        w->slab_left = 4 * (size_t)SB_STRIP_MOST_BYTES;
        while (2 * w->slab_left <= most) /* few sizes, so that the next scan can use the same slabs */
            w->slab_left *= 2;
        pthread_mutex_lock(&l->lock);
        w->slab = sb_scope_alloc(&l->store->memory, w->slab_left, 1, "the compressed scan", err);
        pthread_mutex_unlock(&l->lock);
        if (!w->slab)
            return NULL;
    }
    w->stored_bytes += bytes;
    w->slab_left -= bytes;
    return (w->slab += bytes) - bytes;
}

static sb_status encode_strip(void *argument, size_t strip, int worker, sb_error *err)
{
    loader *l = argument;
    worker_space *w = l->workers[worker];
    for (int plane = 0; plane < l->store->planes; plane++) {
        if (!(l->planes_in_use >> plane & 1) ||
            !transpose_strip(l->rows[plane], strip * SB_STRIP_GROUPS, w->transposed))
            continue;
        size_t bytes = (size_t)2 * SB_STRIP_GROUPS;
        for (size_t i = 0; i < SB_STRIP_GROUPS; i++) {
            sb_write_16(w->encoded + 2 * i, bytes);
            bytes += SB_AT_LEVEL(sb_encode_group)(w->transposed + i * ROW_BYTES, w->encoded + bytes);
        }
        uint8_t *home = reserve(l, w, bytes, err);
        if (!home)
            return SB_NO_MEMORY;
        sb_strips_at(l->store, strip * SB_STRIP_GROUPS, l->block)[plane] = memcpy(home, w->encoded, bytes);
    }
    return SB_OK;
}

/* The size that the store will have if the other blocks are like those so far. */
static size_t expected_bytes(const loader *l, size_t blocks_done)
{
    double stored = 0;
    for (int i = 0; i < l->host->threads; i++)
        stored += (double)l->workers[i]->stored_bytes;
    return (size_t)(stored * (double)l->store->blocks / (double)blocks_done) +
           l->strips * l->store->blocks * l->store->planes * sizeof(void *);
}

static sb_status load_block(loader *l, sb_error *err)
{
    sb_load_job *job = l->job;
    l->frames = SB_MIN(SB_GROUP_VALUES, sb_area(l->store->scan) - l->block * SB_GROUP_VALUES);
    SB_TRY(sb_parallel(l->host, l->host->threads + sb_div_up(l->frames, l->task_frames), prefault_or_read, l, err));
    if (!job->kept_count)
        return SB_OK;
    l->planes_in_use = 0;
    for (int plane = 0; plane < l->store->planes; plane++) {
        for (size_t i = 0; i < SB_GROUP_VALUES; i++) {
            if (i >= l->frames) /* repeats pad the last block without widening its groups */
                l->rows[plane][i] = l->rows[plane][i - l->frames];
            l->planes_in_use |= (l->rows[plane][i] != l->zeros) << plane;
        }
    }
    SB_TRY(sb_parallel(l->host, l->strips, encode_strip, l, err));
    job->bytes = expected_bytes(l, l->block + 1) + l->batch_bytes;
    if (job->bytes > job->room_bytes)
        return sb_fail(err, SB_NO_MEMORY,
                       "the compressed scan needs about %zu MiB, and %zu MiB are free; raise --memory",
                       job->bytes >> 20, job->room_bytes >> 20);
    return SB_OK;
}

static sb_status number_slots(loader *l, sb_error *err)
{
    const char *what = "the compressed scan's index";
    const sb_load_job *job = l->job;
    sb_store *store = l->store;
    SB_NEW_IN(store->slots, &store->memory, sb_area(store->detector), what, err);
    SB_NEW_IN(store->strips, &store->memory, l->strips * store->blocks * store->planes, what, err);
    SB_NEW_IN(l->runs, &l->scope, job->kept_count, what, err);
    memset(store->slots, 0xff, sb_area(store->detector) * sizeof *store->slots);
    for (size_t slot = 0; slot < job->kept_count; slot++) {
        store->slots[job->kept[slot]] = slot;
        if (slot == 0 || job->kept[slot] != job->kept[slot - 1] + 1)
            l->runs[l->run_count++].pixel = job->kept[slot];
        l->runs[l->run_count - 1].count++;
    }
    return SB_OK;
}

static size_t pattern_count(const loader *l)
{
    return sb_type_is_float(l->store->type) ? FLOAT_SHARES : (size_t)l->host->threads;
}

static sb_status prepare(loader *l, sb_error *err)
{
    const char *what = "the frames being read";
    sb_frames *source = l->job->frames;
    l->strips = sb_div_up(l->job->kept_count, SB_STRIP_GROUPS);
    l->batch_stride = ((l->strips + 1) | 1) * SB_STRIP_GROUPS; /* with slack, and odd in cache lines */
    const size_t read_bytes = (size_t)READ_BYTES * (source->packing == SB_PACKING_NONE ? 1 : 2);
    for (l->read_frames = SB_GROUP_VALUES / FLOAT_SHARES;
         l->read_frames > 1 && l->read_frames * sb_frames_fetch_bytes(source) > read_bytes;)
        l->read_frames /= 2;
    l->task_frames = sb_type_is_float(source->type) ? SB_GROUP_VALUES / FLOAT_SHARES : l->read_frames;
    SB_TRY(number_slots(l, err));
    SB_NEW_IN(l->zeros, &l->scope, l->batch_stride, what, err);
    SB_NEW_IN(l->workers, &l->scope, l->host->threads, what, err);
    for (int i = 0; i < l->host->threads; i++) {
        SB_NEW_IN(l->workers[i], &l->scope, 1, what, err);
        SB_TRY(allocate_worker(l, l->workers[i], err));
    }
    SB_NEW_IN(l->patterns, &l->scope, pattern_count(l), what, err);
    for (size_t i = 0; l->job->frame_sums && i < pattern_count(l); i++)
        SB_NEW_IN(l->patterns[i], &l->scope, l->workers[0]->frame.stride, "the mean pattern", err);
    return SB_OK;
}

static void collect_totals(const loader *l)
{
    const size_t pixels = sb_area(l->store->detector);
    const bool real = sb_type_is_float(l->store->type);
    memset(l->job->markers, 0, pixels * sizeof *l->job->markers);
    memset(l->job->pattern_sums, 0, pixels * sizeof *l->job->pattern_sums);
    for (int i = 0; i < l->host->threads; i++) {
        if (!real)
            flush_short_sums(l->workers[i], l->patterns[i]);
        for (size_t pixel = 0; pixel < pixels; pixel++)
            l->job->markers[pixel] += l->workers[i]->repairer.markers[pixel];
    }
    for (size_t i = 0; i < pattern_count(l); i++) {
        for (size_t pixel = 0; pixel < pixels; pixel++) {
            if (real)
                l->job->pattern_sums[pixel].real += l->patterns[i][pixel].real;
            else
                l->job->pattern_sums[pixel].whole += l->patterns[i][pixel].whole;
        }
    }
}

static void end_loader(sb_store *store)
{
    if (!store->loader)
        return;
    sb_scope_end(&store->loader->scope, SB_OK);
    pthread_mutex_destroy(&store->loader->lock);
    sb_free(store->loader);
    store->loader = NULL;
}

sb_status SB_AT_LEVEL(sb_append_frames)(sb_device *device, sb_store *store, size_t end, sb_error *err)
{
    loader *l = store->loader;
    for (; l->block < sb_div_up(end, SB_GROUP_VALUES); l->block++) {
        SB_TRY(sb_report(l->host, l->job->stage, (double)l->block / (double)store->blocks, err));
        SB_TRY(load_block(l, err));
    }
    if (l->job->frame_sums)
        collect_totals(l);
    l->job->bytes = expected_bytes(l, l->block);
    if (l->block == store->blocks)
        end_loader(store);
    return SB_OK;
}

static sb_status start_loader(sb_host *host, sb_load_job *job, sb_store *store, sb_error *err)
{
    SB_NEW(store->loader, host, 1, "the frames being read", err);
    loader *l = store->loader;
    l->host = l->scope.host = host;
    l->job = job;
    l->store = store;
    pthread_mutex_init(&l->lock, NULL);
    return prepare(l, err);
}

void SB_AT_LEVEL(sb_release_store)(sb_device *device, sb_store *store)
{
    if (!store)
        return;
    end_loader(store);
    sb_scope_end(&store->memory, SB_OK);
    sb_free(store);
}

sb_status SB_AT_LEVEL(sb_begin_store)(sb_device *device, sb_load_job *job, sb_store **store, sb_error *err)
{
    sb_frames *source = job->frames;
    job->bytes = 0;
    SB_NEW(*store, device->host, 1, "the compressed scan", err);
    **store = (sb_store){.scan = {job->scan[0], job->scan[1]},
                         .detector = {source->size[0], source->size[1]},
                         .type = source->type,
                         .planes = (int)sb_type_bytes(source->type),
                         .blocks = sb_div_up(source->count, SB_GROUP_VALUES),
                         .memory = {.host = device->host}};
    const sb_status status = start_loader(device->host, job, *store, err);
    if (status != SB_OK) {
        SB_AT_LEVEL(sb_release_store)(device, *store);
        *store = NULL;
    }
    return status;
}
