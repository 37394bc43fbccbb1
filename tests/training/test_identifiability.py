"""With no L1 term, categorical coefficients have minimum norm: the limit of large C."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import null_space

import pds_fast as pds
from pds_fast.cli.main import main
from tests import reference


def make_categorical_problem(n_rows=1200, n_classes=2, design="crossed"):
    rng = np.random.default_rng(0)
    shop = np.sort(rng.choice(7, n_rows, p=[0.3, 0.05, 0.1, 0.2, 0.1, 0.15, 0.1]))
    city = np.minimum(shop // 2, 2) if "nested" in design else rng.choice(3, n_rows)
    if design == "partly nested":
        city[: n_rows // 4] = 2
    columns = {"x": rng.normal(size=n_rows)}
    if design == "determined":
        columns |= {"area": shop**2 + 50.0, "one": 1.0}
    columns |= {"city": np.array(list("abc"))[city], "shop": np.array(list("pqrstuv"))[shop]}
    signals = np.column_stack([columns["x"], city == 1, shop % 2, np.ones(n_rows)])
    scores = signals @ rng.normal(size=(4, n_classes)) / 2
    y = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    return pd.DataFrame(columns).astype({"city": "category", "shop": "category"}), y


def encode_rows(X, model):
    return pd.get_dummies(X, prefix_sep="=")[list(model.coef_names)].to_numpy(float)


def assert_minimum_norm(model, X):
    """Assert that the coefficients are orthogonal to the null space of the design matrix."""
    design = encode_rows(X, model)
    upper_factor = np.linalg.qr(design - design.mean(axis=0) * model.fit_intercept, mode="r")
    null_vectors = null_space(upper_factor, 1e-10)
    assert null_vectors.size
    assert np.abs(model.coef).max() > 1e-5
    assert_allclose(model.coef @ null_vectors, 0, atol=1e-9)


@pytest.mark.parametrize("design", ["crossed", "partly nested", "determined"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {"C": np.inf}),
        (3, {"C": np.inf}),
        (2, {"C": 1e10}),
        (2, {"C": np.inf, "l1_ratio": 1}),
        (2, {"C": np.inf, "loss": "hinge"}),
        (3, {"C": np.inf, "loss": "squared_hinge"}),
    ],
    ids=str,
)
def test_fit_has_minimum_norm_and_optimal_objective(n_classes, options, fit_intercept, design):
    X, y = make_categorical_problem(400, n_classes, design)
    model = pds.fit(X, y, fit_intercept=fit_intercept, **options)
    assert_minimum_norm(model, X)
    encoded = encode_rows(X, model)
    dense_model = pds.fit(encoded, y, fit_intercept=fit_intercept, **options)
    tolerance = 2e-4 if model.loss == "hinge" else 2e-7
    assert model.objective == pytest.approx(dense_model.objective, tolerance)
    if model.loss == "logistic":
        assert_allclose(model.predict_proba(X), dense_model.predict_proba(encoded), atol=1e-6)
    if n_classes == 2:
        actual = reference.compute_objective(model.coef, model.intercept, encoded, y, **options)
        assert actual == pytest.approx(model.objective, 1e-9)


@pytest.mark.parametrize("design", ["crossed", "nested", "determined"])
@pytest.mark.filterwarnings("ignore:.*unseen")
def test_unseen_level_probability_equals_limit_of_large_c(design):
    X, y = make_categorical_problem(design=design)
    model = pds.fit(X, y, C=np.inf)
    encoded = encode_rows(X, model)
    limit = pds.fit(encoded, y, C=1e4)
    encoded[0, -7:] = 0
    actual = model.predict_one(X.iloc[0].to_dict() | {"shop": "new"})
    assert actual == pytest.approx(limit.predict_one(encoded[0]), abs=1e-4)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("argument", ["sample_weight", "class_weight"])
def test_zero_weight_level_equals_unseen_level(argument, C):
    X, y = make_categorical_problem()
    row_mask = (X.shop != "q").to_numpy()
    y = np.where(row_mask, y, 2)
    weights = row_mask if argument == "sample_weight" else {0: 1, 1: 1, 2: 0}
    model = pds.fit(X, y, C=C, **{argument: weights})
    expected = pds.fit(X[row_mask].astype({"shop": str}), y[row_mask], C=C, categorical="shop")
    index = model.coef_names.index("shop=q")
    assert model.coef[0, index] == 0
    assert_allclose(np.delete(model.coef, index, 1), expected.coef, atol=1e-8)
    assert_allclose(model.intercept, expected.intercept, atol=1e-8)


@pytest.mark.parametrize(
    "estimator",
    [
        pds.LogisticRegression(None),
        pds.LogisticRegressionCV(Cs=[np.inf], cv=2),
        pds.LogisticRegressionCV(Cs=[np.inf], cv=2, refit=False),
        pds.LinearSVC(C=np.inf),
        pds.LogitLeastSquares(),
    ],
    ids=str,
)
def test_estimators_have_minimum_norm(estimator):
    X, y = make_categorical_problem(design="nested")
    order = np.random.default_rng(0).permutation(len(y))
    assert_minimum_norm(estimator.fit(X.iloc[order], y[order]).model_, X)


@pytest.mark.parametrize("design", ["crossed", "partly nested"])
def test_sparse_numeric_columns_give_same_fit_and_summary(design):
    X, y = make_categorical_problem(design=design)
    X["x"] = X.x.clip(0)
    sparse_X, weights = X.astype({"x": pd.SparseDtype(float, 0)}), (X.shop != "s").to_numpy()
    model, expected = (pds.fit(rows, y, C=np.inf, sample_weight=weights) for rows in (sparse_X, X))
    assert_allclose(model.coef, expected.coef, atol=1e-6)
    summary, expected_summary = model.summary(sparse_X, y, weights), expected.summary(X, y, weights)
    assert_allclose(summary.params, expected_summary.params, atol=1e-6)


def test_l1_fit_and_orthogonal_split_stay_sparse():
    X, y = make_categorical_problem()
    assert np.count_nonzero(pds.fit(X, y, C=0.02, l1_ratio=1).coef) < 5
    assert np.count_nonzero(pds.InformationGainClassifier().fit(X, X.shop == "s").coef_) == 1


@pytest.mark.parametrize("design", ["partly nested", "determined"])
def test_partitioned_fits_match_in_memory_fit(design, tmp_path, small_streaming_buffers):
    X, y = make_categorical_problem(12_000, design=design)
    X["step"] = (np.arange(len(y)) >= 6000) * 1.0  # It is constant within each partition.
    expected = pds.fit(X, y, C=np.inf)
    X.assign(y=y).to_parquet(tmp_path / "rows.parquet", row_group_size=3000)
    frame = dd.from_pandas(X.assign(y=y), npartitions=4)
    for arguments in [(pds.scan(tmp_path / "rows.parquet", "y"),), (frame[list(X)], frame.y)]:
        model = pds.fit(*arguments, C=np.inf)
        assert_minimum_norm(model, X)
        assert_allclose(model.coef, expected.coef, atol=2e-3)


@pytest.mark.parametrize(
    "arguments",
    ["-C inf", "--fitter least-squares", "--fitter softmax --step-size 0.001 --max-iter 5"],
)
def test_command_has_minimum_norm(arguments, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = make_categorical_problem()
    X.assign(y=y).to_csv("rows.csv", index=False)
    assert main(f"fit rows.csv -t y --categorical city,shop -o model {arguments}".split()) == 0
    assert_minimum_norm(pds.load("model"), X)
