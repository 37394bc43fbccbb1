"""Containers with named columns, labels of every type, and the pairing of rows."""

import tracemalloc
from collections import deque, namedtuple
from decimal import Decimal
from uuid import UUID

import duckdb
import formulaic
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import pds_fast as pds
from pds_fast.matrices.convert import as_matrix
from tests.problems import (
    assert_same_fit,
    encode_with_pandas,
    make_gaussian_problem,
    make_shop_table,
)

X, y = make_gaussian_problem(120, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
REORDERED = FRAME[["c", "a", "b"]].assign(unused=1.0)


def make_model_matrix_converter(output):
    return lambda frame: formulaic.model_matrix("0+" + "+".join(frame), frame, output=output)


TABLES = {
    "pandas": lambda frame: frame,
    "Arrow-backed pandas": lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": pl.from_pandas,
    "lazy Polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Polars structs": lambda frame: pl.from_pandas(frame).to_struct(),
    "Arrow table": pa.table,
    "Arrow batch": pa.record_batch,
    "DuckDB": duckdb.from_df,
    "narwhals": lambda frame: nw.from_native(pa.table(frame)),
    "record array": lambda frame: frame.to_records(index=False),
    "structured array": lambda frame: np.asarray(frame.to_records(index=False)),
    "dicts": lambda frame: frame.to_dict("records"),
    "named tuples": lambda frame: list(frame.itertuples(index=False)),
}
CONTAINERS = TABLES | {
    f"ModelMatrix {output}": make_model_matrix_converter(output)
    for output in ("pandas", "numpy", "sparse")
}
ROWS = {
    "dict": lambda frame: frame.iloc[0].to_dict(),
    "named tuple": lambda frame: next(frame.itertuples()),
    "Series": lambda frame: frame.iloc[0],
    "narwhals Series": lambda frame: nw.from_native(frame.iloc[0], series_only=True),
    "record": lambda frame: frame.to_records()[0],
}
ESTIMATORS = [
    pds.LogisticRegression(),
    pds.LinearSVC(),
    pds.LogitLeastSquares(),
    pds.InformationGainClassifier(),
]


@pytest.mark.parametrize("container", CONTAINERS)
def test_columns_are_matched_by_name(container):
    convert = CONTAINERS[container]
    training, reordered = convert(FRAME), convert(REORDERED)
    model, expected = pds.fit(training, y, C=np.inf), pds.fit(X, y, C=np.inf)
    assert model.feature_names == ("a", "b", "c")
    assert_allclose(model.coef, expected.coef, rtol=1e-3)
    assert_allclose(model.decision_function(reordered), X @ model.coef[0] + model.intercept)
    assert_allclose(model.summary(reordered, y).params, expected.summary(X, y).params)
    with pytest.raises(ValueError, match=r"lacks columns.*'b'"):
        model.predict(convert(REORDERED.drop(columns="b")))

    for estimator in ESTIMATORS:
        expected_score = estimator.fit(X, y).score(X, y)
        assert estimator.fit(training, y).score(reordered, y) == expected_score
        assert estimator.feature_names_in_.tolist() == ["a", "b", "c"]

    options = {"points": 2, "fitter": pds.fitting_logit_mean_square}
    assert_allclose(
        pds.learning_curves(training, y, reordered, y, **options).error_cv,
        pds.learning_curves(X, y, X, y, **options).error_cv,
    )
    regressions = [pds.SoftmaxRegression(rows, np.eye(2)[y], 3, 2) for rows in (training, X)]
    regressions[0].train(0.01, reordered)
    regressions[1].train(0.01)
    assert_allclose(regressions[0].predict(reordered), regressions[1].predict(X))


@pytest.mark.parametrize("container", TABLES)
def test_categorical_columns_are_encoded_in_every_container(container):
    frame, labels = make_shop_table(200)
    frame.loc[5, "city"] = None
    options = {"categorical": ["city", "shop"], "drop_missing": True}
    model = pds.fit(TABLES[container](frame), labels, **options)
    encoded = encode_with_pandas(frame.dropna())
    assert model.coef_names == tuple(encoded)
    assert_same_fit(model, pds.fit(encoded, np.delete(labels, 5)))
    reordered = frame.dropna().iloc[:, ::-1].reset_index(drop=True)
    scores = encoded.to_numpy(float) @ model.coef[0] + model.intercept
    assert_allclose(model.decision_function(TABLES[container](reordered)), scores, atol=1e-8)


@pytest.mark.parametrize("row", ROWS | CONTAINERS)
def test_one_row_is_matched_by_name(row):
    convert = (ROWS | CONTAINERS)[row]
    numeric = pds.Model([[1, 2, 3]], [0], [0, 1], ("a", "b", "c"))
    assert numeric.predict_one(convert(REORDERED[:1])) == pytest.approx(expit(X[0] @ [1, 2, 3]))
    categorical = pds.Model([[1, 2, 3]], [0], [0, 1], ("a", "b"), levels={"a": (5, 7)})
    result = categorical.predict_one(convert(REORDERED[:1].assign(a=7)))
    assert result == pytest.approx(expit(X[0, 1] + 3))
    with pytest.raises(ValueError, match=r"lacks columns.*'a'"):
        numeric.predict_one(convert(REORDERED[:1].drop(columns="a")))


@pytest.mark.parametrize("row", ROWS)
def test_softmax_regression_matches_one_row_by_name(row):
    regression = pds.SoftmaxRegression(FRAME, np.eye(2)[y], 3, 2)
    regression.train(0.01)
    assert_allclose(regression.predict(ROWS[row](REORDERED)), regression.predict(X)[0])


def test_named_tuple_of_floats_is_not_read_by_position():
    model = pds.Model([[1, 0]], [0], [0, 1], ("a", "b"), loss="hinge")
    assert model.predict_one(namedtuple("Row", "b a")(1.0, 2.0)) == 2
    with pytest.raises(ValueError, match="one row, but has 120"):
        model.predict_one(FRAME)


def test_dict_rows_match_by_key_and_absent_keys_are_missing():
    model = pds.Model([[1, 10]], [0], [0, 1], ("a", "b"))
    rows = [{"a": 1, "b": 2}, {"b": 3, "a": Decimal("0.5")}]
    assert model.decision_function(rows).tolist() == [21, 30.5]
    with pytest.raises(ValueError, match="row 2, column 'b'"):
        model.predict([*rows, {"a": 1}])
    with pytest.raises(ValueError, match="row 2 is a list"):
        model.predict([*rows, [1, 2]])
    with pytest.raises(ValueError, match="row 0 is a list"):
        model.predict([[1, 2], namedtuple("Row", "b a")(1, 2)])


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_float_columns_are_not_copied(convert):
    frame = convert({"a": np.ones(40_000), "b": np.ones(40_000)})
    assert np.shares_memory(as_matrix(frame).get_column(1)[0], frame["b"].to_numpy())


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize("value", [[1], {"key": 1}])
@pytest.mark.parametrize("categorical", [None, "k"])
def test_nested_values_are_rejected_by_column_name(convert, value, categorical):
    with pytest.raises(ValueError, match="column 'k'"):
        pds.fit(convert({"k": [value, value]}), [0, 1], categorical=categorical)


def test_decimals_and_128_bit_integers_are_numeric():
    model = pds.Model([[2, 1]], [0], [0, 1], ("a", "k"), loss="hinge", levels={"k": ("x",)})
    columns = {"a": [Decimal("1.5")], "k": ["x"]}
    for convert in (pd.DataFrame, pl.DataFrame, pa.table):
        assert model.decision_function(convert(columns)) == [4]
    assert model.predict_one([Decimal("1.5"), "x"]) == 4
    int128_frame = pl.DataFrame(columns).with_columns(a=pl.lit(2, pl.Int128))
    assert model.decision_function(int128_frame) == [5]


@pytest.mark.measures_memory
@pytest.mark.parametrize(
    "extra", [{}, {"dense": float}, {"dense": float, "k": "category"}], ids=str
)
def test_sparse_columns_stay_sparse(extra):
    rng = np.random.default_rng(0)
    codes, labels = rng.integers(0, 200, 30_000), rng.integers(0, 2, 30_000)
    frame = pd.get_dummies(codes, prefix="code", sparse=True, dtype=float)
    blocks = [sparse.eye_array(200, format="csr")[codes]]
    for name, dtype in extra.items():
        values = rng.integers(0, 3, len(codes))
        frame = pd.concat([frame, pd.Series(values, name=name, dtype=dtype)], axis=1)
        blocks.append(np.eye(3)[values] if dtype == "category" else values[:, None])
    matrix = sparse.hstack(blocks, "csr")
    expected = pds.fit(matrix, labels)
    tracemalloc.start()
    model = pds.fit(frame, labels)
    scores = model.decision_function(frame.iloc[:, ::-1])
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * frame.size / 4
    assert_same_fit(model, expected)
    assert_allclose(scores, matrix @ model.coef[0] + model.intercept, atol=1e-12)


def test_sparse_fill_values_are_not_read_as_zero():
    model = pds.Model([[1, 10, 100]], [0], [0, 1])
    frame = pd.DataFrame([[0, 1, 2], [3, 0, 4.0]]).astype(pd.SparseDtype(float, 0))
    frame[2] = pd.arrays.SparseArray([2.0, 4.0], fill_value=2.0)
    assert model.decision_function(frame).tolist() == [210, 403]
    frame[2] = pd.arrays.SparseArray([2.0, np.nan])
    with pytest.raises(ValueError, match="NaN at row 1, column 2"):
        model.predict(frame)


LARGE_INTEGERS = [2**60, 2**60 + 1]
DECIMALS, UUIDS = [Decimal("0.10"), Decimal("0.25")], [UUID(int=1), UUID(int=2)]


def make_uuid_array(values):
    return pa.array([value and value.bytes for value in values], pa.uuid())


@pytest.mark.parametrize(
    ("classes", "convert"),
    [
        (LARGE_INTEGERS, lambda values: pd.Series(values, dtype="Int64")),
        (LARGE_INTEGERS, lambda values: pd.array(values, dtype="Int64")),
        (LARGE_INTEGERS, lambda values: pd.Series(values, dtype="Int64").astype("category")),
        (LARGE_INTEGERS, lambda values: pd.Series(values, dtype="int64[pyarrow]")),
        (LARGE_INTEGERS, lambda values: pd.Series(values, dtype=object)),
        (LARGE_INTEGERS, pl.Series),
        (LARGE_INTEGERS, pa.array),
        ([1, 2**63 + 1], list),
        ([2**70, 2**70 + 1], lambda values: pl.Series(values, dtype=pl.Int128)),
        ([False, True], lambda values: pd.Series(values, dtype="boolean")),
        (["a", "b"], lambda values: pa.chunked_array([pa.array(values).dictionary_encode()])),
        (DECIMALS, list),
        (DECIMALS, pl.Series),
        (UUIDS, pd.Series),
        (UUIDS, make_uuid_array),
        (UUIDS, lambda values: pd.Series(pd.arrays.ArrowExtensionArray(make_uuid_array(values)))),
    ],
)
def test_labels_stay_exact(classes, convert, tmp_path):
    labels = [classes[index] for index in y]
    predicted = pds.fit(X, y).predict(X)
    estimator = pds.LogisticRegression().fit(X, convert(labels))
    assert estimator.predict(X).tolist() == [classes[index] for index in predicted]
    assert estimator.score(X, convert(labels)) == np.mean(predicted == y)
    estimator.model_.save(tmp_path / "model.pds")
    assert repr(pds.load(tmp_path / "model.pds").classes.tolist()) == repr(classes)
    incomplete = convert([None, *labels[1:]])
    assert repr(pds.fit(X, incomplete, drop_missing=True).classes.tolist()) == repr(classes)
    for call in (pds.fit, estimator.score):
        with pytest.raises(ValueError, match="at row 0"):
            call(X, incomplete)


WEIGHTED_CALLS = {
    "fit": lambda X, y, w: pds.fit(X, y, sample_weight=w).coef,
    "drop_missing": lambda X, y, w: pds.fit(X, y, sample_weight=w, drop_missing=True).coef,
    "summary": lambda X, y, w: pds.fit(FRAME, LABELS).summary(X, y, w).params,
    "estimator": lambda X, y, w: pds.LinearSVC().fit(X, y, w).coef_,
    "cross-validation": lambda X, y, w: pds.LogisticRegressionCV(Cs=1).fit(X, y, w).coef_,
    "score": lambda X, y, w: pds.LinearSVC().fit(FRAME, LABELS).score(X, y, w),
    "least squares": pds.fitting_logit_weighted_mean_square,
}
UNWEIGHTED_CALLS = {
    "split": lambda X, y, w: pds.InformationGainClassifier().fit(X, y).coef_,
    "cost": lambda X, y, w: pds.cost_mean_square([0, 1, 2, 3], X, y),
    "training curve": lambda X, y, w: pds.learning_curves(X, y, FRAME, LABELS, points=1).error_cv,
    "validation curve": lambda X, y, w: pds.learning_curves(FRAME, LABELS, X, y, points=1).error_cv,
    "softmax": lambda X, y, w: pds.SoftmaxRegression(X, pd.get_dummies(y), 3, 2).y,
}
LABELS, WEIGHTS = pd.Series(y), pd.Series(np.ones(len(y)))


@pytest.mark.parametrize("name", WEIGHTED_CALLS | UNWEIGHTED_CALLS)
def test_permuted_index_is_rejected(name):
    call = (WEIGHTED_CALLS | UNWEIGHTED_CALLS)[name]
    with pytest.raises(ValueError, match=r"different orders.*\.loc\[.*as an array"):
        call(FRAME, LABELS[::-1], WEIGHTS)
    if name in WEIGHTED_CALLS:
        for features in (FRAME, X):
            with pytest.raises(ValueError, match=r"and (sample_weight|d) have the same labels"):
                call(features, LABELS, WEIGHTS[::-1])
    unrelated = LABELS.set_axis(LABELS.index + 1)
    assert_array_equal(call(FRAME, unrelated, WEIGHTS), call(FRAME, LABELS, WEIGHTS))


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {row}" for row in range(120)]),
        pd.Index([1, "a", None] * 40),
        pd.date_range("2020", periods=120),
        pd.MultiIndex.from_product([range(60), ["a", "b"]]),
        pd.Index(2**60 + np.arange(120)),
        pd.Index(np.arange(120) / 2),
        pd.Index([None, *range(119)], "Int64"),
    ],
    ids=["text", "repeated", "dates", "two levels", "large", "floats", "nullable"],
)
def test_permutations_of_every_index_type_are_detected(index):
    with pytest.raises(ValueError, match="different orders"):
        pds.fit(FRAME.set_axis(index), LABELS.set_axis(index[::-1]))


def make_join_sides():
    features = pl.from_pandas(FRAME).with_row_index("id")
    return features, pl.DataFrame({"y": y, "w": 1.0 + y}).with_row_index("id").reverse()


@pytest.mark.parametrize("name", ["fit", "estimator", "score", "least squares"])
def test_lazy_polars_join_stays_paired(name):
    features, labels = make_join_sides()
    joined = features.lazy().join(labels.lazy(), on="id").unique("id")
    actual = WEIGHTED_CALLS[name](*map(joined.select, (["a", "b", "c"], "y", "w")))
    assert_allclose(actual, WEIGHTED_CALLS[name](FRAME, y, 1.0 + y), rtol=1e-3)


def test_queries_with_no_fixed_order_are_rejected():
    features, labels = make_join_sides()
    joined = features.lazy().join(labels.lazy(), on="id")
    relation = duckdb.sql("SELECT * FROM features JOIN labels USING (id)")
    for rows, target in [(joined, y), (relation, y), (relation, relation.select("y"))]:
        with pytest.raises(ValueError, match="X is a lazy query whose row order can change"):
            pds.fit(rows.select("a", "b", "c"), target)
    for rows in (joined.sort("y"), relation.order("y")):  # The sort key has ties.
        with pytest.raises(ValueError, match="X is a lazy query whose row order can change"):
            pds.fit(rows.select("a", "b", "c"), np.sort(y))


def test_randomly_sorted_queries_are_rejected():
    table = pl.from_pandas(FRAME.assign(y=y))
    for rows in (
        table.lazy().sort(pl.col("a").shuffle()),
        duckdb.from_arrow(table.to_arrow()).order("random()"),
    ):
        with pytest.raises(ValueError, match="row order can change"):
            pds.fit(rows.select("a", "b", "c"), rows.select("y"))


def test_deque_of_named_tuples_is_matched_by_name():
    model = pds.fit(FRAME, y)
    rows = deque(FRAME[["c", "a", "b"]].itertuples(index=False))
    assert_allclose(model.decision_function(rows), model.decision_function(FRAME))


@pytest.mark.parametrize(
    "levels",
    [
        pd.to_datetime(["2020-01-01", "2020-01-02 10:30:00.25"], format="ISO8601"),
        pd.to_timedelta(["1 day", "2 days"]),
        pd.to_timedelta(["90 min", "26 hours"]),
    ],
    ids=["dates", "days", "hours"],
)
def test_time_levels_match_in_other_containers(levels, tmp_path):
    frame = pd.DataFrame({"time": levels[y.astype(int)]})
    model = pds.fit(frame, y, categorical="time")
    frame.to_csv(tmp_path / "times.csv", index=False)
    for X in (frame.to_records(index=False), pds.scan(tmp_path / "times.csv")):
        assert_allclose(model.decision_function(X), model.decision_function(frame))
