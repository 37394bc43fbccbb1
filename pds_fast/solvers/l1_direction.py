"""Directions under an L1 penalty. A full step sets coefficients exactly to zero.

With a Hessian matrix B, the proximal Newton step minimizes
``g @ d + d @ B @ d / 2 + l1 @ abs(w + d)``. With only a diagonal, the step is that of the
orthant-wise limited-memory quasi-Newton method (OWL-QN).
"""

import math

import numpy as np

from pds_fast.objectives.hessian import CholeskyHessian, DiagonalHessian, HessianApproximation
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.solvers.base import SearchDirection
from pds_fast.solvers.lbfgs import LbfgsHistory
from pds_fast.solvers.proximal_model import ProximalModel
from pds_fast.utils.typing import Array, Floats


class L1DirectionMethod:
    MAX_HISTORY_LENGTH = 20
    """Older pairs describe a different active set."""
    product_count = 0

    def __init__(
        self, objective: Objective, history: LbfgsHistory, model: ProximalModel | None
    ) -> None:
        self._objective, self._history = objective, history
        self.model = model

    def compute_direction(self, iterate: Iterate, hessian: HessianApproximation) -> SearchDirection:
        if isinstance(hessian, CholeskyHessian):
            return self._compute_proximal_newton_direction(iterate, hessian)
        assert isinstance(hessian, DiagonalHessian)
        penalty, w, gradient = self._objective.penalty, iterate.w, iterate.gradient
        subgradient, free = penalty.compute_min_norm_subgradient(w, gradient)
        step = self._compute_orthant_wise_step(w[free], subgradient[free], free, hessian)
        decrement = penalty.compute_predicted_decrease(w, gradient, step)
        gap = hessian.bound_gap(subgradient, w, iterate.value, penalty.min_l1)
        return SearchDirection(step, decrement, 2 * gap)

    def _compute_proximal_newton_direction(
        self, iterate: Iterate, hessian: CholeskyHessian
    ) -> SearchDirection:
        if (model := self.model) is None or model.hessian is not hessian:
            model = self.model = ProximalModel(hessian)
        elif self._history:
            model.apply_bfgs_update(*self._history.get_newest_pair())
        penalty, w, gradient = self._objective.penalty, iterate.w, iterate.gradient
        step, is_exact = model.solver.compute_step(w, gradient, penalty.l1)
        decrement = penalty.compute_predicted_decrease(w, gradient, step)
        bound = 2 * decrement * model.max_overestimate_factor
        return SearchDirection(step, decrement, bound if is_exact else math.inf)

    def _compute_orthant_wise_step(
        self, w: Floats, subgradient: Floats, free: Array, hessian: DiagonalHessian
    ) -> Floats:
        """Return a full-length step. `w` and `subgradient` are restricted to the indices `free`."""
        signs = get_orthant_signs(w, subgradient, self._objective.penalty.l1[free])
        # A coefficient that moves toward zero stops there, so its step is capped at twice that.
        is_shrinking = subgradient * signs * np.abs(w) > 0
        solve = hessian.create_restricted_solver(
            free, np.where(is_shrinking, 2 * w / subgradient, np.inf)
        )
        history, result = self._history.select_coefficients(free), np.zeros(self._objective.size)
        for step in (
            history.compute_step(subgradient, solve, lambda v: float(v @ solve(v))),
            -subgradient * hessian.scale.ravel()[free] ** 2,
        ):
            result[free] = np.where((w + step) * signs < 0, -w, step)
            # After projection, the first may not be a descent direction. The second always is.
            if subgradient @ result[free] < 0.01 * (subgradient @ step):
                break
        return result


def get_orthant_signs(w: Floats, subgradient: Floats, l1: Floats) -> Floats:
    """Return the sign that each coefficient has or would take; 0 where there is no L1 term."""
    return np.where(w, np.sign(w), -np.sign(subgradient)) * (l1 > 0)
