import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import entr, expit
from sklearn.feature_selection import SelectKBest

import pds_fast as pds
from tests.problems import make_gaussian_problem
from tests.reference_formulas import (
    add_intercept,
    compute_entropy,
    compute_gain,
    compute_gain_gradient,
)


def enumerate_splits(column, y, min_id=1):
    """Return the value below each valid threshold of a column, and the gain of that split."""
    order = np.argsort(column)
    values, positive_counts = column[order], np.cumsum(y[order])
    left_counts = np.arange(1, len(y))
    is_valid = (
        (values[1:] > values[:-1]) & (left_counts >= min_id) & (len(y) - left_counts >= min_id)
    )
    sides = [
        (left_counts, positive_counts[:-1]),
        (len(y) - left_counts, positive_counts[-1] - positive_counts[:-1]),
    ]
    conditional_entropy = (
        sum(n * (entr(k / n) + entr(1 - k / n)) for n, k in sides) / len(y) / np.log(2)
    )
    return values[:-1][is_valid], compute_entropy(y) - conditional_entropy[is_valid]


def assert_matches_exhaustive_search(X, y, min_id=1, convert_matrix=np.asarray):
    splits = [enumerate_splits(column, y, min_id) for column in X.T]
    max_gains = [gains.max(initial=-1) for _, gains in splits]
    if min_id == 1:
        assert_allclose(
            pds.information_gain(convert_matrix(X), y), np.maximum(max_gains, 0), atol=1e-12
        )
    if max(max_gains) < -0.5:
        with pytest.raises(ValueError, match="no split exists"):
            pds.fitting_orthogonal_ig(convert_matrix(X), y, min_id)
        return
    j = np.argmax(np.array(max_gains) > max(max_gains) - 1e-13)
    is_below = X[:, j] <= splits[j][0][np.argmax(splits[j][1] > max(max_gains) - 1e-13)]
    w = pds.fitting_orthogonal_ig(convert_matrix(X), y, min_id)
    assert_array_equal(np.abs(w[1:]), np.eye(X.shape[1])[j])
    with np.errstate(over="ignore"):
        is_positive = w[0] + w[j + 1] * X[:, j].astype(float) >= 0
    assert_array_equal(is_positive, is_below if w[j + 1] < 0 else ~is_below)
    assert y[is_positive].mean() >= y[~is_positive].mean()
    assert pds.cost_information_gain(w, convert_matrix(X), y) == pytest.approx(
        max(max_gains), abs=1e-12
    )


EDGE_CASE_VALUES = [
    0.0,
    -0.0,
    1,
    1 + 2**-52,
    1 + 2**-51,
    1e-9,
    2e-9,
    5e-324,
    1e-323,
    1e308,
    1.7e308,
    -1.7e308,
]


@settings(max_examples=400)
@given(st.data(), st.integers(1, 40), st.integers(1, 4), st.integers(1, 5))
def test_stump_matches_exhaustive_search(data, n_rows, n_columns, min_id):
    values = (
        st.sampled_from(EDGE_CASE_VALUES) | st.integers(-3, 3).map(float) | st.floats(-1e3, 1e3)
    )
    X = data.draw(arrays(float, (n_rows, n_columns), elements=values, fill=st.nothing()))
    y = data.draw(arrays(int, n_rows, elements=st.integers(0, 1), fill=st.nothing()))
    assert_matches_exhaustive_search(
        X, y, min_id, data.draw(st.sampled_from([np.asarray, sparse.csr_array]))
    )


@pytest.mark.parametrize("strength", [0, 0.05, 3])
@pytest.mark.parametrize("min_id", [1, 19_000])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
def test_histogram_search_is_exact_on_many_rows(convert_matrix, strength, min_id, dtype):
    X, y = make_gaussian_problem(40_000, 11, strength=strength)
    X[:, 1], X[:, 2], X[:, 3], X[:, 4] = np.round(X[:, 1]), np.exp(2 * X[:, 2]), X[:, 3].clip(1), 5
    assert_matches_exhaustive_search(
        (X.clip(max=300) * 100).astype(dtype), y, min_id, convert_matrix
    )


def test_select_k_best_selects_informative_columns():
    X, _ = make_gaussian_problem(500, 6)
    selector = SelectKBest(pds.information_gain, k=2).fit(X, X[:, 1] + X[:, 4] > 0)
    assert_array_equal(selector.get_support(indices=True), [1, 4])


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("logit_scale", [3, 1000])
def test_gradient_ig_finds_oblique_split_in_unscaled_data(convert_matrix, seed, logit_scale):
    rng = np.random.default_rng(seed)
    Z, _ = make_gaussian_problem(5000, 10, seed + 100, correlation=0.3 * (seed % 3))
    z = Z @ rng.normal(size=10) + rng.normal()
    y = rng.random(5000) < expit(logit_scale * z)
    X = (Z + rng.uniform(-5, 5, 10)) * np.geomspace(0.01, 1000, 10)
    is_positive = add_intercept(X) @ pds.fitting_gradient_ig(convert_matrix(X), y) >= 0
    assert compute_gain(is_positive, y) >= 0.98 * compute_gain(z >= 0, y)
    assert y[is_positive].mean() > y[~is_positive].mean()


def test_gradient_ig_negates_optimal_w0_with_reversed_sides():
    X = np.random.default_rng(0).integers(-3, 4, (200, 3)).astype(float)
    y = X[:, 0] + X[:, 1] < 0  # Many rows have a score of exactly 0.
    w = pds.fitting_gradient_ig(X, y, [0, 1, 1, 0])
    assert_array_equal(pds.classify(w, X) >= 0.5, y)


def test_gradient_ig_fixed_steps_match_recurrence(convert_matrix):
    X, y = make_gaussian_problem(400, 4)
    w = pds.get_w0_mean_method(X)
    for _ in range(7):
        w = w + 2 * compute_gain_gradient(w, add_intercept(X), y, 0.4)
    conf = pds.IterationConf(alpha=2, max_iter=7, min_error=0)
    assert_allclose(pds.fitting_gradient_ig(convert_matrix(X), y, conf=conf, h=0.4), w, atol=1e-11)


def test_gradient_ig_converges_from_zero_w0():
    X, _ = make_gaussian_problem(1000, 3)
    y = X @ [1, -2, 1] > 0
    assert pds.cost_information_gain(pds.fitting_gradient_ig(X, y, np.zeros(4)), X, y) > 0.95
