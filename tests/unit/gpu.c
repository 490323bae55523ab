/* The layer under the GPU's steps: memory, uploads, launches, transforms and the cache of programs. */
#include <complex.h>
#include <glob.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/random.h"
#include "support/devices.h"

enum { MIB = 1 << 20 };

static uint32_t fold_on_device(sb_device *device, const sb_buffer *words)
{
    sb_error err;
    sb_buffer parts;
    uint32_t folded[SB_GPU_THREADS], all = 0;
    assert_ok(sb_gpu_scratch(device, 0, sizeof folded, &parts, &err));
    assert_ok(SB_LAUNCH(device, "stream.read_all", sb_grid_of(SB_GPU_THREADS), &err, SB_ARG_BUFFER(words),
                        SB_ARG_LONG(words->bytes / 16), SB_ARG_BUFFER(&parts)));
    assert_ok(device->memory->download(device, &parts, 0, folded, sizeof folded, &err));
    for (size_t i = 0; i < SB_COUNT(folded); i++)
        all ^= folded[i];
    return all;
}

static void check_transfers(sb_device *device)
{
    enum { WORDS = 1200 };
    sb_error err;
    sb_staging_buffer transfer;
    uint64_t seed = 1;
    assert_ok(sb_staging_create(device, WORDS * sizeof(uint32_t), "a staging buffer", &transfer, &err));
    assert_int_equal(fold_on_device(device, &transfer.on_device), 0);
    for (int round = 0; round < 3; round++) {
        uint32_t *words = transfer.pinned.host, expected = 0;
        for (int i = 0; i < WORDS; i++)
            expected ^= words[i] = (uint32_t)sb_random(&seed);
        assert_ok(sb_staging_send(device, &transfer, transfer.on_device.bytes, &err));
        assert_ok(sb_staging_join(device, &err));
        assert_int_equal(fold_on_device(device, &transfer.on_device), expected);
    }
    sb_staging_release(device, &transfer);
}

static void kernels_read_what_a_transfer_sent(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_transfers);
}

/* Many times what the bounce buffer holds, in lengths on both sides of its size, from an array reused at once. */
static void check_copies(sb_device *device)
{
    enum { WORDS = 3 << 20 };
    static uint32_t words[WORDS];
    sb_error err;
    sb_buffer buffer;
    uint64_t seed = 3;
    assert_ok(device->memory->allocate(device, sizeof words, "the words", &buffer, &err));
    for (size_t first = 0, count; first < WORDS; first += count) {
        count = 1 + sb_random(&seed) % ((size_t)1 << (sb_random(&seed) % 20));
        count = SB_MIN(count, WORDS - first);
        for (size_t i = 0; i < count; i++)
            words[i] = (uint32_t)(first + i);
        assert_ok(device->memory->upload(device, &buffer, 4 * first, words, 4 * count, &err));
    }
    assert_ok(device->memory->download(device, &buffer, 4, words + 1, sizeof words - 4, &err));
    for (size_t i = 1; i < WORDS; i++)
        if (words[i] != i)
            fail_msg("word %zu is %u", i, words[i]);
    device->memory->release(device, &buffer);
}

static void copies_of_any_length_arrive_in_order(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)64 * MIB}, check_copies);
}

static void check_spares(sb_device *device)
{
    sb_error err;
    sb_buffer small, large[4];
    const sb_memory_steps *memory = device->memory;
    const size_t room_bytes = memory->room_bytes(device);
    uint32_t word = 7;
    assert_ok(memory->allocate(device, 40000, "a small one", &small, &err));
    assert_ok(memory->upload(device, &small, 39996, &word, sizeof word, &err));
    const void *handle = small.handle;
    memory->release(device, &small);
    assert_int_equal(memory->room_bytes(device), room_bytes);
    assert_ok(memory->allocate(device, 40000, "another", &small, &err));
    assert_ok(memory->download(device, &small, 39996, &word, sizeof word, &err));
    assert_true(small.handle == handle && word == 0);
    memory->release(device, &small);
    for (size_t i = 0; i < SB_COUNT(large); i++) /* all that such a card may hold */
        assert_ok(memory->allocate(device, 7 * MIB / 4, "a slab", &large[i], &err));
    for (size_t i = 0; i < SB_COUNT(large); i++)
        memory->release(device, &large[i]);
}

static void a_released_buffer_comes_back_zeroed_and_costs_no_room(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)8 * MIB}, check_spares);
}

static void check_small_card(sb_device *device)
{
    sb_error err;
    sb_buffer buffers[5];
    const sb_memory_steps *memory = device->memory;
    assert_int_equal(memory->largest_bytes(device), 2 * MIB);
    assert_int_equal(memory->allocate(device, 2 * MIB + 1, "too much", &buffers[0], &err), SB_NO_MEMORY);
    assert_null(buffers[0].handle);
    size_t count = 0;
    for (; memory->room_bytes(device) > 0; count++)
        assert_ok(memory->allocate(device, memory->largest_bytes(device), "a slab", &buffers[count], &err));
    assert_int_equal(count, 4);
    assert_int_equal(memory->allocate(device, MIB, "one more", &buffers[count], &err), SB_NO_MEMORY);
    assert_ok(sb_gpu_scratch(device, 0, sb_gpu_piece_bytes(device), &buffers[count], &err));
    while (count--)
        memory->release(device, &buffers[count]);
    assert_in_range(sb_gpu_take_usage(device).peak_bytes, 6 * MIB, 7 * MIB);
    assert_int_equal(sb_gpu_take_usage(device).peak_bytes, sb_gpu_piece_bytes(device));
}

static void a_full_card_refuses_and_keeps_its_work_space(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)8 * MIB}, check_small_card);
}

static void check_transform(sb_device *device, int rows, int columns, size_t count)
{
    sb_error err;
    sb_buffer buffer;
    uint64_t seed = 2;
    const size_t area = (size_t)rows * (size_t)columns, bytes = count * area * sizeof(float complex);
    float complex *in = test_malloc(bytes), *out = test_malloc(bytes);
    for (size_t i = 0; i < count * area; i++)
        in[i] = (float)(sb_random_unit(&seed) - 0.5) + I * (float)(sb_random_unit(&seed) - 0.5);
    assert_ok(sb_gpu_scratch_from(device, 0, in, bytes, &buffer, &err));
    assert_ok(sb_gpu_fft2(device, &buffer, (int[]){rows, columns}, count, &err));
    assert_ok(device->memory->download(device, &buffer, 0, out, bytes, &err));
    for (int probe = 0; probe < 40; probe++) {
        const size_t at = sb_random(&seed) % (count * area), row = at % area / columns, column = at % columns;
        double complex exact = 0;
        for (size_t y = 0; y < (size_t)rows; y++)
            for (size_t x = 0; x < (size_t)columns; x++)
                exact += in[at - at % area + y * columns + x] *
                         cexp(-2 * SB_PI * I * ((double)(y * row) / rows + (double)(x * column) / columns));
        assert_true(cabs(out[at] - exact) < 2e-6 * sqrt((double)area)); /* a few roundings of a typical value */
    }
    test_free(in);
    test_free(out);
}

static void check_transforms(sb_device *device)
{
    static const int SIZES[][2] = {{1, 1}, {1, 12}, {12, 1}, {6, 17}};
    for (size_t i = 0; i < SB_COUNT(SIZES); i++)
        check_transform(device, SIZES[i][0], SIZES[i][1], 3);
}

static void transforms_match_the_definition(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_transforms);
}

static void check_gemm(sb_device *device)
{
    enum { M = 3, N = 5, SLICES = 2, DEPTH = 16, PITCH = SLICES * DEPTH };
    static const uint16_t HALVES[] = {0, 0x3c00, 0x4000, 0x4200}; /* 0, 1, 2 and 3 */
    uint16_t halves[M + N][PITCH];
    float values[M + N][PITCH], got[SLICES][M][N], wanted[SLICES][M][N] = {{{0}}};
    uint64_t seed = 4;
    sb_error err;
    for (int i = 0; i < (M + N) * PITCH; i++) {
        const size_t value = sb_random(&seed) % SB_COUNT(HALVES);
        halves[i / PITCH][i % PITCH] = HALVES[value];
        values[i / PITCH][i % PITCH] = (float)value;
    }
    for (int i = 0; i < M * N; i++)
        for (int k = 0; k < PITCH; k++)
            wanted[k / DEPTH][i / N][i % N] += values[i / N][k] * values[M + i % N][k];
    sb_gemm gemm = {.a_rows = M, .b_rows = N, .slices = SLICES, .depth = DEPTH};
    assert_true(sb_gpu_has_blas(device));
    assert_ok(sb_gpu_scratch_from(device, 0, halves[0], M * sizeof *halves, &gemm.a, &err));
    assert_ok(sb_gpu_scratch_from(device, 1, halves[M], N * sizeof *halves, &gemm.b, &err));
    assert_ok(
        sb_gpu_scratch_from(device, 2, wanted, sizeof wanted, &gemm.sums, &err)); /* to be replaced, not added to */
    assert_ok(sb_gpu_gemm(device, &gemm, &err));
    assert_ok(device->memory->download(device, &gemm.sums, 0, got, sizeof got, &err));
    assert_memory_equal(got, wanted, sizeof got);
}

static void cublas_multiplies_slices_of_rows(void **state)
{
    on_gpu((sb_gpu_request){.kind = SB_DEVICE_CUDA}, check_gemm);
}

static bool stop_compiling(void *calls, const char *stage, double fraction)
{
    const bool compiling = strcmp(stage, SB_STAGE_COMPILING) == 0;
    *(int *)calls += compiling;
    return !compiling;
}

static void check_cancelled_compiling(sb_device *device)
{
    sb_error err;
    sb_buffer buffer = {0};
    int calls = 0;
    device->host->progress = stop_compiling;
    device->host->user = &calls;
    device->host->stage = "loading";
    assert_int_equal(device->memory->allocate(device, 64, "a buffer", &buffer, &err), SB_CANCELLED);
    assert_int_equal(sb_gpu_fft2(device, &buffer, (int[]){1, 12}, 3, &err), SB_CANCELLED);
    assert_int_equal(calls, 2);
    assert_string_equal(device->host->stage, "loading");
}

static void compiling_is_reported_and_can_be_cancelled(void **state)
{
    const sb_gpu_request request = {.kind = SB_DEVICE_OPENCL, .cache_folder = ""};
    on_gpu(request, check_cancelled_compiling);
}

/* A file that is written again gets a new inode, since it replaces the old one by renaming. */
static void programs_are_cached_and_damaged_ones_rebuilt(void **state)
{
    on_gpu((sb_gpu_request){.kind = SB_DEVICE_OPENCL}, check_transfers); /* skips before there is a folder to remove */
    char folder[] = "/tmp/sideband-cache-XXXXXX", pattern[64];
    assert_non_null(mkdtemp(folder));
    snprintf(pattern, sizeof pattern, "%s/*", folder);
    const sb_gpu_request request = {.kind = SB_DEVICE_OPENCL, .cache_folder = folder};
    on_gpu(request, check_transfers);
    glob_t files;
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    assert_int_equal(files.gl_pathc, 1);
    struct stat first, second, mended;
    assert_int_equal(stat(files.gl_pathv[0], &first), 0);
    on_gpu(request, check_transfers);
    assert_int_equal(stat(files.gl_pathv[0], &second), 0);
    assert_int_equal(second.st_ino, first.st_ino);

    assert_int_equal(truncate(files.gl_pathv[0], 100), 0);
    assert_int_equal(truncate(files.gl_pathv[0], first.st_size), 0);
    on_gpu(request, check_transfers);
    assert_int_equal(stat(files.gl_pathv[0], &mended), 0);
    assert_int_not_equal(mended.st_ino, first.st_ino);
    unlink(files.gl_pathv[0]);
    globfree(&files);
    assert_int_equal(rmdir(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kernels_read_what_a_transfer_sent),
        cmocka_unit_test(copies_of_any_length_arrive_in_order),
        cmocka_unit_test(a_released_buffer_comes_back_zeroed_and_costs_no_room),
        cmocka_unit_test(a_full_card_refuses_and_keeps_its_work_space),
        cmocka_unit_test(transforms_match_the_definition),
        cmocka_unit_test(cublas_multiplies_slices_of_rows),
        cmocka_unit_test(compiling_is_reported_and_can_be_cancelled),
        cmocka_unit_test(programs_are_cached_and_damaged_ones_rebuilt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
