"""Solves the problem of `LogisticRegression` or `LinearSVC`, with scikit-learn's edge cases."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pds_fast.model import Model
from pds_fast.solvers.base import SolverResult, SolverStatus
from pds_fast.training.absent_classes import find_present_classes, solve_path_with_absent_classes
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import FitResult, Problem
from pds_fast.training.reporting import warn_about_status
from pds_fast.utils.typing import Floats


@dataclass(slots=True)
class EstimatorFit:
    """Unlike in `fit`, `max_iter` may be 0, and one class may have all the weight."""

    problem: Problem
    options: FitOptions
    start: Floats | None = None

    def fit_model(self, max_iter: int, *, warn: bool = True) -> Model:
        """Return the model after at most `max_iter` iterations, which overrides the options."""
        problem, options = self.problem, self.options
        if max_iter == 0:
            result = self._create_initial_result()
        elif not find_present_classes(problem).all():
            [result] = solve_path_with_absent_classes(
                problem, [replace(options, max_iter=max_iter)]
            )
        else:
            is_current = max_iter == options.max_iter  # `replace` would validate the options again.
            options = options if is_current else replace(options, max_iter=max_iter)
            result = problem.solve(options, self.start)
        if warn:
            warn_about_status(result.solver_results, "lower C")
        return problem.build_model_from_result(options, result)

    def _create_initial_result(self) -> FitResult:
        info, n_classes = self.problem.dataset.info, len(self.problem.classes)
        info.require_finite()  # No solver reads X.
        shape = 1 if n_classes == 2 else n_classes, info.n_columns + 1
        w = np.zeros(shape) if self.start is None else self.start
        status = SolverResult(w.ravel(), math.nan, 0, SolverStatus.MAX_ITER, 1.0)
        return FitResult(w, math.nan, self.problem.create_penalty_spec(self.options), [status])
