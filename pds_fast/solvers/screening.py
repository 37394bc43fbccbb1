"""Safe screening: removes the columns whose coefficients must be zero at the minimum.

An empty column has no effect on the loss. If the loss's slope is at most 1 in absolute value, the
gradient in column j is at most ``sample_weight @ abs(X[:, j])``; where that is below the L1
strength, the optimality conditions force a zero.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np

from pds_fast.datasets.base import ColumnSelectable
from pds_fast.objectives.objective import Objective, ProblemTraits
from pds_fast.solvers.base import Reduction, SolverResult
from pds_fast.utils.typing import Array, Floats

MIN_COLUMNS = 500
MIN_COST_RATIO_FOR_EMPTY, MIN_COST_RATIO_FOR_RARE = 1 / 1000, 1 / 300
"""The column count relative to the cost of reading X, from which it pays to look for empty columns,
which takes a pass, and for rare ones, whose removal copies X."""
MAX_ACTIVE_FRACTION = 0.75


@dataclass
class ColumnScreening(Reduction):
    original: Objective
    reduced: Objective
    mask: Array

    @staticmethod
    def supports_problem(traits: ProblemTraits) -> bool:
        return (
            traits.n_columns >= MIN_COLUMNS
            and traits.is_sparse
            and ColumnSelectable in traits.capabilities
            and _compute_cost_ratio(traits) >= MIN_COST_RATIO_FOR_EMPTY
        )

    @staticmethod
    def count_columns(objective: Objective) -> int:
        mask = _screen_columns(objective)
        return objective.traits.n_columns if mask is None else int(mask.sum()) - 1

    @classmethod
    def reduce_problem(cls, objective: Objective) -> Self | None:
        if (mask := _screen_columns(objective)) is None:
            return None
        objective.require_finite_data()  # Later, the error would give a reduced column index.
        return cls(objective, objective.select_columns(mask), mask)

    def project_coefficients(self, w: Floats) -> Floats:
        return self.original.restrict_coefficients(w, self.mask)

    def expand_solution(self, result: SolverResult, class_index: int, tol: float) -> SolverResult:
        return replace(result, w=self.original.expand_coefficients(result.w, self.mask))


def _compute_cost_ratio(traits: ProblemTraits) -> float:
    return traits.n_columns / (traits.n_rows * traits.row_read_cost + 1)


def _screen_columns(objective: Objective) -> Array | None:
    """Return a mask of the columns to keep and the intercept, or None if it removes too few."""
    traits, threshold = objective.traits, 0.0
    if traits.loss.has_bounded_slope and _compute_cost_ratio(traits) > MIN_COST_RATIO_FOR_RARE:
        threshold = float(np.min(traits.penalty.l1))
    is_active = cast(ColumnSelectable, objective.dataset).find_active_columns(threshold)
    return np.append(is_active, True) if 0 < is_active.mean() < MAX_ACTIVE_FRACTION else None
