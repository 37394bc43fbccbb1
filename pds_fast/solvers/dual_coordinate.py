"""Dual coordinate descent for the L2-penalized hinge and squared hinge, as in LIBLINEAR.

With ``c = sample_weight / l2``, the dual maximizes ``sum(a) - |X.T @ (s * a)|^2 / 2`` over
``0 <= a <= c`` for the hinge. For the squared hinge it also subtracts ``sum(a**2 / c) / 4``, and a
has no upper bound. An intercept adds the constraint ``s @ a = 0``. The method is fast on text, and
slow on columns of unequal scale.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from pds_fast.datasets.base import CsrConvertible
from pds_fast.objectives.objective import Objective, ProblemTraits
from pds_fast.solvers._dual import DualCoordinateDescent
from pds_fast.solvers.base import (
    MemoryUse,
    Progress,
    Solver,
    SolverResult,
    SolverSettings,
    SolverStatus,
    WarmStart,
    compute_relative_gap,
)
from pds_fast.utils.typing import Floats

MIN_SPARSE_COLUMNS = 500
"""With fewer columns a Hessian is cheap, and a primal solver is faster."""
MAX_ROWS_PER_COLUMN = 5
"""With more rows, a primal solver is faster on the squared hinge."""
MAX_SWEEPS = 200
NEAR_GAP = 0.01
"""Below this relative gap, the limit on sweeps is ten times as high."""


class DualCoordinateSolver(Solver):
    memory_use = MemoryUse(per_thread=0)
    is_single_threaded = True

    def supports_problem(self, traits: ProblemTraits) -> bool:
        power = traits.loss.hinge_power
        return (
            (power == 1 or (power == 2 and traits.n_rows <= MAX_ROWS_PER_COLUMN * traits.n_columns))
            and traits.penalty.uniform_l2 > 0
            and CsrConvertible in traits.capabilities
            and (
                traits.n_columns >= MIN_SPARSE_COLUMNS
                if traits.is_sparse
                else traits.allows_csr_copy
            )
        )

    def solve_problem(
        self, objective: Objective, settings: SolverSettings, warm_start: WarmStart | None
    ) -> SolverResult:
        """Fall back if the relative duality gap exceeds `settings.tol` at the limit on sweeps.

        Also fall back if it exceeds `NEAR_GAP` at `settings.max_iter`.
        """
        power, n_rows = objective.loss.hinge_power, objective.traits.n_rows
        # The hinge's dual leaves rows exactly on the margin, where C multiplies any rounding error.
        dual = DualProblem(objective, primal_scale=1 if power == 2 else 1 + settings.tol / 10)
        sweep_size = n_rows + 100  # In row updates, as the kernel counts them.
        gradient_tol, update_count, n_iter, gap = 0.1, 0, 0, 1.0
        max_updates = MAX_SWEEPS * sweep_size
        while n_iter < settings.max_iter and update_count < max_updates * (
            1 if gap > NEAR_GAP else 10
        ):
            dual.descent.reset_active_set()
            update_count += dual.descent.run_sweeps(gradient_tol, 20 * sweep_size)
            w, value = dual.evaluate_primal()
            gap, n_iter = (value - dual.evaluate_dual()) / value, n_iter + 1
            if settings.report is not None:
                settings.report(Progress(n_iter, n_rows, value, compute_relative_gap(1, gap)))
            if gap <= settings.tol:
                return SolverResult(w, value, n_iter, SolverStatus.CONVERGED, gap)
            if n_iter == settings.max_iter and gap <= NEAR_GAP:
                return SolverResult(w, value, n_iter, SolverStatus.MAX_ITER, gap)
            # The gap is proportional to the projected gradient raised to `power`.
            gradient_tol *= min(max((settings.tol / gap / 2) ** (1 / power), 0.05), 0.5)
        return SolverResult.create_fallback(warm_start)


class DualProblem:
    """The dual variables, and the primal and dual objectives that they give."""

    def __init__(self, objective: Objective, primal_scale: float) -> None:
        self._objective, self._primal_scale = objective, primal_scale
        self._dataset = cast(CsrConvertible, objective.dataset)
        self._is_squared = objective.loss.hinge_power == 2
        block, row_data = self._dataset.convert_to_csr(objective.centering.center)
        y, sample_weight = row_data.y, row_data.sample_weight
        self._w = np.zeros(objective.size)  # `descent` keeps it equal to X.T @ (s * a).
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self._costs = weights / objective.penalty_spec.uniform_l2
        self.descent = DualCoordinateDescent(
            block, y, self._costs, self._w, objective.fit_intercept, self._is_squared
        )

    def evaluate_primal(self) -> tuple[Floats, float]:
        """Return the primal coefficients times `primal_scale`, and their objective."""
        objective, w = self._objective, self._primal_scale * self._w
        request = replace(objective.create_request(w), loss_only=True)
        loss = objective.dataset.evaluate_loss_checked(request).loss
        return w, loss + objective.penalty.compute_value_and_add_gradient(w, None)

    def evaluate_dual(self) -> float:
        """Return a lower bound on the primal minimum."""
        objective, signed = self._objective, np.empty(len(self._costs))
        self.descent.write_signed_alphas(signed)
        if objective.fit_intercept:  # Scale one class down, so that s @ a = 0 holds exactly.
            positive, negative = np.maximum(signed, 0), np.minimum(signed, 0)
            totals = float(positive.sum()), -float(negative.sum())
            signed = min(totals) * (positive / (totals[0] or 1) + negative / (totals[1] or 1))
        w = self._dataset.transpose_matmul(signed[:, None], objective.centering.center)[0, :-1]
        value = float(np.abs(signed).sum()) - 0.5 * float(w @ w)
        if self._is_squared:
            value -= float(signed @ (signed / np.where(self._costs, self._costs, 1))) / 4
        return objective.penalty_spec.uniform_l2 * value
