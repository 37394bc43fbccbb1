"""Newton's method with a line search and an exact Hessian at every step, for a single block.

With an L1 penalty it is the proximal Newton method.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, isfinite

from pds_fast.kernels.memory cimport get_doubles, zeros
from pds_fast.objectives._cholesky cimport CholeskyFactor
from pds_fast.objectives._penalty cimport Penalty

from ._line_search cimport LineSearch, predict_step_length
from ._proximal import compute_proximal_step

cnp.import_array()


@cython.final
cdef class ExactNewtonIteration:
    """Holds the current iterate `w` and the Newton `direction`; `take_step` advances both.

    `evaluator` is a `BlockEvaluator` whose request has a `step` and asks for the Hessian with
    respect to ``w / gram_scale``. A coefficient whose scale is zero is held fixed. `decrement` is
    the squared Newton decrement, and is not finite if the objective or the Hessian is not.
    """

    cdef readonly cnp.ndarray w, direction
    cdef readonly double value, decrement
    cdef readonly double step_length  # The last step as a multiple of the Newton direction.
    cdef readonly object evaluation  # The result at w, with the L2 term added to its gradient.
    cdef readonly CholeskyFactor factor
    cdef object evaluator
    cdef Penalty penalty
    cdef cnp.ndarray floor, gram_scale
    cdef Py_ssize_t size, n_passes
    cdef double next_length

    def __init__(self, evaluator, Penalty penalty not None, cnp.ndarray w, cnp.ndarray gram_scale):
        self.evaluator, self.penalty, self.size = evaluator, penalty, penalty.size
        self.direction, self.gram_scale, self.next_length = zeros(self.size), gram_scale, 1
        self.evaluate_step(w, 0)
        self.floor = penalty.compute_scale_floor(self.evaluation.gradient, self.value)
        self.factor = CholeskyFactor(
            self.evaluation.gram[0], gram_scale, penalty.l2, self.floor, penalty.sum_to_zero, False
        )
        self.update_direction()

    def take_step(self, Py_ssize_t max_passes):
        """Take one step. Return False if the line search fails or `max_passes` is reached.

        `max_passes` limits the total over all steps. After a failure the state is invalid.
        """
        cdef LineSearch search = LineSearch(
            self.value, self.decrement, self.next_length, self.evaluation.rounding_error
        )
        cdef cnp.ndarray start = self.w
        cdef double initial_slope = self.compute_slope(), decrement = self.decrement
        cdef double best_length = 0
        while not search.is_done:
            if self.n_passes >= max_passes:
                return False
            self.evaluate_step(start, search.length)
            if search.record_trial(self.value, self.compute_slope() - initial_slope):
                best_length = self.step_length
        if not best_length:
            return False
        if self.step_length != best_length:
            self.evaluate_step(start, best_length)

        cdef double slope_ratio = -self.compute_slope() / decrement
        self.penalty.compute_scale_floor(self.evaluation.gradient, self.value, self.floor)
        self.factor.refactor()
        self.update_direction()
        if not self.penalty.has_l1:
            score_change, rate = self.evaluation.max_score_change, self.decrement / decrement
            self.next_length = predict_step_length(best_length, score_change, rate, slope_ratio)
        return True

    cdef int evaluate_step(self, cnp.ndarray start, double step_length) except -1:
        """Set `w` to ``start + step_length * direction``, and evaluate the objective there."""
        cdef cnp.ndarray step = zeros(self.size)
        self.w, self.step_length = zeros(self.size), step_length
        cdef const double* origin = get_doubles(start, self.size)
        cdef const double* direction = get_doubles(self.direction, self.size)
        cdef double* change = get_doubles(step, self.size)
        cdef double* w = get_doubles(self.w, self.size)
        cdef Py_ssize_t j
        for j in range(self.size):
            change[j] = step_length * direction[j]
            w[j] = origin[j] + change[j]
        self.evaluation = self.evaluator.reevaluate(self.w, step)
        self.n_passes += 1
        cdef const double* scale = get_doubles(self.gram_scale, self.size)
        cdef double* gradient = get_doubles(self.evaluation.gradient, self.size)
        for j in range(self.size):
            gradient[j] = gradient[j] if scale[j] else 0
        self.value = self.penalty.compute_value_and_add_gradient(self.w, self.evaluation.gradient)
        self.value += <double>self.evaluation.loss

    cdef double compute_slope(self) except? -1:
        """Return the directional derivative of the objective's smooth part."""
        cdef const double* gradient = get_doubles(self.evaluation.gradient, self.size)
        cdef const double* direction = get_doubles(self.direction, self.size)
        cdef double total = 0
        cdef Py_ssize_t j
        for j in range(self.size):
            total += gradient[j] * direction[j]
        return total

    cdef int update_direction(self) except -1:
        """Solve for the (proximal) Newton direction, and compute its decrement."""
        cdef cnp.ndarray gradient = self.evaluation.gradient
        cdef Penalty penalty = self.penalty
        cdef bint is_exact = isfinite(self.value) and self.factor.is_finite()
        if is_exact and penalty.has_l1:
            self.direction, is_exact = compute_proximal_step(
                self.factor.get_matrix(), self.factor.scale, self.w, gradient, penalty.l1
            )
        elif is_exact:
            self.direction = -self.factor.solve(gradient)
        self.decrement = INFINITY
        if is_exact:
            self.decrement = penalty.compute_predicted_decrease(self.w, gradient, self.direction)
