"""Column centering operations for which NumPy's call overhead would dominate small fits."""

cimport numpy as cnp
from libc.math cimport fabs

from pds_fast.kernels.memory cimport get_doubles, zeros

cnp.import_array()


def compute_center_and_scale(cnp.ndarray sample not None, Py_ssize_t n_columns, bint centered):
    """Return the `center` and `robust_scale` of `ColumnCentering`, from a column-sorted sample.

    The center is the median, or None unless `centered`. The scale is the larger distance from the
    center to the 1/6 and 5/6 quantiles or, if that is zero, to the minimum and maximum. Both are
    zero for the columns beyond those of `sample`.
    """
    sample = cnp.PyArray_GETCONTIGUOUS(sample)
    if sample.ndim != 2 or not sample.shape[0] or sample.shape[1] > n_columns:
        raise ValueError(f"expected a non-empty 2-D sample with at most {n_columns} columns")
    cdef Py_ssize_t n_rows = sample.shape[0], width = sample.shape[1], j
    cdef const double* first = get_doubles(sample, n_rows * width)
    cdef const double* last = first + (n_rows - 1) * width
    cdef Py_ssize_t offset = n_rows // 6 * width
    cdef cnp.ndarray centers = zeros(n_columns), scales = zeros(n_columns)
    cdef double* center = get_doubles(centers, n_columns)
    cdef double* scale = get_doubles(scales, n_columns)
    for j in range(width):
        center[j] = first[n_rows // 2 * width + j] if centered else 0
        scale[j] = max(fabs(first[offset + j] - center[j]), fabs(last[j - offset] - center[j]))
        if not scale[j] > 0:
            scale[j] = max(fabs(first[j] - center[j]), fabs(last[j] - center[j]))
    return centers if centered else None, scales


def shift_intercepts(cnp.ndarray w not None, Py_ssize_t n_columns, cnp.ndarray center, double sign):
    """Return a 2-D copy of `w` with ``sign * coef @ center`` added to each row's intercept."""
    cdef cnp.ndarray shifted = cnp.PyArray_NewCopy(w, cnp.NPY_CORDER).reshape(-1, n_columns + 1)
    if center is None:
        return shifted
    cdef const double* center_data = get_doubles(center, n_columns)
    cdef double* row = get_doubles(shifted, shifted.shape[0] * (n_columns + 1))
    cdef double total
    cdef Py_ssize_t j
    for _ in range(shifted.shape[0]):
        total = 0
        for j in range(n_columns):
            total += row[j] * center_data[j]
        row[n_columns] += sign * total
        row += n_columns + 1
    return shifted
