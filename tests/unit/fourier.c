#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"
#include "base/random.h"
#include "device/cpu/fourier.h"
#include "support/devices.h"
#include "support/reference.h"

static void compare(sb_device *device, const int size[2], bool inverse)
{
    sb_error err;
    uint64_t seed = 1;
    const size_t count = sb_area(size);
    float *got = malloc(2 * count * sizeof *got);
    double complex *wanted = malloc(count * sizeof *wanted);
    for (size_t i = 0; i < count; i++) {
        got[2 * i] = (float)sb_random_unit(&seed) - 0.5F;
        got[2 * i + 1] = (float)sb_random_unit(&seed) - 0.5F;
        wanted[i] = got[2 * i] + I * got[2 * i + 1];
    }
    assert_ok(sb_fft2(device, got, size, inverse, &err));
    reference_dft2(wanted, size, inverse ? 1 : -1);
    double worst = 0;
    for (size_t i = 0; i < count; i++)
        worst = fmax(worst, cabs(got[2 * i] + I * got[2 * i + 1] - wanted[i]));
    if (!(worst < 1e-6 * sqrt((double)count))) /* some twenty float32 roundings of a typical value */
        fail_msg("%d x %d is off by %g", size[0], size[1], worst);
    free(got);
    free(wanted);
}

static void every_kind_of_length(sb_device *device)
{
    if (device->kind != SB_DEVICE_CPU)
        return;
    for (int n = 1; n <= 70; n++)
        compare(device, (int[]){n, 71 - n}, n % 3 == 0);
    const int long_sizes[][2] = {{512, 3}, {2, 509}, {700, 1}, {1, 1536}, {143, 17}};
    for (size_t i = 0; i < SB_COUNT(long_sizes); i++)
        compare(device, long_sizes[i], i % 2);
}

static void the_fft_equals_the_plain_dft(void **state)
{
    on_every_device(every_kind_of_length);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_fft_equals_the_plain_dft)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
