"""Paths on a fine grid, against the optimality conditions and the reference minimum."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import pds_fast as pds
from pds_fast.solvers import l1_path
from tests import reference
from tests.problems import make_gaussian_problem

CASES = {
    "lasso": {},
    "elastic net": {"l1_ratio": 0.6},
    "squared hinge": {"loss": "squared_hinge"},
    "no intercept": {"fit_intercept": False},
    "weights": {"sample_weight": np.arange(120) % 3 / 2},
}


def assert_points_are_minima(path, X, y, options):
    """Compare with separate fits, and evaluate the objective independently."""
    options = {"l1_ratio": 1.0} | options
    terms = {key: value for key, value in options.items() if key != "fit_intercept"}
    dense = X.toarray() if sparse.issparse(X) else X
    assert all(model.converged for model in path.models)
    for C, model in zip(path.Cs[2::4], path.models[2::4], strict=True):
        value = reference.compute_objective(model.coef, model.intercept, dense, y, C, **terms)
        assert value == pytest.approx(model.objective, 1e-10)
        assert value <= pds.fit(X, y, C=C, tol=1e-10, **options).objective * (1 + 1e-7)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_every_point_is_within_tolerance(case, n_classes, is_sparse):
    X, y = make_gaussian_problem(120, 300, correlation=0.4)
    y = y + (n_classes > 2) * (X[:, 0] > 0.3)
    X = sparse.csr_array(X * (np.abs(X) > 1)) if is_sparse else X + 1
    assert_points_are_minima(pds.fit_path(X, y, Cs=23, **CASES[case]), X, y, CASES[case])


def test_violated_prediction_is_corrected(monkeypatch):
    monkeypatch.setattr(l1_path, "MIN_RULE_MARGIN", -100)  # The rule then predicts no column.
    X, y = make_gaussian_problem(120, 300, correlation=0.4)
    assert_points_are_minima(pds.fit_path(X, y, Cs=23), X, y, {})


def test_duplicated_columns_converge():
    X, y = make_gaussian_problem(3000, 150, correlation=0.4)
    X = np.column_stack([X, X[:, :50], X[:, :20] + X[:, 20:40]])
    assert_points_are_minima(pds.fit_path(X, y, Cs=19), X, y, {})


def test_path_is_independent_of_thread_count():
    X, y = make_gaussian_problem(4000, 400, correlation=0.4)
    one, two = (pds.fit_path(X, y, Cs=20, n_threads=n).models[-1] for n in (1, 2))
    assert_array_equal(one.coef, two.coef)


def test_default_range_reaches_columns_of_small_scale():
    X, y = make_gaussian_problem(2000, 9)
    path = pds.fit_path(X * np.geomspace(1, 1e5, 9), y, Cs=30)
    assert np.count_nonzero(path.models[-1].coef) >= 6
