"""The working-set solver for L1 penalties, against LIBLINEAR and a fit on all columns."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import pds_fast as pds
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from pds_fast.solvers.working_set import WorkingSetSolver
from tests import reference
from tests.problems import assert_same_fit, make_gaussian_problem


@pytest.mark.parametrize("C", [0.003, 0.1, 1, 30])
@pytest.mark.parametrize("correlation", [0, 0.9])
def test_objective_and_support_match_liblinear(solver_results, C, correlation):
    X, y = make_gaussian_problem(150, 1500, correlation=correlation)
    X[:, 9] = 0
    options = {"C": C, "l1_ratio": 1}
    model = pds.fit(X, y, fit_intercept=False, **options)
    liblinear = LogisticRegression(solver="liblinear", tol=1e-8, max_iter=10**5, random_state=0)
    liblinear.set_params(fit_intercept=False, **options).fit(X, y)
    actual = reference.compute_model_objective(model, X, y, **options)
    assert isinstance(solver_results[0].solver, WorkingSetSolver)
    assert model.converged
    assert actual <= reference.compute_model_objective(liblinear, X, y, **options) * (1 + 1e-7)
    assert model.objective == pytest.approx(actual, rel=1e-9)
    assert np.count_nonzero((model.coef != 0) != (liblinear.coef_ != 0)) <= 1


@pytest.mark.parametrize(("loss", "n_classes"), [("logistic", 3), ("squared_hinge", 2)])
def test_fit_matches_fit_on_all_columns(solver_results, loss, n_classes):
    X, y = make_gaussian_problem(100, 2000)
    X, y = X + 3, y + (n_classes > 2) * (X[:, 0] > 0.5)
    options = {"loss": loss, "C": 0.15, "l1_ratio": 0.9}
    assert_same_fit(pds.fit(X, y, **options), pds.fit(sparse.csr_array(X), y, **options))
    solver_types = [type(result.solver) for result in solver_results]
    assert solver_types == [WorkingSetSolver, SubsampledNewtonSolver]
    with pytest.warns(pds.ConvergenceWarning, match="max_iter=2"):
        pds.fit(X, y, max_iter=2, **options)


def test_progress_gap_covers_all_columns():
    (X, y), reports = make_gaussian_problem(40, 1000), []
    min_value = pds.fit(X, y, C=5, l1_ratio=1, progress=reports.append).objective
    assert all(report.gap > (report.objective / min_value - 1) / 30 - 1e-9 for report in reports)


def test_warm_start_converges_within_two_steps():
    X, y = make_gaussian_problem(40, 1000)
    estimator = pds.LogisticRegression(C=5, l1_ratio=1, warm_start=True).fit(X, y)
    expected = estimator.model_.objective
    assert estimator.set_params(max_iter=2).fit(X, y).model_.objective == pytest.approx(expected)


def test_large_support_falls_back(solver_results):
    X, y = make_gaussian_problem(100, 600)
    model = pds.fit(X, y, l1_ratio=0.01)
    assert model.converged
    assert np.count_nonzero(model.coef) > 600 / 4
    assert isinstance(solver_results[0].solver, SubsampledNewtonSolver)
