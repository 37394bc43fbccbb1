"""The elastic-net penalty ``sum(l2 * w**2) / 2 + sum(l1 * |w|)``."""

cimport cython
cimport numpy as cnp
from libc.math cimport copysign, fabs, sqrt

from pds_fast.kernels.memory cimport get_doubles, get_writable_doubles, zeros

cnp.import_array()


@cython.final
cdef class Penalty:
    """The penalty strengths of every coefficient. They are zero for the intercepts.

    Attributes
    ----------
    l2 : ndarray of shape (n_scores, n_columns + 1)
    l1 : ndarray of shape (n_scores * (n_columns + 1),)
    sum_to_zero : bool
        Whether the minimizer sums to zero over the classes: with several scores and no L1 term.
    """

    def __init__(self, Py_ssize_t n_scores, Py_ssize_t n_columns, l2, l1):
        """Broadcast `l2` and `l1`, each a float or an array of shape (n_columns,)."""
        self.size = n_scores * (n_columns + 1)
        self.l2, self.l1 = zeros(self.size).reshape(n_scores, -1), zeros(self.size)
        self.has_l1 = l1.any() if cnp.PyArray_Check(l1) else l1 != 0
        self.sum_to_zero = n_scores > 1 and not self.has_l1
        (<object>self.l2)[:, :n_columns] = l2
        if self.has_l1:
            self.l1.reshape(n_scores, -1)[:, :n_columns] = l1
        self.min_l2 = l2.min() if cnp.PyArray_Check(l2) else l2
        self.min_l1 = l1.min() if cnp.PyArray_Check(l1) else l1
        self.l2_values = get_doubles(self.l2, self.size)
        self.l1_values = get_doubles(self.l1, self.size)

    cpdef double compute_value_and_add_gradient(
        self, cnp.ndarray w, cnp.ndarray gradient
    ) except? -1:
        """Return the penalty at `w`, and add ``l2 * w`` to `gradient` unless that is None."""
        cdef const double* coef = get_doubles(w, self.size)
        cdef double* g = NULL if gradient is None else get_writable_doubles(gradient, self.size)
        cdef double l2_sum = 0, l1_sum = 0
        cdef Py_ssize_t j
        for j in range(self.size):
            l2_sum += self.l2_values[j] * coef[j] * coef[j]
            if self.has_l1:
                l1_sum += self.l1_values[j] * fabs(coef[j])
            if g:
                g[j] += self.l2_values[j] * coef[j]
        return l2_sum / 2 + l1_sum

    cpdef double compute_predicted_decrease(
        self, cnp.ndarray w, cnp.ndarray gradient, cnp.ndarray step
    ) except? -1:
        """Return ``max(0, -gradient @ step - l1 @ (|w + step| - |w|))``.

        This is the decrease of the objective if its smooth part is linearized at `w`.
        """
        cdef const double* coef = get_doubles(w, self.size)
        cdef const double* g = get_doubles(gradient, self.size)
        cdef const double* d = get_doubles(step, self.size)
        cdef double increase = 0
        cdef Py_ssize_t j
        for j in range(self.size):
            increase += g[j] * d[j] + self.l1_values[j] * (fabs(coef[j] + d[j]) - fabs(coef[j]))
        return 0 if increase > 0 else -increase

    def compute_min_norm_subgradient(self, cnp.ndarray w, cnp.ndarray gradient):
        """Return the objective's minimum-norm subgradient and the indices of the free set.

        `gradient` is that of the smooth part. The subgradient is ``gradient + l1 * sign(w)`` where
        w is non-zero, and `gradient` soft-thresholded by `l1` elsewhere. A coefficient is free
        unless the L1 term holds it at zero.
        """
        cdef const double* coef = get_doubles(w, self.size)
        cdef const double* g = get_doubles(gradient, self.size)
        cdef const double* l1 = self.l1_values
        cdef cnp.ndarray result = zeros(self.size)
        cdef cnp.ndarray indices = cnp.PyArray_EMPTY(1, result.shape, cnp.NPY_INTP, 0)
        cdef double* out = get_doubles(result, self.size)
        cdef Py_ssize_t* free_indices = <Py_ssize_t*>cnp.PyArray_DATA(indices)
        cdef Py_ssize_t n_free = 0, i, j
        for j in range(self.size):
            free_indices[n_free] = j
            n_free += (coef[j] != 0) | (fabs(g[j]) > l1[j]) | (l1[j] == 0)
        for i in range(n_free):
            j = free_indices[i]
            out[j] = g[j] + copysign(l1[j], coef[j] or -g[j])
        return result, indices[:n_free]

    cpdef cnp.ndarray compute_scale_floor(
        self, cnp.ndarray gradient, double value, cnp.ndarray out=None
    ):
        """Return ``(|gradient| + l1) / (2 sqrt(value))``, a floor for ``sqrt(diag(Hessian))``.

        The floor limits the decrease that the quadratic model predicts for one coefficient to the
        order of the objective `value`. It keeps steps finite along a column whose rows are all
        misclassified with saturated scores, and so have no curvature.
        """
        out = zeros(self.size) if out is None else out
        cdef const double* g = get_doubles(gradient, self.size)
        cdef double* floor = get_writable_doubles(out, self.size)
        cdef double factor = 0.5 / sqrt(value + 1e-300)
        cdef Py_ssize_t j
        for j in range(self.size):
            floor[j] = (fabs(g[j]) + self.l1_values[j]) * factor
        return out
