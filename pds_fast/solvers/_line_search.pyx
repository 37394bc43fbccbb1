"""A bracketing line search with the Armijo and strong Wolfe conditions."""

cimport cython
from libc.math cimport INFINITY, fabs, isfinite

cdef double SUFFICIENT_DECREASE = 1e-4
# Equal terms, as at a model without X, have rounding errors that add up instead of canceling.
cdef double ROUNDING_MARGIN = 100

cdef enum:
    MAX_TRIALS = 60
    MAX_REFINEMENTS = 12


@cython.final
cdef class LineSearch:
    """Until `is_done`, the caller evaluates a step of `length` and calls `record_trial`.

    The first length is accepted if it satisfies the Armijo condition
    ``f(t) <= f(0) + SUFFICIENT_DECREASE * t * f'(0)``. Otherwise the step has moved rows across a
    kink of the loss that the Hessian did not model, and the search also requires the strong Wolfe
    condition ``|f'(t)| <= |f'(0)| / 2``. It then ends near the kink, so the next Hessian includes
    those rows.
    """

    def __init__(self, double value, double decrement, double length, double rounding_error):
        """Start from f(0) = `value` and f'(0) = ``-decrement``, with the first trial `length`.

        Values whose relative difference is below `rounding_error` are treated as equal.
        """
        self.rounding_error = rounding_error
        self.start = self.low = Trial(0, value, -decrement)
        self.length, self.best_value = length, INFINITY

    cpdef bint record_trial(self, double value, double slope_change) noexcept:
        """Record f(length) and ``f'(length) - f'(0)``, and choose the next `length`.

        Return whether the trial satisfies the Armijo condition and has the lowest value so far.
        """
        cdef Trial start = self.start, trial = Trial(self.length, value, start.slope + slope_change)
        cdef double error = start.value * self.rounding_error
        cdef double decrease = -trial.length * start.slope
        if decrease < error:  # Only rounding can decide, so a shorter step would be no better.
            error *= ROUNDING_MARGIN
        cdef bint is_acceptable = value <= start.value + error - SUFFICIENT_DECREASE * decrease
        cdef bint is_best = is_acceptable and value < self.best_value
        self.best_value = value if is_best else self.best_value
        self.n_trials += 1
        self.n_refinements += is_acceptable
        self.is_done = self.n_trials == MAX_TRIALS or is_acceptable and (
            self.n_trials == 1
            or fabs(trial.slope) <= -start.slope / 2
            or self.n_refinements > MAX_REFINEMENTS
        )
        if self.is_done:
            return is_best
        if is_acceptable and trial.slope < 0:
            self.low = trial
        else:
            self.high = trial
        cdef double fraction = _interpolate_minimum(self.low, self.high)
        self.length = self.low.length + (self.high.length - self.low.length) * fraction
        return is_best


cpdef double predict_step_length(
    double length, double score_change, double rate, double slope_ratio
) noexcept:
    """Return the first trial length after a Newton step that multiplied the decrement by `rate`.

    Newton steps are consistently too short on the exponential tail of the loss. If the last step of
    `length` left the fraction `slope_ratio` of the directional derivative, the secant estimate of
    the exact length is ``length / (1 - slope_ratio)``.
    """
    if score_change > 1 and 0.05 < rate < 1:
        return min(max(length / max(1 - slope_ratio, 0.4), 1.0), 4.0)
    return 1


cdef double _interpolate_minimum(Trial low, Trial high) noexcept:
    """Estimate the minimizer's position in the bracket, from 0 at `low` to 1 at `high`."""
    cdef double width = high.length - low.length, increase = high.value - low.value
    cdef double low_slope = width * low.slope, high_slope = width * high.slope
    if not isfinite(increase + high_slope):
        return 1e-6
    if high_slope <= max(increase, 0.0):  # For a convex function, only rounding can cause this.
        return 0.5
    # The tangents intersect at the kink if there is one. For a quadratic they intersect at the
    # midpoint, and the secant method on the slopes is used instead.
    cdef double fraction = (high_slope - increase) / (high_slope - low_slope)
    if 0.4 < fraction < 0.6:
        fraction = low_slope / (low_slope - high_slope)
    return min(max(fraction, 1e-4), 0.95)
