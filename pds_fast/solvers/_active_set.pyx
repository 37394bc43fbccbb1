"""A primal active-set method for the proximal Newton subproblem, with an updated Cholesky factor.

It minimizes ``g @ d + d @ B @ d / 2 + l1 @ |w + d|``, as _proximal.pyx does. The factor of B on the
support is kept between calls: adding or removing a coefficient, or a BFGS update of B, costs
O(n^2) instead of O(n^3). A nearly singular support is left to `compute_proximal_step`.
"""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport copysign, fabs, hypot, sqrt
from libc.string cimport memcpy, memmove
from scipy.linalg.cython_blas cimport daxpy, ddot, dgemm, drot, drotm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf

from pds_fast.kernels.memory cimport allocate, get_doubles, get_writable_doubles, zeros

from ._proximal import compute_proximal_step

cnp.import_array()

cdef double MIN_SQUARED_PIVOT = 1e-7  # At a unit diagonal. Updates lose accuracy below this.

cdef enum:
    MIN_SIZE = 32  # A smaller matrix is factored faster than it is updated.
    MAX_ROUNDS = 200
    MIN_ADDED = 8


@cython.final
cdef class ActiveSetSolver:
    """Owns the symmetric `matrix` B, which is with respect to ``w / scale``."""

    cdef readonly cnp.ndarray matrix, scale
    cdef list buffers
    cdef int size
    cdef int n  # The size of the support.
    cdef bint is_singular
    cdef double* B
    cdef double* R  # Upper triangular, with ``R.T @ R = B[support][:, support]``; rows of `size`.
    cdef Py_ssize_t* support
    # These are indexed by coefficient. `sign` is zero outside the support.
    cdef double* sign
    cdef double* w
    cdef double* l1
    cdef double* slope
    cdef double* work  # Indexed by position in the support.

    def __init__(self, cnp.ndarray matrix not None, cnp.ndarray scale not None):
        self.matrix, self.scale, self.size, self.buffers = matrix, scale, len(matrix), []
        self.B, self.is_singular = get_writable_doubles(matrix, matrix.size), self.size < MIN_SIZE
        self.R = allocate(self.buffers, 0 if self.is_singular else matrix.size)
        self.support = <Py_ssize_t*>allocate(self.buffers, self.size)
        self.sign = allocate(self.buffers, 5 * self.size)
        self.w, self.l1 = self.sign + self.size, self.sign + 2 * self.size
        self.slope, self.work = self.sign + 3 * self.size, self.sign + 4 * self.size

    def compute_step(self, cnp.ndarray w not None, cnp.ndarray gradient, cnp.ndarray l1):
        """Return the minimizing step d, and whether the solver converged."""
        cdef const double* scale = get_doubles(self.scale, self.size)
        cdef const double* coef = get_doubles(w, self.size)
        cdef const double* g = get_doubles(gradient, self.size)
        cdef const double* strengths = get_doubles(l1, self.size)
        cdef cnp.ndarray step = zeros(self.size)
        cdef double* change = get_doubles(step, self.size)
        cdef Py_ssize_t j
        for j in range(self.size):
            change[j] = self.w[j] = coef[j] / (scale[j] or 1)
            self.slope[j], self.l1[j] = g[j] * scale[j], strengths[j] * scale[j]
        if self.is_singular or not self.minimize():
            self.is_singular = True
            return compute_proximal_step(self.matrix, self.scale, w, gradient, l1)
        for j in range(self.size):
            change[j] = (self.w[j] - change[j]) * scale[j] if self.w[j] else -coef[j]
        return step, True

    def update_matrix(self, cnp.ndarray added not None, cnp.ndarray removed not None):
        """Add ``outer(added, added) - outer(removed, removed)`` to B."""
        cdef list buffers = []
        cdef int size = self.size, two = 2, j
        cdef double one = 1
        cdef const double* u = get_doubles(added, size)
        cdef const double* v = get_doubles(removed, size)
        cdef double* left = allocate(buffers, 4 * size)
        cdef double* right = left + 2 * size
        for j in range(size):
            left[j], left[size + j], right[j], right[size + j] = u[j], v[j], u[j], -v[j]
        with nogil:
            dgemm(
                "N", "T", &size, &size, &two, &one, left, &size, right, &size, &one, self.B, &size
            )
            if not self.is_singular:
                self.is_singular = not (self.update_factor(u, 1) and self.update_factor(v, -1))

    cdef bint minimize(self) except -1:
        """Move `w` to the minimizer. Return False if the support becomes nearly singular."""
        cdef list buffers = []
        cdef double* previous = allocate(buffers, self.size)
        cdef double tol = 0, change
        cdef int one = 1, j
        cdef bint is_regular
        for j in range(self.size):
            tol = max(tol, 1e-13 * fabs(self.slope[j]))
        with nogil:
            is_regular = self.synchronize_support()
        for index in range(MAX_ROUNDS if is_regular else 0):
            PyErr_CheckSignals()
            with nogil:
                if index:
                    j = self.n
                    if not self.add_violators(tol):
                        return False
                    if j == self.n:
                        return True
                memcpy(previous, self.w, self.size * sizeof(double))
                self.minimize_on_support()
                for j in range(self.size):
                    change = self.w[j] - previous[j]
                    if change:
                        daxpy(&self.size, &change, self.B + j * self.size, &one, self.slope, &one)
        return False

    cdef bint synchronize_support(self) noexcept nogil:
        """Make the support that of `w`, with the unpenalized coefficients."""
        cdef int i, j, info = 0
        cdef const double* row
        cdef bint is_new = self.n == 0
        for i in range(self.n - 1, -1, -1):
            if not self.w[self.support[i]] and self.l1[self.support[i]]:
                self.remove(i)
        for j in range(self.size):
            if self.w[j] or not self.l1[j]:
                if is_new:
                    self.support[self.n] = j
                    self.n += 1
                elif not self.sign[j] and not self.append(j):
                    return False
                self.sign[j] = copysign(1, self.w[j])
        if is_new:
            for i in range(self.n):
                row = self.B + self.support[i] * self.size
                for j in range(i, self.n):
                    self.R[i * self.size + j] = row[self.support[j]]
            dpotrf("L", &self.n, self.R, &self.size, &info)
            for i in range(self.n):
                info |= not self.R[i * (self.size + 1)] ** 2 > MIN_SQUARED_PIVOT
        return not info

    cdef bint add_violators(self, double tol) noexcept nogil:
        """Add the coefficients with the largest ``|slope| - l1``, up to a tenth of the support."""
        cdef double largest
        cdef int j, best
        for _ in range(MIN_ADDED + self.n // 10):
            largest, best = tol, -1
            for j in range(self.size):
                if not self.sign[j] and fabs(self.slope[j]) - self.l1[j] > largest:
                    largest, best = fabs(self.slope[j]) - self.l1[j], j
            if best < 0:
                break
            if not self.append(best):
                return False
            self.sign[best] = -copysign(1, self.slope[best])
        return True

    cdef void minimize_on_support(self) noexcept nogil:
        """Take Newton steps at fixed signs, and remove each coefficient that reaches zero.

        `slope` is not updated. A fraction t of the step scales the residual by 1 - t.
        """
        cdef double* step = self.work
        cdef double residual_scale = 1, length
        cdef int one = 1, i, j
        while True:
            for i in range(self.n):
                j = self.support[i]
                step[i] = -residual_scale * (self.slope[j] + self.sign[j] * self.l1[j])
            dtrsv("L", "N", "N", &self.n, self.R, &self.size, step, &one)
            dtrsv("L", "T", "N", &self.n, self.R, &self.size, step, &one)
            length = 1
            for i in range(self.n):
                length = min(length, self.find_zero(self.support[i], step[i]))
            for i in range(self.n - 1, -1, -1):
                j = self.support[i]
                if length < 1 and self.find_zero(j, step[i]) <= length:
                    self.w[j] = 0
                    self.remove(i)
                else:
                    self.w[j] += length * step[i]
            if length == 1:
                return
            residual_scale *= 1 - length

    cdef inline double find_zero(self, Py_ssize_t j, double step) noexcept nogil:
        """Return the fraction of `step` at which coefficient j changes sign, or 1."""
        if self.l1[j] and (self.w[j] + step) * self.sign[j] < 0:
            return -self.w[j] / step
        return 1

    cdef bint append(self, Py_ssize_t j) noexcept nogil:
        """Extend the factor by coefficient j. Return False if the pivot is too small."""
        cdef int one = 1, i, n = self.n
        cdef double* column = self.work
        for i in range(n):
            column[i] = self.B[j * self.size + self.support[i]]
        dtrsv("L", "N", "N", &n, self.R, &self.size, column, &one)
        cdef double squared_norm = ddot(&n, column, &one, column, &one)
        cdef double squared_pivot = self.B[j * (self.size + 1)] - squared_norm
        if not squared_pivot > MIN_SQUARED_PIVOT:
            return False
        column[n], self.support[n], self.n = sqrt(squared_pivot), j, n + 1
        for i in range(n + 1):
            self.R[i * self.size + n] = column[i]
        return True

    cdef void remove(self, int position) noexcept nogil:
        """Delete a column of the factor, and restore its triangular form by Givens rotations."""
        cdef int one = 1, n = self.n - 1, i, start, count
        cdef double* row
        cdef double radius, cosine, sine
        self.sign[self.support[position]], self.n = 0, n
        for i in range(position, n):
            self.support[i] = self.support[i + 1]
        for i in range(n + 1):
            start = max(position, i - 1)
            row = self.R + i * self.size + start
            memmove(row, row + 1, (n - start) * sizeof(double))
            if i > position:
                radius, count = hypot(row[-self.size], row[0]), n - start
                cosine, sine = row[-self.size] / radius, row[0] / radius
                drot(&count, row - self.size, &one, row, &one, &cosine, &sine)

    cdef bint update_factor(self, const double* vector, double sign) noexcept nogil:
        """Add ``sign * outer(vector, vector)``, by Givens or hyperbolic rotations."""
        cdef double* x = self.work
        cdef double* row
        cdef double rotation[5]
        cdef double squared_pivot
        cdef int one = 1, i, count
        for i in range(self.n):
            x[i] = vector[self.support[i]]
        for i in range(self.n):
            row, count = self.R + i * (self.size + 1), self.n - i
            squared_pivot = row[0] * row[0] + sign * x[i] * x[i]
            if not squared_pivot > MIN_SQUARED_PIVOT:
                return False
            rotation[0], rotation[2] = -1, -x[i] / sqrt(squared_pivot)  # -1 is a general matrix.
            rotation[1] = rotation[4] = row[0] / sqrt(squared_pivot)
            rotation[3] = -sign * rotation[2]
            drotm(&count, row, &one, x + i, &one, rotation)
        return True
