"""A working-set method for an L1 penalty on many dense columns.

Each round fits only the working set, and then adds the columns that are closest to violating the
optimality (KKT) condition ``abs(gradient) <= l1``, until none could violate it.
"""

import math
from dataclasses import dataclass

import numpy as np

from pds_fast.datasets.base import ColumnSelectable
from pds_fast.objectives.hessian import DIAGONAL, DiagonalHessian
from pds_fast.objectives.hessian_evaluation import evaluate_with_hessian
from pds_fast.objectives.objective import Iterate, Objective, ProblemTraits
from pds_fast.solvers.base import (
    Progress,
    Solver,
    SolverResult,
    SolverSettings,
    SolverStatus,
    WarmStart,
    compute_relative_gap,
    run_solvers,
)
from pds_fast.utils.typing import Array, Floats

MIN_DENSE_COLUMNS = 500
"""With fewer columns a Hessian is cheap, and a working set saves nothing."""
MIN_GROWTH = 50
MAX_WORKING_SET_SIZE = 500
"""Above this, or a quarter of all columns, the restricted problem saves too little."""
INTERMEDIATE_TOL = 0.03
"""For a round whose working set is known to be incomplete."""


@dataclass(frozen=True)
class WorkingSetSolver(Solver):
    inner_solvers: tuple[Solver, ...]

    def supports_problem(self, traits: ProblemTraits) -> bool:
        return (
            traits.penalty.has_l1
            and traits.n_dense_columns >= max(MIN_DENSE_COLUMNS, traits.n_rows / 2)
            and ColumnSelectable in traits.capabilities
        )

    def solve_problem(
        self, objective: Objective, settings: SolverSettings, warm_start: WarmStart | None
    ) -> SolverResult:
        """Fall back, from the last solution, if the working set becomes too large."""
        is_warm = warm_start is not None
        w = objective.fit_null_model()[0] if warm_start is None else warm_start.w
        mask: Array = np.abs(w).reshape(objective.shape).sum(axis=0) > 0
        mask[-1], n_iter, tol = True, 0, math.inf
        result: SolverResult | None = None
        while True:
            iterate, hessian = evaluate_with_hessian(objective, w, DIAGONAL)
            if not isinstance(hessian, DiagonalHessian):  # The objective is not finite.
                break
            slack = np.where(mask, np.inf, _compute_kkt_slack(objective, iterate, hessian))
            n_candidates = int(np.sum(slack <= math.sqrt(2 * settings.tol * iterate.value)))
            if result is not None:
                is_final = tol == settings.tol and not n_candidates
                gap = result.gap if is_final else _bound_relative_gap(objective, iterate, hessian)
                if settings.report is not None:
                    settings.report(Progress(n_iter, objective.traits.n_rows, iterate.value, gap))
                if is_final or result.status == SolverStatus.MAX_ITER:
                    return SolverResult(w, iterate.value, n_iter, result.status, gap)

            growth = min(max(MIN_GROWTH, int(np.count_nonzero(w))), 2 * n_candidates + 10)
            mask[np.argsort(slack)[:growth]] = True
            if mask.sum() > min(MAX_WORKING_SET_SIZE, len(mask) / 4):
                break
            tol = max(INTERMEDIATE_TOL, settings.tol) if n_candidates > growth else settings.tol
            max_iter, scale = settings.max_iter - n_iter, settings.min_gap_denominator
            result = run_solvers(
                self.inner_solvers,
                objective.select_columns(mask),
                SolverSettings(tol, max_iter, scale, polish=tol == settings.tol),
                WarmStart(objective.restrict_coefficients(w, mask)) if is_warm else None,
            )
            w, is_warm = objective.expand_coefficients(result.w, mask), True
            n_iter += result.n_iter
        return SolverResult.create_fallback(WarmStart(w) if is_warm else None, n_iter)


def _bound_relative_gap(objective: Objective, iterate: Iterate, hessian: DiagonalHessian) -> float:
    """Bound the gap over all columns, from the penalty alone."""
    penalty = objective.penalty
    subgradient = penalty.compute_min_norm_subgradient(iterate.w, iterate.gradient)[0]
    gap = hessian.bound_gap(subgradient, iterate.w, iterate.value, penalty.min_l1)
    return compute_relative_gap(iterate.value, gap)


def _compute_kkt_slack(objective: Objective, iterate: Iterate, hessian: DiagonalHessian) -> Floats:
    """Return ``(l1 - abs(gradient)) / sqrt(diagonal)`` for each column, minimized over the scores.

    Closing a gap g in the other coefficients changes it by at most ``sqrt(2 g)``.
    """
    scale = hessian.scale
    slack = (objective.penalty.l1 - np.abs(iterate.gradient)).reshape(scale.shape)
    return np.where(scale, slack * scale, np.inf).min(axis=0)
