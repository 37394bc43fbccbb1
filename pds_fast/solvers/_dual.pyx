"""Dual coordinate descent with shrinking for the L2-penalized hinge and squared hinge losses."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport uint64_t, uint8_t

from pds_fast.kernels.memory cimport allocate, get_data, get_doubles, get_writable_doubles
from pds_fast.kernels.simd cimport prefetch
from pds_fast.kernels.sparse cimport CsrEntry, get_entry, get_row_start
from pds_fast.kernels.tile cimport CSR, Tile, create_tile

cnp.import_array()


cdef struct DualVariable:
    # The fields of one row of X are contiguous, because the rows are visited in random order.
    Py_ssize_t index, start, stop
    double sign, alpha, upper_bound, ridge, inverse_diagonal


@cython.final
cdef class DualCoordinateDescent:
    """Minimizes ``|w|^2 / 2 - sum(alpha)`` subject to ``0 <= alpha <= costs``, for CSR rows x.

    The solver maintains ``w[:-1] = sum(alpha * sign * x)`` in place, where sign = 2y - 1. The
    squared hinge replaces the upper bound by the term ``alpha**2 / (4 * cost)``.

    An unpenalized intercept adds the constraint ``sum(alpha * sign) = 0``, which the augmented
    Lagrangian method enforces: the intercept ``w[-1]`` is its multiplier, and is updated after each
    sweep.
    """

    cdef list buffers
    cdef Tile tile
    cdef DualVariable* variables
    cdef double* w
    cdef Py_ssize_t n_active  # The remaining variables are at a bound and are skipped (shrinking).
    cdef double rho  # The penalty parameter of the augmented Lagrangian.
    cdef double constraint_residual, max_slope, min_slope
    cdef uint64_t random_state

    def __init__(
        self, block, cnp.ndarray y, cnp.ndarray costs, cnp.ndarray w, bint fit_intercept,
        bint squared,
    ):
        self.buffers = [w]
        self.tile = create_tile(self.buffers, block, 1)
        if self.tile.layout != CSR:
            raise ValueError("expected block to be a CSR matrix")
        cdef Py_ssize_t n_rows = self.tile.n_block_rows, start, stop, i, p
        cdef const uint8_t* labels = <uint8_t*>get_data(y, cnp.NPY_BOOL, n_rows)
        cdef const double* cost = get_doubles(costs, n_rows)
        self.w = get_writable_doubles(w, self.tile.n_columns + 1)
        self.variables = <DualVariable*>allocate(self.buffers, n_rows * sizeof(DualVariable) // 8)
        cdef double sign, norm2, total = 0
        cdef CsrEntry entry
        for i in range(n_rows):
            start, stop, norm2 = get_row_start(&self.tile, i), get_row_start(&self.tile, i + 1), 0
            for p in range(start, stop):  # Sum duplicate entries in w, which is still zero.
                entry = get_entry(&self.tile, p)
                self.w[entry.column] += entry.value
            for p in range(start, stop):
                entry = get_entry(&self.tile, p)
                norm2, self.w[entry.column] = norm2 + self.w[entry.column] ** 2, 0
            sign = 1 if labels[i] else -1
            self.variables[i] = DualVariable(i, start, stop, sign, 0, cost[i], 0, norm2)
            if squared and cost[i]:
                self.variables[i].upper_bound, self.variables[i].ridge = INFINITY, 0.5 / cost[i]
            total += norm2
        self.rho = 0.02 * total / n_rows if fit_intercept else 0
        for i in range(n_rows):
            norm2 = self.variables[i].inverse_diagonal + self.rho + self.variables[i].ridge
            self.variables[i].inverse_diagonal = 1 / max(norm2, 1e-300)
        self.reset_active_set()

    def reset_active_set(self):
        """Undo shrinking, so that the next sweep visits every row."""
        self.n_active, self.max_slope, self.min_slope = self.tile.n_block_rows, INFINITY, -INFINITY

    def run_sweeps(self, double tol, Py_ssize_t max_visits) -> int:
        """Sweep until the range of the projected gradient is at most `tol`, or for `max_visits`.

        Return the number of row visits, which includes a fixed overhead for each sweep.
        """
        cdef Py_ssize_t n_visits = 0
        cdef double violation = INFINITY
        while violation > tol and n_visits < max_visits:
            n_visits += self.n_active + 100
            with nogil:
                violation = self.run_sweep()
            PyErr_CheckSignals()
        return n_visits

    def write_signed_alphas(self, cnp.ndarray out):
        """Write ``alpha * sign`` to `out`, in the original row order."""
        cdef double* values = get_writable_doubles(out, self.tile.n_block_rows)
        cdef Py_ssize_t i
        for i in range(self.tile.n_block_rows):
            values[self.variables[i].index] = self.variables[i].alpha * self.variables[i].sign

    cdef void shuffle_active(self) noexcept nogil:
        """Permute the active variables (Sattolo's algorithm, with a 64-bit LCG)."""
        cdef Py_ssize_t i, j
        for i in range(1, self.n_active):
            self.random_state = self.random_state * 6364136223846793005ULL + 1442695040888963407ULL
            j = <Py_ssize_t>((self.random_state >> 11) * 2.0 ** -53 * i)
            self.variables[i], self.variables[j] = self.variables[j], self.variables[i]

    cdef double run_sweep(self) noexcept nogil:
        """Update each active variable once, and return the range of the projected gradient.

        The update is ``alpha = clip(alpha - slope / diagonal, 0, upper_bound)``, where
        ``slope = sign * (x @ w + intercept) - 1 + ridge * alpha``.
        """
        cdef Tile tile = self.tile
        cdef double* w = self.w
        cdef double intercept = w[tile.n_columns], max_slope = 0, min_slope = 0, slope, change
        cdef Py_ssize_t i, n_kept = 0, p
        cdef DualVariable* dual
        cdef CsrEntry entry
        self.shuffle_active()
        for i in range(self.n_active):
            p = self.variables[min(i + 8, self.n_active - 1)].start
            prefetch(tile.values + p * tile.item_size)
            prefetch(tile.values + p * tile.item_size + 64)
            prefetch(<const char*>tile.indices + p * (8 if tile.has_int64_indices else 4))

            dual, slope = self.variables + i, 0
            for p in range(dual.start, dual.stop):
                entry = get_entry(&tile, p)
                slope += w[entry.column] * entry.value
            slope = dual.sign * (slope + intercept) - 1 + dual.ridge * dual.alpha
            if dual.alpha == 0 and slope > self.max_slope:
                continue
            if dual.alpha == dual.upper_bound and slope < self.min_slope:
                continue

            change = min(max(dual.alpha - slope * dual.inverse_diagonal, 0.0), dual.upper_bound)
            dual.alpha, change = change, (change - dual.alpha) * dual.sign
            if change:
                max_slope, min_slope = max(max_slope, slope), min(min_slope, slope)
                for p in range(dual.start, dual.stop):
                    entry = get_entry(&tile, p)
                    w[entry.column] += change * entry.value
                intercept += self.rho * change
                self.constraint_residual += change
            self.variables[n_kept], dual[0] = dual[0], self.variables[n_kept]
            n_kept += 1

        w[tile.n_columns] = intercept + self.rho * self.constraint_residual
        self.n_active = n_kept
        self.max_slope, self.min_slope = max_slope / 2 or INFINITY, min_slope / 2 or -INFINITY
        return max_slope - min_slope
