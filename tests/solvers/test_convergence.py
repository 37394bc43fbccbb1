"""Fits meet the default tolerance, and report valid gap bounds, on ill-conditioned data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pds_fast
from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.matrices.convert import as_matrix
from pds_fast.objectives.hessian import DIAGONAL, EXACT
from pds_fast.objectives.hessian_evaluation import evaluate_with_hessian
from pds_fast.objectives.losses import MultinomialLoss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from tests import reference
from tests.problems import (
    PROBLEM_TYPES,
    assert_same_fit,
    diagnose_fit,
    find_tolerance_violation,
    make_gaussian_problem,
)


def assert_fit_reaches_minimum(X, y, C=1.0, tol=1e-7):
    """Return the fitted model."""
    model = pds_fast.fit(X, y, C=C)
    actual = reference.compute_model_objective(model, X, y, C=C)
    assert model.converged
    assert actual == pytest.approx(reference.compute_minimum(X, y, C), rel=tol)
    return model


@pytest.fixture(params=[400, 60_000])
def data(request):
    """Return a problem small enough for exact Newton steps, or large enough for subsampling."""
    return make_gaussian_problem(request.param, 5, correlation=0.5)


@pytest.fixture(params=[1.0, np.inf])
def C(request):
    return request.param


def test_unequal_scales_and_offsets_reach_minimum(data, C):
    X, y = data
    assert_fit_reaches_minimum(X * [1e-3, 1, 1e5, 0.01, 1e6] + [0, 0, 0, 1000, 1.7e9], y, C)


@pytest.mark.parametrize("factor", [1e-200, 1e-100, 1e150])
def test_extreme_scale_gives_null_or_unpenalized_minimum(data, factor):
    X, y = data
    expected = (
        reference.compute_minimum(X, y, np.inf)
        if factor > 1
        else reference.compute_minimum(0 * X, y)
    )
    assert pds_fast.fit(X * factor, y).objective == pytest.approx(expected, rel=1e-7)


def test_sorted_rows_reach_minimum(data, C):
    X, y = data
    for order in (np.argsort(y), np.argsort(X[:, 0])):
        assert_fit_reaches_minimum(X[order], y[order], C)


def test_twenty_positives_in_one_million_rows_reach_minimum():
    X, _ = make_gaussian_problem(1_000_000, 3)
    scores = X[:, 0] + np.random.default_rng(1).normal(size=len(X))
    assert_fit_reaches_minimum(X, scores >= np.sort(scores)[-20])


def test_column_with_five_nonzeros_reaches_minimum(data, C):
    X, y = data
    X[:, 0] = 0
    X[101:106, 0], y[101:106] = 1, (1, 1, 1, 1, 0)
    assert_fit_reaches_minimum(X, y, C)


@pytest.mark.parametrize("outlier", [1e4, -1e4, 1e12, -1e12])
def test_single_outlier_reaches_minimum(data, C, outlier):
    X, y = data
    X[77, 0] = outlier
    assert_fit_reaches_minimum(X, y, C)


def test_collinear_and_constant_columns_get_bounded_coefficients(data, C):
    X, y = data
    one_hot = np.eye(4)[np.arange(len(X)) % 4]
    X = np.column_stack([X, X[:, 0], one_hot, np.full(len(X), 1.7e18), np.zeros(len(X))])
    coef = assert_fit_reaches_minimum(X, y, C).coef[0]
    assert np.abs(coef).max() < 5
    assert coef[0] == pytest.approx(coef[5], abs=1e-2)
    assert not coef[-2:].any()


def test_float32_column_with_small_relative_variance_reaches_minimum():
    X, y = make_gaussian_problem(1_000_000, 2)
    assert_fit_reaches_minimum((X * [1, 0.01] + [0, 100]).astype(np.float32), y, tol=1e-6)


def test_strong_penalty_gives_base_rate_intercept():
    X, _ = make_gaussian_problem(20_000, 4)
    model = pds_fast.fit(X, np.arange(len(X)) % 100 == 0, C=1e-8)
    assert model.intercept[0] == pytest.approx(np.log(1 / 99), abs=1e-3)


@pytest.mark.parametrize("problem_type", PROBLEM_TYPES)
@pytest.mark.parametrize("seed", range(100, 109))
def test_random_ill_conditioned_problem_meets_tolerance(seed, problem_type):
    assert find_tolerance_violation(seed, problem_type) is None


def test_outlier_that_dominates_column_curvature_does_not_stop_fit_early():
    """The outlier hides a weak signal in its column, while other columns force short steps."""
    rng = np.random.default_rng(1)
    X = rng.normal(size=(20_000, 30))
    y = 0.02 * X[:, 0] + rng.logistic(size=len(X)) > 0
    X[:, 1:3] = rng.standard_cauchy((len(X), 2))
    X[:, 3] = X[:, 4]
    X[:, 5] = np.arange(len(X)) % 4000 == 7
    X[100, 0] = 1e10
    assert diagnose_fit(X, y, storage="sparse", C=np.inf) is None


def test_squared_hinge_gap_covers_rows_that_cross_margin_beside_outlier():
    """With few positives, the negatives lie near the margin, where their curvature can vanish."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    y = 2 * X[:, 0] - 6 + rng.logistic(size=len(X)) > 0
    X[5] = -1e10
    assert diagnose_fit(X, y, loss="squared_hinge") is None


def test_squared_hinge_gap_covers_rows_that_cross_margin_with_heavy_tails():
    """Three positives and no signal leave every negative near the margin."""
    rng = np.random.default_rng(17)
    X = rng.normal(size=(330, 2))
    X[:, 0] = rng.standard_cauchy(len(X))
    assert diagnose_fit(X, np.arange(len(X)) < 3, loss="squared_hinge") is None


def test_squared_hinge_interpolation_meets_tolerance():
    """A Newton step puts these rows on the margin, and one row alone determines column 0."""
    X = [
        [1, -1.5871119576021337, -1.553497625195283, -2.319868616903985, 0.04585522555653982],
        [0, -0.3273097575768812, -0.20951774332290207, -0.9878255729824754, 0.9017679748316384],
        [1, 0.23929243205320316, -0.19240614087593177, -0.8272441344168919, 0.8360610703693202],
        [1, 1.9850203552085781, 1.9404714678540058, -85.34536911262397, 55.40502091358004],
        [1, -0.024240220968052992, 0.05939394598662053, 1.0118412062557864, 1.060115886952495],
        [1, 0.9319548245296452, 0.9670423299662376, 0.14008285630402095, 7.794526558488759],
        [1, 0.9726718700194056, 0.9680658088761849, 0.5873957483928521, 8.083445488238732],
    ]
    y = np.arange(7) >= 4
    assert diagnose_fit(np.asfortranarray(X), y, loss="squared_hinge", C=np.inf) is None


@pytest.mark.parametrize("seed", range(5))
def test_squared_hinge_indicator_of_positives_meets_tolerance(seed):
    """The minimum leaves the indicator's rows on the margin, to within rounding error."""
    X, y = 80_890.8 * (np.arange(40) < 4)[:, None], np.arange(40) < 6
    sample_weight = np.random.default_rng(seed).lognormal(0, 3, 40)
    assert diagnose_fit(X, y, sample_weight, loss="squared_hinge", C=1e4) is None


def test_sparse_column_with_large_offset_is_centered():
    X, y = make_gaussian_problem(200, 4)
    X += [1e8, 1e3, 0, 0]
    X[50, 1] = 0  # Centering adds an entry here.
    csr = sparse.csr_array(X)
    duplicated = sparse.csr_array((csr.data.repeat(2) / 2, csr.indices.repeat(2), 2 * csr.indptr))
    model, expected = pds_fast.fit(duplicated, y), pds_fast.fit(X, y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("offset", [1e9, 1.7e12])
@pytest.mark.parametrize("zero_rows", [[0], [0, 14, 28, 42]])
def test_sparse_column_with_large_offset_and_zeros_matches_dense_fit(offset, zero_rows):
    X, y = make_gaussian_problem(200, 1)
    X += offset
    X[zero_rows], y[zero_rows] = 0, y[X.argmin()]
    assert_same_fit(pds_fast.fit(sparse.csr_array(X), y), pds_fast.fit(X, y), 1e-6)


def test_diagonal_bound_covers_coupling_of_class_intercepts():
    """The classes' column means differ, so one intercept's step moves the others' gradients."""
    rng = np.random.default_rng(0)
    y = rng.integers(0, 4, 300)
    X = sparse.csr_array(1.0 * (rng.random((300, 60)) < np.array([0.02, 0.02, 0.6, 0.6])[y, None]))
    dataset = create_dataset(as_matrix(X), RowData(y.astype(np.int32)))
    objective = Objective.create(dataset, MultinomialLoss(4), PenaltySpec(50.0, 1e-9), True)
    model = pds_fast.fit(X, y, C=0.02)
    w = np.column_stack([model.coef, model.intercept]).ravel()
    diagonal = evaluate_with_hessian(objective, w, DIAGONAL)[1]
    exact = evaluate_with_hessian(objective, w, EXACT)[1]
    for _ in range(200):
        intercept_slopes = rng.normal(size=(4, 1))
        intercept_slopes -= intercept_slopes.mean()
        gradient = diagonal.mean * intercept_slopes + 0.02 * rng.normal(size=(4, 61))
        gradient[:, -1:] = intercept_slopes
        decrement = exact.compute_squared_norm(gradient.ravel())
        assert diagonal.bound_decrement(gradient.ravel()) >= decrement
