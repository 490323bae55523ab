#include "methods/icom/integrate.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"

/* Lays one slope, less its mean, into every second float of an array twice the size, as the slope of a phase that is
 * mirrored at the borders. The mean cannot be told from the disk's own centre. */
static void mirror_slope(const float *slope, const int size[2], int axis, float *slopes)
{
    const size_t rows = (size_t)size[0], columns = (size_t)size[1];
    double mean = 0;
    for (size_t at = 0; at < rows * columns; at++)
        mean += slope[at] / (double)(rows * columns);
    for (size_t row = 0; row < rows; row++) {
        float *upper = slopes + row * 4 * columns + axis, *lower = slopes + (2 * rows - 1 - row) * 4 * columns + axis;
        for (size_t column = 0; column < columns; column++) {
            const float value = (float)(slope[row * columns + column] - mean), below = axis ? value : -value;
            const size_t left = 2 * column, right = 2 * (2 * columns - 1 - column);
            upper[left] = value;
            upper[right] = -below;
            lower[left] = below;
            lower[right] = -value;
        }
    }
}

/* The array is slope_row + i slope_column, whose transform is 2 pi i (q_row + i q_column) times the phase's. */
static void integrate_spectrum(float *slopes, const int size[2], const double step_A[2])
{
    const double unit[2] = {1 / (size[0] * step_A[0]), 1 / (size[1] * step_A[1])};
    const double scale = 1 / (2 * SB_PI * (double)sb_area(size));
    for (int row = 0; row < size[0]; row++)
        for (int column = 0; column < size[1]; column++, slopes += 2) {
            const double down = (2 * row < size[0] ? row : row - size[0]) * unit[0];
            const double across = (2 * column < size[1] ? column : column - size[1]) * unit[1];
            const double weight = row || column ? scale / (down * down + across * across) : 0;
            const double real = slopes[0], imaginary = slopes[1];
            slopes[0] = (float)(weight * (imaginary * down - real * across));
            slopes[1] = (float)(-weight * (real * down + imaginary * across));
        }
}

static sb_status integrate(sb_scope *scope, sb_device *cpu, const float *slopes, const int size[2],
                           const double step_A[2], float *phase, sb_error *err)
{
    const int doubled[2] = {2 * size[0], 2 * size[1]};
    float *mirrored = NULL;
    SB_NEW_IN(mirrored, scope, 2 * sb_area(doubled), "the integrated centre of mass", err);
    for (int axis = 0; axis < 2; axis++)
        mirror_slope(slopes + (size_t)axis * sb_area(size), size, axis, mirrored);
    SB_TRY(sb_fft2(cpu, mirrored, doubled, false, err));
    integrate_spectrum(mirrored, doubled, step_A);
    SB_TRY(sb_fft2(cpu, mirrored, doubled, true, err));
    for (size_t row = 0; row < (size_t)size[0]; row++)
        for (size_t column = 0; column < (size_t)size[1]; column++)
            *phase++ = mirrored[2 * (row * doubled[1] + column)];
    return SB_OK;
}

sb_status sb_integrate_slopes(sb_device *cpu, const float *slopes, const int size[2], const double step_A[2],
                              float *phase, sb_error *err)
{
    sb_scope scope = {.host = cpu->host};
    return sb_scope_end(&scope, integrate(&scope, cpu, slopes, size, step_A, phase, err));
}
