"""Solves one problem at a sequence of penalty strengths, each from the previous solution."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pds_fast.parallel.blas import configure_numerics
from pds_fast.solvers.l1_path import PathPoint, supports_l1_path
from pds_fast.solvers.selection import minimize_path
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import FitResult, Problem


def solve_path(problem: Problem, grid: Sequence[FitOptions]) -> list[FitResult]:
    """Solve from the strongest penalty to the weakest. Results are in the order of `grid`."""
    order = sorted(range(len(grid)), key=lambda index: grid[index].C)
    sorted_grid = [grid[index] for index in order]
    results = _solve_l1_path(problem, sorted_grid) or _solve_in_turn(problem, sorted_grid)
    return [results[position] for position in np.argsort(order)]


def _solve_l1_path(problem: Problem, grid: list[FitOptions]) -> list[FitResult] | None:
    """Return None if the path solver does not apply."""
    penalties = list(map(problem.create_penalty_spec, grid))
    if len(grid) == 1 or not supports_l1_path(problem.dataset.capabilities, penalties):
        return None
    info, loss = problem.dataset.info, grid[0].create_loss(len(problem.classes))
    with configure_numerics(info.n_rows, info.n_columns, loss.n_scores):
        objective = problem.create_objective(grid[0], loss)
        settings = (problem.create_settings(options, loss) for options in grid)
        path = minimize_path(objective, list(map(PathPoint, penalties, settings)))
        return list(map(partial(problem.create_result, objective), grid, penalties, path))


def _solve_in_turn(problem: Problem, grid: list[FitOptions]) -> list[FitResult]:
    results = [problem.solve(grid[0])]
    for options in grid[1:]:
        results.append(problem.solve(options, results[-1]))
        results[-2].solver_results[0].warm_start = None  # This releases its Hessian.
    return results
