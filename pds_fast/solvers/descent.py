"""One step of a line-search method: direction, step length, and the update of the Hessian."""

import math
from typing import Protocol, Self

from pds_fast.objectives.hessian import HessianApproximation, HessianSpec
from pds_fast.objectives.hessian_evaluation import create_regularization, evaluate_with_hessian
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.solvers._line_search import LineSearch, predict_step_length
from pds_fast.solvers.base import DescentState, SearchDirection
from pds_fast.solvers.convergence import QUADRATIC_REGION_RADIUS, GapEstimate
from pds_fast.solvers.damping import LevenbergMarquardtDamping
from pds_fast.solvers.hessian_policy import ConvergenceState, HessianUpdatePolicy
from pds_fast.solvers.l1_direction import L1DirectionMethod
from pds_fast.solvers.lbfgs import LbfgsDirectionMethod, LbfgsHistory
from pds_fast.solvers.lower_bound import (
    MIN_LOWER_BOUND_PAIRS,
    compute_l1_lower_bound,
    compute_l2_lower_bound,
)
from pds_fast.solvers.newton_cg import NewtonCGDirectionMethod
from pds_fast.solvers.proximal_model import ProximalModel

STALLED_STEP_THRESHOLD = 5
"""This many steps without progress force a new Hessian, and twice as many end the descent."""
MAX_SCORE_CHANGE = 1e7
"""A larger change to a separated row's score gains nothing, and loses the digits of its others."""
MIN_PLATEAU_STEPS = 50
"""Without a full Hessian, the gap bound must fall tenfold in this many steps, or in half of all."""
MAX_IMPLICIT_STEPS, MAX_TOTAL_PRODUCTS = 200, 20_000


class DirectionMethod(Protocol):
    product_count: int = 0
    """The Hessian-vector products that it has computed."""

    def compute_direction(self, iterate: Iterate, hessian: HessianApproximation) -> SearchDirection:
        """Return a descent direction, and the gap bound that comes with it."""


class Descent:
    """Holds the current iterate and search direction; `take_step` advances both."""

    def __init__(
        self,
        objective: Objective,
        policy: HessianUpdatePolicy,
        iterate: Iterate,
        hessian: HessianApproximation,
        proximal_model: ProximalModel | None = None,
    ) -> None:
        self.objective, self._policy = objective, policy
        self.iterate, self.hessian = iterate, hessian
        self.n_iter = 0
        self.rate = 1.0
        """The factor by which recent steps reduced the decrement."""
        method_type = L1DirectionMethod if objective.has_l1 else LbfgsDirectionMethod
        self._history = LbfgsHistory.create(objective, method_type.MAX_HISTORY_LENGTH)
        self._method: DirectionMethod = (
            L1DirectionMethod(objective, self._history, proximal_model)
            if objective.has_l1
            else LbfgsDirectionMethod(objective, self._history)
        )
        self.direction = self._method.compute_direction(iterate, hessian)
        self._damping = LevenbergMarquardtDamping(hessian)
        self._step_length = 1.0
        self._newton_score_change_bound = math.inf
        self._score_change_since_hessian = 0.0
        self._steps_since_hessian = self._steps_since_hessian_matrix = 0
        # A step makes progress if it lowers the value, or the decrement bound below this threshold.
        self._stalled_steps, self._progress_threshold = 0, math.inf
        # A plateau ends when the gap bound falls below this threshold.
        self._plateau_start, self._plateau_threshold = 0, math.inf
        self._lower_bound, self._next_lower_bound_step = -math.inf, 0

    @classmethod
    def from_state(cls, objective: Objective, state: DescentState) -> Self:
        """Continue a descent on the same loss under another penalty. This takes no pass."""
        iterate = objective.replace_penalty(state.iterate, state.objective.penalty)
        hessian = state.hessian
        if objective.has_l2 or hessian.factor is None:  # An L1 strength is not part of a matrix.
            hessian = hessian.with_regularization(create_regularization(objective, iterate))
        descent = cls(
            objective, HessianUpdatePolicy(objective), iterate, hessian, state.proximal_model
        )
        descent._newton_score_change_bound = state.newton_score_change_bound
        descent._score_change_since_hessian = state.score_change_since_hessian
        descent._steps_since_hessian_matrix = state.steps_since_hessian_matrix
        return descent

    def get_state(self) -> DescentState:
        return DescentState(
            self.objective,
            self.iterate,
            self.hessian,
            self._newton_score_change_bound,
            self._score_change_since_hessian,
            self._steps_since_hessian_matrix,
            self._method.model if isinstance(self._method, L1DirectionMethod) else None,
        )

    def get_gap_estimate(self) -> GapEstimate:
        bounds = self.bound_model_gap(), self._newton_score_change_bound
        return GapEstimate(
            self.iterate, self.direction, *bounds, self.hessian.spec, self.hessian.factor
        )

    def bound_model_gap(self) -> float:
        """Bound the gap between the quadratic model of all rows and its minimum."""
        gap = 0.5 * self.direction.decrement_bound * self._bound_curvature_ratio()
        return min(gap, self.iterate.value - self._lower_bound)

    def escalate_hessian(self, tol: float) -> bool:
        """Continue with a more accurate type of Hessian. Return False if there is none."""
        if (spec := self._policy.select_more_accurate(self.hessian.spec)) is None:
            return False
        self.iterate, hessian = evaluate_with_hessian(
            self.objective, self.iterate.w, spec, self.hessian.scale
        )
        assert hessian is not None
        self.hessian, self._damping.strength, self._step_length = hessian, 0.0, 1.0
        self._newton_score_change_bound = self._progress_threshold = math.inf
        self._score_change_since_hessian, self._plateau_start = 0.0, self.n_iter
        self._steps_since_hessian = self._steps_since_hessian_matrix = self._stalled_steps = 0
        if spec.is_implicit:
            self._method = NewtonCGDirectionMethod(self.objective, tol)
        self._history.clear()
        self._update_direction()
        return True

    def take_step(self, target_gap: float) -> bool:
        """Return False if this type of Hessian can improve neither the iterate nor the bound."""
        if self._has_stalled(target_gap):
            return False
        is_newton, is_penalized = self.hessian.spec.is_full_matrix, self.objective.is_penalized
        # Measuring score changes costs a product, which a penalty's bound does not need.
        is_measured = is_newton or not is_penalized
        if (found := self._search_line(self._select_hessian(target_gap), is_measured)) is None:
            return False
        iterate, hessian, length = found
        score_change = iterate.max_score_change
        bound = score_change * self._bound_curvature_ratio() / min(length, 1)
        if is_newton and not is_penalized:  # Row sampling must not hide a separated row.
            bound *= self.hessian.max_overestimate_factor
        # A damped step says nothing about the length of a Newton step.
        self._newton_score_change_bound = math.inf if self._damping.strength else bound
        if not is_measured:
            score_change = 4 * length * self._estimate_score_change()
        self._accept_step(iterate, hessian, length, score_change)
        self._update_lower_bound(target_gap)
        return True

    def _has_stalled(self, target_gap: float) -> bool:
        spec, plateau_length = self.hessian.spec, self.n_iter - self._plateau_start
        if self._stalled_steps >= 2 * STALLED_STEP_THRESHOLD:
            return True
        if spec.is_implicit:
            is_over_budget = self._method.product_count >= MAX_TOTAL_PRODUCTS
            return is_over_budget or plateau_length >= MAX_IMPLICIT_STEPS
        if spec.is_full_matrix:
            return False
        if math.isinf(self.direction.decrement_bound):  # Only a full Hessian could give a bound.
            return self.direction.decrement <= 2 * target_gap or self.n_iter >= MIN_PLATEAU_STEPS
        return plateau_length >= max(MIN_PLATEAU_STEPS, self.n_iter // 2)

    def _select_hessian(self, target_gap: float) -> HessianSpec | None:
        """Return the approximation to form at the next iterate, or None to keep this one."""
        spec, excess = self.hessian.spec, self._stalled_steps - STALLED_STEP_THRESHOLD
        if spec.is_implicit:
            return spec
        if (
            excess == 0
            or (excess > 0 and spec.is_full_matrix)
            or self.objective.traits.has_cheap_hessian
        ):
            return self._policy.select_best_matrix()
        gap_ratio = 0.5 * self.direction.decrement_bound / (target_gap + 1e-300)
        log_gap_ratio = min(math.log(max(gap_ratio, 1e-9)), 100)
        if score_change := self.iterate.max_score_change:  # It must also fall below the radius.
            log_excess = 2 * math.log(score_change / QUADRATIC_REGION_RADIUS)
            log_gap_ratio = max(log_gap_ratio, math.log(max(self.rate, 1e-9)) + log_excess)
        state = ConvergenceState(
            spec,
            self._steps_since_hessian,
            self._steps_since_hessian_matrix,
            self._score_change_since_hessian,
            self._estimate_score_change(),
            self.rate,
            log_gap_ratio,
        )
        return self._policy.select_next(state)

    def _search_line(
        self, spec: HessianSpec | None, is_measured: bool
    ) -> tuple[Iterate, HessianApproximation | None, float] | None:
        """Return an iterate that meets the Armijo condition, its Hessian and the step length."""
        start, direction, best = self.iterate, self.direction, None
        value, vector = start.value + direction.value_error, direction.vector
        search = LineSearch(value, direction.decrement, self._step_length, start.rounding_error)
        initial_slope = float(start.gradient @ vector)
        while not search.is_done:
            step = vector if (length := search.length) == 1 else length * vector
            iterate, hessian = evaluate_with_hessian(
                self.objective,
                start.w + step,
                spec,
                self.hessian.scale,
                step if is_measured else None,
            )
            exceeds_score_limit = (
                iterate.max_score_change > MAX_SCORE_CHANGE and self.objective.can_diverge
            )
            slope_change = float(iterate.gradient @ vector) - initial_slope
            if search.record_trial(
                math.inf if exceeds_score_limit else iterate.value, slope_change
            ):
                best = iterate, hessian, length
        return best

    def _accept_step(
        self,
        iterate: Iterate,
        hessian: HessianApproximation | None,
        length: float,
        score_change: float,
    ) -> None:
        previous, direction = self.iterate, self.direction
        was_fresh_newton = self.hessian.spec.is_full_matrix and self._steps_since_hessian == 0
        self.iterate = iterate
        self.n_iter += 1
        self._update_hessian(previous, hessian, score_change)
        is_newton = self.hessian.spec.is_full_matrix
        is_above_rounding = direction.decrement > 1e-10 * iterate.value
        self._damping.update_strength(direction, length, is_newton and is_above_rounding)
        self._update_direction()

        rate = self.direction.decrement / direction.decrement if direction.decrement else 1.0
        if is_newton or self.n_iter == 1:
            self.rate = rate
        else:  # Without a full matrix the rate is noisy, so this is a moving geometric mean.
            self.rate = self.rate**0.8 * max(rate, 1e-3) ** 0.2

        self._step_length = 1.0
        if was_fresh_newton and hessian and direction.decrement and not self.objective.has_l1:
            slope_ratio = -float(iterate.gradient @ direction.vector) / direction.decrement
            self._step_length = predict_step_length(length, score_change, rate, slope_ratio)

        min_decrease = previous.rounding_error * previous.value + direction.value_error
        self._record_progress(previous.value - iterate.value > min_decrease)

    def _record_progress(self, has_decreased: bool) -> None:
        bound = self.direction.decrement_bound
        is_long_step = self.iterate.max_score_change > QUADRATIC_REGION_RADIUS
        if has_decreased or is_long_step or bound < self._progress_threshold:
            self._stalled_steps, self._progress_threshold = 0, bound / 2
        else:
            self._stalled_steps += 1
        if (
            not self.hessian.spec.is_full_matrix
            and (gap := self.bound_model_gap()) < self._plateau_threshold
        ):
            self._plateau_start, self._plateau_threshold = self.n_iter, gap / 10

    def _update_hessian(
        self, previous: Iterate, hessian: HessianApproximation | None, score_change: float
    ) -> None:
        was_newton = self.hessian.spec.is_full_matrix
        self._steps_since_hessian += 1
        self._steps_since_hessian_matrix += 1
        self._score_change_since_hessian += score_change
        if hessian is not None:
            self.hessian = hessian
            self._steps_since_hessian, self._score_change_since_hessian = 0, 0.0
            if hessian.spec.n_rows and not hessian.spec.block_size:
                self._steps_since_hessian_matrix = 0
        is_newton = self.hessian.spec.is_full_matrix
        if is_newton and not was_newton:
            self._newton_score_change_bound = math.inf  # The last step was not a Newton step.
        if is_newton and (hessian is not None or self._damping.strength):
            self._history.clear()
        else:
            self._history.add_pair(previous, self.iterate)

    def _update_direction(self) -> None:
        if (damping := self._damping.compute_diagonal()) is None:
            self.direction = self._method.compute_direction(self.iterate, self.hessian)
            if self.direction.max_score_change is not None:
                self._newton_score_change_bound = self.direction.max_score_change
            return
        self._history.clear()
        regularization = create_regularization(self.objective, self.iterate)
        regularization.ridge = regularization.ridge + damping
        damped = self.hessian.with_regularization(regularization)
        self.direction = self._method.compute_direction(self.iterate, damped)
        self.direction.decrement_bound = math.inf

    def _update_lower_bound(self, target_gap: float) -> None:
        """Spend a pass on a tighter bound, if the decrement is small but the bound is not."""
        objective, diagonal, history = self.objective, self.hessian.diagonal, self._history
        is_near = self.direction.decrement < 2 * target_gap
        if diagonal is None or self.hessian.spec.is_implicit or not is_near:
            return
        gap, bound = self.bound_model_gap(), -math.inf
        if objective.has_l1:
            if 1 < gap / target_gap < 1000 and objective.subsample_stride == 1:
                bound = compute_l1_lower_bound(objective, self.iterate, diagonal, target_gap)
        elif (
            objective.penalty.min_l2
            and gap > 3 * target_gap
            and len(history) >= MIN_LOWER_BOUND_PAIRS
            and self.n_iter >= self._next_lower_bound_step
        ):
            bound = compute_l2_lower_bound(objective, self.iterate, history, diagonal, target_gap)
            self._next_lower_bound_step = self.n_iter + 1 + len(history) // 8
        self._lower_bound = max(self._lower_bound, bound)

    def _bound_curvature_ratio(self) -> float:
        """A row's curvature changes by a factor of at most exp(the change of its score)."""
        if not self.hessian.spec.is_full_matrix:
            return 1.0
        return math.exp(min(self._score_change_since_hessian, 700))

    def _estimate_score_change(self) -> float:
        """Return the curvature-weighted RMS score change of a full step."""
        mean_square = self.direction.decrement / (self.iterate.total_curvature + 1e-300)
        return min(math.sqrt(mean_square), 10)
