"""Batch prediction with `Model`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import pds_fast
from tests.problems import make_gaussian_problem

X, y = make_gaussian_problem(70_000, 9)


def test_predictions_match_formulas():
    model = pds_fast.fit(X, y)
    z = X @ model.coef[0] + model.intercept[0]
    assert_allclose(model.decision_function(X), z, atol=1e-13)
    assert_array_equal(model.predict(X), z > 0)
    assert_allclose(model.predict_proba(X), expit(np.c_[-z, z]), rtol=1e-12)
    assert_allclose(model.predict_log_proba(X), np.log(expit(np.c_[-z, z])), atol=1e-13)
    assert model.predict_proba(X[:0]).shape == (0, 2)


def test_log_probability_stays_finite_when_probability_underflows():
    model = pds_fast.Model.from_weights([-2000, 1])
    assert_array_equal(model.predict_proba([[1]]), [[1, 0]])
    assert_array_equal(model.predict_log_proba([[1]]), [[0, -1999]])


def test_unpickled_model_is_immutable():
    model = pickle.loads(pickle.dumps(pds_fast.Model.from_weights([1, 2, 3])))
    assert_array_equal(model.coef, [[2, 3]])
    with pytest.raises(AttributeError):
        model.coef = None
    with pytest.raises(ValueError, match="read-only"):
        model.coef[0, 0] = 5


def test_frames_are_matched_by_name():
    frame = pd.DataFrame(X[:500, :3], columns=["a", "b", "c"])
    model = pds_fast.fit(frame, y[:500])
    assert model.feature_names == ("a", "b", "c")
    shuffled = frame.assign(note="text")[["c", "note", "a", "b"]]
    assert_allclose(model.predict_proba(shuffled), model.predict_proba(X[:500, :3]))
    with pytest.raises(ValueError, match=r"lacks .*'b'"):
        model.predict(frame.rename(columns={"b": "B"}))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2, 3]], "X has 3 columns, but the model has 2"),
        ([[1, 2], [np.nan, 1]], "NaN at row 1, column 0"),
        ([1, 2], "Reshape"),
    ],
)
def test_predict_rejects_invalid_rows(rows, message):
    with pytest.raises(ValueError, match=message):
        pds_fast.Model.from_weights([1, 0, 5]).predict(rows)


@pytest.mark.parametrize("names", [["a", "b", 2020], [0, 1, 2]])
def test_non_string_column_names_are_matched(names):
    frame = pd.DataFrame(X[:500, :3], columns=names)
    model = pds_fast.fit(frame, y[:500])
    assert_array_equal(model.predict(frame[names[::-1]]), model.predict(X[:500, :3]))
