#include "base/regression.h"

#include <math.h>

void sb_regression_add(sb_regression *regression, const double *basis, double value, double weight)
{
    for (int i = 0; i < regression->terms; i++) {
        for (int j = 0; j < regression->terms; j++)
            regression->matrix[i][j] += weight * basis[i] * basis[j];
        regression->right[i] += weight * basis[i] * value;
    }
}

void sb_regression_solve(sb_regression regression, double *solution)
{
    const int n = regression.terms;
    const double least_pivot = 1e-9 * regression.matrix[0][0];
    for (int i = 0; i < n; i++)
        for (int j = i + 1; j < n && regression.matrix[i][i] > least_pivot; j++) {
            const double factor = regression.matrix[j][i] / regression.matrix[i][i];
            for (int k = i; k < n; k++)
                regression.matrix[j][k] -= factor * regression.matrix[i][k];
            regression.right[j] -= factor * regression.right[i];
        }
    for (int i = n - 1; i >= 0; i--) {
        double rest = regression.right[i];
        for (int j = i + 1; j < n; j++)
            rest -= regression.matrix[i][j] * solution[j];
        solution[i] = regression.matrix[i][i] > least_pivot ? rest / regression.matrix[i][i] : 0;
    }
}

bool sb_whiten(double *matrix, size_t row_stride, int size)
{
    for (int i = 0; i < size; i++) { /* Gram-Schmidt: the rows above are done, and row i is still the matrix's */
        double *own = matrix + (size_t)i * row_stride, row[SB_MOST_WHITENED] = {0}, rest = own[i];
        for (int k = 0; k < i; k++) {
            const double *done = matrix + (size_t)k * row_stride;
            double overlap = 0;
            for (int m = 0; m <= k; m++)
                overlap += done[m] * own[m];
            for (int m = 0; m <= k; m++)
                row[m] -= overlap * done[m];
            rest -= overlap * overlap;
        }
        if (!(rest > 0))
            return false;
        row[i] = 1;
        for (int m = 0; m < size; m++)
            own[m] = row[m] / sqrt(rest);
    }
    return true;
}

/* Hoare's selection. */
double sb_quantile(double *values, size_t count, double share)
{
    if (count == 0)
        return NAN;
    const ptrdiff_t wanted = (ptrdiff_t)(share * (double)(count - 1));
    for (ptrdiff_t first = 0, last = (ptrdiff_t)count - 1; first < last;) {
        const double pivot = values[wanted];
        ptrdiff_t low = first, high = last;
        while (low <= high) {
            while (values[low] < pivot)
                low++;
            while (values[high] > pivot)
                high--;
            if (low <= high) {
                const double held = values[low];
                values[low++] = values[high];
                values[high--] = held;
            }
        }
        first = high < wanted ? low : first;
        last = wanted < low ? high : last;
    }
    return values[wanted];
}
