"""Mini-batch gradient descent with a fixed learning rate, with the loop in compiled code."""

cimport numpy as cnp
from libc.math cimport INFINITY, isfinite, sqrt
from libc.string cimport memcpy

from .memory cimport get_doubles, get_writable_doubles, zeros

cnp.import_array()


cdef class GradientFunction:
    """The abstract gradient of a loss, which `BlockEvaluator` and `CallbackGradient` implement.

    `w` holds `n_scores` vectors, each with `n_columns` coefficients followed by an intercept.
    """

    cdef int compute_gradient(
        self, const double* w, Py_ssize_t start, Py_ssize_t stop, double* out
    ) except -1 nogil:
        """Write the gradient summed over rows `start` to `stop`; NaN if a score is not finite."""
        raise NotImplementedError


cdef class CallbackGradient(GradientFunction):
    """A gradient that calls the Python function ``function(w, row_slice)``."""

    cdef object function

    def __init__(self, function, Py_ssize_t n_rows, Py_ssize_t n_columns, Py_ssize_t n_scores):
        self.function = function
        self.n_rows, self.n_columns, self.n_scores = n_rows, n_columns, n_scores

    cdef int compute_gradient(
        self, const double* w, Py_ssize_t start, Py_ssize_t stop, double* out
    ) except -1 nogil:
        cdef Py_ssize_t size = self.n_scores * (self.n_columns + 1)
        with gil:
            w_array = zeros(size)
            memcpy(get_doubles(w_array, size), w, size * sizeof(double))
            gradient = self.function(w_array, slice(start, stop))
            memcpy(out, get_doubles(gradient, size), size * sizeof(double))


cdef class FixedStepDescent:
    """Updates `w` in place, using consecutive batches of `batch_size` rows."""

    cdef readonly Py_ssize_t n_steps
    cdef readonly double relative_change  # |w - w_previous| / |w| over the last complete epoch.
    cdef GradientFunction gradient
    cdef Py_ssize_t batch_size, start, size
    cdef object buffers
    cdef double* w
    cdef double* w_next
    cdef double* w_epoch_start

    def __init__(
        self, GradientFunction gradient not None, cnp.ndarray w not None, Py_ssize_t batch_size
    ):
        if batch_size < 1 or gradient.n_rows < 1:
            raise ValueError(f"expected batch_size >= 1 and at least one row, got {batch_size=}")
        self.gradient, self.batch_size, self.relative_change = gradient, batch_size, INFINITY
        self.size = gradient.n_scores * (gradient.n_columns + 1)
        self.buffers = w, zeros(self.size), zeros(self.size)
        self.w = get_writable_doubles(w, self.size)
        self.w_next = get_doubles(self.buffers[1], self.size)
        self.w_epoch_start = get_doubles(self.buffers[2], self.size)

    def take_steps(
        self, Py_ssize_t max_steps, double coef_rate, double intercept_rate, double weight_decay,
        double tol,
    ):
        """Take up to `max_steps` steps, stopping early once `relative_change` is at most `tol`.

        With g the mean gradient of the batch, a step is
        ``coef -= coef_rate * g + weight_decay * coef`` and ``intercept -= intercept_rate * g``.
        Return False if a step is not finite; `w` then keeps its last finite value.
        """
        cdef Py_ssize_t last_step = self.n_steps + max_steps
        cdef bint is_finite = True
        with nogil:
            while is_finite and self.n_steps < last_step and not self.relative_change <= tol:
                is_finite = self.take_step(coef_rate, intercept_rate, weight_decay)
        return is_finite

    cdef bint take_step(
        self, double coef_rate, double intercept_rate, double weight_decay
    ) except -1 nogil:
        cdef Py_ssize_t stop = self.start + min(self.batch_size, self.gradient.n_rows - self.start)
        cdef Py_ssize_t n_columns = self.gradient.n_columns, k, j
        cdef double inverse_n = 1.0 / (stop - self.start), finite_check = 0
        cdef double* w
        cdef double* w_new
        self.gradient.compute_gradient(self.w, self.start, stop, self.w_next)
        for k in range(self.gradient.n_scores):
            w, w_new = self.w + k * (n_columns + 1), self.w_next + k * (n_columns + 1)
            for j in range(n_columns):
                w_new[j] = w[j] - (coef_rate * inverse_n * w_new[j] + weight_decay * w[j])
            w_new[n_columns] = w[n_columns] - intercept_rate * inverse_n * w_new[n_columns]
        for j in range(self.size):
            finite_check += self.w_next[j] * 0
        if not isfinite(finite_check):
            return False

        if self.start == 0:
            memcpy(self.w_epoch_start, self.w, self.size * sizeof(double))
        memcpy(self.w, self.w_next, self.size * sizeof(double))
        self.n_steps += 1
        self.start = stop % self.gradient.n_rows
        if self.start == 0:
            self.relative_change = _get_relative_change(self.w, self.w_epoch_start, self.size)
        return True


cdef double _get_relative_change(const double* a, const double* b, Py_ssize_t size) noexcept nogil:
    cdef double squared_distance = 0, squared_norm = 0
    cdef Py_ssize_t j
    for j in range(size):
        squared_distance += (a[j] - b[j]) * (a[j] - b[j])
        squared_norm += a[j] * a[j]
    if not isfinite(squared_norm):
        return INFINITY
    return sqrt(squared_distance / squared_norm) if squared_distance else 0
