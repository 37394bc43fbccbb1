"""The compiled Newton solver agrees with the subsampled Newton solver, and falls back to it."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pds_fast as pds
from pds_fast.solvers.exact_newton import ExactNewtonSolver
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from tests.problems import disable_strategy, make_gaussian_problem

OPTIONS = [
    {},
    {"C": np.inf},
    {"l1_ratio": 0.9, "C": 0.1},
    {"loss": "squared_hinge"},
    {"fit_intercept": False},
]


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_coefficients_match_subsampled_newton(monkeypatch, solver_results, n_classes, options):
    X, y = make_gaussian_problem(400, 6, correlation=0.5)
    X, y = X * [1, 50, 0.1, 1, 1, 1] + 2, y + np.arange(400) % (n_classes - 1)
    reports = []
    estimate = pds.fit(X, y, progress=reports.append, **options)
    assert isinstance(solver_results[-1].solver, ExactNewtonSolver)
    assert max(report.iteration for report in reports) == estimate.n_iter

    disable_strategy(monkeypatch, ExactNewtonSolver)
    assert_allclose(estimate.coef, pds.fit(X, y, **options).coef, rtol=1e-8, atol=1e-10)
    assert isinstance(solver_results[-1].solver, SubsampledNewtonSolver)


def test_separable_problem_falls_back(solver_results):
    X, _ = make_gaussian_problem(400, 6)
    with pytest.warns(pds.SeparationWarning):
        pds.fit(X, X[:, 0] > 0, C=np.inf)
    assert isinstance(solver_results[0].solver, SubsampledNewtonSolver)
