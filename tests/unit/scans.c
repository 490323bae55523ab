/* What programs see of scan files: statuses, roles, and use from threads and forked children. */
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#include "base/input.h"
#include "base/random.h"
#include "detector/scan.h"
#include "write/arina.h"

enum { ROWS = 9, COLUMNS = 31, FRAMES = ROWS * COLUMNS, SIDE = 13, PIXELS = SIDE * SIDE };

static char folder[] = "/tmp/sideband-test-XXXXXX";
static uint16_t counts[FRAMES][PIXELS];

typedef struct {
    char text[96];
} path;

static path in_folder(const char *name)
{
    path p;
    snprintf(p.text, sizeof p.text, "%s/%s", folder, name);
    return p;
}

static sb_status copy_frames(void *user, size_t first, size_t count, int worker, void *out, sb_error *err)
{
    memcpy(out, counts[first], count * sizeof counts[0]);
    return SB_OK;
}

static sb_status write_scan(const char *name)
{
    sb_host host;
    sb_error err;
    sb_host_init(&host, 2, 0);
    const sb_scan_output output = {
        .info = {.scan = {ROWS, COLUMNS}, .detector = {SIDE, SIDE}, .type = SB_UINT16, .recorded = sb_optics_unknown()},
        .make = copy_frames,
        .batch_frames = 5,
        .stage = "writing",
        .overwrite = true};
    const sb_status status = sb_arina_write(&host, in_folder(name).text, &output, &err);
    sb_host_finish(&host);
    return status;
}

/* Fetches the chunks in runs of the given length, each into no more room than the reader asks for. */
static bool chunks_hold_counts(sb_frames *frames, size_t run)
{
    size_t starts[FRAMES];
    uint32_t sizes[FRAMES];
    uint16_t frame[PIXELS];
    sb_error err;
    uint8_t *bytes = malloc(run * frames->packed_frame_bytes);
    bool same = frames->packing == SB_PACKING_BITSHUFFLE_LZ4;
    for (size_t first = 0; same && first + run <= FRAMES; first += run) {
        same = frames->read_packed(frames, first, run, bytes, starts, sizes, &err) == SB_OK;
        for (size_t i = 0; same && i < run; i++)
            same = sb_unpack_chunk(frames->packing, bytes + starts[i], sizes[i], 2, frame, sizeof frame) &&
                   memcmp(frame, counts[first + i], sizeof frame) == 0;
    }
    free(bytes);
    return same;
}

static sb_status open_and_check(const char *name, size_t run)
{
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    sb_error err;
    sb_status status = sb_context_create(NULL, &context, &err);
    if (status == SB_OK)
        status = sb_scan_open(context, in_folder(name).text, NULL, &scan, &err);
    if (status == SB_OK && !(sb_scan_proven_whole(scan) && chunks_hold_counts(scan->reader->frames, run)))
        status = SB_BAD_INPUT;
    sb_scan_close(scan);
    sb_context_destroy(context);
    return status;
}

static void chunks_come_in_runs_of_any_length(void **state)
{
    assert_int_equal(write_scan("a_master.h5"), SB_OK);
    for (size_t run = 1; run <= FRAMES; run = 3 * run + 1)
        assert_int_equal(open_and_check("a_master.h5", run), SB_OK);
}

static void one_file_stands_for_a_set(void **state)
{
    assert_int_equal(write_scan("b_master.h5"), SB_OK);
    assert_int_equal(sb_file_role_of(in_folder("b_master.h5").text), SB_FILE_SCAN);
    assert_int_equal(sb_file_role_of(in_folder("b_data_000001.h5").text), SB_FILE_PART);
    assert_int_equal(sb_file_role_of(in_folder("b.h5").text), SB_FILE_PART);
    assert_int_equal(sb_file_role_of(in_folder("nothing").text), SB_FILE_OTHER);
    assert_int_equal(sb_file_role_of(folder), SB_FILE_OTHER);
}

/* As a folder watcher sees a set that is being copied, whichever file is the last. */
static void every_beginning_of_a_file_is_incomplete(void **state)
{
    static const char *const NAMES[] = {"c_master.h5", "c_data_000001.h5", "c.h5"};
    for (int i = 0; i < 3; i++) {
        sb_input whole;
        const path cut = in_folder(NAMES[i]);
        assert_int_equal(write_scan("c_master.h5"), SB_OK);
        assert_int_equal(sb_input_look(cut.text, &whole, NULL), SB_OK);
        for (off_t bytes = (off_t)whole.bytes - 1; bytes >= 0; bytes = bytes * 2 / 3 - 1) {
            assert_int_equal(truncate(cut.text, bytes), 0);
            assert_int_equal(open_and_check("c_master.h5", 1), bytes < 8 && bytes && !i ? SB_BAD_INPUT : SB_INCOMPLETE);
        }
        for (int file = 0; file < 3; file++)
            unlink(in_folder(NAMES[file]).text);
    }
}

static void *write_and_read(void *name)
{
    for (int round = 0; round < 10; round++)
        if (write_scan(name) != SB_OK || open_and_check(name, 7) != SB_OK)
            return NULL;
    return name;
}

static void threads_and_forks_share_the_hdf5_library(void **state)
{
    pthread_t threads[2];
    char names[2][16] = {"d_master.h5", "e_master.h5"};
    assert_int_equal(write_scan("f_master.h5"), SB_OK);
    for (int i = 0; i < 2; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, write_and_read, names[i]), 0);
#ifndef __SANITIZE_ADDRESS__ /* whose own allocator may be locked in the child */
    for (int round = 0, status = 0; round < 8; round++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(30);
            _exit((int)open_and_check("f_master.h5", 7));
        }
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
#endif
    for (int i = 0; i < 2; i++) {
        void *result = NULL;
        pthread_join(threads[i], &result);
        assert_non_null(result);
    }
}

static sb_status remove_file(void *user, const char *name, sb_error *err)
{
    unlink(name);
    return SB_OK;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(chunks_come_in_runs_of_any_length),
        cmocka_unit_test(one_file_stands_for_a_set),
        cmocka_unit_test(every_beginning_of_a_file_is_incomplete),
        cmocka_unit_test(threads_and_forks_share_the_hdf5_library),
    };
    uint64_t seed = 1;
    for (size_t i = 0; i < (size_t)FRAMES * PIXELS; i++)
        counts[i / PIXELS][i % PIXELS] = (uint16_t)(sb_random(&seed) % (1 + i / PIXELS));
    if (!mkdtemp(folder))
        return 1;
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    sb_input_neighbours(in_folder("").text, remove_file, NULL, NULL);
    rmdir(folder);
    return failures;
}
