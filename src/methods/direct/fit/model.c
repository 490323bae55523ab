#include "methods/direct/fit/model.h"

#include <math.h>

#include "base/numbers.h"
#include "base/regression.h"

sb_free_mask sb_free_up_to(int order)
{
    return SB_FREE(SB_ROTATION) | (SB_FREE(SB_MONOMIAL(0, order + 1) + 1) - 1);
}

/* The mean of row^i column^j over the unit disk. */
static double disk_mean(int i, int j)
{
    if (i < 0 || j < 0 || i % 2 || j % 2)
        return 0;
    double mean = 1;
    for (int k = 2; k <= i + j; k += 2)
        mean *= (double)(k <= i ? k - 1 : k - i - 1) / (k + 2);
    return mean;
}

static double covariance(int i, int j, int k, int l)
{
    return disk_mean(i + k, j + l) - disk_mean(i, j) * disk_mean(k, l);
}

/* Adds the products of monomial (i, j) with monomial (k, l). */
static void add_products(sb_fit_geometry *geometry, int i, int j, int k, int l)
{
    const double ramps = disk_mean(i + 1, j) * disk_mean(k + 1, l) + disk_mean(i, j + 1) * disk_mean(k, l + 1);
    const double phase = covariance(i, j, k, l) - ramps / disk_mean(2, 0);
    const double gradient = (i * k * covariance(i - 1, j, k - 1, l) + j * l * covariance(i, j - 1, k, l - 1)) / 2;
    for (int a = SB_MONOMIAL(i + j, 0); a <= SB_MONOMIAL(0, i + j); a++)
        for (int b = SB_MONOMIAL(k + l, 0); b <= SB_MONOMIAL(0, k + l); b++) {
            const double weight = geometry->monomials[a][SB_MONOMIAL(i, j)] * geometry->monomials[b][SB_MONOMIAL(k, l)];
            geometry->phases[a][b] += weight * phase;
            geometry->gradients[a][b] += weight * gradient;
        }
}

void sb_fit_geometry_init(sb_fit_geometry *geometry, const sb_optics *microscope, const int scan[2])
{
    *geometry = (sb_fit_geometry){.microscope = *microscope, .scan = {scan[0], scan[1]}};
    geometry->microscope.focal_spread_nm = NAN; /* a model's depth includes it */
    sb_lens_monomials(geometry->monomials);
    for (int first = 2; first <= SB_MAX_DEGREE; first++)
        for (int j = 0; j <= first; j++)
            for (int second = 2; second <= SB_MAX_DEGREE; second++)
                for (int l = 0; l <= second; l++)
                    add_products(geometry, first - j, j, second - l, l);
}

sb_model sb_model_from(const sb_optics *optics)
{
    sb_model model = {.flip = optics->flip};
    sb_lens_to_rim(optics, model.x);
    model.x[SB_ROTATION] = optics->rotation_deg * SB_RAD_PER_DEG;
    model.x[SB_DEPTH] = sb_damping_depth_nm(optics) * sb_depth_per_nm(optics);
    for (int axis = 0; axis < 2; axis++)
        model.x[SB_TILT + axis] = optics->tilt_mrad[axis] / optics->semiangle_mrad;
    return model;
}

sb_optics sb_model_optics(const sb_fit_geometry *geometry, const sb_model *model)
{
    sb_optics optics = geometry->microscope;
    const double shrink = exp(-model->x[SB_STRETCH]);
    sb_lens_from_rim(model->x, &optics);
    for (int term = 0; term < SB_LENS_TERMS; term++)
        optics.lens_nm[term] *= shrink;
    optics.flip = model->flip;
    optics.rotation_deg = model->x[SB_ROTATION] / SB_RAD_PER_DEG;
    optics.depth_nm = shrink * model->x[SB_DEPTH] / sb_depth_per_nm(&optics);
    for (int axis = 0; axis < 2; axis++) {
        optics.tilt_mrad[axis] = model->x[SB_TILT + axis] * optics.semiangle_mrad;
        optics.scan_step_A[axis] *= shrink;
    }
    return optics;
}

sb_model sb_model_other_branch(const sb_fit_geometry *geometry, const sb_model *model)
{
    const sb_optics optics = sb_model_optics(geometry, model), other = sb_optics_other_branch(&optics);
    sb_model twin = sb_model_from(&other);
    twin.explained = model->explained;
    return twin;
}

double sb_probe_rms_rad(const sb_fit_geometry *geometry, const double *difference)
{
    double sum = 0;
    for (int a = 0; a < SB_LENS_VALUES; a++)
        for (int b = 0; b < SB_LENS_VALUES; b++)
            sum += difference[a] * geometry->phases[a][b] * difference[b];
    return sqrt(fmax(sum, 0));
}

sb_basis sb_basis_at(const sb_fit_geometry *geometry, const sb_model *model, sb_free_mask free_mask)
{
    sb_basis basis = {0};
    int values[SB_LENS_VALUES];
    double matrix[SB_VALUES][SB_VALUES], blur = 0;
    for (int a = 0; a < SB_LENS_VALUES; a++) {
        for (int b = 0; b < SB_LENS_VALUES; b++)
            blur += model->x[a] * geometry->gradients[a][b] * model->x[b];
        if (!(free_mask & SB_FREE(a)))
            continue;
        values[basis.count] = a;
        for (int k = 0; k <= basis.count; k++)
            matrix[basis.count][k] = geometry->gradients[a][values[k]];
        basis.count++;
    }
    sb_whiten(matrix[0], SB_VALUES, basis.count);
    for (int i = 0; i < basis.count; i++)
        for (int k = 0; k <= i; k++)
            basis.steps[i][values[k]] = matrix[i][k];
    const double tilt = 1 / fmax(1.5, fabs(model->x[SB_DEPTH]));
    const double units[] = {1 / sqrt(blur + 2), 1.5, tilt, tilt, 1 / sqrt(blur / 4 + 4)};
    for (int value = SB_ROTATION; value < SB_VALUES; value++)
        if (free_mask & SB_FREE(value))
            basis.steps[basis.count++][value] = units[value - SB_ROTATION];
    return basis;
}

sb_model sb_model_moved(const sb_model *model, const sb_basis *basis, const double *along, double scale)
{
    sb_model moved = *model;
    for (int i = 0; i < basis->count; i++)
        for (int value = 0; value < SB_VALUES; value++)
            moved.x[value] += scale * along[i] * basis->steps[i][value];
    return moved;
}

sb_model sb_model_project(const sb_fit_geometry *geometry, const sb_model *model, sb_free_mask free_mask,
                          const sb_model *fixed)
{
    sb_model start = *model;
    for (int value = 0; value < SB_LENS_VALUES; value++)
        if (!(free_mask & SB_FREE(value)))
            start.x[value] = fixed->x[value];
    start.x[SB_DEPTH] = fixed->x[SB_DEPTH];
    const sb_basis basis = sb_basis_at(geometry, &start, free_mask & SB_FREE_LENS);
    double along[SB_VALUES] = {0};
    for (int i = 0; i < basis.count; i++)
        for (int a = 0; a < SB_LENS_VALUES; a++)
            for (int b = 0; b < SB_LENS_VALUES; b++)
                along[i] += basis.steps[i][a] * geometry->gradients[a][b] * (model->x[b] - start.x[b]);
    return sb_model_moved(&start, &basis, along, 1);
}
