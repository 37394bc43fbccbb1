"""The stopping rule of the primal solvers. docs/architecture.md states its bounds."""

import math
from dataclasses import dataclass

from pds_fast.objectives._cholesky import CholeskyFactor
from pds_fast.objectives.diagnostics import (
    SATURATED_LOSS,
    has_diverged,
    has_unresolved_slope,
    is_near_infimum,
    is_separating_direction,
    may_have_diverged,
)
from pds_fast.objectives.hessian import HessianSpec
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.solvers.base import (
    SearchDirection,
    SolverResult,
    SolverSettings,
    SolverStatus,
    compute_relative_gap,
)

QUADRATIC_REGION_RADIUS = 0.5
"""A Newton step that changes no score by this much stays where the loss is nearly quadratic."""
ROUNDING_GAP = 1e-12
"""From this relative gap, one more Newton step leaves only rounding error."""
RESOLUTION_CHECK_INTERVAL = 16
"""Steps make slow progress along an unresolved direction, so it is checked for this often."""


@dataclass(slots=True)
class GapEstimate:
    """What a solver knows about the quadratic model of the objective at its current iterate."""

    iterate: Iterate
    direction: SearchDirection
    gap_bound: float
    """An upper bound on the gap between the model of all rows and its minimum."""
    score_change_bound: float
    """An upper bound on the largest score change of a Newton step."""
    spec: HessianSpec
    factor: CholeskyFactor | None


class ConvergenceTest:
    """Bounds the relative gap ``(f(w) - min f) / min f``, and compares it with the tolerance."""

    def __init__(self, objective: Objective, settings: SolverSettings) -> None:
        self._objective, self._settings = objective, settings
        self._polishes = settings.polish and objective.traits.has_cheap_hessian
        self.tol = min(settings.tol, ROUNDING_GAP) if self._polishes else settings.tol

    def may_converge(self, value: float, gap_bound: float, score_change_bound: float) -> bool:
        """A cheap necessary condition for convergence, from those fields of a `GapEstimate`."""
        return gap_bound <= self.tol * value and score_change_bound < QUADRATIC_REGION_RADIUS

    def bound_relative_gap(self, estimate: GapEstimate) -> float:
        """Return 1 if there is no bound: on a subsample, or along an unresolved direction."""
        gap = self._bound_resolved_gap(estimate) if self._objective.subsample_stride == 1 else 1.0
        return 1.0 if gap == 1 or self._has_unresolved_slope(estimate) else gap

    def check_termination(self, estimate: GapEstimate, n_iter: int) -> SolverResult | None:
        """Return the result if the solver should stop after `n_iter` steps, or else None."""
        objective, iterate = self._objective, estimate.iterate
        if not objective.is_penalized and (gap := self._bound_gap_to_infimum(estimate)) < math.inf:
            status = SolverStatus.SEPARATED if objective.can_diverge else SolverStatus.CONVERGED
            gap /= max(iterate.value, self._settings.min_gap_denominator)
            return SolverResult(iterate.w, iterate.value, n_iter, status, gap, iterate.hinge_terms)
        is_near = self.may_converge(iterate.value, estimate.gap_bound, estimate.score_change_bound)
        if is_near and self._bound_resolved_gap(estimate) <= self.tol:
            return self.create_result(estimate, n_iter, self.bound_relative_gap(estimate))
        is_check_step = (n_iter + 1) % RESOLUTION_CHECK_INTERVAL == 0
        if n_iter >= self._settings.max_iter or (
            is_check_step and self._has_unresolved_slope(estimate)
        ):
            return self.create_result(estimate, n_iter, self.bound_relative_gap(estimate))
        return None

    def create_result(self, estimate: GapEstimate, n_iter: int, gap: float) -> SolverResult:
        """Return the result at the model's iterate. `gap` is from `bound_relative_gap`."""
        objective, iterate = self._objective, estimate.iterate
        w, status = iterate.w, SolverStatus.CONVERGED
        if gap > self._settings.tol:
            is_exhausted = n_iter >= self._settings.max_iter
            status = SolverStatus.MAX_ITER if is_exhausted else SolverStatus.STALLED
        else:
            # This last step is not evaluated, so it must not cross a jump in the curvature.
            if self._polishes and gap <= self.tol and objective.loss.has_continuous_curvature:
                w = w + estimate.direction.vector
            if may_have_diverged(objective, estimate.factor) and has_diverged(objective, w):
                status = SolverStatus.SEPARATED
        return SolverResult(w, iterate.value, n_iter, status, gap, iterate.hinge_terms)

    def _bound_resolved_gap(self, estimate: GapEstimate) -> float:
        """The quadratic model bounds the gap only once a Newton step stays in its region.

        Until then one outlier can supply all the curvature of a column, and so hide the decrease
        that the other rows allow.
        """
        iterate, gap, row_size = estimate.iterate, estimate.gap_bound, self._objective.shape[1]
        if not estimate.score_change_bound < QUADRATIC_REGION_RADIUS:
            return 1.0
        if not estimate.spec.is_full_matrix:  # Its curvature for the intercepts may be stale.
            slopes = iterate.gradient[row_size - 1 :: row_size]
            gap += len(slopes) * float(slopes @ slopes) / (iterate.total_curvature + 1e-300)
        gap *= self._objective.loss.bound_gap_ratio(estimate.score_change_bound)
        return compute_relative_gap(iterate.value, gap)

    def _has_unresolved_slope(self, estimate: GapEstimate) -> bool:
        if estimate.factor is None or estimate.spec.is_float32:
            return False
        return has_unresolved_slope(
            self._objective, estimate.factor, estimate.iterate, estimate.direction.vector
        )

    def _bound_gap_to_infimum(self, estimate: GapEstimate) -> float:
        """Without a penalty, the loss may fall to zero or toward a limit that it never attains.

        Return the absolute gap if that is shown to within the tolerance, and otherwise infinity.
        """
        objective, iterate, direction, spec = (
            self._objective,
            estimate.iterate,
            estimate.direction,
            estimate.spec,
        )
        tol, scale, value = self._settings.tol, self._settings.min_gap_denominator, iterate.value
        if objective.loss.attains_zero:
            return value if value <= 1e-9 * tol * scale else math.inf
        gap = tol * max(value, scale) / 4  # On an exponential tail the gap is twice the model's.
        if value <= min(gap, 1e-7 * scale) and (spec.is_implicit or not spec.is_full_matrix):
            return value
        score_change = max(iterate.max_score_change, direction.max_score_change or 0)
        if score_change < QUADRATIC_REGION_RADIUS / 2:
            return math.inf
        if (
            spec.is_implicit
            and direction.decrement <= gap
            and is_near_infimum(objective, iterate, gap)
        ):
            return 2 * gap
        bound = min(estimate.gap_bound, value)
        is_separated = bound <= min(gap, SATURATED_LOSS * scale) and is_separating_direction(
            objective, iterate.w, direction.vector, QUADRATIC_REGION_RADIUS / 4, gap
        )
        return 2 * bound if is_separated else math.inf
