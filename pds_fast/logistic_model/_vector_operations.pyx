"""Column statistics and vector operations for which NumPy's call overhead would dominate."""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.math cimport NAN, fabs, isfinite, sqrt

from pds_fast.kernels.memory cimport get_doubles, get_writable_doubles, zeros

cnp.import_array()

# A smaller ratio of variance to mean square is rounding error.
cdef double MIN_RELATIVE_VARIANCE = 1e-14


cpdef double compute_standard_deviation(double mean_square, double mean) noexcept:
    """Return ``sqrt(mean_square - mean**2)``, or NaN if `mean_square` overflowed."""
    cdef double variance = mean_square - mean * mean
    if not isfinite(mean_square):
        return NAN
    return sqrt(variance) if variance > MIN_RELATIVE_VARIANCE * mean_square else 0


def standardize_gram(cnp.ndarray gram not None, cnp.ndarray gram_scale, double total_weight):
    """Convert the Gram matrix of ``[X, 1] * gram_scale`` to the correlation matrix of X in place.

    Only the lower triangle is used. `total_weight` is the sum of the sample weights. Return the
    column means and the inverse standard deviations, which are zero for constant columns.
    """
    if gram.ndim != 2 or gram.shape[0] != gram.shape[1]:
        raise ValueError(f"expected gram to be square, got shape {(<object>gram).shape}")
    cdef Py_ssize_t size = len(gram) - 1, stride = gram.strides[0] // sizeof(double), i, j
    cdef double* row = get_writable_doubles(gram[0], size + 1)
    cdef const double* sums = row + size * stride
    cdef const double* factor = get_doubles(gram_scale, size + 1)
    cdef cnp.ndarray means = zeros(size), scales = zeros(size)
    cdef double* mean = get_doubles(means, size)
    cdef double* scale = get_doubles(scales, size)
    cdef double std, inverse_weight = 1 / total_weight
    for i in range(size):
        mean[i] = sums[i] * inverse_weight
        std = compute_standard_deviation(row[i] * inverse_weight, mean[i])
        scale[i] = 1 / std if std else 0
        for j in range(i + 1):
            row[j] = (row[j] * inverse_weight - mean[i] * mean[j]) * scale[i] * scale[j]
        row += stride
    for i in range(size):
        mean[i], scale[i] = mean[i] / factor[i], scale[i] * factor[i]
    return means, scales


def compute_gram_scale(cnp.ndarray robust_scale not None):
    """Return ``[1 / robust_scale, 1]``, which keeps squares from overflowing or underflowing."""
    cdef Py_ssize_t size = len(robust_scale), j
    cdef const double* column_scale = get_doubles(robust_scale, size)
    cdef cnp.ndarray scales = zeros(size + 1)
    cdef double* scale = get_doubles(scales, size + 1)
    for j in range(size + 1):
        scale[j] = 1 / column_scale[j] if j < size and column_scale[j] > 1e-300 else 1
    return scales


def rotate_vector(cnp.ndarray values not None, Py_ssize_t start):
    """Return ``np.roll(values.ravel(), -start)`` as float64, and whether it is all finite."""
    values = cnp.PyArray_FROM_OTF(
        values, cnp.NPY_DOUBLE, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST
    )
    cdef Py_ssize_t size = cnp.PyArray_SIZE(values), j
    if not 0 <= start <= size:
        raise ValueError(f"expected 0 <= start <= {size}, got {start}")
    cdef cnp.ndarray result = zeros(size)
    cdef const double* source = get_doubles(values, size)
    cdef double* out = get_doubles(result, size)
    cdef bint is_finite = True
    for j in range(size):
        out[j] = source[j + start if j + start < size else j + start - size]
        is_finite &= fabs(out[j]) <= DBL_MAX
    return result, is_finite
