"""The tables select the expected solver and reductions, and a fallback reaches the next solver."""

from dataclasses import dataclass, field

import numpy as np
import pytest
from scipy import sparse

import pds_fast as pds
from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.matrices.convert import as_matrix
from pds_fast.objectives.losses import LogisticLoss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.solvers.base import (
    Solver,
    SolverResult,
    SolverSettings,
    SolverStatus,
    WarmStart,
    run_solvers,
)
from pds_fast.solvers.dual_coordinate import DualCoordinateSolver
from pds_fast.solvers.exact_newton import ExactNewtonSolver
from pds_fast.solvers.row_space import RowSpaceReduction
from pds_fast.solvers.screening import ColumnScreening
from pds_fast.solvers.smoothed_hinge import SmoothedHingeSolver
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from pds_fast.solvers.working_set import WorkingSetSolver
from tests.problems import make_gaussian_problem, make_uniform_sparse_problem


def make_hashed_problem():
    X, y = make_uniform_sparse_problem(2)
    return sparse.csr_array((X.data, 10 * X.indices, X.indptr)), y


PROBLEMS = {
    "small": lambda: make_gaussian_problem(200, 5),
    "tall": lambda: make_gaussian_problem(50_000, 20),
    "wide": lambda: make_gaussian_problem(40, 1000),
    "sparse": lambda: make_uniform_sparse_problem(2),
    "hashed": make_hashed_problem,
}


@pytest.mark.parametrize(
    ("name", "options", "solver_type", "reductions"),
    [
        ("small", {}, ExactNewtonSolver, ()),
        ("small", {"l1_ratio": 1}, ExactNewtonSolver, ()),
        ("small", {"loss": "squared_hinge"}, ExactNewtonSolver, ()),
        ("small", {"loss": "hinge"}, SmoothedHingeSolver, ()),
        ("tall", {}, SubsampledNewtonSolver, ()),
        ("tall", {"l1_ratio": 1}, SubsampledNewtonSolver, ()),
        ("wide", {}, ExactNewtonSolver, (RowSpaceReduction,)),
        ("wide", {"loss": "hinge"}, DualCoordinateSolver, (RowSpaceReduction,)),
        ("wide", {"l1_ratio": 1}, WorkingSetSolver, ()),
        ("sparse", {}, SubsampledNewtonSolver, ()),
        ("sparse", {"loss": "hinge"}, DualCoordinateSolver, ()),
        ("sparse", {"loss": "squared_hinge", "l1_ratio": 0.5}, SubsampledNewtonSolver, ()),
        ("hashed", {}, SubsampledNewtonSolver, (ColumnScreening,)),
        ("hashed", {"loss": "squared_hinge"}, DualCoordinateSolver, (ColumnScreening,)),
    ],
)
def test_problem_selects_expected_strategy(solver_results, name, options, solver_type, reductions):
    assert pds.fit(*PROBLEMS[name](), **options).converged
    (result,) = solver_results
    assert (type(result.solver), result.reductions) == (solver_type, reductions)


@dataclass
class StubSolver(Solver):
    """Returns `result`, and records each call's `max_iter` and warm start."""

    result: SolverResult | None = None
    """If None, the solver supports no problem."""
    calls: list = field(default_factory=list)

    def supports_problem(self, traits):
        return self.result is not None

    def solve_problem(self, objective, settings, warm_start):
        self.calls.append((settings.max_iter, warm_start))
        return self.result


@pytest.mark.parametrize("status", [s for s in SolverStatus if s != SolverStatus.FALLBACK])
def test_fallback_passes_warm_start_and_remaining_steps_to_next_solver(status):
    X, y = make_gaussian_problem(20, 2)
    dataset = create_dataset(as_matrix(X), RowData(y > 0))
    objective = Objective.create(dataset, LogisticLoss(), PenaltySpec(1.0), True)
    warm_start = WarmStart(np.ones(3))
    solvers = [
        StubSolver(),
        StubSolver(SolverResult.create_fallback(warm_start, n_iter=3)),
        StubSolver(SolverResult(np.zeros(3), 1.0, 4, status, 0.0)),
        StubSolver(SolverResult.create_fallback(None)),
    ]
    result = run_solvers(solvers, objective, SolverSettings(1e-7, 10), None)
    assert [solver.calls for solver in solvers] == [[], [(10, None)], [(7, warm_start)], []]
    assert result.solver is solvers[2]
    assert (result.status, result.n_iter) == (status, 7)
