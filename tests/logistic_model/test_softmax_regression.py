import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import pds_fast as pds
from tests.reference_formulas import take_softmax_step


def test_original_example_reproduces_published_output():
    rows = ["111000", "101000", "111000", "001110", "001100", "001110", "000001", "000001"]
    x = np.array([[int(bit) for bit in row] for row in rows])
    model = pds.SoftmaxRegression(x, np.eye(3)[[0, 0, 0, 1, 1, 1, 2, 2]], n_in=6, n_out=3)
    for epoch in range(200):
        model.train(lr=0.01 * 0.95**epoch, L2_reg=1.0)
    first, second = [0.56100127, 0.25894207, 0.18005667], [0.48722535, 0.30494234, 0.20783232]
    class_0_rows = np.array([first, second, first])
    expected = [
        *class_0_rows,
        *class_0_rows[:, [1, 0, 2]],
        *[[0.29463485, 0.29463485, 0.41073029]] * 2,
    ]
    assert_allclose(model.predict(x), expected, atol=5e-9, rtol=0)
    assert model.negative_log_likelihood() == pytest.approx(1.26403157582, abs=5e-12)


@pytest.mark.parametrize("n_rows", [9, 40_000])
@pytest.mark.parametrize("convert_matrix", [np.asarray, sparse.csr_array])
def test_train_matches_recurrence(n_rows, convert_matrix):
    rng = np.random.default_rng(0)
    Y, W, b = rng.random((n_rows, 4)) / 2, rng.normal(size=(7, 4)), np.zeros(4)
    X = rng.normal(size=(n_rows, 7))
    model = pds.SoftmaxRegression(convert_matrix(X), Y, 7, 4)
    model.W = W
    for step in range(5):
        X = rng.normal(size=X.shape) if step == 2 else X
        W, b = take_softmax_step(W, b, X, Y, 0.5 / n_rows, 0.3)
        model.train(0.5 / n_rows, convert_matrix(X) if step == 2 else None, 0.3)
    assert_allclose(model.W, W, atol=1e-12)
    assert_allclose(model.b, b, atol=1e-14)
    assert_allclose(model.predict(X[0]), special.softmax(X[0] @ W + b))


def test_copy_is_independent_and_failed_step_preserves_coefficients():
    X = np.array([[1.0], [-1.0]])
    model = pds.SoftmaxRegression(X, np.eye(2), 1, 2)
    model_copy = copy.deepcopy(model)
    model_copy.train()
    assert (model.W.any(), model_copy.W.any()) == (False, True)
    X[1, 0] = np.nan
    with pytest.raises(ValueError, match="input has NaN at row 1"):
        model.train()
    assert not model.W.any()


def test_cost_is_finite_for_saturated_misclassification():
    model = pds.SoftmaxRegression([[1]], [[0, 1]], 1, 2)
    model.b = [1000, -1000]
    assert model.negative_log_likelihood() == 4000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2]], [[1, 0]], 3, 2), "n_in is 3"),
        (([[1, 2]], [0], 2, 2), "label must be one-hot"),
        (([[1, 2]], [[2, 0]], 2, 2), "from 0 to 1"),
    ],
)
def test_invalid_arguments_raise(arguments, message):
    with pytest.raises(ValueError, match=message):
        pds.SoftmaxRegression(*arguments)


def test_sigmoid_and_softmax_match_scipy():
    x = np.random.default_rng(0).normal(0, 30, (30_000, 7))
    x[0] -= 5000  # The global maximum would underflow this row.
    assert_allclose(pds.sigmoid(x.T), special.expit(x.T), rtol=1e-14)
    assert_allclose(pds.softmax(x), special.softmax(x, axis=1), rtol=1e-13)
    assert pds.sigmoid(0) == 0.5
    assert_array_equal(pds.sigmoid([-np.inf, np.inf, np.nan]), [0, 1, np.nan])
    assert_array_equal(pds.softmax([[0, -np.inf], [np.nan, 0]]), [[1, 0], [np.nan, np.nan]])
