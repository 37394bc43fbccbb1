"""Unpenalized fits of separable data warn, and approach the infimum with finite coefficients."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import pds_fast as pds
from tests import reference
from tests.problems import make_gaussian_problem


def fit_separable(X, y):
    """Return the unpenalized model and its reference objective."""
    with pytest.warns(pds.SeparationWarning):
        model = pds.fit(X, y, C=np.inf)
    assert np.isfinite(model.coef).all()
    return model, reference.compute_model_objective(model, X, y, C=np.inf)


@pytest.mark.parametrize("n_rows", [400, 60_000])
def test_complete_separation_gives_zero_loss(n_rows):
    X, _ = make_gaussian_problem(n_rows, 5, correlation=0.5)
    y = X @ [1, -2, 0, 1, 3] > 0.5
    model, actual = fit_separable(X, y)
    assert actual <= 1e-7
    assert_array_equal(model.predict(X), y)


@pytest.mark.parametrize("n_rows", [400, 60_000])
@pytest.mark.parametrize("fraction", [0, 0.3])
@pytest.mark.parametrize("is_oblique", [False, True])
def test_quasi_complete_separation_gives_minimum_of_other_rows(n_rows, fraction, is_oblique):
    X, y = make_gaussian_problem(n_rows, 5, correlation=0.5)
    indicator = np.isin(np.arange(n_rows), np.flatnonzero(y)[: 1 + int(fraction * y.sum())])
    _, actual = fit_separable(np.column_stack([X, indicator + is_oblique * X[:, 0]]), y)
    expected = reference.compute_minimum(X[~indicator], y[~indicator], np.inf)
    assert actual == pytest.approx(expected, rel=1e-7)


def test_separated_class_gives_minimum_of_other_classes():
    X, y = make_gaussian_problem(600, 3)
    is_separated = X[:, 0] > 1
    model, _ = fit_separable(X, np.where(is_separated, 2, y))
    expected = reference.compute_minimum(X[~is_separated], y[~is_separated], np.inf)
    assert model.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_separation_by_rare_columns_gives_limit_of_large_c(seed):
    X = sparse.random_array((100, 300), density=0.01, random_state=seed, format="csr")
    y = np.arange(100) % 2
    upper_bound = reference.compute_model_objective(pds.fit(X, y, C=1e12), X, y, C=np.inf)
    assert fit_separable(X, y)[1] <= upper_bound + 1e-7 * max(upper_bound, 1)


def test_separated_class_coefficient_stays_bounded():
    """A larger coefficient would gain nothing, and would lose digits of the other class scores."""
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=300), np.zeros(300)]
    y = (X[:, :1] * [2, 0, 0] + rng.gumbel(size=(300, 3))).argmax(axis=1)
    estimator = pds.LogisticRegression(C=np.inf, warm_start=True).fit(X, y)
    # Column 1 separates class 0 from two rows that the warm start assigns to it. They have almost
    # no curvature, so the Newton step in that column is very long.
    X[:2], y[:2] = (30, 1), (1, 2)
    with pytest.warns(pds.SeparationWarning):
        estimator.fit(X, y, sample_weight=np.r_[1e-11, 1e-11, np.ones(298)])
    assert np.abs(estimator.coef_).max() < 1e4
    expected = reference.compute_minimum(X[2:, :1], y[2:], np.inf)
    assert estimator.model_.objective == pytest.approx(expected, rel=1e-7)
