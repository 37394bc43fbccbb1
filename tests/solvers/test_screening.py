"""Removing empty columns, and columns too rare for the L1 penalty, preserves the minimum."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import pds_fast as pds
from pds_fast.solvers.screening import ColumnScreening
from tests import reference
from tests.problems import (
    assert_same_fit,
    make_uniform_sparse_problem,
    make_word_count_problem,
    use_int32_indices,
)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_l1_fit_with_rare_columns_matches_liblinear(solver_results, is_weighted):
    rng = np.random.default_rng(0)
    values, columns = rng.normal(size=8000), rng.zipf(1.15, 8000) % 3000
    X = sparse.csr_array((values, columns, np.arange(0, 8001, 8)), (1000, 3000))
    use_int32_indices(X)
    y = (rng.random(1000) < expit(X @ rng.normal(size=3000))).astype(int)
    sample_weight = rng.lognormal(0, 1, 1000) if is_weighted else np.ones(1000)
    options = {"l1_ratio": 1, "fit_intercept": False}
    model = pds.fit(X, y, sample_weight=sample_weight, **options)
    liblinear = LogisticRegression(solver="liblinear", tol=1e-8, max_iter=1000, **options)
    liblinear.fit(X, y, sample_weight)
    expected = reference.compute_objective(
        liblinear.coef_, 0, X, y, sample_weight=sample_weight, l1_ratio=1
    )
    assert model.objective == pytest.approx(expected, rel=2e-7)
    if not is_weighted:  # The largest weight lowers the threshold, so too few columns are removed.
        assert solver_results[0].reductions == (ColumnScreening,)


@pytest.mark.parametrize(
    "options", [{}, {"loss": "squared_hinge"}, {"loss": "hinge"}, {"l1_ratio": 0.5}], ids=str
)
def test_empty_columns_do_not_change_fit(solver_results, options):
    X, y = make_uniform_sparse_problem(3)
    hashed = sparse.csr_array((X.data, 500 * X.indices, X.indptr), (len(y), 10**6))
    model, expected = pds.fit(hashed, y, **options), pds.fit(X, y, **options)
    assert solver_results[0].reductions == (ColumnScreening,)
    assert model.objective == pytest.approx(expected.objective, rel=1e-4)
    assert_allclose(model.coef[:, ::500], expected.coef, atol=0.02)
    assert np.count_nonzero(model.coef) == np.count_nonzero(model.coef[:, ::500])
    hashed.data[0] = np.nan
    with pytest.raises(ValueError, match=f"row 0, column {hashed.indices[0]},"):
        pds.fit(hashed, y, **options)


def test_regularization_path_matches_single_fit(solver_results):
    X, y = make_uniform_sparse_problem(2)
    X.resize(len(y), 50_000)
    search = pds.LogisticRegressionCV(Cs=3, cv=2).fit(X, y)
    assert {result.reductions for result in solver_results} == {(ColumnScreening,)}
    assert_same_fit(search.model_, pds.fit(X, y, C=search.C_))


@pytest.mark.parametrize("n_columns", [60_000, 2_000_000])
def test_peak_memory_is_proportional_to_coefficient_count(n_columns):
    X, y = make_word_count_problem(200, n_columns)
    tracemalloc.start()
    model = pds.fit(X, y)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    nonempty_columns = np.unique(X.indices)
    expected = pds.fit(X[:, nonempty_columns].toarray(), y)
    assert_allclose(model.coef[:, nonempty_columns], expected.coef, atol=1e-3)
    assert peak_bytes < 50 * 8 * n_columns
