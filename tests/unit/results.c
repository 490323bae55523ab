/* Calibrations, saved results and figures. */
#include <dirent.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/output.h"
#include "optics/optics.h"
#include "result/result.h"
#include "runtime/context.h"
#include "support/devices.h"

static int enter_scratch(void **state)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/sideband-test-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
    *state = mkdtemp(path) ? strdup(path) : NULL;
    return *state ? chdir(path) : -1;
}

/* Counts the files below a folder, hidden ones too, and removes them all if asked to. */
static int walk(const char *path, bool removing)
{
    DIR *folder = opendir(path);
    int files = !folder;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char inner[PATH_MAX];
        snprintf(inner, sizeof inner, "%s/%s", path, entry->d_name);
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            files += walk(inner, removing);
    }
    if (folder)
        closedir(folder);
    if (removing)
        remove(path);
    return files;
}

static int leave_scratch(void **state)
{
    walk(*state, true);
    free(*state);
    return chdir("/");
}

static double between(double low, double high)
{
    return low + (high - low) * drand48();
}

static sb_optics random_optics(void)
{
    sb_optics o = {between(20, 300),
                   between(1, 40),
                   {between(0.1, 1), between(0.1, 1)},
                   between(0.1, 2),
                   {between(0, 99), 7},
                   between(0, 360),
                   drand48() < 0.5,
                   .tilt_mrad = {between(-9, 9), 0.1},
                   .depth_nm = between(0, 50)};
    for (int term = 0; term < SB_LENS_TERMS; term++) {
        o.lens_nm[term] = between(-1, 1) * pow(20, sb_lens_terms[term].n);
        o.lens_deg[term] = sb_lens_terms[term].m ? between(-90, 90) : 0;
    }
    return o;
}

static void assert_same_optics(const sb_optics *a, const sb_optics *b)
{
    assert_memory_equal(a, b, offsetof(sb_optics, flip) + sizeof a->flip);
    assert_memory_equal(a->lens_nm, b->lens_nm, sizeof *a - offsetof(sb_optics, lens_nm));
}

static void calibrations_read_back_to_the_last_bit(void **state)
{
    srand48(1);
    for (int i = 0; i < 200; i++) {
        const sb_optics optics = random_optics();
        sb_optics again;
        sb_bytes text;
        sb_error err;
        assert_ok(sb_calibration_format(&optics, &text, &err));
        assert_ok(sb_calibration_parse(text.data, text.size, "text", &again, &err));
        assert_same_optics(&optics, &again);
        sb_bytes_free(&text);
    }
}

static void absent_keys_are_unknown_but_an_absent_angle_is_zero(void **state)
{
    const char text[] =
        "\xEF\xBB\xBF{\r\n\"scan_step_A\": 0.4, \"depth_nm\": null, \"aberrations\": {\"C12_nm\": 3}}\r\n";
    sb_optics optics;
    sb_error err;
    assert_ok(sb_calibration_parse(text, sizeof text - 1, "text", &optics, &err));
    assert_true(optics.scan_step_A[0] == 0.4 && optics.scan_step_A[1] == 0.4);
    assert_true(optics.lens_nm[1] == 3 && optics.lens_deg[1] == 0);
    assert_true(isnan(optics.voltage_kV) && isnan(optics.depth_nm) && isnan(optics.lens_nm[0]) && optics.flip == -1);
}

static void bad_calibrations_name_the_key(void **state)
{
    static const char *const CASES[][2] = {
        {"{\"voltage_kV\": 300000}", "voltage_kV"},
        {"{\"semiangle_mrad\": \"30\"}", "semiangle_mrad"},
        {"{\"scan_step_A\": [0.4, 0]}", "scan_step_A"},
        {"{\"center_px\": [1, 2, 3]}", "center_px"},
        {"{\"flip\": 1}", "flip"},
        {"{\"depth_nm\": -1}", "depth_nm"},
        {"{\"aberrations\": [1]}", "aberrations"},
        {"{\"aberrations\": {\"C10\": 1}}", "\"C10\""},
        {"{\"aberrations\": {\"C10_nm\": 1e30}}", "C10_nm"},
        {"{\"flip\": true, \"flip\": false}", "flip"},
        {"{\"format\": 2}", "later sideband"},
        {"{\n\"depth_nm\": 1,5}", "line 2"},
        {"[]", "one object"},
        {"", "JSON"},
    };
    for (size_t i = 0; i < SB_COUNT(CASES); i++) {
        sb_optics optics;
        sb_error err;
        assert_int_equal(sb_calibration_parse(CASES[i][0], strlen(CASES[i][0]), "x.json", &optics, &err), SB_BAD_INPUT);
        if (!strstr(err.message, CASES[i][1]) || !strstr(err.message, "x.json"))
            fail_msg("%s gave: %s", CASES[i][0], err.message);
    }
}

static sb_result *made_up_result(bool with_amplitude)
{
    const char *names[] = {"phase", "mean_pattern", "log_amplitude"};
    const sb_optics optics = random_optics();
    sb_result *result = NULL;
    sb_error err;
    assert_ok(sb_result_create(&result, &err));
    for (int i = 0; i < 2 + with_amplitude; i++) {
        float *values = NULL;
        assert_ok(sb_image_list_add(sb_result_images(result), names[i], (int[]){37, 50},
                                    i == 1 ? NULL : optics.scan_step_A, &values, &err));
        for (int pixel = 0; pixel < 37 * 50; pixel++)
            values[pixel] = (float)drand48();
    }
    json_object_set_new(sb_result_section(result, "fit"), "trusted", json_true());
    json_object_set_new(sb_result_section(result, "fit"), "sigma", json_pack("{sf}", "C10_nm", 0.0123));
    json_object_set_new(sb_result_section(result, "beam"), "radius_px", json_real(drand48()));
    sb_result_warn(result, "odd", "a name that is <not> UTF-8: %s", "\xE5");
    assert_ok(sb_result_seal(result, &optics, &err));
    return result;
}

static void a_saved_result_loads_whole(void **state)
{
    sb_result *result = made_up_result(true), *again = NULL;
    sb_error err;
    assert_ok(sb_result_save(result, "deep/er/out/", false, &err));
    assert_ok(sb_result_load("deep/er/out", &again, &err));
    assert_string_equal(sb_result_record(again), sb_result_record(result));
    assert_string_equal(sb_result_json(again), sb_result_json(result));
    assert_same_optics(sb_result_optics(again), sb_result_optics(result));
    assert_true(sb_result_trusted(again));
    const sb_quality *quality = sb_result_quality(again);
    assert_true(quality->sigma.lens_nm[0] == 0.0123 && quality->noise_sigma.lens_nm[0] == 0.0123);
    assert_true(isnan(quality->sigma.lens_nm[1]) && isnan(quality->sigma.rotation_deg) && isnan(quality->loss));
    assert_string_equal(sb_result_warning(again, 0).message, "a name that is <not> UTF-8: ?");
    assert_null(sb_result_warning(again, 1).code);
    assert_null(sb_result_image_at(again, 3));
    for (size_t i = 0; i < 3; i++) {
        const sb_image *image = sb_result_image_at(result, i), *loaded = sb_result_image(again, image->name);
        assert_memory_equal(loaded->size, image->size, sizeof image->size);
        assert_memory_equal(loaded->pixel_A, image->pixel_A, sizeof image->pixel_A);
        assert_memory_equal(loaded->values, image->values, sb_area(image->size) * sizeof(float));
    }
    sb_result_destroy(again);
    assert_int_equal(truncate("deep/er/out/result.h5", 9000), 0);
    assert_int_not_equal(sb_result_load("deep/er/out", &again, &err), SB_OK);
    assert_null(again);
    sb_result_destroy(result);
}

static void error_bars_come_as_numbers(void **state)
{
    const char text[] =
        "{\"fit\": {\"trusted\": false, \"start\": \"calibration\", \"agreement\": 0.25, \"probe_sigma_rad\": 0.5,"
        "\"sigma\": {\"phi12_deg\": 2, \"rotation_deg\": 900, \"tilt_mrad\": [3, 4]},"
        "\"noise_sigma\": {\"phi12_deg\": 1}}}";
    sb_result *result = NULL;
    sb_error err;
    assert_ok(sb_save_bytes(text, sizeof text - 1, &(sb_target){.path = "c.json"}, &err));
    assert_ok(sb_result_load_calibration("c.json", &result, &err));
    const sb_quality *q = sb_result_quality(result);
    assert_true(!q->trusted && q->start == SB_START_CALIBRATION && q->agreement == 0.25 && q->probe_sigma_rad == 0.5);
    assert_true(q->sigma.lens_deg[1] == 2 && q->sigma.rotation_deg == 900 && q->sigma.tilt_mrad[1] == 4);
    assert_true(q->noise_sigma.lens_deg[1] == 1 && isnan(q->noise_sigma.rotation_deg));
    assert_int_equal(sb_result_save(result, "out", false, &err), SB_BAD_OPTION);
    sb_result_destroy(result);
    assert_int_equal(sb_result_load_calibration("absent.json", &result, &err), SB_BAD_INPUT);
    assert_null(result);
}

static bool stop_at_second_call(void *calls, const char *stage, double fraction)
{
    usleep(3000); /* so that the next poll is due */
    return ++*(int *)calls < 2;
}

static void a_lent_context_gives_its_threads_and_limits(void **state)
{
    sb_result *result = made_up_result(true);
    sb_options *options = NULL;
    sb_context *context = NULL;
    sb_image alone, lent;
    sb_error err;
    assert_ok(sb_options_create(NULL, &options, &err));
    assert_ok(sb_options_set(options, "threads", "3", &err));
    assert_ok(sb_options_set(options, "memory", "64M", &err));
    assert_ok(sb_context_create(options, &context, &err));
    assert_ok(sb_result_save_in(context, result, "first", false, &err));
    const sb_pool *pool = context->host.pool;
    assert_non_null(pool);
    assert_ok(sb_result_save_in(context, result, "second", false, &err));
    assert_ptr_equal(context->host.pool, pool);

    assert_ok(sb_figure_spectrum(sb_result_image(result, "phase"), 32, &alone, &err));
    assert_ok(sb_figure_spectrum_in(context, sb_result_image(result, "phase"), 32, &lent, &err));
    assert_memory_equal(alone.values, lent.values, sb_area(alone.size) * sizeof(float));
    sb_figure_free(&alone);
    sb_figure_free(&lent);
    sb_optics focused = sb_optics_unknown();
    focused.voltage_kV = 300;
    focused.semiangle_mrad = 30;
    sb_optics_zero_unknown(&focused);
    assert_int_equal(sb_figure_probe_in(context, &focused, 4096, &lent, &err), SB_NO_MEMORY);

    int calls = 0;
    const int files = walk(".", false);
    sb_context_on_progress(context, stop_at_second_call, &calls);
    context->host.threads = 1; /* helpers could finish before the caller polls */
    context->host.polled_s = 0;
    assert_int_equal(sb_result_save_in(context, result, "third", false, &err), SB_CANCELLED);
    assert_int_equal(walk(".", false), files);
    sb_context_destroy(context);
    sb_options_destroy(options);
    sb_result_destroy(result);
}

static void overwriting_leaves_no_old_file_and_keeps_others(void **state)
{
    sb_result *first = made_up_result(true), *second = made_up_result(false);
    sb_error err;
    assert_ok(sb_result_check_folder(&(sb_target){.path = "a/out"}, &err));
    assert_int_equal(access("a", F_OK), -1);
    assert_ok(sb_result_save(first, "out", false, &err));
    assert_ok(sb_save_bytes("mine", 4, &(sb_target){.path = "out/notes.txt"}, &err));
    const int files = walk(".", false);
    assert_int_equal(sb_result_save(second, "out", false, &err), SB_IO);
    assert_non_null(strstr(err.message, "--overwrite"));
    assert_ok(sb_result_save(second, "out", true, &err));
    assert_int_equal(access("out/log_amplitude.tif", F_OK), -1);
    assert_int_equal(walk(".", false), files - 1);
    sb_result_destroy(first);
    sb_result_destroy(second);
}

static void a_file_replaces_neither_an_input_nor_a_latecomer(void **state)
{
    sb_error err;
    assert_ok(sb_save_bytes("input", 5, &(sb_target){.path = "in"}, &err));
    assert_int_equal(symlink("in", "alias"), 0);
    assert_int_equal(sb_save_bytes("x", 1, &(sb_target){"./in", true, (const char *[]){"alias", NULL}}, &err), SB_IO);
    sb_output output;
    assert_ok(sb_output_open(&output, &(sb_target){.path = "late"}, &err));
    assert_ok(sb_save_bytes("first", 5, &(sb_target){.path = "late"}, &err));
    assert_int_equal(sb_output_end(&output, SB_OK, &err), SB_IO);
    struct stat about;
    assert_true(stat("in", &about) == 0 && about.st_size == 5 && stat("late", &about) == 0 && about.st_size == 5);
    assert_int_equal(walk(".", false), 3);
}

static void a_wave_peaks_at_its_frequency(void **state)
{
    enum { ROWS = 100, COLUMNS = 35, SIDE = 40 };
    float wave[ROWS * COLUMNS];
    for (int row = 0; row < ROWS; row++)
        for (int column = 0; column < COLUMNS; column++)
            wave[row * COLUMNS + column] = (float)(5 + cos(2 * SB_PI * (7.0 * row / SIDE - 4.0 * column / COLUMNS)));
    sb_image spectrum;
    sb_error err;
    assert_ok(sb_figure_spectrum(&(sb_image){"wave", wave, {ROWS, COLUMNS}, .pixel_A = {1, 1}}, SIDE, &spectrum, &err));
    assert_true(spectrum.size[0] == SIDE && spectrum.size[1] == COLUMNS);
    /* The window halves the amplitude along each axis, and a cosine shares it between two peaks. */
    for (int sign = -1; sign <= 1; sign += 2)
        assert_float_equal(spectrum.values[(SIDE / 2 + 7 * sign) * COLUMNS + COLUMNS / 2 - 4 * sign],
                           2 * log(SIDE * COLUMNS / 8.0), 1e-3);
    assert_true(spectrum.values[(SIDE / 2 + 7) * COLUMNS + COLUMNS / 2 + 4] < 0);
    sb_figure_free(&spectrum);
}

/* The centre of mass of a probe with coma alone lies C21 alpha^2 / 3 along the coma, and a probe far from focus is a
 * disk of radius C10 alpha. The sizes take both the wave and the ray picture. */
static void the_probe_obeys_geometrical_optics(void **state)
{
    enum { SIDE = 256 };
    for (int i = 0; i < 4; i++) {
        const int term = i < 2 ? 0 : 2;
        sb_optics optics = sb_optics_unknown();
        optics.voltage_kV = 300, optics.semiangle_mrad = 20, optics.lens_deg[term] = 90;
        optics.lens_nm[term] = (term ? 8000 : 150) * (i % 2 ? 100 : 1);
        sb_image probe;
        sb_error err;
        assert_ok(sb_figure_probe(&optics, SIDE, &probe, &err));
        double sum = 0, across_A = 0, square_A2 = 0;
        for (int pixel = 0; pixel < SIDE * SIDE; pixel++) {
            const int row = pixel / SIDE - SIDE / 2, column = pixel % SIDE - SIDE / 2;
            sum += probe.values[pixel];
            across_A += probe.values[pixel] * column * probe.pixel_A[1];
            square_A2 += probe.values[pixel] * (row * row + column * column) * pow(probe.pixel_A[0], 2);
        }
        const double size_A = 10 * optics.lens_nm[term];
        assert_float_equal(term ? across_A / sum / (size_A * 4e-4 / 3) : sqrt(2 * square_A2 / sum) / (size_A * 0.02), 1,
                           0.03);
        sb_figure_free(&probe);
    }
}

static void the_phase_plate_is_the_lens_phase(void **state)
{
    sb_optics optics = sb_optics_unknown();
    optics.voltage_kV = 300, optics.semiangle_mrad = 20, optics.lens_nm[1] = 5, optics.lens_deg[1] = 30;
    sb_image plate;
    sb_error err;
    assert_ok(sb_figure_phase_plate(&optics, 65, &plate, &err));
    const double row = 0.02 * 10 / 32.5, column = 0.02 * -20 / 32.5;
    assert_float_equal(
        plate.values[42 * 65 + 12],
        SB_PI / 0.0196875 * 50 * (row * row + column * column) * cos(2 * (atan2(column, row) - SB_PI / 6)), 1e-4);
    assert_true(isnan(plate.values[0]));
    sb_figure_free(&plate);
}

#define IN_SCRATCH(test) cmocka_unit_test_setup_teardown(test, enter_scratch, leave_scratch)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(calibrations_read_back_to_the_last_bit),
        cmocka_unit_test(absent_keys_are_unknown_but_an_absent_angle_is_zero),
        cmocka_unit_test(bad_calibrations_name_the_key),
        IN_SCRATCH(a_saved_result_loads_whole),
        IN_SCRATCH(error_bars_come_as_numbers),
        IN_SCRATCH(a_lent_context_gives_its_threads_and_limits),
        IN_SCRATCH(overwriting_leaves_no_old_file_and_keeps_others),
        IN_SCRATCH(a_file_replaces_neither_an_input_nor_a_latecomer),
        cmocka_unit_test(a_wave_peaks_at_its_frequency),
        cmocka_unit_test(the_probe_obeys_geometrical_optics),
        cmocka_unit_test(the_phase_plate_is_the_lens_phase),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
