"""The ordered tables of reductions and solvers, and the driver that applies them."""

from collections.abc import Sequence
from dataclasses import replace

from pds_fast.objectives.objective import Objective, ProblemTraits
from pds_fast.solvers.base import (
    Reduction,
    Solver,
    SolverResult,
    SolverSettings,
    SolverStatus,
    WarmStart,
    run_solvers,
)
from pds_fast.solvers.dual_coordinate import DualCoordinateSolver
from pds_fast.solvers.exact_newton import ExactNewtonSolver
from pds_fast.solvers.l1_path import PathPoint, minimize_l1_path
from pds_fast.solvers.one_vs_rest import map_classes
from pds_fast.solvers.row_space import RowSpaceReduction
from pds_fast.solvers.screening import ColumnScreening
from pds_fast.solvers.smoothed_hinge import SmoothedHingeSolver
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from pds_fast.solvers.working_set import WorkingSetSolver

REDUCTIONS: tuple[type[Reduction], ...] = (ColumnScreening, RowSpaceReduction)
"""Every reduction that supports a problem is applied, in this order."""

SMOOTH_SOLVERS: tuple[Solver, ...] = (ExactNewtonSolver(), SubsampledNewtonSolver())
SOLVERS: tuple[Solver, ...] = (
    DualCoordinateSolver(),
    SmoothedHingeSolver(SMOOTH_SOLVERS),
    WorkingSetSolver(SMOOTH_SOLVERS),
    *SMOOTH_SOLVERS,
)
"""The first solver that supports a problem is used; if it falls back, the next one is."""


def minimize(
    objective: Objective,
    settings: SolverSettings,
    warm_starts: Sequence[WarmStart | None],
    first_reduction: int = 0,
) -> list[SolverResult]:
    """Solve each of the objective's subproblems, from its entry of `warm_starts`."""
    for index, reduction_type in enumerate(REDUCTIONS[first_reduction:], first_reduction):
        if reduction_type.supports_problem(objective.traits) and (
            reduction := reduction_type.reduce_problem(objective)
        ):
            return _minimize_reduced(objective, reduction, settings, warm_starts, index + 1)
    if objective.n_subproblems == 1:
        return [run_solvers(SOLVERS, objective, settings, warm_starts[0])]

    def solve_class(k: int, settings: SolverSettings) -> SolverResult:
        result = run_solvers(SOLVERS, objective.select_subproblem(k), settings, warm_starts[k])
        result.warm_start = None  # It would keep a Hessian and the targets alive for each class.
        return result

    is_concurrent = select_solver(objective.traits).is_single_threaded
    n_threads = objective.dataset.n_threads if is_concurrent else 1
    return map_classes(solve_class, objective.n_subproblems, settings, n_threads)


def minimize_path(objective: Objective, points: Sequence[PathPoint]) -> list[list[SolverResult]]:
    """Return the results of the objective's subproblems at each of `points`, for an L1 path."""

    def solve_class(class_index: int) -> list[SolverResult]:
        problem = objective.select_subproblem(class_index)
        return minimize_l1_path(
            problem,
            points,
            SMOOTH_SOLVERS,
            lambda: minimize(problem, points[0].settings, [None])[0],
        )

    return list(map(list, zip(*map(solve_class, range(objective.n_subproblems)), strict=True)))


def select_solver(traits: ProblemTraits) -> Solver:
    """Return the first solver that supports the problem."""
    return next(solver for solver in SOLVERS if solver.supports_problem(traits))


def count_reduced_columns(objective: Objective) -> int:
    """Return the fewest columns to which a reduction could bring the problem."""
    supported = (r for r in REDUCTIONS if r.supports_problem(objective.traits))
    return min((r.count_columns(objective) for r in supported), default=objective.traits.n_columns)


def _minimize_reduced(
    objective: Objective,
    reduction: Reduction,
    settings: SolverSettings,
    warm_starts: Sequence[WarmStart | None],
    next_reduction: int,
) -> list[SolverResult]:
    projected = [s and s._replace(w=reduction.project_coefficients(s.w)) for s in warm_starts]
    reduced_settings = replace(settings, tol=reduction.tol_fraction * settings.tol)
    results = minimize(reduction.reduced, reduced_settings, projected, next_reduction)
    for k, reduced_result in enumerate(results):
        result = reduction.expand_solution(reduced_result, k, settings.tol)
        if result.status == SolverStatus.FALLBACK:
            result = run_solvers(
                SOLVERS, objective.select_subproblem(k), settings, result.warm_start
            )
        else:
            result.reductions = (type(reduction), *result.reductions)
        results[k] = result
    return results
