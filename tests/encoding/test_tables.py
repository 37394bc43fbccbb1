"""Categorical columns, level matching and missing values, in every container."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pds_fast as pds
from tests import reference
from tests.problems import (
    assert_same_fit,
    encode_with_pandas,
    make_gaussian_problem,
    make_shop_table,
)

CATEGORICAL_NAMES = ["city", "shop"]
CONTAINERS = {
    "pandas category": lambda X: (X.astype(dict.fromkeys(CATEGORICAL_NAMES, "category")), None),
    "pandas named": lambda X: (X, CATEGORICAL_NAMES),
    "polars category": lambda X: (
        pl.from_pandas(X).cast(dict.fromkeys(CATEGORICAL_NAMES, pl.Categorical)),
        None,
    ),
    "polars named": lambda X: (pl.from_pandas(X), CATEGORICAL_NAMES),
    "array": lambda X: (X.to_numpy(), [0, 2]),
    "lists": lambda X: (X.to_numpy().tolist(), [0, 2]),
}


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_categorical_fit_matches_one_hot_fit(container, n_classes):
    frame, y = make_shop_table(3000, n_classes)
    X, categorical = CONTAINERS[container](frame)
    model, expected = pds.fit(X, y, categorical=categorical), pds.fit(encode_with_pandas(frame), y)
    assert_same_fit(model, expected)
    assert_allclose(
        model.predict_proba(X), expected.predict_proba(encode_with_pandas(frame)), atol=1e-3
    )
    if model.feature_names:
        assert model.coef_names == expected.feature_names


@pytest.mark.parametrize(
    "options",
    [{}, {"loss": "hinge"}, {"l1_ratio": 1}, {"loss": "squared_hinge", "C": 100}],
    ids=str,
)
def test_categorical_fit_with_timestamps_reaches_optimum(options):
    frame, y = make_shop_table(20_000)
    model = pds.fit(frame, y, categorical=CATEGORICAL_NAMES, **options)
    X, labels = encode_with_pandas(frame).to_numpy(), (y == "yes").astype(int)
    optimum = pds.fit(X, labels, tol=1e-5 if options.get("loss") == "hinge" else 1e-10, **options)
    objective = reference.compute_objective(model.coef, model.intercept, X, labels, **options)
    assert objective / optimum.objective - 1 < (1e-4 if options.get("loss") == "hinge" else 1e-7)


def test_high_cardinality_column_stays_sparse():
    rng = np.random.default_rng(0)
    codes = rng.integers(0, 200_000, 400_000)
    y = rng.random(len(codes)) < 0.3 + 0.4 * (codes % 2)
    model = pds.fit(pd.DataFrame({"user": pd.Categorical(codes)}), y)  # A dense X would be 550 GB.
    columns = np.unique(codes, return_inverse=True)[1]
    assert_same_fit(
        model, pds.fit(sparse.csr_array((np.ones(len(y)), (range(len(y)), columns))), y)
    )


def test_loaded_model_scores_unseen_level_as_zero(tmp_path):
    frame, y = make_shop_table(500)
    pds.fit(frame, y, categorical=CATEGORICAL_NAMES).save(tmp_path / "model")
    model = pickle.loads(pickle.dumps(pds.load(tmp_path / "model")))
    unseen = frame[:9].assign(city="Atlantis", unused=1)
    encoded = encode_with_pandas(frame)[:9].copy()
    encoded[encoded.columns[encoded.columns.str.startswith("city")]] = 0
    scores = encoded.to_numpy() @ model.coef[0] + model.intercept
    assert_allclose(model.decision_function(unseen[unseen.columns[::-1]]), scores, atol=1e-8)
    row, probability = unseen.iloc[3], model.predict_proba(unseen)[3, 1]
    for x in (row, row.to_dict(), row[frame.columns].tolist()):
        assert model.predict_one(x) == pytest.approx(probability)
    with pytest.raises(ValueError, match="no value at row 0, column 'city'"):
        model.predict(unseen.assign(city=None))


@pytest.mark.parametrize(
    ("fitted", "new_values"),
    [
        ([1, 2], [1.0, 2.0]),
        (list(pd.to_datetime(["2020-01-01", "2020-01-02"])), ["2020-01-01", "2020-01-02T00:00:00"]),
        (list(np.float32([0.1, 0.2])), ["0,1", 0.2]),
        ([" a", "b"], ["a", "b "]),
        ([1, 2], ["1", "2.0"]),
        (["1", "2"], [1, 2]),
        ([False, True], ["false", "TRUE"]),
    ],
)
def test_levels_match_across_types(fitted, new_values):
    model = pds.fit(pd.DataFrame({"a": fitted * 5}), [0, 1] * 5, categorical="a")
    assert_array_equal(model.predict(pd.DataFrame({"a": new_values})), [0, 1])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["1.0", 1, "1", 1.0, "2.50", "2.5", Decimal("2.500")], (1, "2.5")),
        (["01", "1", "1.0", "001", "01.0"], ("001", "01", "1")),
        ([0.1, "0.10", "1e-1", "-0", "0"], (0.1, "0")),
        (["1,000", "1", "1_0", "10", "true", "inf"], ("1", "1,000", "10", "1_0", "inf", "true")),
        ([f"{2**53}.0", f"{2**53 + 1}.0", 2**53 + 1], (2**53 + 1, f"{2**53}.0")),
    ],
)
def test_representations_of_one_number_merge_into_one_level(values, expected):
    frame = pd.DataFrame({"k": pd.Series(values * 2, dtype=object)})
    model = pds.fit(frame, np.arange(len(frame)) % 3 == 0, categorical="k")
    assert model.levels == {"k": expected}
    assert set(find_level_indices(expected, values)) == set(range(len(expected)))


def find_level_indices(levels, values):
    """Return the index of the level that each value matches in prediction, or -1."""
    coefficients = [np.arange(len(levels)) + 1]
    model = pds.Model(coefficients, [-1], [0, 1], ("k",), loss="hinge", levels={"k": levels})
    indices = model.decision_function([{"k": value} for value in values]).tolist()
    assert [model.predict_one({"k": value}) for value in values] == indices
    return indices


@pytest.mark.parametrize(
    ("levels", "values", "expected"),
    [
        (("1", "2"), ["1.0", "01", 1.0, Decimal("2.00"), "+2", "1,000"], [0, 0, 0, 1, 1, -1]),
        (("01", "02"), [1, "1", "2.0", "002"], [0, 0, 1, 1]),
        (("01", "1"), ["01", "1", 1, "1.0", "01.0", "001"], [0, 1, 1, 1, 0, -1]),
        (("1", "1.0"), ["1", "1.0", 1], [0, 1, 1]),  # Release 0.2.1 saved such levels.
        ((2**53, 2**53 + 1), [f"{2**53 + 1}.0", f"{2**53}", 2**53 + 2], [1, 0, -1]),
        ((2**24 + 1, 1234567.01), [f"{2**24 + 1}.0", 1234567.02, 10**400], [0, -1, -1]),
    ],
)
def test_prediction_matches_values_to_levels(levels, values, expected):
    assert find_level_indices(levels, values) == expected


@pytest.mark.parametrize("dictionary", [False, True])
@pytest.mark.parametrize(
    "convert", [pa.table, pl.DataFrame, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_arrow_nan_level_is_missing(convert, dictionary):
    column = pa.array([1.0, 2.0, np.nan, None, 1.0])
    X = convert(pa.table({"k": column.dictionary_encode() if dictionary else column}))
    with pytest.raises(ValueError, match="row 2, column 'k', the first of 2 missing"):
        pds.fit(X, [0, 1, 0, 1, 0], categorical="k")
    assert pds.fit(X, [0, 1, 0, 1, 0], categorical="k", drop_missing=True).levels == {"k": (1, 2)}


def test_interval_levels_become_text_and_unused_levels_are_dropped():
    X, y = make_gaussian_problem(300, 1)
    frame = pd.DataFrame({"band": pd.cut(X[:, 0], [-9, 0, 9, 99])})
    model = pds.fit(frame, y)
    assert model.levels == {"band": ("(-9, 0]", "(0, 9]")}
    assert len(np.unique(model.decision_function(frame))) == 2


@pytest.mark.parametrize("convert", [np.array, sparse.csr_array, pd.DataFrame, pl.DataFrame])
def test_drop_missing_matches_fit_on_complete_rows(convert):
    X, y = make_gaussian_problem(400, 4)
    X[[3, 3, 70], [0, 2, 1]], y, weights = np.nan, y.astype(float), np.linspace(1, 2, 400)
    y[5], weights[9] = np.nan, np.nan
    model = pds.fit(convert(X), y, sample_weight=weights, drop_missing=True)
    X, y, weights = (np.delete(values, [3, 5, 9, 70], axis=0) for values in (X, y, weights))
    assert_same_fit(model, pds.fit(X, y, sample_weight=weights))


def test_missing_values_are_counted_across_column_types():
    frame, y = make_shop_table(100)
    frame["open"] = pd.array([True, False] * 49 + [None] * 2, "boolean")
    frame.loc[[7, 20], "city"], frame.loc[8, "price"] = None, np.nan
    with pytest.raises(ValueError, match="row 7, column 'city', the first of 5 missing values"):
        pds.fit(frame, y, categorical=CATEGORICAL_NAMES)
    assert pds.fit(frame, y, categorical=CATEGORICAL_NAMES, drop_missing=True).converged


def test_summary_uses_first_level_as_reference():
    frame, y = make_shop_table(4000)
    X, y = frame[["city", "price"]], (y == "yes").astype(int)
    summary = pds.fit(X, y, C=np.inf, categorical="city").summary(X, y)
    expected = smf.logit("y ~ price + city", X.assign(y=y)).fit(disp=0, tol=1e-12)
    order = [0, 3, 4, 5, 1]
    assert_allclose(summary.params[order], expected.params, rtol=1e-7)
    assert_allclose(summary.std_errors[order], expected.bse, rtol=1e-7)
    assert summary.aic == pytest.approx(expected.aic)
    assert "reference" in str(summary)


@pytest.mark.parametrize(
    "estimator",
    [
        pds.LogisticRegression(),
        pds.LinearSVC(),
        pds.LogisticRegressionCV(Cs=3),
        pds.LogitLeastSquares(),
        pds.InformationGainClassifier(),
    ],
    ids=str,
)
def test_estimators_accept_categorical_columns(estimator):
    frame, y = make_shop_table(2000)
    X = CONTAINERS["pandas category"](frame)[0]
    expected = estimator.fit(encode_with_pandas(frame), y).predict(encode_with_pandas(frame))
    assert np.mean(estimator.fit(X, y).predict(X) == expected) > 0.998
    assert (estimator.n_features_in_, list(estimator.feature_names_in_)) == (4, list(frame))


def test_oblique_split_on_categorical_columns_has_higher_gain():
    frame, y = make_shop_table(2000)
    X, is_positive = CONTAINERS["pandas category"](frame)[0], y == "yes"
    gains = []
    for split in ("orthogonal", "oblique"):
        fitted = pds.InformationGainClassifier(split).fit(X, y)
        gains.append(
            pds.cost_information_gain(
                np.r_[fitted.intercept_, *fitted.coef_], encode_with_pandas(frame), is_positive
            )
        )
    assert gains[1] > gains[0] > 0
