/* What a queue does behind its caller's back. tests/command/test_watch.py has the rest. */
#include <fcntl.h>
#include <limits.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

#include "queue/index.h"

enum { SIDE = 32, SCAN_BYTES = SIDE * SIDE * SIDE * SIDE * 4, LEAST_PAGE_BYTES = 4096 };

typedef struct {
    char folder[32], paths[2][PATH_MAX], out[PATH_MAX];
    double evicted_share, computing_share; /* of the second scan in the file cache */
} trial;

static double cached_share(const char *path, bool evict)
{
    static unsigned char resident[SCAN_BYTES / LEAST_PAGE_BYTES];
    const size_t pages = SCAN_BYTES / (size_t)sysconf(_SC_PAGESIZE);
    const int file = open(path, O_RDONLY);
#ifdef __linux__
    if (evict)
        assert_true(fsync(file) == 0 && posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED) == 0);
#endif
    void *map = mmap(NULL, SCAN_BYTES, PROT_READ, MAP_SHARED, file, 0);
    assert_int_equal(mincore(map, SCAN_BYTES, (void *)resident), 0);
    munmap(map, SCAN_BYTES);
    close(file);
    size_t count = 0;
    for (size_t i = 0; i < pages; i++)
        count += resident[i] & 1;
    return (double)count / (double)pages;
}

/* Holds the first scan in its fit until the second has come into the cache, and cancels there. The minute is only
 * patience. */
static bool hold_the_first(void *user, const char *stage, double fraction)
{
    trial *t = user;
    if (strcmp(stage, "fit") != 0)
        return true;
    for (int i = 0; i < 6000 && (t->computing_share = cached_share(t->paths[1], false)) < 1; i++)
        usleep(10000);
    return false;
}

static void write_scans(trial *t, sb_context *context)
{
    sb_simulation simulation;
    sb_error err;
    assert_int_equal(sb_simulation_preset(NULL, &simulation, &err), SB_OK);
    simulation.scan[0] = simulation.scan[1] = simulation.detector[0] = simulation.detector[1] = SIDE;
    simulation.type = SB_UINT32;
    void *counts = malloc(SCAN_BYTES);
    assert_int_equal(sb_simulate_counts(context, &simulation, counts, &err), SB_OK);
    for (int i = 0; i < 2; i++) {
        snprintf(t->paths[i], PATH_MAX, "%s/%d.npy", t->folder, i);
        const sb_array array = {counts, SB_UINT32, 4, {SIDE, SIDE, SIDE, SIDE}};
        assert_int_equal(sb_save_npy(&array, &(sb_target){.path = t->paths[i]}, &err), SB_OK);
    }
    free(counts);
}

static void the_next_scan_is_read_while_one_is_computed(void **state)
{
    trial t = {.folder = "queue-XXXXXX"}; /* here, as /tmp is often in memory */
    sb_context *context = NULL;
    sb_options *options = NULL;
    sb_queue *queue = NULL;
    sb_error err;
    assert_non_null(mkdtemp(t.folder));
    snprintf(t.out, sizeof t.out, "%s/out", t.folder);
    assert_int_equal(sb_options_create(NULL, &options, &err), SB_OK);
    const char *const settings[][2] = {{"kv", "300"}, {"semiangle", "30"}, {"step", "0.4"}, {"device", "cpu"}};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        assert_int_equal(sb_options_set(options, settings[i][0], settings[i][1], &err), SB_OK);
    assert_int_equal(sb_context_create(options, &context, &err), SB_OK);
    write_scans(&t, context);
    t.evicted_share = cached_share(t.paths[1], true);

    const sb_queue_plan plan = {(const char *[]){t.paths[0], t.paths[1], NULL}, .out = t.out};
    assert_int_equal(sb_queue_create(&plan, options, &queue, &err), SB_OK);
    sb_context_on_progress(context, hold_the_first, &t);
    assert_int_equal(sb_queue_work(queue, context, &err), SB_CANCELLED);
    sb_queue_destroy(queue);
    sb_context_destroy(context);
    sb_options_destroy(options);
    sb_remove_tree(AT_FDCWD, t.folder);
    if (t.evicted_share > 0.1)
        skip(); /* this file system cannot forget a file */
    assert_true(t.computing_share == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_next_scan_is_read_while_one_is_computed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
