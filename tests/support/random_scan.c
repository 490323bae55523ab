#include "support/random_scan.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/random.h"
#include "optics/optics.h"
#include "support/devices.h"

enum { DETECTOR_ROWS = 9, DETECTOR_COLUMNS = 10, PIXELS = DETECTOR_ROWS * DETECTOR_COLUMNS };

sb_optics random_optics(uint64_t seed, int order, bool thick)
{
    sb_optics optics = {.voltage_kV = 200,
                        .semiangle_mrad = 25,
                        .scan_step_A = {0.45, 0.52},
                        .detector_step_mrad = 7.3,
                        .center_px = {4.2, 4.6},
                        .flip = (int)(seed % 2)};
    if (seed % 3 == 2) {
        optics.ellipticity = seed % 4 ? 0.3 : 0.7;
        optics.long_axis_deg = 37.0 * (double)seed;
    }
    optics.rotation_deg = 360 * sb_random_unit(&seed);
    for (int term = 0; term < SB_LENS_TERMS && sb_lens_terms[term].n <= order; term++) {
        optics.lens_nm[term] = (0.5 + sb_random_unit(&seed)) / sb_rim_rad_per_nm(&optics, term);
        optics.lens_deg[term] = sb_lens_terms[term].m ? 360 * sb_random_unit(&seed) : 0;
    }
    if (thick) {
        optics.depth_nm = 9;
        optics.tilt_mrad[0] = 3;
        optics.tilt_mrad[1] = -6;
    }
    return optics;
}

random_scan random_scan_open(sb_device *device, const sb_optics *optics, int rows, int columns, int margin)
{
    return random_scan_with_disk(device, optics, rows, columns, margin, 0);
}

random_scan random_scan_with_disk(sb_device *device, const sb_optics *optics, int rows, int columns, int margin,
                                  int disk_counts)
{
    sb_error err;
    uint64_t seed = 7;
    random_scan s = {.optics = *optics, .scan = {rows, columns}};
    sb_frame_source source = {.info = {.scan = {rows + 2 * margin, columns + 2 * margin},
                                       .detector = {DETECTOR_ROWS, DETECTOR_COLUMNS},
                                       .type = SB_UINT16,
                                       .recorded = sb_optics_unknown()}};
    const size_t values = sb_area(source.info.scan) * PIXELS, positions = sb_area(s.scan);
    source.frames = s.frames = malloc(values * sizeof *s.frames);
    for (size_t i = 0; i < values; i++)
        s.frames[i] = (uint16_t)(sb_random(&seed) % 24 * (margin % 2 ? 20 : 1));
    for (size_t i = 0; disk_counts && i < values; i++) {
        const div_t at = div((int)(i % PIXELS), DETECTOR_COLUMNS);
        const double complex k =
            reference_pixel_k(optics, at.quot - optics->center_px[0], at.rem - optics->center_px[1]);
        s.frames[i] += (uint16_t)(disk_counts * pow(reference_aperture(optics, k), 2));
    }
    assert_ok(sb_reader_wrap(device->host, &source, &s.reader, &err));
    assert_ok(sb_counts_load(device, s.reader, &(sb_load_plan){.repair = SB_BAD_PIXELS_NONE}, &s.counts, &err));
    assert_ok(sb_bright_field_open(s.counts, (sb_region){{margin, margin}, {rows, columns}}, optics, &(sb_noise){0},
                                   &s.bright, &err));

    size_t bright = 0;
    s.spectra = malloc(s.bright.count * positions * sizeof *s.spectra);
    s.k = malloc(s.bright.count * sizeof *s.k);
    for (uint32_t pixel = 0; pixel < PIXELS; pixel++) {
        const div_t at = div((int)pixel, DETECTOR_COLUMNS);
        const double complex k =
            reference_pixel_k(optics, at.quot - optics->center_px[0], at.rem - optics->center_px[1]);
        bright += reference_aperture(optics, k) > 0;
        for (size_t i = 0; i < s.bright.count; i++)
            if (s.bright.pixels[i] == pixel)
                s.k[i] = k;
    }
    assert_int_equal(bright, s.bright.count);
    for (size_t i = 0; i < s.bright.count; i++) {
        for (int row = 0; row < rows; row++)
            for (int column = 0; column < columns; column++) {
                const size_t frame = (size_t)(row + margin) * (size_t)source.info.scan[1] + (size_t)(column + margin);
                s.spectra[i * positions + (size_t)row * columns + column] =
                    s.frames[frame * PIXELS + s.bright.pixels[i]];
            }
        reference_dft2(s.spectra + i * positions, s.scan, -1);
    }
    return s;
}

void random_scan_close(random_scan *scan)
{
    sb_bright_field_release(&scan->bright);
    sb_counts_release(scan->counts);
    scan->reader->close(scan->reader);
    free(scan->frames);
    free(scan->spectra);
    free(scan->k);
}
