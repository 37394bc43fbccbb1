"""Fits with an L1 penalty, against LIBLINEAR."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import pds_fast as pds
from tests import reference
from tests.problems import make_gaussian_problem, make_word_count_problem, use_int32_indices


@pytest.mark.parametrize("case", ["small", "tall", "wide", "sparse"])
def test_lasso_objective_and_support_match_liblinear(case):
    if case == "sparse":
        X, y = make_word_count_problem(4000, 6000)
        use_int32_indices(X)
    else:
        shape = {"small": (300, 20), "tall": (30_000, 60), "wide": (150, 5000)}[case]
        X, y = make_gaussian_problem(*shape, correlation=0.3)
    options = {"C": 0.002 if case == "tall" else 0.2, "l1_ratio": 1}
    model = pds.fit(X, y, fit_intercept=False, **options)
    liblinear = LogisticRegression(solver="liblinear", tol=1e-9, max_iter=10_000, random_state=0)
    liblinear.set_params(fit_intercept=False, **options).fit(X, y)
    actual = reference.compute_model_objective(model, X, y, precision=float, **options)
    expected = reference.compute_model_objective(liblinear, X, y, precision=float, **options)
    assert actual == pytest.approx(expected, rel=1e-7)
    assert_array_equal(model.coef == 0, liblinear.coef_ == 0)
    assert 0 < np.mean(model.coef == 0) < 1


@pytest.mark.parametrize("seed", range(3))
def test_rare_columns_near_separation_reach_liblinear_objective(seed):
    X = sparse.random_array((100, 300), density=0.01, random_state=seed, format="csr")
    y, options = np.arange(100) % 2, {"loss": "squared_hinge", "C": 100, "l1_ratio": 1}
    liblinear = LinearSVC(penalty="l1", C=100, tol=1e-4, max_iter=10**5, random_state=0)
    actual = reference.compute_model_objective(pds.fit(X, y, **options), X, y, **options)
    expected = reference.compute_model_objective(liblinear.fit(X.toarray(), y), X, y, **options)
    assert actual <= expected * (1 + 1e-7)
