"""Dual coordinate descent on sparse data, against LIBLINEAR and LIBSVM."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.svm import SVC, LinearSVC

import pds_fast as pds
from pds_fast.solvers.dual_coordinate import DualCoordinateSolver
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from tests import reference
from tests.problems import (
    make_gaussian_problem,
    make_uniform_sparse_problem,
    make_word_count_problem,
)
from tests.solvers.libsvm import assert_hinge_matches_libsvm


def test_hinge_objective_matches_libsvm(solver_results):
    assert_hinge_matches_libsvm(*make_word_count_problem(1500, 3000))
    assert isinstance(solver_results[0].solver, DualCoordinateSolver)


def test_squared_hinge_coefficients_match_liblinear_at_any_thread_count(solver_results):
    X, y = make_uniform_sparse_problem(4)
    model = pds.fit(X, y, "squared_hinge", fit_intercept=False, n_threads=3)
    liblinear = LinearSVC(fit_intercept=False, tol=1e-10, max_iter=10**5).fit(X, y)
    assert [type(result.solver) for result in solver_results] == [DualCoordinateSolver] * 4
    assert model.n_iter < 10
    assert_allclose(model.coef, liblinear.coef_, atol=1e-3)
    single_threaded = pds.fit(X, y, "squared_hinge", fit_intercept=False, n_threads=1)
    assert_array_equal(model.coef, single_threaded.coef)


def test_squared_hinge_intercept_is_not_penalized(solver_results):
    X, y = make_uniform_sparse_problem(2)
    # The squared hinge is equivalent to a hard margin, with 1 / (2 C) added to the kernel diagonal.
    kernel = (X @ X.T).toarray() + np.eye(len(y)) / 2
    libsvm = SVC(kernel="precomputed", C=1e9, tol=1e-9).fit(kernel, y)
    coef = libsvm.dual_coef_ @ X[libsvm.support_]
    expected = reference.compute_objective(coef, libsvm.intercept_, X, y, loss="squared_hinge")
    assert pds.fit(X, y, "squared_hinge").objective == pytest.approx(expected, rel=1e-7)
    assert isinstance(solver_results[0].solver, DualCoordinateSolver)


def test_slow_convergence_falls_back_within_max_iter(solver_results):
    X, y = make_uniform_sparse_problem(2)
    X = sparse.hstack([X, 1000 * make_gaussian_problem(len(y), 1)[0]]).tocsr()
    with pytest.warns(pds.ConvergenceWarning):
        model = pds.fit(X, y, "squared_hinge", max_iter=5)
    assert isinstance(solver_results[0].solver, SubsampledNewtonSolver)
    assert model.objective < len(y)  # Zero coefficients have a loss of 1 per row.
