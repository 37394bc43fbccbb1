"""Restates a dense problem that has far more columns than rows with one column per row.

Under a uniform L2 penalty the minimizer is a linear combination of the rows (the representer
theorem). With the Cholesky factorization ``X @ X.T = L @ L.T``, the rows of L have the same inner
products as those of X, so L poses an equivalent problem.
"""

from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from scipy.linalg import lapack

from pds_fast.datasets.base import RowSpaceProjectable
from pds_fast.objectives.objective import Objective, ProblemTraits
from pds_fast.solvers.base import Reduction, SolverResult, WarmStart
from pds_fast.utils.typing import Floats

MIN_COLUMNS, MAX_ROWS = 100, 800
"""With this many rows, ``X @ X.T`` costs about as much as the 30 passes of a binary logistic fit.
Other losses take several times as long, and so justify more rows."""
MIN_RCOND = 1e-7
"""Above this, rounding changes the penalty, and so the minimum, by at most a part in 1e9."""


@dataclass
class RowSpaceReduction(Reduction):
    original: Objective
    reduced: Objective
    upper_factor: Floats
    """L.T"""

    tol_fraction = 0.9

    @staticmethod
    def supports_problem(traits: ProblemTraits) -> bool:
        row_factor = 4 if traits.loss.hinge_power else min(traits.loss.n_scores, 4)
        return (
            traits.n_dense_columns >= max(2 * traits.n_rows, MIN_COLUMNS)
            and traits.n_rows <= row_factor * MAX_ROWS
            and traits.penalty.uniform_l2 > 0
            and RowSpaceProjectable in traits.capabilities
        )

    @staticmethod
    def count_columns(objective: Objective) -> int:
        return objective.traits.n_rows

    @classmethod
    def reduce_problem(cls, objective: Objective) -> Self | None:
        """Return None if the rows are nearly dependent or not finite, or if the fit is easy."""
        centering, spec = objective.centering, objective.penalty_spec
        if float(np.sum(centering.robust_scale**2)) < spec.uniform_l2 * objective.n_rows / 100:
            return None  # The penalty dominates the Hessian, so a few steps suffice.
        dataset = cast(RowSpaceProjectable, objective.dataset)
        gram = dataset.compute_row_gram(centering.center)
        norm = float(np.abs(gram).sum(axis=0).max())
        upper, info = lapack.dpotrf(gram.T, 0, 1, 1)
        if info or not 1e-200 < norm < 1e200:
            return None
        # LAPACK's estimate can miss two nearly equal rows, which leave a small pivot.
        if min(lapack.dpocon(upper, norm)[0], upper.diagonal().min() ** 2 / norm) < MIN_RCOND:
            return None
        reduced = Objective.create(
            dataset.replace_matrix(upper.T),
            objective.loss,
            spec,
            objective.fit_intercept,
            objective.n_subproblems,
        )
        return cls(objective, replace(reduced, allows_csr_copy=True), upper)

    def project_coefficients(self, w: Floats) -> Floats:
        """Return the coefficients that give the same scores."""
        rows = w.reshape(self.original.shape)
        without_intercepts = rows.copy()
        without_intercepts[:, -1] = 0
        raw_w = self.original.centering.uncenter_coefficients(without_intercepts)
        scores = self.original.dataset.matmul(raw_w).reshape(-1, len(rows))
        coef = lapack.dtrtrs(self.upper_factor, scores, trans=1)[0]
        return self.reduced.convert_raw_coefficients(np.column_stack([coef.T, rows[:, -1]]))

    def expand_solution(self, result: SolverResult, class_index: int, tol: float) -> SolverResult:
        """Verify the objective on X itself, because a large C magnifies the rounding of w."""
        rows = self.reduced.centering.uncenter_coefficients(result.w)
        row_coefficients = lapack.dtrtrs(self.upper_factor, rows[:, :-1].T)[0]
        dataset = cast(RowSpaceProjectable, self.original.dataset)
        w = dataset.transpose_matmul(row_coefficients, self.original.centering.center)
        w[:, -1] = rows[:, -1]
        value = self.original.select_subproblem(class_index).evaluate(w := w.ravel()).value
        if value <= result.value * (1 + (1 - self.tol_fraction) * tol):
            return replace(result, w=w, value=value)
        return SolverResult.create_fallback(WarmStart(w))
