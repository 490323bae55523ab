/* Chunks of every packing, element size and block size, whole and damaged, on the host and on every device. */
#include <lz4.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "base/random.h"
#include "counts/counts.h"
#include "support/devices.h"
#include "support/fake_scan.h"

/* Runs of zeros, of noise and of short repeats, so that every sort of LZ4 sequence occurs. */
static void fill(uint8_t *bytes, size_t count, uint64_t *seed)
{
    for (size_t at = 0; at < count;) {
        const size_t length = 1 + sb_random(seed) % (sb_random(seed) % 8 ? 30 : 1500), period = sb_random(seed) % 40;
        const unsigned bits = (unsigned[]){0, 1, 7, 255}[sb_random(seed) % 4];
        for (size_t i = 0; i < length && at < count; i++, at++)
            bytes[at] = period && period <= i ? bytes[at - period] : sb_random(seed) & bits;
    }
}

static void chunks_unpack_and_cut_ones_do_not(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        const sb_packing packing = round % 4 ? SB_PACKING_BITSHUFFLE_LZ4 : SB_PACKING_LZ4;
        const size_t element_bytes = (size_t[]){1, 2, 4, 8, 3}[round % 5], count = 1 + sb_random(&seed) % 3000;
        const size_t bytes = count * element_bytes, block_values = 8 * (2 + sb_random(&seed) % 200);
        uint8_t *values = malloc(bytes), *out = malloc(bytes), *chunk = malloc(2 * bytes + 64);
        fill(values, bytes, &seed);
        const size_t size = pack_chunk(packing, values, count, element_bytes, block_values, chunk);
        assert_true(sb_unpack_chunk(packing, chunk, size, element_bytes, out, bytes));
        assert_memory_equal(out, values, bytes);
        assert_false(sb_unpack_chunk(packing, chunk, sb_random(&seed) % size, element_bytes, out, bytes));
        assert_false(sb_unpack_chunk(packing, chunk, size, element_bytes, out, bytes - element_bytes));
        free(values);
        free(out);
        free(chunk);
    }
}

enum { PIXELS = 51 * 53 };
static uint8_t chunk[4 * PIXELS + 64];
static size_t chunk_bytes;

static sb_status read_chunk(sb_frames *source, size_t first, size_t frames, uint8_t *bytes, size_t *starts,
                            uint32_t *sizes, sb_error *err)
{
    memcpy(bytes, chunk, *sizes = chunk_bytes);
    *starts = 0;
    return SB_OK;
}

/* Bit planes with the runs of fill(), packed as one block and a tail. */
static void make_chunk(uint64_t *seed)
{
    enum { BLOCK_BYTES = PIXELS / 8 * 16, TAIL_BYTES = 2 * PIXELS - BLOCK_BYTES };
    uint8_t planes[BLOCK_BYTES];
    fill(planes, BLOCK_BYTES, seed);
    const int size =
        LZ4_compress_default((char *)planes, (char *)chunk + 16, BLOCK_BYTES, LZ4_compressBound(BLOCK_BYTES));
    const uint8_t header[16] = {
        [6] = 2 * PIXELS / 256, 2 * PIXELS % 256, [10] = 8192 / 256, [14] = size / 256, size % 256};
    memcpy(chunk, header, sizeof header);
    fill(chunk + 16 + size, TAIL_BYTES, seed);
    chunk_bytes = 16 + size + TAIL_BYTES;
}

/* Whole chunks must load. A damaged one must be refused, or read as liblz4 reads it; that alone lets a match of offset
 * 0 pass. */
static void check_against_liblz4(sb_device *device)
{
    uint64_t seed = 2;
    int refused = 0;
    fake_scan *scan = fake_scan_create((int[]){1, 1}, (int[]){51, 53}, SB_UINT16, SB_PACKING_BITSHUFFLE_LZ4);
    scan->frames.read_packed = read_chunk;
    for (int round = 0; round < 150; round++) {
        sb_error err;
        sb_counts *counts = NULL;
        uint16_t wanted[PIXELS];
        make_chunk(&seed);
        for (int flips = round % 3 * 4; flips; flips--)
            chunk[12 + sb_random(&seed) % (chunk_bytes - 12)] = sb_random(&seed);
        const bool valid = sb_unpack_chunk(SB_PACKING_BITSHUFFLE_LZ4, chunk, chunk_bytes, 2, wanted, sizeof wanted);
        const sb_status status =
            sb_counts_load(device, &scan->reader, &(sb_load_plan){.repair = SB_BAD_PIXELS_NONE}, &counts, &err);
        assert_true(round % 3 || (valid && status == SB_OK));
        assert_int_equal(status, valid && status == SB_OK ? SB_OK : SB_BAD_INPUT);
        refused += status != SB_OK;
        for (size_t i = 0; status == SB_OK && i < PIXELS; i++)
            assert_true(sb_counts_totals(counts)->mean_pattern[i] == wanted[i]);
        sb_counts_release(counts);
    }
    assert_in_range(refused, 30, 99);
    scan->reader.close(&scan->reader);
}

static void devices_read_what_liblz4_reads(void **state)
{
    on_every_device(check_against_liblz4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_unpack_and_cut_ones_do_not),
        cmocka_unit_test(devices_read_what_liblz4_reads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
