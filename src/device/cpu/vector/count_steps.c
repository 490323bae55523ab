/* Sums over pixels and over positions, straight from the compressed scan. */
#include "device/cpu/cpu.h"
#include "device/cpu/vector/count_store.h"

enum { AHEAD = 4, FLOATS_AHEAD = 2 }; /* pixels to fetch in advance */

static bool is_real(const sb_store *store)
{
    return store->spans || sb_type_is_float(store->type);
}

/* Unsigned values are the plain sum of their planes, so those can be summed apart, as bytes. */
static bool sums_by_plane(const sb_store *store)
{
    return !is_real(store) && !sb_type_is_signed(store->type);
}

static bool is_plain_float32(const sb_store *store)
{
    return !store->spans && store->type == SB_FLOAT32;
}

typedef struct {
    const sb_store *store;
    sb_pixel_sum sum;
    sb_word *images;
} pixel_job;

/* The sums of one block: of counts, of counts * row and of counts * column. */
typedef union {
    _Alignas(64) uint64_t whole[3][SB_GROUP_VALUES];
    double real[3][SB_GROUP_VALUES];
} block_sums;

/* How many pixels from `first` on can be summed in 16 bits. For moments, they must also follow each other in a row. */
static size_t run_length(const pixel_job *job, size_t first)
{
    const uint32_t *pixels = job->sum.pixels + first;
    const size_t left = job->sum.count - first, columns = job->store->detector[1];
    if (!job->sum.moments)
        return SB_MIN(left, UINT16_MAX / 255);
    const size_t most = SB_MIN(SB_MIN(left, 22), columns - pixels[0] % columns); /* 255 (1 + ... + 22) < 2^16 */
    size_t length = 1;
    while (length < most && pixels[length] == pixels[0] + length)
        length++;
    return length;
}

/* Summing the running sum weights each pixel by its distance from the run's end, with no multiplication. */
static void add_run(const pixel_job *job, size_t block, int plane, size_t first, size_t length, block_sums *sums)
{
    const sb_store *store = job->store;
    const uint32_t *pixels = job->sum.pixels;
    _Alignas(64) uint16_t once[SB_GROUP_VALUES], twice[SB_GROUP_VALUES];
    _Alignas(64) uint8_t values[SB_GROUP_VALUES];
    bool started = false;
    for (size_t k = first; k < first + length; k++) {
        if (plane == 0) {
            sb_prefetch_group(store, store->slots[pixels[SB_MIN(k + 2 * AHEAD, job->sum.count - 1)]], block, true);
            sb_prefetch_group(store, store->slots[pixels[SB_MIN(k + AHEAD, job->sum.count - 1)]], block, false);
        }
        const uint32_t slot = store->slots[pixels[k]];
        const uint8_t *strip = sb_strips_at(store, slot, block)[plane];
        if (strip) {
            if (!started) {
                memset(once, 0, sizeof once);
                memset(twice, 0, sizeof twice);
            }
            started = true;
            SB_AT_LEVEL(sb_decode_group)(sb_group_in(strip, slot), values);
            for (int i = 0; i < SB_GROUP_VALUES; i++)
                once[i] += values[i];
        }
        if (started && job->sum.moments)
            for (int i = 0; i < SB_GROUP_VALUES; i++)
                twice[i] += once[i];
    }
    if (!started)
        return;
    for (int i = 0; i < SB_GROUP_VALUES; i++)
        sums->whole[0][i] += (uint64_t)once[i] << 8 * plane;
    if (!job->sum.moments)
        return;
    const uint32_t row = pixels[first] / store->detector[1], end = pixels[first] % store->detector[1] + length;
    for (int i = 0; i < SB_GROUP_VALUES; i++) {
        sums->whole[1][i] += (uint64_t)(uint32_t)once[i] * row << 8 * plane;
        sums->whole[2][i] += ((uint64_t)(uint32_t)once[i] * end - twice[i]) << 8 * plane;
    }
}

static void add_pixel(const pixel_job *job, size_t block, size_t k, block_sums *sums)
{
    const sb_store *store = job->store;
    const uint32_t pixel = job->sum.pixels[k];
    if (is_plain_float32(store)) {
        const uint32_t *pixels = job->sum.pixels;
        const size_t last = job->sum.count - 1;
        sb_prefetch_group(store, store->slots[pixels[SB_MIN(k + 2 * FLOATS_AHEAD, last)]], block, true);
        SB_AT_LEVEL(sb_add_float32)
        (store, pixel, pixels[SB_MIN(k + FLOATS_AHEAD, last)], block, job->sum.moments, sums->real);
        return;
    }
    const uint32_t weights[3] = {1, pixel / store->detector[1], pixel % store->detector[1]};
    if (!store->spans && k + 1 < job->sum.count)
        sb_prefetch_group(store, store->slots[job->sum.pixels[k + 1]], block, false);
    _Alignas(64) sb_word words[SB_GROUP_VALUES];
    SB_AT_LEVEL(sb_decode_words)(store, pixel, block, SB_ALL_LINES, words);
    for (int image = 0; image < (job->sum.moments ? 3 : 1); image++) {
        if (is_real(store))
            for (int i = 0; i < SB_GROUP_VALUES; i++)
                sums->real[image][i] += words[i].real * weights[image];
        else
            for (int i = 0; i < SB_GROUP_VALUES; i++)
                sums->whole[image][i] += words[i].whole * weights[image];
    }
}

static sb_status sum_block(void *argument, size_t block, int worker, sb_error *err)
{
    const pixel_job *job = argument;
    const sb_store *store = job->store;
    const int images = job->sum.moments ? 3 : 1;
    block_sums sums;
    memset(&sums, 0, images * sizeof sums.whole[0]);
    for (size_t k = 0, length = 1; k < job->sum.count; k += length) {
        if (!sums_by_plane(store)) {
            add_pixel(job, block, k, &sums);
            continue;
        }
        length = run_length(job, k);
        for (int plane = 0; plane < store->planes; plane++)
            add_run(job, block, plane, k, length, &sums);
    }
    const size_t positions = sb_area(store->scan), first = block * SB_GROUP_VALUES;
    const size_t count = SB_MIN(SB_GROUP_VALUES, positions - first);
    for (int image = 0; image < images; image++)
        sb_add_words(sums.whole[image], count, is_real(store), job->sum.subtract,
                     job->images + image * positions + first);
    return SB_OK;
}

static sb_status sum_pixels(sb_device *device, const sb_store *store, sb_pixel_sum sum, sb_buffer *sums, sb_error *err)
{
    return sb_parallel(device->host, store->blocks, sum_block,
                       &(pixel_job){.store = store, .sum = sum, .images = sums->handle}, err);
}

/* A block that has any sign. Its masks let bytes be summed with no multiplication: a flipped byte is 255 less it. */
typedef struct {
    _Alignas(64) union {
        double signs[SB_GROUP_VALUES];      /* for reals only */
        float short_signs[SB_GROUP_VALUES]; /* or for plain float32 */
    };
    uint8_t flip[SB_GROUP_VALUES], take[SB_GROUP_VALUES];
    size_t block, flipped;
    unsigned lines;    /* a bit for each 64 places that have any sign */
    sb_few_places few; /* only the count is valid if there are more */
} signed_block;

typedef struct {
    const sb_store *store;
    const uint32_t *pixels;
    size_t count;
    sb_word *sums;
    signed_block *blocks;
    size_t active;
} position_job;

SB_FN uint64_t weigh_values(const uint8_t *values, const signed_block *by)
{
    sb_b8 sums = {0};
    SB_UNROLL
    for (int i = 0; i < SB_GROUP_VALUES; i += SB_BYTES)
        sums += sb_b_sums((sb_b_load(values + i) ^ sb_b_load(by->flip + i)) & sb_b_load(by->take + i));
    return sb_b8_total(sums) - 255 * by->flipped;
}

/* Adds one plane of consecutive slots of one strip. Each group is summed only after the next is decoded, since patched
 * lines cannot be read back at once. The next block's strip is laid out much like this one, which tells what to fetch.
 */
static void weigh_strip(const uint8_t *strip, const uint8_t *next, size_t slot, size_t count, int plane,
                        const signed_block *by, uint8_t values[2][SB_GROUP_VALUES], sb_word *sums)
{
    const bool few = by->few.count <= SB_FEW_PLACES;
    size_t fetched = 0;
    for (size_t k = 0; k <= count; k++) {
        if (k < count) {
            const uint8_t *group = sb_group_in(strip, slot + k);
            for (; fetched < (size_t)(group - strip) + 256; fetched += 128) {
                __builtin_prefetch((const void *)((uintptr_t)next + fetched));
                __builtin_prefetch((const void *)((uintptr_t)next + fetched + 64));
            }
            if (few)
                sums[k].whole += (uint64_t)SB_AT_LEVEL(sb_sum_few)(group, &by->few) << 8 * plane;
            else
                SB_AT_LEVEL(sb_decode_group)(group, values[k % 2]);
        }
        if (k > 0 && !few)
            sums[k - 1].whole += weigh_values(values[(k - 1) % 2], by) << 8 * plane;
    }
}

static void weigh_words(const sb_store *store, uint32_t pixel, const signed_block *by, sb_word *sum)
{
    _Alignas(64) sb_word words[SB_GROUP_VALUES];
    SB_AT_LEVEL(sb_decode_words)(store, pixel, by->block, is_real(store) ? by->lines : SB_ALL_LINES, words);
    if (is_real(store)) {
        sum->real += sb_fold_reals(words, by->signs, by->lines);
        return;
    }
    uint64_t whole = 0;
    for (int i = 0; i < SB_GROUP_VALUES; i++)
        whole += (words[i].whole ^ (uint64_t)(int8_t)by->flip[i]) & (uint64_t)(int8_t)by->take[i];
    sum->whole += whole + by->flipped;
}

static sb_status weigh_pixels(void *argument, size_t task, int worker, sb_error *err)
{
    const position_job *job = argument;
    const sb_store *store = job->store;
    const size_t first = task * SB_STRIP_GROUPS, count = SB_MIN(SB_STRIP_GROUPS, job->count - first);
    const uint32_t *pixels = job->pixels + first;
    const signed_block *const end = job->blocks + job->active;
    sb_word sums[SB_STRIP_GROUPS] = {{0}};
    _Alignas(64) uint8_t values[2][SB_GROUP_VALUES] = {{0}};
    for (const signed_block *by = job->blocks; by < end && !sums_by_plane(store); by++) {
        for (size_t k = 0; k < count; k++) {
            if (is_plain_float32(store)) {
                const uint32_t ahead = pixels[SB_MIN(k + FLOATS_AHEAD, count - 1)];
                sums[k].real +=
                    SB_AT_LEVEL(sb_weigh_float32)(store, pixels[k], ahead, by->block, by->lines, by->short_signs);
                continue;
            }
            if (k + 1 < count && !store->spans)
                sb_prefetch_group(store, store->slots[pixels[k + 1]], by->block, false);
            weigh_words(store, pixels[k], by, &sums[k]);
        }
    }
    for (size_t k = 0, run; k < count && sums_by_plane(store); k += run) {
        const size_t slot = store->slots[pixels[k]];
        for (run = 1; k + run < count && (slot + run) % SB_STRIP_GROUPS && store->slots[pixels[k + run]] == slot + run;)
            run++;
        for (const signed_block *by = job->blocks; by < end; by++) {
            const uint8_t **strips = sb_strips_at(store, slot, by->block);
            const uint8_t **next = sb_strips_at(store, slot, by[by + 1 < end].block);
            for (int plane = 0; plane < store->planes; plane++)
                if (strips[plane])
                    weigh_strip(strips[plane], next[plane] ? next[plane] : strips[plane], slot, run, plane, by, values,
                                sums + k);
        }
    }
    memcpy(job->sums + first, sums, count * sizeof *sums);
    return SB_OK;
}

static void sign_block(const sb_store *store, size_t block, const int8_t *signs, signed_block *made)
{
    made->block = block;
    made->flipped = made->lines = 0;
    sb_few_places *few = memset(&made->few, 0, sizeof made->few);
    if (is_plain_float32(store))
        for (int i = 0; i < SB_GROUP_VALUES; i++)
            made->short_signs[i] = signs[i];
    else if (is_real(store))
        for (int i = 0; i < SB_GROUP_VALUES; i++)
            made->signs[i] = signs[i];
    for (int i = 0; i < SB_GROUP_VALUES; i += SB_BYTES) {
        const sb_b x = sb_b_load(signs + i);
        sb_b_put(made->flip + i, (sb_b)(x == 255));
        sb_b_put(made->take + i, (sb_b)(x != 0));
        made->flipped += sb_bit_count(sb_b_above(x, 1));
        made->lines |= (unsigned)sb_b_any(x) << i / SB_LINE_BYTES;
        for (uint64_t bits = sb_b_above(x, 0); bits; bits &= bits - 1, few->count++)
            if (few->count < SB_FEW_PLACES) {
                few->places[few->count] = i + __builtin_ctzll(bits);
                few->signs[few->count] = made->flip[few->places[few->count]] ? -1 : 1;
            }
    }
}

static sb_status sum_positions(sb_device *device, const sb_store *store, const int8_t *signs, const uint32_t *pixels,
                               size_t count, sb_word *sums, sb_error *err)
{
    position_job job = {.store = store, .pixels = pixels, .count = count, .sums = sums};
    if (!(job.blocks = sb_cpu_scratch(device, store->blocks * sizeof *job.blocks, err)))
        return SB_NO_MEMORY;
    static const int8_t none[SB_GROUP_VALUES];
    for (size_t block = 0; block < store->blocks; block++) {
        const size_t first = block * SB_GROUP_VALUES, length = SB_MIN(SB_GROUP_VALUES, sb_area(store->scan) - first);
        if (memcmp(signs + first, none, length) != 0) {
            int8_t padded[SB_GROUP_VALUES] = {0};
            sign_block(store, block, memcpy(padded, signs + first, length), &job.blocks[job.active++]);
        }
    }
    return sb_parallel(device->host, sb_div_up(count, SB_STRIP_GROUPS), weigh_pixels, &job, err);
}

static sb_status shift(sb_device *device, const sb_store *source, const sb_shift *how, sb_store **view, sb_error *err)
{
    SB_NEW(*view, device->host, 1, "the shifted counts", err);
    **view = *source;
    (*view)->loader = NULL;
    (*view)->memory = (sb_scope){.host = device->host};
    const sb_status status = SB_AT_LEVEL(sb_plan_shift)(*view, how, err);
    if (status != SB_OK) {
        SB_AT_LEVEL(sb_release_store)(device, *view);
        *view = NULL;
    }
    return status;
}

const sb_count_steps SB_AT_LEVEL(sb_cpu_count_steps) = {
    .begin = SB_AT_LEVEL(sb_begin_store),
    .append = SB_AT_LEVEL(sb_append_frames),
    .shift = shift,
    .sum_pixels = sum_pixels,
    .sum_positions = sum_positions,
    .patterns = SB_AT_LEVEL(sb_decode_patterns),
    .release = SB_AT_LEVEL(sb_release_store),
};
