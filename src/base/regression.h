/* Weighted linear least squares for a few unknowns, and order statistics. */
#pragma once
#include <stdbool.h>
#include <stddef.h>

enum { SB_REGRESSION_TERMS = 7 };

/* Normal equations. Start with {.terms = n}. */
typedef struct {
    int terms;
    double matrix[SB_REGRESSION_TERMS][SB_REGRESSION_TERMS], right[SB_REGRESSION_TERMS];
} sb_regression;

void sb_regression_add(sb_regression *regression, const double *basis, double value, double weight);
/* A term that the data do not determine comes out 0. */
void sb_regression_solve(sb_regression regression, double *solution);

enum { SB_MOST_WHITENED = 64 };
/* Replaces the lower triangle of a symmetric matrix with the inverse of its Cholesky factor. The rows of that are
 * orthonormal under the matrix, and their outer products add up to its inverse. False unless it is positive definite.
 */
bool sb_whiten(double *matrix, size_t row_stride, int size);

/* The value that `share` of them lie below, or NaN if there are none. Reorders the values, which must be numbers. */
double sb_quantile(double *values, size_t count, double share);
