/* Times the spectra beside FFTW's real transform of the same planes, on one thread. FFTW is under the GPL, so this is a
 * program of its own. Our time includes decoding each plane from the compressed scan; FFTW starts from floats.
 *
 * `bench_fft FILE [OPTION VALUE]...` instead times that scan's image with its loss, beside FFTW's inverse transforms.
 */
#include <fftw3.h>
#include <jansson.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/random.h"
#include "device/cpu/cpu.h"
#include "methods/direct/bright_field.h"
#include "stages/benchmark.h"

enum { SIDE = 8, PIXELS = SIDE * SIDE, REPEATS = 7 };

static sb_status discard(void *user, const sb_spectra *spectra, size_t first, sb_error *err)
{
    return SB_OK;
}

static sb_status time_passes(sb_counts *counts, const int size[2], double *best_s, sb_error *err)
{
    const sb_optics everything = {.semiangle_mrad = SIDE, .detector_step_mrad = 1, .center_px = {3.5, 3.5}};
    sb_bright_field bright;
    sb_status status = sb_bright_field_open(counts, (sb_region){{0, 0}, {size[0], size[1]}}, &everything,
                                            &(sb_noise){0}, &bright, err);
    for (int i = 0; i < REPEATS && status == SB_OK; i++) {
        const double start_s = sb_now_s();
        status = sb_bright_field_pass(&bright, (sb_pass){"spectra", discard, .user = NULL}, err);
        *best_s = fmin(*best_s, (sb_now_s() - start_s) / PIXELS);
    }
    sb_bright_field_release(&bright);
    return status;
}

static sb_status time_ours(sb_host *host, sb_cpu_level level, const sb_frame_source *source, double *best_s,
                           sb_error *err)
{
    sb_device *device = NULL;
    sb_reader *reader = NULL;
    sb_counts *counts = NULL;
    SB_TRY(sb_cpu_open(host, level, &device, err));
    SB_TRY(sb_reader_wrap(host, source, &reader, err));
    SB_TRY(sb_counts_load(device, reader, &(sb_load_plan){0}, &counts, err));
    SB_TRY(time_passes(counts, source->info.scan, best_s, err));
    sb_counts_release(counts);
    reader->close(reader);
    device->memory->close(device);
    return SB_OK;
}

static double time_fftw(const int size[2], const uint8_t *counts, bool inverse)
{
    float *plane = fftwf_alloc_real(sb_area(size));
    fftwf_complex *spectrum = fftwf_alloc_complex((size_t)size[0] * ((size_t)size[1] / 2 + 1));
    fftwf_plan plans[2] = {fftwf_plan_dft_r2c_2d(size[0], size[1], plane, spectrum, FFTW_MEASURE),
                           fftwf_plan_dft_c2r_2d(size[0], size[1], spectrum, plane, FFTW_MEASURE)};
    double best_s = INFINITY;
    for (int i = 0; i < 4 * REPEATS; i++) {
        for (size_t at = 0; at < sb_area(size); at++)
            plane[at] = counts[at];
        for (int direction = 0; direction <= inverse; direction++) {
            const double start_s = sb_now_s();
            fftwf_execute(plans[direction]);
            best_s = direction == inverse ? fmin(best_s, sb_now_s() - start_s) : best_s;
        }
    }
    fftwf_destroy_plan(plans[0]);
    fftwf_destroy_plan(plans[1]);
    fftwf_free(plane);
    fftwf_free(spectrum);
    return best_s;
}

static int compare_planes(void)
{
    static const int SIZES[][2] = {{64, 64}, {256, 256}, {512, 512}, {509, 509}, {300, 700}, {1024, 1024}};
    static const char *const LEVELS[] = {"baseline", "avx2", "avx512"};
    sb_host host;
    sb_host_init(&host, 1, 0);
    const size_t bytes = (size_t)1024 * 1024 * PIXELS;
    uint8_t *counts = malloc(bytes);
    uint64_t seed = 1;
    for (size_t i = 0; counts && i < bytes; i++)
        counts[i] = (uint8_t)(2 + __builtin_popcount((unsigned)sb_random(&seed) & 0xffff));
    for (size_t i = 0; counts && i < SB_COUNT(SIZES); i++) {
        const int *size = SIZES[i];
        const sb_frame_source source = {
            .info = {{size[0], size[1]}, {SIDE, SIDE}, SB_UINT8, .recorded = sb_optics_unknown()}, .frames = counts};
        const double fftw_s = time_fftw(size, counts, false);
        printf("%4d x %-4d  FFTW %8.1f us (inverse %8.1f)", size[0], size[1], 1e6 * fftw_s,
               1e6 * time_fftw(size, counts, true));
        for (sb_cpu_level level = SB_CPU_BASELINE; level <= sb_cpu_best_level(); level++) {
            sb_error err;
            double ours_s = INFINITY;
            if (time_ours(&host, level, &source, &ours_s, &err) != SB_OK)
                printf("  %s", err.message);
            printf("  %s %8.1f us (%.1fx)", LEVELS[level], 1e6 * ours_s, fftw_s / ours_s);
        }
        printf("\n");
    }
    free(counts);
    sb_host_finish(&host);
    return counts ? 0 : 1;
}

/* FFTW gets the best case: each plane is in cache, and the threads share them perfectly. */
static void print_beside_inverse(const sb_bytes *text)
{
    json_t *report = json_loads(text->data, 0, NULL);
    int size[2] = {1, 1}, planes = 0, threads = 1;
    double ours_ms = NAN;
    json_unpack(report, "{s{s[ii]si}s{si}s{s{sF}}}", "scan", "scan", &size[0], &size[1], "bright_field_pixels", &planes,
                "machine", "threads", &threads, "stages", "image_loss", "p50_ms", &ours_ms);
    json_decref(report);
    uint8_t *zeros = calloc(sb_area(size), 1);
    const double fftw_ms = zeros ? 1e3 * time_fftw(size, zeros, true) * planes / threads : NAN;
    printf("image with loss %.0f ms; FFTW's inverse of %d planes on %d threads %.0f ms; ratio %.2f\n", ours_ms, planes,
           threads, fftw_ms, ours_ms / fftw_ms);
    free(zeros);
}

static int compare_loss(int argc, char **argv)
{
    sb_error err;
    sb_options *options = NULL;
    sb_bytes report = {0};
    sb_status status = sb_options_create(NULL, &options, &err);
    for (int i = 2; i < argc && status == SB_OK; i += 2)
        status = sb_options_set(options, argv[i], argv[i + 1], &err);
    if (status == SB_OK)
        status = sb_benchmark(&(sb_bench_plan){argv[1], "image_loss", NULL, 3}, options, NULL, NULL, &report, &err);
    if (status == SB_OK)
        print_beside_inverse(&report);
    else
        fprintf(stderr, "%s\n", err.message);
    sb_bytes_free(&report);
    sb_options_destroy(options);
    return status != SB_OK;
}

int main(int argc, char **argv)
{
    return argc > 1 ? compare_loss(argc, argv) : compare_planes();
}
