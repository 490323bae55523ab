/* What only a GPU's store has: its own LZ4 decoder, doubles made of integers, and slabs on a small card. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "device/gpu/store.h"
#include "support/devices.h"
#include "support/fake_scan.h"

enum { MOST_PIXELS = 256 };

/* Frames as they are stored, each in its own source.packed_frame_bytes. */
typedef struct {
    sb_frames source;
    uint8_t *frames;
    uint32_t *sizes;
    uint32_t pixels[MOST_PIXELS];
} stored_scan;

static sb_status read_values(sb_frames *source, size_t first, size_t count, void *out, sb_error *err)
{
    memcpy(out, ((stored_scan *)source)->frames + first * sb_frame_bytes(source), count * sb_frame_bytes(source));
    return SB_OK;
}

static sb_status read_chunks(sb_frames *source, size_t first, size_t count, uint8_t *bytes, size_t *starts,
                             uint32_t *sizes, sb_error *err)
{
    const stored_scan *scan = (const stored_scan *)source;
    memcpy(bytes, scan->frames + first * source->packed_frame_bytes, count * source->packed_frame_bytes);
    for (size_t i = 0; i < count; i++) {
        starts[i] = i * source->packed_frame_bytes;
        sizes[i] = scan->sizes[first + i];
    }
    return SB_OK;
}

static sb_status damaged(sb_frames *source, size_t frame, sb_error *err)
{
    return sb_fail(err, SB_BAD_INPUT, "frame %zu", frame);
}

static stored_scan store_frames(const void *values, int positions, int pixels, sb_type type, sb_packing packing,
                                size_t block_values)
{
    const size_t bytes = (size_t)pixels * sb_type_bytes(type), room = packing ? 2 * bytes + 64 : bytes;
    stored_scan scan = {.source = {.count = (size_t)positions,
                                   .size = {1, pixels},
                                   .type = type,
                                   .read = read_values,
                                   .packing = packing,
                                   .packed_frame_bytes = room,
                                   .read_packed = read_chunks,
                                   .damaged = damaged},
                        .frames = calloc((size_t)positions, room),
                        .sizes = calloc((size_t)positions, sizeof(uint32_t))};
    for (size_t i = 0; i < (size_t)positions; i++) {
        const uint8_t *frame = (const uint8_t *)values + i * bytes;
        if (packing)
            scan.sizes[i] =
                pack_chunk(packing, frame, pixels, sb_type_bytes(type), block_values, scan.frames + i * room);
        else
            memcpy(scan.frames + i * room, frame, bytes);
    }
    for (int i = 0; i < pixels; i++)
        scan.pixels[i] = i;
    return scan;
}

static void free_frames(stored_scan *scan)
{
    free(scan->frames);
    free(scan->sizes);
}

static sb_status load(sb_device *device, stored_scan *scan, sb_store **store, sb_error *err)
{
    sb_load_job job = {.frames = &scan->source,
                       .scan = {1, (int)scan->source.count},
                       .kept = scan->pixels,
                       .kept_count = sb_area(scan->source.size),
                       .repair = SB_BAD_PIXELS_NONE,
                       .room_bytes = device->memory->room_bytes(device),
                       .stage = ""};
    return sb_store_load(device, &job, store, err);
}

/* Returns whether the last of three frames was accepted, with one byte of its chunk changed. The others are zero, so
 * the totals are its values. */
static bool expect_as_on_host(sb_device *device, stored_scan *scan, size_t at, uint8_t value)
{
    sb_error err;
    sb_store *store = NULL;
    uint16_t wanted[MOST_PIXELS];
    sb_word got[MOST_PIXELS] = {{0}}, frame_sums[3] = {{0}};
    uint64_t markers[MOST_PIXELS] = {0};
    sb_load_job job = {.frames = &scan->source,
                       .scan = {1, (int)scan->source.count},
                       .repair = SB_BAD_PIXELS_NONE,
                       .stage = "",
                       .pattern_sums = got,
                       .frame_sums = frame_sums,
                       .markers = markers};
    const size_t pixels = sb_area(scan->source.size);
    uint8_t *chunk = scan->frames + 2 * scan->source.packed_frame_bytes;
    const uint8_t before = chunk[at];
    chunk[at] = value;
    const sb_status status = sb_store_load(device, &job, &store, &err);
    const bool valid = sb_unpack_chunk(scan->source.packing, chunk, scan->sizes[2], 2, wanted, 2 * pixels);
    chunk[at] = before;
    if (status != SB_OK) {
        assert_string_equal(err.message, "frame 2");
        assert_true(!valid || (!value && (!chunk[at - 1] || !chunk[at + 1]))); /* liblz4 lets a distance of 0 pass */
        return false;
    }
    assert_true(valid);
    for (size_t i = 0; i < pixels; i++)
        assert_int_equal(got[i].whole, wanted[i]);
    device->counts->release(device, store);
    return true;
}

static void check_damage(sb_device *device)
{
    enum { PIXELS = 203 };
    uint64_t seed = 1;
    uint16_t values[3][PIXELS] = {{0}};
    for (size_t i = 0; i < PIXELS; i++)
        values[2][i] = i < 90 ? i % 3 : sb_random(&seed) % 7;
    for (sb_packing packing = SB_PACKING_BITSHUFFLE_LZ4; packing <= SB_PACKING_LZ4; packing++) {
        stored_scan scan = store_frames(values, 3, PIXELS, SB_UINT16, packing, 160);
        int accepted = 0, tried = 0;
        assert_true(expect_as_on_host(device, &scan, 0, 0));
        for (size_t at = 7; at < scan.sizes[2]; at += 1 + sb_random(&seed) % 4, tried++)
            accepted += expect_as_on_host(device, &scan, at, (uint8_t[]){0, 0xff, sb_random(&seed)}[tried % 3]);
        assert_in_range(accepted, 5, tried - 5);
        free_frames(&scan);
    }
}

static void damaged_chunks_are_judged_as_liblz4_judges_them(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_damage);
}

static void download_pixel_sums(sb_device *device, const sb_store *store, sb_pixel_sum sum, size_t words, sb_word *got)
{
    sb_error err;
    sb_buffer sums;
    assert_ok(device->memory->allocate(device, words * sizeof *got, "the sums", &sums, &err));
    assert_ok(device->counts->sum_pixels(device, store, sum, &sums, &err));
    assert_ok(device->memory->download(device, &sums, 0, got, sums.bytes, &err));
    device->memory->release(device, &sums);
}

static void check_doubles(sb_device *device)
{
    enum { POSITIONS = 500, PIXELS = 8 };
    static double values[POSITIONS][PIXELS];
    static sb_word got[3][POSITIONS];
    const double special[][2] = {{INFINITY, 1}, {INFINITY, -INFINITY},  {2, NAN},      {1.5, -1.5},      {0, 0},
                                 {1, 0x1p-53},  {1 + 0x1p-52, 0x1p-53}, {1, -0x1p-54}, {1.7e308, 2e307}, {0, -3}};
    uint64_t seed = 2;
    for (size_t i = 0; i < POSITIONS; i++)
        for (int j = 0; j < 2; j++)
            values[i][7 * j] = i < SB_COUNT(special) ? special[i][j]
                                                     : ldexp(sb_random_unit(&seed) - 0.5, (int)(sb_random(&seed) % 70));
    sb_error err;
    sb_store *store = NULL;
    stored_scan scan = store_frames(values, POSITIONS, PIXELS, SB_FLOAT64, SB_PACKING_NONE, 0);
    assert_ok(load(device, &scan, &store, &err));
    download_pixel_sums(device, store, (sb_pixel_sum){(uint32_t[]){0, 7}, 2, .moments = true}, 3 * (size_t)POSITIONS,
                        got[0]);
    for (size_t i = 0; i < POSITIONS; i++) {
        const double wanted = values[i][0] + values[i][7];
        assert_true(isnan(wanted) ? isnan(got[0][i].real) : got[0][i].real == wanted);
        assert_true(!isfinite(wanted) || got[2][i].real == 7 * values[i][7]);
    }
    device->counts->release(device, store);
    free_frames(&scan);
}

static void sums_round_as_ieee_doubles_do(void **state)
{
    on_every_gpu((sb_gpu_request){0}, check_doubles);
}

enum { RISING_POSITIONS = 5 * SB_RUN + 77, RISING_PIXELS = 24 };

/* The sum of all planes' spectra at one frequency is that of the frames' sums. */
static void expect_spectra(sb_device *device, const sb_store *store, const stored_scan *scan, const sb_word *frame_sums)
{
    enum { FIRST = 1000, LENGTH = 3200, FREQUENCY = 5 };
    sb_error err;
    double total = 0, wanted[3] = {0};
    float got[2];
    sb_spectra spectra = {.scan = {1, LENGTH}, .count = 1};
    const sb_plane_list all = {scan->pixels, (uint32_t[]){0, RISING_PIXELS}, 1};
    assert_ok(
        device->memory->allocate(device, device->image->plane_bytes(device, spectra.scan), "", &spectra.planes, &err));
    assert_ok(
        device->image->spectra(device, store, (sb_region){{0, FIRST}, {1, LENGTH}}, all, &spectra, 0, &total, &err));
    assert_ok(device->memory->download(device, &spectra.planes, FREQUENCY * sizeof got, got, sizeof got, &err));
    for (int i = 0; i < LENGTH; i++) {
        wanted[0] += (double)frame_sums[FIRST + i].whole * cos(2 * SB_PI * FREQUENCY * i / LENGTH);
        wanted[1] -= (double)frame_sums[FIRST + i].whole * sin(2 * SB_PI * FREQUENCY * i / LENGTH);
        wanted[2] += (double)frame_sums[FIRST + i].whole;
    }
    assert_true(hypot(got[0] - wanted[0], got[1] - wanted[1]) + fabs(total - wanted[2]) < 1e-6 * wanted[2]);
    device->memory->release(device, &spectra.planes);
}

/* The counts rise along the scan, so that every estimate of a slab or a staging buffer falls short. */
static void check_slabs(sb_device *device)
{
    static uint16_t values[RISING_POSITIONS][RISING_PIXELS];
    static sb_word got[RISING_POSITIONS];
    static int8_t signs[RISING_POSITIONS];
    uint64_t seed = 3, frame_sums[RISING_POSITIONS] = {0}, signed_sums[RISING_PIXELS] = {0};
    for (size_t i = 0; i < RISING_POSITIONS; i++) {
        signs[i] = (int8_t)(i < 1500 ? 0 : (int)(sb_random(&seed) % 3) - 1);
        for (size_t j = 0; j < RISING_PIXELS; j++) {
            frame_sums[i] += values[i][j] = (uint16_t)(sb_random(&seed) % (1U << i / SB_RUN * 3));
            signed_sums[j] += (uint64_t)(int64_t)(signs[i] * values[i][j]);
        }
    }
    sb_error err;
    sb_store *store = NULL;
    stored_scan scan = store_frames(values, RISING_POSITIONS, RISING_PIXELS, SB_UINT16, SB_PACKING_BITSHUFFLE_LZ4, 24);
    assert_ok(load(device, &scan, &store, &err));
    assert_true(store->slab_count > 2);
    assert_ok(device->counts->sum_positions(device, store, signs, scan.pixels, RISING_PIXELS, got, &err));
    assert_memory_equal(got, signed_sums, sizeof signed_sums);
    download_pixel_sums(device, store, (sb_pixel_sum){scan.pixels, .count = RISING_PIXELS}, RISING_POSITIONS, got);
    assert_memory_equal(got, frame_sums, sizeof frame_sums);
    expect_spectra(device, store, &scan, got);
    const uint32_t positions[] = {RISING_POSITIONS - 1, 7, 3000, 2047};
    float patterns[SB_COUNT(positions)][RISING_PIXELS];
    sb_buffer buffer;
    const sb_pattern_list list = {.positions = positions,
                                  .count = SB_COUNT(positions),
                                  .pixels = scan.pixels,
                                  .pixel_count = RISING_PIXELS,
                                  .stride = RISING_PIXELS};
    assert_ok(device->memory->allocate(device, sizeof patterns, "patterns", &buffer, &err));
    assert_ok(device->counts->patterns(device, store, &list, &buffer, &err));
    assert_ok(device->memory->download(device, &buffer, 0, patterns, sizeof patterns, &err));
    device->memory->release(device, &buffer);
    for (size_t i = 0; i < SB_COUNT(positions); i++)
        for (size_t j = 0; j < RISING_PIXELS; j++)
            assert_true(patterns[i][j] == values[positions[i]][j]);
    device->counts->release(device, store);
    free_frames(&scan);
}

static void a_small_card_keeps_the_counts_in_slabs(void **state)
{
    on_every_gpu((sb_gpu_request){.card_bytes = (size_t)1 << 20}, check_slabs);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_chunks_are_judged_as_liblz4_judges_them),
        cmocka_unit_test(sums_round_as_ieee_doubles_do),
        cmocka_unit_test(a_small_card_keeps_the_counts_in_slabs),
    };
    cmocka_set_test_filter(argc > 1 ? argv[1] : "*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
