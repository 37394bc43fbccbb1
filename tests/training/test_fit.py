"""`fit` agrees with scikit-learn, and its arguments have their documented effects."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.linear_model import LogisticRegression

import pds_fast
from tests import reference
from tests.problems import make_gaussian_problem


def stack_coefficients(model):
    return np.column_stack([model.coef, model.intercept])


@pytest.mark.parametrize("C", [0.01, 1, np.inf])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("class_weight", [None, "balanced", {0: 3}])
def test_small_fits_match_scikit_learn_to_rounding(C, fit_intercept, class_weight):
    X, y = make_gaussian_problem(500, 7)
    X += 1
    sample_weight = np.random.default_rng(0).random(500) * 5
    arguments = {"C": C, "fit_intercept": fit_intercept, "class_weight": class_weight}
    model = pds_fast.fit(X, y, sample_weight=sample_weight, **arguments)
    sklearn_model = LogisticRegression(solver="newton-cholesky", tol=1e-13, **arguments).fit(
        X, y, sample_weight
    )
    assert_allclose(model.coef, sklearn_model.coef_, atol=1e-10)
    assert_allclose(model.intercept, sklearn_model.intercept_, atol=1e-10)


@pytest.mark.parametrize(
    "data",
    [
        load_breast_cancer(return_X_y=True),
        make_gaussian_problem(150_000, 30, 1, 0.9),
        make_gaussian_problem(9000, 300),
    ],
)
def test_objective_matches_scikit_learn(data):
    model = pds_fast.fit(*data)
    sklearn_model = LogisticRegression(solver="newton-cholesky", tol=1e-11).fit(*data)
    actual = reference.compute_objective(model.coef, model.intercept, *data)
    assert model.converged
    assert actual == pytest.approx(
        reference.compute_objective(sklearn_model.coef_, sklearn_model.intercept_, *data), 1e-7
    )
    assert actual == pytest.approx(model.objective, 1e-12)


def test_multinomial_fit_matches_scikit_learn():
    X, y = load_wine(return_X_y=True)
    labels = np.array([-5, 2, 40])[y]
    model = pds_fast.fit(X, labels)
    sklearn_model = LogisticRegression(solver="newton-cholesky", tol=1e-12).fit(X, labels)
    assert_allclose(model.coef, sklearn_model.coef_, atol=1e-8)
    assert_allclose(model.predict_proba(X), sklearn_model.predict_proba(X), atol=1e-8)
    assert_array_equal(model.predict(X), sklearn_model.predict(X))


def test_zero_weight_class_is_dropped():
    X, y = load_wine(return_X_y=True)
    model = pds_fast.fit(X, y, sample_weight=y > 0)
    assert list(model.classes) == [1, 2]
    assert_allclose(model.coef, pds_fast.fit(X[y > 0], y[y > 0]).coef, atol=1e-9)


def as_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def as_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape)


CONVERTERS = {
    "Fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "every other row": lambda X: np.repeat(X, 2, axis=0)[::2],
    "int64": lambda X: X.astype(np.int64),
    "int8 Fortran": lambda X: X.astype(np.int8, order="F"),
    "float32": lambda X: X.astype(np.float32),
    "float16": lambda X: X.astype(np.float16),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": as_unaligned,
    "read-only": as_read_only,
    "objects": lambda X: X.astype(object),
    "list": lambda X: X.tolist(),
    "frame": pd.DataFrame,
    "Polars": pl.DataFrame,
    "CSR": sparse.csr_array,
    "CSC matrix of integers": lambda X: sparse.csc_matrix(X.astype(int)),
    "COO": sparse.coo_array,
    "mixed frame": lambda X: pd.DataFrame(X).astype({0: "int32", 1: "float32", 2: "Int64"}),
}


@pytest.mark.parametrize("input_format", CONVERTERS)
@pytest.mark.parametrize("n_rows", [300, 120_000])
def test_input_format_does_not_change_fit(input_format, n_rows):
    X, y = make_gaussian_problem(n_rows, 20)
    X = np.round(X * 9)
    expected = pds_fast.fit(X, y, tol=1e-13)
    converted = CONVERTERS[input_format](X)
    model = pds_fast.fit(converted, y, tol=1e-13)
    assert_allclose(stack_coefficients(model), stack_coefficients(expected), atol=1e-6)
    assert_allclose(expected.predict_proba(converted), expected.predict_proba(X), atol=1e-13)
    assert_array_equal(
        converted.toarray() if sparse.issparse(converted) else np.asarray(converted), X
    )


def test_memory_maps_are_read_in_place(tmp_path):
    X, y = make_gaussian_problem(2000, 5)
    np.save(tmp_path / "X.npy", X)
    model = pds_fast.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_array_equal(model.coef, pds_fast.fit(X, y).coef)


@pytest.mark.parametrize(
    "classes",
    [[-5, 40], ["late", "on time"], [False, True], [0.5, 2.5], np.array(["a", "b"], object)],
)
def test_predictions_preserve_label_values_and_dtype(classes):
    X, y = make_gaussian_problem(200, 3)
    classes = np.array(classes)
    for codes in (y, 1 - y):
        model = pds_fast.fit(X, classes[codes])
        assert model.classes.dtype == classes.dtype
        assert_array_equal(model.predict(X), classes[pds_fast.fit(X, codes).predict(X)])


@given(st.integers(0, 999), st.integers(8, 90), st.integers(1, 12), st.sampled_from([0.1, 1, 30]))
def test_integer_sample_weights_equal_repeated_or_dropped_rows(seed, n_rows, n_columns, C):
    X, y = make_gaussian_problem(n_rows, n_columns, seed)
    counts = np.random.default_rng(seed).integers(0, 4, n_rows)
    y[:2], counts[:2] = (0, 1), 1
    weighted = pds_fast.fit(X, y, C=C, sample_weight=counts, class_weight="balanced")
    repeated = pds_fast.fit(X.repeat(counts, 0), y.repeat(counts), C=C, class_weight="balanced")
    assert_allclose(stack_coefficients(weighted), stack_coefficients(repeated), atol=1e-8)
    assert weighted.objective == pytest.approx(repeated.objective, 1e-10)


@given(st.integers(0, 999), st.floats(-6, 6), st.floats(-1e5, 1e5))
def test_unpenalized_fit_is_invariant_to_scale_and_offset(seed, exponent, offset):
    X, y = make_gaussian_problem(400, 4, seed, strength=1)
    transformed = (X + offset) * 10.0 ** (exponent * np.array([1, -1, 0, 0.5]))
    expected = pds_fast.fit(X, y, C=np.inf).predict_proba(X)
    assert_allclose(
        pds_fast.fit(transformed, y, C=np.inf).predict_proba(transformed), expected, atol=1e-8
    )


def test_max_iter_warning_points_to_caller():
    with pytest.warns(pds_fast.ConvergenceWarning, match="max_iter=1") as caught:
        model = pds_fast.fit(*make_gaussian_problem(300, 4), max_iter=1)
    assert (model.converged, model.n_iter, caught[0].filename) == (False, 1, __file__)


def test_progress_is_reported_to_callback_or_stderr(capsys):
    X, y = make_gaussian_problem(40_000, 5)
    reports = []
    model = pds_fast.fit(X, y, C=3, progress=reports.append)
    assert reports[0].rows < reports[-1].rows == 40_000
    assert reports[-1].objective == pytest.approx(model.objective)
    assert capsys.readouterr() == ("", "")
    pds_fast.fit(X, y, C=3, progress=True)
    assert len(capsys.readouterr().err.splitlines()) == len(reports)
