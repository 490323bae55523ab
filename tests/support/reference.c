#include "support/reference.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"

/* Splits the sum by the least prime factor of n. `roots` is read with the same stride as `in`; `parts` is work space.
 */
static void dft(const double complex *in, const double complex *roots, size_t stride, int n, double complex *parts,
                double complex *out)
{
    int radix = 2;
    if (n == 1) {
        *out = *in;
        return;
    }
    while (n % radix)
        radix++;
    const int length = n / radix;
    for (int j = 0; j < radix; j++)
        dft(in + j * stride, roots, stride * radix, length, out, parts + j * length);
    for (int k = 0; k < n; k++) {
        out[k] = parts[k % length];
        for (int j = 1; j < radix; j++)
            out[k] += parts[j * length + k % length] * roots[j * k % n * stride];
    }
}

void reference_dft2(double complex *values, const int size[2], int sign)
{
    for (int axis = 0; axis < 2; axis++) {
        const size_t n = (size_t)size[axis], along = axis ? 1 : (size_t)size[1], across = axis ? n : 1;
        double complex *roots = malloc(4 * n * sizeof *roots), *in = roots + n, *parts = in + n, *out = parts + n;
        for (size_t i = 0; i < n; i++)
            roots[i] = cexp(sign * 2 * M_PI * I * (double)i / (double)n);
        for (int line = 0; line < size[!axis]; line++) {
            for (size_t i = 0; i < n; i++)
                in[i] = values[line * across + i * along];
            dft(in, roots, 1, (int)n, parts, out);
            for (size_t i = 0; i < n; i++)
                values[line * across + i * along] = out[i];
        }
        free(roots);
    }
}

static double wavelength_A(const sb_optics *optics)
{
    const double volts = optics->voltage_kV * 1000;
    return 12.264259 / sqrt(volts + 0.9784756e-6 * volts * volts);
}

double complex reference_pixel_k(const sb_optics *optics, double row_px, double column_px)
{
    double complex offset = row_px + I * column_px;
    if (optics->ellipticity > 0) {
        const double complex axis = cexp(I * optics->long_axis_deg * M_PI / 180), along = offset / axis;
        const double longer = sqrt((2 + optics->ellipticity) / (2 - optics->ellipticity));
        offset = axis * (creal(along) / longer + I * cimag(along) * longer);
    }
    offset = optics->flip ? I * conj(offset) : offset;
    return offset * cexp(I * optics->rotation_deg * M_PI / 180) * optics->detector_step_mrad / 1000 /
           wavelength_A(optics);
}

double complex reference_q(const sb_optics *optics, const int scan[2], int upsample, int row, int column)
{
    row -= 2 * row >= scan[0] * upsample ? scan[0] * upsample : 0;
    column -= 2 * column >= scan[1] * upsample ? scan[1] * upsample : 0;
    return row / (scan[0] * optics->scan_step_A[0]) + I * column / (scan[1] * optics->scan_step_A[1]);
}

double reference_aperture(const sb_optics *optics, double complex k)
{
    const double inside_mrad = optics->semiangle_mrad - 1000 * wavelength_A(optics) * cabs(k);
    return fmin(1, fmax(0, inside_mrad / optics->detector_step_mrad + 0.5));
}

double reference_chi(const sb_optics *optics, double complex k)
{
    const double lambda = wavelength_A(optics), angle = lambda * cabs(k), azimuth = carg(k);
    double sum = 0;
    for (int n = 1, term = 0; n <= 5; n++)
        for (int m = (n + 1) % 2; m <= n + 1; m += 2, term++)
            if (optics->lens_nm[term] != 0)
                sum += 10 * optics->lens_nm[term] * pow(angle, n + 1) / (n + 1) *
                       cos(m * (azimuth - optics->lens_deg[term] * M_PI / 180));
    return 2 * M_PI / lambda * sum;
}

double complex reference_sideband(const sb_optics *optics, double complex q, double complex k, int sign)
{
    const double apertures = reference_aperture(optics, k) * reference_aperture(optics, k + sign * q);
    if (apertures == 0)
        return 0;
    const double lambda = wavelength_A(optics);
    const double complex tilt = (optics->tilt_mrad[0] + I * optics->tilt_mrad[1]) / 1000;
    const double x =
        M_PI * 10 * optics->depth_nm * (creal(q * conj(lambda * k - tilt)) + sign * lambda * cabs(q) * cabs(q) / 2);
    return apertures * (x == 0 ? 1 : sin(x) / x) *
           cexp(sign * I * (reference_chi(optics, k + sign * q) - reference_chi(optics, k)));
}

double complex reference_gamma(const sb_optics *optics, double complex q, double complex k)
{
    return reference_sideband(optics, q, k, -1) - reference_sideband(optics, q, k, 1);
}

double reference_probe_error_rad(const sb_optics *a, const sb_optics *b)
{
    double count = 0, sum = 0, squares = 0, inertia = 0;
    double complex moment = 0;
    for (int r = -20; r <= 20; r++)
        for (int c = -20; c <= 20; c++) {
            if (r * r + c * c > 400)
                continue;
            const double complex k = (r + I * c) / 20 * a->semiangle_mrad / 1000 / wavelength_A(a);
            const double difference = reference_chi(a, k) - reference_chi(b, k);
            count++;
            sum += difference;
            squares += difference * difference;
            moment += difference * (r + I * c);
            inertia += r * r;
        }
    return sqrt(fmax(0, squares - sum * sum / count - pow(cabs(moment), 2) / inertia) / count);
}

double relative_error(const float *image, const float *wanted, size_t count)
{
    double mean = 0, errors = 0, squares = 0;
    for (size_t i = 0; i < count; i++)
        mean += wanted[i] / (double)count;
    for (size_t i = 0; i < count; i++) {
        errors += pow(image[i] - wanted[i], 2);
        squares += pow(wanted[i] - mean, 2);
    }
    return sqrt(errors / squares);
}

float *random_floats(size_t count, double low, double high, uint64_t *seed)
{
    float *values = malloc((count ? count : 1) * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(low + (high - low) * sb_random_unit(seed));
    return values;
}
