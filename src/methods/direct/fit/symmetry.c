/* The orientation in which the strongest frequencies are mirror images of themselves. Within a ring of the disk, let
 * M(m) be the sum of G exp(i m azimuth). A mirror line at the azimuth a makes M(m) conj(M(-m)) point along 2 m a. */
#include <math.h>

#include "base/numbers.h"
#include "methods/direct/fit/misfit.h"

enum { RINGS = 8, HARMONICS = 6, ANGLES = 720 };
/* Shares of the moments' power: what the best orientation must reach, and its lead over the other mirror. Noise and
 * scrambled scans stay near 0.2. */
static const double LEAST_SYMMETRY = 0.45, LEAST_LEAD = 0.05;

typedef struct {
    double complex by_mirror[2][HARMONICS];
    double power;
} products;

static void add_frequency(const sb_binned *b, const float *cells, const sb_bright_field *bright, double complex q,
                          products *sums)
{
    double complex moments[RINGS][HARMONICS][2] = {0};
    for (int row = 0; row < b->side; row++)
        for (int column = 0; column < b->side; column++, cells += 2) {
            double offset[2] = {(double)row - b->center_px[0], (double)column - b->center_px[1]};
            sb_transform(&bright->rounding, offset);
            const double complex u = (offset[0] + I * offset[1]) / (bright->radius_px / b->bin);
            const double away = cabs(u);
            if (away >= 1 || away == 0)
                continue;
            double complex turn = 1;
            for (int m = 0, ring = (int)(away * away * RINGS); m < HARMONICS; m++) {
                turn *= u / away;
                moments[ring][m][0] += (cells[0] + I * cells[1]) * turn;
                moments[ring][m][1] += (cells[0] + I * cells[1]) * conj(turn);
            }
        }
    for (int m = 0; m < HARMONICS; m++)
        for (int ring = 0; ring < RINGS; ring++) {
            const double complex *pair = moments[ring][m], product = pair[0] * conj(pair[1]);
            const double complex unturned = cexp(-2 * I * (m + 1) * carg(q));
            sums->by_mirror[0][m] += product * unturned;
            sums->by_mirror[1][m] += (m % 2 ? 1 : -1) * conj(product) * unturned;
            sums->power += (pow(cabs(pair[0]), 2) + pow(cabs(pair[1]), 2)) / 2;
        }
}

bool sb_find_symmetry(const sb_sampling *sampling, const sb_binned *strongest, int *flip, double *rotation_rad)
{
    const sb_sampling *s = sampling;
    const size_t floats = 2 * (size_t)strongest->side * (size_t)strongest->side;
    products sums = {0};
    for (size_t f = 0; f < strongest->samples.count && sb_stands_out(s->ranking, s->power[f]); f++)
        for (size_t scan = 0; scan < s->scans; scan++)
            add_frequency(strongest, strongest->cells + (f * s->scans + scan) * floats, s->bright,
                          s->fine[f].row * (double)s->fine_step[0] + I * s->fine[f].column * (double)s->fine_step[1],
                          &sums);
    double best[2] = {0, 0}, best_rad[2] = {0, 0};
    for (int i = 0; i < 2 * ANGLES; i++) {
        const int mirror = i / ANGLES;
        const double angle_rad = SB_PI * (i % ANGLES) / ANGLES;
        double score = 0;
        for (int m = 0; m < HARMONICS; m++)
            score += creal(sums.by_mirror[mirror][m] * cexp(2 * I * (m + 1) * angle_rad));
        if (score > best[mirror]) {
            best[mirror] = score;
            best_rad[mirror] = angle_rad;
        }
    }
    *flip = best[1] > best[0];
    *rotation_rad = best_rad[*flip];
    return best[*flip] > LEAST_SYMMETRY * sums.power && best[*flip] - best[!*flip] > LEAST_LEAD * sums.power;
}
