"""The Jacobi preconditioner in centered coordinates, applied in one pass over the coefficients.

`mean` and `inverse` have shape (n_scores, n_columns + 1). The last column is the intercept, whose
mean is zero. For each score, the inverse Hessian is approximated by ``C.T @ diag(inverse) @ C``,
where ``C @ g = g - mean * g[-1]``.
"""

cimport numpy as cnp

from pds_fast.kernels.memory cimport get_doubles
from pds_fast.kernels.simd cimport LANES, load_partial, reduce_sum, splat, store_partial, vec

cnp.import_array()


def solve(cnp.ndarray gradient, cnp.ndarray mean not None, cnp.ndarray inverse):
    """Return ``C.T @ (inverse * (C @ gradient))``, with the shape of `mean`."""
    cdef cnp.ndarray step = cnp.PyArray_EMPTY(mean.ndim, mean.shape, cnp.NPY_DOUBLE, 0)
    _apply_inverse(gradient, mean, inverse, <double*>cnp.PyArray_DATA(step))
    return step


def compute_squared_norm(cnp.ndarray gradient, cnp.ndarray mean, cnp.ndarray inverse):
    """Return ``gradient @ solve(gradient, mean, inverse)``."""
    return _apply_inverse(gradient, mean, inverse, NULL)


cdef double _apply_inverse(
    cnp.ndarray gradient, cnp.ndarray mean, cnp.ndarray inverse, double* out
) except? -1:
    """Return the squared norm, and write the solution to `out` unless it is NULL."""
    if mean is None or mean.ndim != 2:
        raise ValueError("expected mean to have shape (n_scores, n_columns + 1)")
    cdef Py_ssize_t width = mean.shape[1], size = mean.shape[0] * width, end = 0, j
    cdef const double* g = get_doubles(gradient, size)
    cdef const double* means = get_doubles(mean, size)
    cdef const double* inverses = get_doubles(inverse, size)
    cdef vec offset, centered, step, shift, total = splat(0)
    with nogil:
        while end < size:
            j, end, shift = end, end + width, splat(0)
            while j < end:
                offset = load_partial(means + j, end - j)
                centered = load_partial(g + j, end - j) - offset * g[end - 1]
                step = centered * load_partial(inverses + j, end - j)
                total += centered * step
                if out:
                    shift += offset * step
                    store_partial(out + j, step, end - j)
                j += LANES
            if out:
                out[end - 1] -= reduce_sum(shift)
    return reduce_sum(total)
