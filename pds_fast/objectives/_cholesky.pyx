"""Cholesky factorization of a Hessian after symmetric scaling to a unit diagonal (equilibration).

Matrices are in C order and use their lower triangle, which is the upper triangle for LAPACK.
"""

cimport cython
cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport fabs, sin, sqrt
from scipy.linalg.cython_blas cimport dgemm, dnrm2, dsyrk, dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpocon, dpotrf

from pds_fast.kernels.memory cimport allocate, get_doubles, zeros

cnp.import_array()


cdef enum:
    TILE_SIZE = 256
    N_FILTER_ITERATIONS = 4


cdef bint try_cholesky(list buffers, double* matrix, int size, double* jitter, map_tiles) except -1:
    """Factor ``matrix + jitter * sqrt(size) * I`` in place, for a matrix with a unit diagonal.

    On failure, increase `jitter` and return False; the caller must restore `matrix` and retry. The
    shift damps the directions that rounding error leaves undetermined, so collinear columns get
    similar coefficients instead of diverging ones.
    """
    _shift_diagonal(matrix, size, jitter[0])
    cdef TiledCholesky tiles = TiledCholesky.__new__(TiledCholesky)
    tiles.buffers, tiles.matrix, tiles.size = buffers, matrix, size
    success = tiles.factor_diagonal_tile(size) if map_tiles is None else tiles.factor(map_tiles)
    if success or jitter[0] > 1:
        return True
    jitter[0] *= 30
    return False


@cython.final
cdef class TiledCholesky:
    """The right-looking blocked Cholesky algorithm.

    The tile size is fixed, so the result does not depend on the number of threads.
    """

    # Keeps `matrix` alive, because worker threads can outlive a KeyboardInterrupt.
    cdef list buffers
    cdef double* matrix
    cdef int size, start  # `start` is the first row of the current diagonal tile.

    cdef bint factor(self, map_tiles) except -1:
        while self.factor_diagonal_tile(self.get_width(self.start)):
            row_starts = range(self.start + TILE_SIZE, self.size, TILE_SIZE)
            if not row_starts:
                return True
            map_tiles(self.solve_tile, row_starts)
            # Schedule the longest rows first.
            map_tiles(self.update_trailing_rows, row_starts[::-1])
            self.start += TILE_SIZE
        return False

    cdef bint factor_diagonal_tile(self, int width) noexcept:
        cdef int info = 0
        if width:
            with nogil:
                dpotrf("U", &width, self.get_pointer(self.start, self.start), &self.size, &info)
        return not info

    def solve_tile(self, int row):
        """Compute the tile of L at `row` below the diagonal tile: ``L_ik = A_ik @ inv(L_kk).T``."""
        cdef int k = TILE_SIZE, n = self.get_width(row)
        cdef double one = 1
        with nogil:
            dtrsm("L", "U", "T", "N", &k, &n, &one, self.get_pointer(self.start, self.start),
                  &self.size, self.get_pointer(row, self.start), &self.size)

    def update_trailing_rows(self, int row):
        """Apply the Schur complement update ``A_ij -= L_ik @ L_jk.T`` to the tiles at `row`."""
        cdef int k = TILE_SIZE, n = self.get_width(row), stop = self.start + k, m = row - stop
        cdef double one = 1, minus_one = -1
        cdef double* tile = self.get_pointer(row, self.start)
        with nogil:
            dgemm("T", "N", &m, &n, &k, &minus_one, self.get_pointer(stop, self.start), &self.size,
                  tile, &self.size, &one, self.get_pointer(row, stop), &self.size)
            dsyrk("U", "T", &n, &k, &minus_one, tile, &self.size, &one, self.get_pointer(row, row),
                  &self.size)

    cdef inline int get_width(self, int start) noexcept nogil:
        return min(self.size - start, <int>TILE_SIZE)

    cdef inline double* get_pointer(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil:
        return self.matrix + row * self.size + column


cdef void _shift_diagonal(double* matrix, Py_ssize_t size, double jitter) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(size):
        matrix[i * size + i] += _compute_shift(size, jitter)


cdef inline double _compute_shift(Py_ssize_t size, double jitter) noexcept nogil:
    return jitter * sqrt(size)


cdef void solve_cholesky(const double* factor, int size, double* values) noexcept nogil:
    """Solve ``L @ L.T @ x = values`` in place, by forward and back substitution."""
    cdef int one = 1
    if size:
        dtrsv("U", "T", "N", &size, <double*>factor, &size, values, &one)
        dtrsv("U", "N", "N", &size, <double*>factor, &size, values, &one)


@cython.final
cdef class CholeskyFactor:
    """The Cholesky factorization of a regularized and equilibrated Hessian.

    Parameters
    ----------
    gram : ndarray of shape (size, size)
        The Hessian of the loss with respect to ``w / gram_scale``.
    gram_scale : ndarray of shape (size,)
    ridge : ndarray of shape (n_scores, size // n_scores)
        Added to the diagonal of the Hessian with respect to `w`.
    floor : ndarray of shape (size,)
        A lower bound on the square root of that diagonal.
    sum_to_zero : bool
        Whether solutions are projected to sum to zero over the classes.
    is_float32 : bool
        Whether `gram` was multiplied in float32, which requires a larger diagonal shift.
    map_tiles : callable, optional
        ``map_tiles(function, items)`` runs the tile operations of a large matrix in parallel.

    Attributes
    ----------
    scale : ndarray of shape (size,)
        The inverse square root of the diagonal, or zero for a coefficient that has no effect.
    """

    def __init__(
        self, cnp.ndarray gram not None, cnp.ndarray gram_scale, cnp.ndarray ridge not None,
        cnp.ndarray floor, bint sum_to_zero, bint is_float32, map_tiles=None,
    ):
        cdef Py_ssize_t size = len(gram)
        if gram.ndim != 2 or gram.shape[1] != size or ridge.ndim != 2:
            raise ValueError("expected gram to be square and ridge to be 2-D")
        self.buffers = [gram, gram_scale, ridge, floor]
        self.size, self.n_scores, self.sum_to_zero = size, len(ridge), sum_to_zero
        self.gram, self.stride = get_doubles(gram[0], size), gram.strides[0] // sizeof(double)
        self.gram_scale, self.ridge = get_doubles(gram_scale, size), get_doubles(ridge, size)
        self.floor, self.scale = get_doubles(floor, size), zeros(size)
        self.scales, self.work = get_doubles(self.scale, size), allocate(self.buffers, size)
        self.lower = allocate(self.buffers, size * size)
        self.jitter = self.initial_jitter = 1e-7 if is_float32 else 4 * DBL_EPSILON
        self.map_tiles = map_tiles if size > 2 * TILE_SIZE else None
        self.refactor()

    def solve(self, cnp.ndarray gradient not None):
        """Return ``inverse(H) @ gradient`` for the regularized Hessian H."""
        cdef cnp.ndarray step = cnp.PyArray_NewCopy(gradient, cnp.NPY_CORDER)
        self.solve_in_place(get_doubles(step, self.size))
        return step

    def get_matrix(self):
        """Return the equilibrated and shifted matrix, with both triangles filled."""
        cdef cnp.ndarray out = zeros(self.size * self.size)
        self.write_matrix(get_doubles(out, self.size * self.size))
        return out.reshape(self.size, self.size)

    def get_shift(self):
        """Return the shift that was added to the unit diagonal."""
        return _compute_shift(self.size, self.jitter)

    def estimate_min_eigenvalue(self):
        """Estimate the smallest eigenvalue of the equilibrated matrix, usually from below.

        Return zero if the first factorization failed.
        """
        if self.jitter > self.initial_jitter:
            return 0.0
        cdef list buffers = []
        cdef int size = self.size, info
        cdef double norm = 1, rcond = 0
        dpocon("U", &size, self.lower, &size, &norm, &rcond, allocate(buffers, 3 * size),
               <int*>allocate(buffers, size), &info)

        # dpocon starts from a vector of ones, so it can miss an eigenvector that is the difference
        # of two columns. Two steps of inverse iteration from a pseudorandom vector detect it.
        cdef double* x = allocate(buffers, size)
        cdef int one = 1, j
        for j in range(size):
            x[j] = sin((j + 1.0) * (j + 1.0))
        solve_cholesky(self.lower, size, x)
        norm = dnrm2(&size, x, &one)
        solve_cholesky(self.lower, size, x)
        return min(rcond, norm / dnrm2(&size, x, &one))

    def project_onto_unresolved(self, cnp.ndarray gradient, double threshold):
        """Return the component of the scaled gradient in the numerical null space.

        Each multiplication by ``shift * inverse(A + shift * I)`` attenuates the eigenvectors of the
        equilibrated matrix A whose eigenvalues exceed the shift. Return None if no entry of the
        result exceeds `threshold` in magnitude.
        """
        cdef cnp.ndarray result = zeros(self.size)
        cdef const double* g = get_doubles(gradient, self.size)
        cdef double* projection = get_doubles(result, self.size)
        cdef double shift = _compute_shift(self.size, self.jitter), max_abs
        cdef Py_ssize_t j
        for j in range(self.size):
            projection[j] = g[j] * self.scales[j]
        for _ in range(N_FILTER_ITERATIONS):
            solve_cholesky(self.lower, self.size, projection)
            max_abs = 0
            for j in range(self.size):
                projection[j] *= shift
                max_abs = max(max_abs, fabs(projection[j]))
            if max_abs <= threshold:
                return None
        return result

    cdef bint is_finite(self) noexcept nogil:
        """Return whether the diagonal of `gram` is finite."""
        cdef double finite_check = 0
        cdef Py_ssize_t i
        for i in range(self.size):
            finite_check += self.gram[i * self.stride + i] * 0
        return finite_check == 0

    cdef int refactor(self) except -1:
        """Factor the current contents of the arrays that were passed to the constructor."""
        self.equilibrate(self.lower)
        while not try_cholesky(self.buffers, self.lower, self.size, &self.jitter, self.map_tiles):
            self.equilibrate(self.lower)

    cdef void solve_in_place(self, double* values) noexcept nogil:
        cdef Py_ssize_t row_size = self.size // self.n_scores, j, k
        cdef double total
        for j in range(self.size):
            values[j] *= self.scales[j]
        solve_cholesky(self.lower, self.size, values)
        for j in range(self.size):
            values[j] *= self.scales[j]
        for j in range(row_size if self.sum_to_zero else 0):
            total = 0
            for k in range(self.n_scores):
                total += values[k * row_size + j]
            for k in range(self.n_scores):
                values[k * row_size + j] -= total / self.n_scores

    cdef void write_matrix(self, double* out) noexcept nogil:
        cdef Py_ssize_t size = self.size, i, j
        self.equilibrate(out)
        _shift_diagonal(out, size, self.jitter)
        for i in range(size):
            for j in range(i):
                out[j * size + i] = out[i * size + j]

    cdef void equilibrate(self, double* out) noexcept nogil:
        """Update `scale`, and write the lower triangle of ``diag(scale) @ H @ diag(scale)``."""
        cdef Py_ssize_t size = self.size, i, j
        cdef const double* row
        cdef double* factor = self.work
        cdef double unscale, sqrt_diagonal
        for i in range(size):
            row = self.gram + i * self.stride
            unscale = 1 / self.gram_scale[i] if self.gram_scale[i] else 0
            sqrt_diagonal = max(sqrt(row[i] * unscale * unscale + self.ridge[i]), self.floor[i])
            self.scales[i] = 1 / sqrt_diagonal if sqrt_diagonal >= 1e-300 else 0
            factor[i] = self.scales[i] * unscale
            for j in range(i):
                out[i * size + j] = row[j] * factor[j] * factor[i]
            out[i * size + i] = 1
        if self.n_scores > 1:
            self.regularize_softmax_null_space(out)

    cdef void regularize_softmax_null_space(self, double* out) noexcept nogil:
        """Add a rank-one term for each column, which penalizes its step's sum over the classes.

        The softmax is invariant to shifting a column's coefficient equally in all classes, so the
        loss's Hessian is singular. The term is ``outer(u, u)``, where u is the column's entries of
        `scale`, normalized. Without `sum_to_zero` only the intercept is regularized, because an L1
        penalty must be able to shift the other coefficients.
        """
        cdef Py_ssize_t row_size = self.size // self.n_scores, j, a, b, index
        cdef double* u = self.work
        cdef double squared_norm
        for j in range(0 if self.sum_to_zero else row_size - 1, row_size):
            squared_norm = 0
            for a in range(self.n_scores):
                squared_norm += self.scales[a * row_size + j] ** 2
            for a in range(self.n_scores if squared_norm else 0):
                index = a * row_size + j
                u[a] = self.scales[index] / sqrt(squared_norm)
                for b in range(a + 1):
                    out[index * self.size + b * row_size + j] += u[a] * u[b]
