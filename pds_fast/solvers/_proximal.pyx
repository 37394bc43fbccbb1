"""The proximal Newton subproblem: minimize ``g @ d + d @ H @ d / 2 + l1 @ |w + d|`` over d.

Cyclic coordinate descent identifies the support and signs. It converges slowly if H is
ill-conditioned, so an active-set method then solves for the support by Cholesky factorization.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, copysign, fabs
from scipy.linalg.cython_blas cimport daxpy, ddot

from pds_fast.kernels.memory cimport allocate, get_doubles, zeros
from pds_fast.objectives._cholesky cimport solve_cholesky, try_cholesky

cnp.import_array()


cdef enum:
    MAX_ROUNDS = 50
    SWEEPS_PER_ROUND = 8


cdef struct Subproblem:
    # All fields use the scaled coordinates in which `matrix` has a unit diagonal.
    int size
    const double* matrix
    double* l1
    double* w
    double* slope  # The gradient of the quadratic term at w.


def compute_proximal_step(
    cnp.ndarray matrix, cnp.ndarray scale, cnp.ndarray w not None, cnp.ndarray gradient,
    cnp.ndarray l1,
):
    """Return the minimizing step d, and whether the solver converged.

    `matrix` is the full symmetric Hessian with respect to ``w / scale``. The other arguments are
    vectors of the size of `w`. ``w + d`` is exactly zero outside the support.
    """
    cdef Py_ssize_t size = len(w), j
    cdef list buffers = []
    cdef const double* scales = get_doubles(scale, size)
    cdef const double* coef = get_doubles(w, size)
    cdef const double* g = get_doubles(gradient, size)
    cdef const double* l1_values = get_doubles(l1, size)
    cdef double* start = allocate(buffers, 5 * size)
    cdef double* initial_slope = start + size
    cdef Subproblem problem = Subproblem(
        size, get_doubles(matrix, size * size), start + 2 * size, start + 3 * size, start + 4 * size
    )
    for j in range(size):
        start[j] = problem.w[j] = coef[j] / (scales[j] or 1)
        initial_slope[j], problem.l1[j] = g[j] * scales[j], l1_values[j] * scales[j]

    cdef bint is_exact = _minimize(problem, start, initial_slope)
    cdef cnp.ndarray step = zeros(size)
    cdef double* change = get_doubles(step, size)
    for j in range(size):
        change[j] = (problem.w[j] - start[j]) * scales[j] if problem.w[j] else -coef[j]
    return step, is_exact


cdef bint _minimize(Subproblem problem, const double* start, const double* initial_slope) except -1:
    cdef Py_ssize_t j
    cdef double tol = 0
    for j in range(problem.size):
        tol = max(tol, 1e-13 * fabs(initial_slope[j]))
    for _ in range(MAX_ROUNDS):
        with nogil:
            for j in range(problem.size):
                problem.slope[j] = initial_slope[j]
            for j in range(problem.size):
                _update_slope(problem, j, problem.w[j] - start[j])
            if _run_coordinate_descent(problem):
                return True
        while not _step_on_support(problem):
            PyErr_CheckSignals()
        if _satisfies_kkt(problem, tol):
            return True
    return False


cdef void _update_slope(Subproblem problem, Py_ssize_t j, double change) noexcept nogil:
    """Update the gradient after adding `change` to coefficient `j`."""
    cdef int one = 1, size = problem.size
    if change:
        daxpy(&size, &change, <double*>problem.matrix + j * size, &one, problem.slope, &one)


cdef bint _run_coordinate_descent(Subproblem problem) noexcept nogil:
    """Run sweeps of soft-thresholding updates. Return True if a sweep changes nothing."""
    cdef Py_ssize_t j, _
    cdef double curvature, target, w_new
    cdef bint changed
    for _ in range(SWEEPS_PER_ROUND):
        changed = False
        for j in range(problem.size):
            curvature = problem.matrix[j * problem.size + j]
            target = problem.w[j] * curvature - problem.slope[j]
            w_new = copysign(max(fabs(target) - problem.l1[j], 0.0), target) / curvature
            changed |= w_new != problem.w[j]
            _update_slope(problem, j, w_new - problem.w[j])
            problem.w[j] = w_new
        if not changed:
            return True
    return False


cdef bint _satisfies_kkt(Subproblem problem, double tol) noexcept nogil:
    """Return whether ``|slope| <= l1 + tol`` holds for every coefficient outside the support."""
    cdef Py_ssize_t j
    for j in range(problem.size):
        if not _is_in_support(problem, j) and not fabs(problem.slope[j]) <= problem.l1[j] + tol:
            return False
    return True


cdef inline bint _is_in_support(Subproblem problem, Py_ssize_t j) noexcept nogil:
    return problem.w[j] != 0 or problem.l1[j] == 0


cdef bint _step_on_support(Subproblem problem) except -1:
    """Take a Newton step on the support with fixed signs. Return False if a sign would change.

    In that case the step is either truncated at the first zero crossing or projected onto the
    orthant, whichever gives the lower objective.
    """
    cdef list buffers = []
    cdef Py_ssize_t* support = <Py_ssize_t*>allocate(buffers, problem.size)
    cdef Py_ssize_t n = 0, i, j
    for j in range(problem.size):
        support[n] = j
        n += _is_in_support(problem, j)
    cdef double* submatrix = allocate(buffers, n * (n + 3))
    cdef double* gradient = submatrix + n * n
    cdef double* step = gradient + n
    cdef double* truncated = step + n
    cdef double jitter = 1e-15, max_length = INFINITY, w, increase

    _gather_submatrix(problem, support, n, submatrix)
    while not try_cholesky(buffers, submatrix, n, &jitter, None):
        _gather_submatrix(problem, support, n, submatrix)
    with nogil:
        for i in range(n):
            j = support[i]
            gradient[i] = problem.slope[j] + copysign(problem.l1[j], problem.w[j])
            step[i] = -gradient[i]
        solve_cholesky(submatrix, n, step)

        for i in range(n):
            if _crosses_zero(problem, support[i], step[i]):
                max_length = min(max_length, -problem.w[support[i]] / step[i])
        if max_length < INFINITY:
            for i in range(n):
                w, truncated[i] = problem.w[support[i]], max_length * step[i]
                if _crosses_zero(problem, support[i], step[i]):
                    truncated[i], step[i] = -w if -w / step[i] <= max_length else truncated[i], -w
            _gather_submatrix(problem, support, n, submatrix)
            increase = _compute_increase(submatrix, n, gradient, step)
            if not increase < _compute_increase(submatrix, n, gradient, truncated):
                step = truncated
        for i in range(n):
            problem.w[support[i]] += step[i]
            _update_slope(problem, support[i], step[i])
    return max_length == INFINITY


cdef inline bint _crosses_zero(Subproblem problem, Py_ssize_t j, double change) noexcept nogil:
    return problem.l1[j] > 0 and (problem.w[j] + change) * copysign(1, problem.w[j]) < 0


cdef void _gather_submatrix(
    Subproblem problem, const Py_ssize_t* support, Py_ssize_t n, double* submatrix
) noexcept nogil:
    """Copy the lower triangle of the matrix, restricted to `support`, to `submatrix`."""
    cdef Py_ssize_t i, j
    for i in range(n):
        for j in range(i + 1):
            submatrix[i * n + j] = problem.matrix[support[i] * problem.size + support[j]]


cdef double _compute_increase(
    const double* submatrix, int n, const double* gradient, const double* step
) noexcept nogil:
    """Return ``gradient @ step + step @ submatrix @ step / 2``, from the lower triangle."""
    cdef double total = 0
    cdef const double* row
    cdef int one = 1, i
    for i in range(n):
        row = submatrix + <Py_ssize_t>i * n
        total += step[i] * (
            gradient[i] + row[i] * step[i] / 2 + ddot(&i, <double*>row, &one, <double*>step, &one)
        )
    return total
