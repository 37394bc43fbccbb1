import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import pds_fast as pds
from tests.problems import make_gaussian_problem
from tests.reference_formulas import add_intercept, compute_gain, compute_gain_gradient


@pytest.mark.parametrize("n_rows", [3, 300, 90_000])
def test_classifier_and_costs_match_formulas(convert_matrix, n_rows):
    X, y = make_gaussian_problem(n_rows, 6)
    w, R = np.linspace(-1, 1, 7), add_intercept(X)
    p, fractional_y = expit(R @ w), 0.1 + 0.7 * y
    assert_allclose(pds.classify(w, convert_matrix(X)), p, rtol=1e-13)
    for targets in (y, y.astype(bool), y[:, None].astype("f4"), fractional_y):
        t = targets.ravel().astype(float)
        expected_bits = -np.mean(t * np.log2(p) + (1 - t) * np.log2(1 - p))
        assert pds.cost_cross_entropy(w, convert_matrix(X), targets) == pytest.approx(
            expected_bits, 1e-12
        )
        assert pds.cost_mean_square(w, convert_matrix(X), targets) == pytest.approx(
            np.mean((p - t) ** 2), 1e-12
        )
    assert pds.cost_information_gain(w, convert_matrix(X), y) == pytest.approx(
        compute_gain(R @ w >= 0, y), abs=1e-13
    )
    expected = compute_gain_gradient(w, R, y, 0.3)
    assert_allclose(
        pds.gradient_cost_information_gain(w, convert_matrix(X), y, 0.3), expected, atol=1e-13
    )


def test_costs_are_exact_at_extreme_scores():
    assert pds.cost_cross_entropy([0, 1], [[-1e6]], [1]) == pytest.approx(1e6 / np.log(2))
    assert_array_equal(pds.classify([0, 10], [[-1e308], [0], [1e308]]), [0, 0.5, 1])
    assert pds.cost_information_gain([0, 1], [[0], [-1]], [1, 0]) == pytest.approx(1)
    assert pds.cost_information_gain([5, 1], [[0], [-1]], [1, 0]) == 0


def test_initial_coefficients_match_formulas(convert_matrix):
    X = make_gaussian_problem(500, 4, correlation=0.5)[0] * [1, 10, 100, 0.1] + 7
    assert_allclose(pds.get_w0_mean_method(convert_matrix(X)), [-X.mean(axis=0).sum(), 1, 1, 1, 1])
    assert_array_equal(
        pds.get_w0_corner_mean_method(convert_matrix(X)), pds.get_w0_mean_method(convert_matrix(X))
    )
    v = np.linalg.lstsq(add_intercept(X[:, 1:]), X[:, 0])[0]
    assert_allclose(
        pds.get_w0_mean_square_method(convert_matrix(X)), np.insert(v, 1, -1), rtol=1e-9
    )
    assert_allclose(pds.get_w0_mean_square_method(convert_matrix(X[:, :1])), [X[:, 0].mean(), -1])
    collinear_X = np.column_stack([3 + 2 * X[:, 0], X[:, 0]])
    assert_allclose(pds.get_w0_mean_square_method(convert_matrix(collinear_X)), [3, -1, 2])
