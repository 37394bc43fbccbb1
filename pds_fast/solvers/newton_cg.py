"""Truncated Newton directions from Hessian-vector products, with a bound on the gap.

This is the most accurate method. It serves ill-conditioned problems, and verifies an unpenalized
fit that is too wide for a Hessian matrix. An L1 penalty is handled by an active-set method.
"""

import math
from dataclasses import replace

import numpy as np

from pds_fast.objectives.diagnostics import SATURATED_LOSS
from pds_fast.objectives.hessian import HessianApproximation
from pds_fast.objectives.implicit_hessian import (
    MAX_PRODUCTS,
    ConjugateGradientIterate,
    ImplicitHessian,
)
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.solvers.base import SearchDirection
from pds_fast.solvers.convergence import QUADRATIC_REGION_RADIUS
from pds_fast.solvers.l1_direction import get_orthant_signs
from pds_fast.utils.typing import Array, Floats

FORCING_RATIO = 1e-3
"""The `residual_ratio` at which a step is accurate enough, if it cannot be the last."""
MAX_INEXACT_ITERATIONS = 200
MAX_INFEASIBLE_ITERATIONS = 10
"""Conjugate gradients run this long before coefficients that changed sign are set to zero."""


class NewtonCGDirectionMethod:
    def __init__(self, objective: Objective, tol: float) -> None:
        self._objective, self._tol = objective, tol
        self.product_count = 0

    def compute_direction(self, iterate: Iterate, hessian: HessianApproximation) -> SearchDirection:
        assert isinstance(hessian, ImplicitHessian)
        objective = self._objective
        ridge_gradient = objective.penalty.l2.ravel() * iterate.w
        iterate = replace(iterate, gradient=hessian.remove_noise(iterate.gradient, ridge_gradient))
        model = QuadraticModel(objective, iterate, hessian)
        target_gap = self._tol * iterate.value
        if (
            objective.can_diverge and iterate.max_score_change > QUADRATIC_REGION_RADIUS
        ):  # Only separation could end the fit now.
            target_gap = min(target_gap, SATURATED_LOSS)
        error = hessian.estimate_value_error()
        gap = model.minimize(max(target_gap, error / 4)) + error
        self.product_count += model.product_count
        decrement = objective.penalty.compute_predicted_decrease(
            iterate.w, iterate.gradient, model.step
        )
        if math.isinf(gap):
            return SearchDirection(model.step, decrement, math.inf, None, error)
        evaluation = hessian.measure_step(model.step)
        return SearchDirection(
            model.step, decrement, 2 * gap, objective.loss.normalize_score_change(evaluation), error
        )


class QuadraticModel:
    """``q(step) = g @ step + step @ H @ step / 2 + l1 * (|w + step|_1 - |w|_1)``."""

    def __init__(self, objective: Objective, iterate: Iterate, hessian: ImplicitHessian) -> None:
        self._objective, self._iterate, self._hessian = objective, iterate, hessian
        self.step = self._product = np.zeros(objective.size)
        self.product_count = 0

    def minimize(self, target_gap: float) -> float:
        """Improve `step`, and return an upper bound on ``-min(q)``, which may be infinite.

        Once the decrease exceeds `target_gap`, no bound could end the fit, so the rest is inexact.
        """
        iterate, penalty = self._iterate, self._objective.penalty
        free = None
        while self.product_count < MAX_PRODUCTS:
            w = iterate.w + self.step
            subgradient, indices = penalty.compute_min_norm_subgradient(
                w, iterate.gradient + self._product
            )
            if free is None:
                free = np.zeros(len(w), bool)
                free[indices] = True
            signs = get_orthant_signs(w, subgradient, penalty.l1)
            solution, count = self._solve_on_free_set(subgradient, free, signs, target_gap)
            self.product_count += count + 1
            if solution is not None and ((w + solution.step) * signs < 0).any():
                free &= ~self._add_projected_step(solution, signs)
                continue
            if solution is not None:
                self.step, self._product = (
                    self.step + solution.step,
                    self._product + solution.product,
                )
            decrease = self._compute_decrease(self.step, self._product)
            gap = decrease + self._bound_remaining_gap(self.step, self._product)
            has_all_free = np.count_nonzero(free) >= len(indices)
            if gap <= target_gap or decrease > target_gap or (has_all_free and solution is None):
                return gap
            free = None
        return math.inf

    def _solve_on_free_set(
        self, subgradient: Floats, free: Array, signs: Floats, target_gap: float
    ) -> tuple[ConjugateGradientIterate | None, int]:
        """Minimize over `free` as if no sign could change. Also return the number of products."""
        solution, count = None, 0
        for count, solution in enumerate(self._hessian.iterate_solution(subgradient, free), 1):
            step, product = self.step + solution.step, self._product + solution.product
            is_accurate = solution.residual_ratio <= FORCING_RATIO
            if ((self._iterate.w + step) * signs < 0).any():
                if is_accurate or count >= MAX_INFEASIBLE_ITERATIONS:
                    break
            elif (decrease := self._compute_decrease(step, product)) > target_gap:
                if is_accurate or count >= MAX_INEXACT_ITERATIONS or decrease > self._iterate.value:
                    break
            elif decrease + self._bound_remaining_gap(step, product) <= target_gap:
                break
        return solution, count

    def _add_projected_step(self, solution: ConjugateGradientIterate, signs: Floats) -> Array:
        """Search along the step's projection onto the orthant; return the mask that it zeroes."""
        w = self._iterate.w + self.step
        crossing = (w + solution.step) * signs < 0
        zero_lengths = np.where(crossing, -w / solution.step, np.inf)

        def project_step(length: float) -> Floats:
            step = self.step + length * solution.step
            return np.where(zero_lengths <= length, -self._iterate.w, step)

        first_length = float(zero_lengths.min())
        first = project_step(first_length), self._product + first_length * solution.product
        for length in (1, 1 / 4, 1 / 16):
            if length > first_length:
                step = project_step(length)
                product = self._product + self._hessian.multiply(step - self.step)
                if self._compute_decrease(step, product) > self._compute_decrease(*first):
                    self.step, self._product = step, product
                    return zero_lengths <= length
        self.step, self._product = first
        return zero_lengths <= first_length

    def _compute_decrease(self, step: Floats, product: Floats) -> float:
        """Return ``-q(step)``, where `product` is ``H @ step``."""
        iterate = self._iterate
        return (
            self._objective.penalty.compute_predicted_decrease(iterate.w, iterate.gradient, step)
            - step @ product / 2
        )

    def _bound_remaining_gap(self, step: Floats, product: Floats) -> float:
        """Return an upper bound on ``q(step) - min(q)``."""
        objective, iterate, hessian = self._objective, self._iterate, self._hessian
        w = iterate.w + step
        subgradient = objective.penalty.compute_min_norm_subgradient(w, iterate.gradient + product)[
            0
        ]
        if hessian.is_negligible(subgradient):
            return 0
        return hessian.diagonal.bound_gap(subgradient, w, iterate.value, objective.penalty.min_l1)
