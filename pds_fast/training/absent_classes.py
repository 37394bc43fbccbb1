"""Solves a problem in which some classes have no weight, as in a fold that lacks a rare class.

The optimal intercept of such a class is minus infinity. The solvers fit the other classes, and it
gets a score that is so far below theirs that its probability is at the level of rounding error.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pds_fast.encoding.labels import renumber_present_classes
from pds_fast.solvers.base import SolverResult, SolverStatus
from pds_fast.training.options import FitOptions
from pds_fast.training.path import solve_path
from pds_fast.training.problem import FitResult, Problem
from pds_fast.utils.typing import Array, Floats

ABSENT_CLASS_MARGIN = -math.log(np.finfo(np.float64).eps)
"""How far the score of an absent class is below the mean score of the other classes."""


def find_present_classes(problem: Problem) -> Array:
    """Return a mask of the classes that have non-zero total weight."""
    return problem.dataset.get_class_totals(len(problem.classes)) > 0


def solve_path_with_absent_classes(problem: Problem, grid: Sequence[FitOptions]) -> list[FitResult]:
    """As `solve_path`, but any number of classes except all may have no weight."""
    is_present = find_present_classes(problem)
    if is_present.all() or not grid[0].fit_intercept:  # The penalty then keeps the optimum finite.
        return solve_path(problem, grid)
    if (present_count := np.count_nonzero(is_present)) == 1:
        return _create_constant_results(problem, grid, is_present)
    dataset = problem.dataset.relabel_classes(renumber_present_classes(is_present))
    reduced = replace(problem, dataset=dataset, classes=problem.classes[is_present])
    is_multinomial = grid[0].loss == "logistic"
    if present_count == 2 and is_multinomial:
        grid = list(map(_convert_to_binary_options, grid))
    results = solve_path(reduced, grid)
    if present_count == 2:
        factor = 0.5 if is_multinomial else 1
        results = [replace(r, w=factor * np.concatenate([-r.w, r.w])) for r in results]
    return [replace(r, w=_insert_absent_classes(r.w, is_present)) for r in results]


def _convert_to_binary_options(options: FitOptions) -> FitOptions:
    """Return the options under which w has the penalty of the two score rows ``-w / 2, w / 2``."""
    factor = (1 + options.l1_ratio) / 2
    return replace(options, C=options.C / factor, l1_ratio=min(options.l1_ratio / factor, 1))


def _insert_absent_classes(present_w: Floats, is_present: Array) -> Floats:
    """Return a row for each class, given those of the classes in `is_present`."""
    w = np.empty((len(is_present), present_w.shape[1]))
    w[is_present], w[~is_present] = present_w, present_w.mean(axis=0)
    w[~is_present, -1] -= ABSENT_CLASS_MARGIN
    return w


def _create_constant_results(
    problem: Problem, grid: Sequence[FitOptions], is_present: Array
) -> list[FitResult]:
    """Return models that predict the only present class. They attain the infimum of zero."""
    info = problem.dataset.info
    info.require_finite()  # No solver reads X.
    w = _insert_absent_classes(np.zeros((1, info.n_columns + 1)), is_present)
    w = np.diff(w, axis=0) if len(w) == 2 else w
    solver_results = [SolverResult(w.ravel(), 0.0, 0, SolverStatus.CONVERGED, 0.0)]
    return [FitResult(w, 0.0, problem.create_penalty_spec(o), solver_results) for o in grid]
