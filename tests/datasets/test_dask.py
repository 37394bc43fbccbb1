"""Fits and predictions on Dask collections, with and without a cluster."""

import os
import pickle
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

import pds_fast as pds
from pds_fast.datasets.dask_executors import DistributedExecutor
from tests.problems import assert_same_fit, make_gaussian_problem, make_shop_table

CHUNKS = (7, 0, 3000, 1, 25_000, 0, 11_992)
WORKER_TIMEOUT_SECONDS = 60


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local_cluster:
        yield local_cluster


@pytest.fixture
def client(cluster):
    with Client(cluster) as dask_client:
        yield dask_client


@pytest.fixture(params=["cluster", "no cluster"])
def optional_client(request):
    return request.getfixturevalue("client") if request.param == "cluster" else None


def make_sorted_problem(n_classes=2):
    """Return X and y sorted by class, so that most partitions hold one class."""
    X, y = make_gaussian_problem(sum(CHUNKS), 5)
    y = y + (n_classes > 2) * (X[:, 0] + np.sin(99 * X[:, 1]) > 1)
    order = np.argsort(y, kind="stable")
    return X[order] * [1, 10, 1e3, 1e-2, 1] + [0, 0, 0, 1e3, 0], y[order]


def to_dask_arrays(X, y):
    return da.from_array(X, (CHUNKS, -1)), da.from_array(y, (CHUNKS,))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
def test_uneven_empty_and_single_class_partitions_match_in_memory_fit(client, n_classes, loss):
    X, y = make_sorted_problem(n_classes)
    tol = 2e-4 if loss == "hinge" else 2e-7
    assert_same_fit(pds.fit(*to_dask_arrays(X, y), loss), pds.fit(X, y, loss), tol)


def test_least_squares_matches_in_memory_fit(optional_client):
    X, y = make_sorted_problem()
    d = np.linspace(-1, 2, len(y))
    assert_allclose(
        pds.fitting_logit_mean_square(*to_dask_arrays(X, y)), pds.fitting_logit_mean_square(X, y)
    )
    assert_allclose(
        pds.fitting_logit_weighted_mean_square(*to_dask_arrays(X, y), da.from_array(d)),
        pds.fitting_logit_weighted_mean_square(X, y, d),
    )


def test_differently_chunked_arguments_are_aligned(optional_client):
    X, y = make_sorted_problem()
    weights, labels = np.arange(len(y)) % 4 * (np.arange(len(y)) > 3007), np.array(["a", "b"])[y]
    expected = pds.fit(X, labels, sample_weight=weights, class_weight="balanced")
    unknown_chunks = da.from_array(X, (9000, 2))[da.ones(len(y), dtype=bool, chunks=9000)]
    for X_dask in (to_dask_arrays(X, y)[0], unknown_chunks):
        model = pds.fit(
            X_dask, labels, sample_weight=da.from_array(weights, 5000), class_weight="balanced"
        )
        assert_same_fit(model, expected)


def test_sparse_partitions_match_dense_fit(optional_client):
    X, y = make_gaussian_problem(sum(CHUNKS), 5)
    X_dask, y_dask = to_dask_arrays(X * (X > 0), y)
    model = pds.fit(X_dask.map_blocks(sparse.csr_array), y_dask)
    assert_same_fit(model, pds.fit(X * (X > 0), y))


def test_frames_support_categorical_columns_and_drop_missing(optional_client):
    X, y = make_shop_table(9000, 3)
    frame = X.assign(y=y).sort_values("shop", ignore_index=True)
    frame.loc[[4000, 8000], "price"] = np.nan
    rows = dd.from_pandas(frame, 12).astype({"city": "category"})
    rows, frame = rows[rows.shop > "009"], frame[frame.shop > "009"]
    with pytest.raises(ValueError, match="column 'price', the first of 2 missing"):
        pds.fit(rows[list(X)], rows.y, categorical="shop")
    model = pds.fit(rows[list(X)], rows.y, categorical="shop", drop_missing=True)
    frame = frame.dropna()
    assert_same_fit(model, pds.fit(frame[list(X)], frame.y, categorical=["city", "shop"]))
    assert_array_equal(model.predict(rows.dropna()).compute(), model.predict(frame))
    assert_allclose(model.predict_proba(rows.dropna()).compute(), model.predict_proba(frame))


def test_parquet_and_shuffled_frame_columns_stay_paired(optional_client, tmp_path):
    X, y = make_shop_table(6000)
    dd.from_pandas(X.assign(y=y), 12).to_parquet(tmp_path)
    rows, expected = dd.read_parquet(tmp_path), pds.fit(X[["price", "time"]], y)
    assert_same_fit(pds.fit(rows[["price", "time"]], rows.y), expected)
    rows = rows.shuffle("shop").persist()
    assert_same_fit(pds.fit(rows[["price", "time"]], rows.y), expected)
    with pytest.raises(ValueError, match="different orders"):
        pds.fit(rows[["price", "time"]], rows.y.map_partitions(lambda part: part.iloc[::-1]))


def make_merged_frame(directory=None):
    """Return a frame, and a Dask merge with the same rows in which both sides are shuffled."""
    X, y = make_gaussian_problem(3000, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(y=y, weight=1 + 3.0 * (X[:, 0] > 0) * y)
    frame["id"] = np.arange(len(frame))
    sides = [frame[["id", "a", "b"]], frame[["id", "y", "weight"]].iloc[::-1]]
    sides = [dd.from_pandas(side, 4, sort=False) for side in sides]
    if directory is not None:  # Dask fuses Parquet partitions when few columns are selected.
        for index, side in enumerate(sides):
            side.to_parquet(directory / str(index))
        sides = [dd.read_parquet(directory / str(index)) for index in range(2)]
    return frame, sides[0].merge(sides[1], on="id")


PAIRED_CALLS = {
    "fit": lambda X, y, w: pds.fit(X, y, sample_weight=w, tol=1e-12).coef,
    "summary": lambda X, y, w: pds.fit(X, y, C=np.inf).summary(X, y).params,
    "score": lambda X, y, w: pds.LogitLeastSquares().fit(X, y).score(X, y, w),
    "cross-validation": lambda X, y, w: (
        pds.LogisticRegressionCV(Cs=[1e-9, 1], cv=2, tol=1e-12).fit(X, y, w).coef_
    ),
    "least squares": pds.fitting_logit_weighted_mean_square,
    "split": lambda X, y, w: pds.InformationGainClassifier().fit(X, y).score(X, y),
    "cost": lambda X, y, w: pds.cost_cross_entropy([0, 1, -1], X, y),
    "curves": lambda X, y, w: pds.learning_curves(X, y, X, y, points=1).error_cv,
}


@pytest.mark.parametrize(
    ("call", "arrays"),
    [
        *((call, ()) for call in PAIRED_CALLS),
        *((call, arrays) for call in ("fit", "score", "cost") for arrays in ((0,), (0, 1, 2))),
    ],
    ids=str,
)
def test_merged_rows_stay_paired_without_client(call, arrays):
    frame, merged = make_merged_frame()
    arguments = [merged[["a", "b"]], merged.y, merged.weight]
    for index in arrays:
        arguments[index] = arguments[index].to_dask_array()
    expected = PAIRED_CALLS[call](frame[["a", "b"]], frame.y, frame.weight)
    assert_allclose(PAIRED_CALLS[call](*arguments), expected, rtol=1e-5)


@pytest.mark.parametrize("call", ["fit", "score"])
def test_merged_parquet_rows_stay_paired(optional_client, call, tmp_path):
    frame, merged = make_merged_frame(tmp_path)
    actual, expected = (PAIRED_CALLS[call](f[["a", "b"]], f.y, f.weight) for f in (merged, frame))
    assert_allclose(actual, expected, rtol=1e-5)


def test_unseeded_partition_function_runs_once():
    frame, _ = make_merged_frame()
    rows = dd.from_pandas(frame, 3).map_partitions(lambda p: p.sample(frac=1, ignore_index=True))
    for call in (PAIRED_CALLS["score"], PAIRED_CALLS["cost"]):
        actual, expected = (call(f[["a", "b"]], f.y, f.weight) for f in (rows, frame))
        assert actual == pytest.approx(expected)


def test_rows_from_different_shuffles_are_rejected():
    frame, merged = make_merged_frame()
    other_shuffle = merged.shuffle("id", npartitions=7)
    for y in (frame.y.to_numpy(), other_shuffle.y):
        with pytest.raises(ValueError, match=r"cannot be paired.*persist"):
            pds.fit(merged[["a", "b"]], y)


@pytest.mark.parametrize("call", ["fit", "cost"])
def test_permuted_index_is_rejected_across_partitions(call):
    frame = make_merged_frame()[0].sample(frac=1, random_state=0)
    X = dd.from_pandas(frame[["a", "b"]], 3)  # This sorts by the index.
    for y in (frame.y, dd.from_pandas(frame.y, 2, sort=False)):
        with pytest.raises(ValueError, match="indexes of X and y"):
            PAIRED_CALLS[call](X, y, None)


def test_repartitioned_nullable_labels_stay_exact(optional_client):
    X, y = make_gaussian_problem(300, 2)
    labels = pd.Series(y + 2**60, dtype="Int64")
    labels[250] = None
    rows = da.from_array(X, ((0, 70, 30, 200, 0), 2))
    model = pds.fit(rows, dd.from_pandas(labels, 3), drop_missing=True)
    assert (model.classes.dtype, model.classes.tolist()) == (np.int64, [2**60, 2**60 + 1])
    assert_allclose(model.coef, pds.fit(np.delete(X, 250, 0), np.delete(y, 250)).coef, rtol=1e-3)


def test_level_representations_merge_across_partitions():
    frame = pd.DataFrame({"k": ["1.0", "2.0"] * 5 + ["1", "2"] * 5, "y": [0, 1] * 10})
    rows = dd.from_pandas(frame, 2)
    assert pds.fit(rows[["k"]], rows.y, categorical="k").levels == {"k": ("1", "2")}


def test_predictions_are_lazy(optional_client):
    X, y = make_sorted_problem()
    model = pds.fit(X, y)
    for method in (model.predict, model.decision_function, model.predict_log_proba):
        lazy = method(to_dask_arrays(X, y)[0])
        assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, method(X).shape, method(X).dtype)
        assert_allclose(lazy.compute(), method(X), atol=1e-9)


@pytest.mark.parametrize(
    "estimator",
    [
        pds.LogisticRegression(C=0.1),
        pds.LinearSVC(),
        pds.LogitLeastSquares(),
        pds.LogisticRegressionCV(Cs=[1e-5, 1], cv=2, scoring="neg_log_loss"),
        pds.InformationGainClassifier(),
    ],
    ids=str,
)
def test_estimators_match_in_memory_fit(client, estimator):
    X, y = make_sorted_problem()
    fitted, expected = clone(estimator).fit(*to_dask_arrays(X, y)), estimator.fit(X, y)
    assert_allclose(fitted.coef_, expected.coef_, rtol=5e-3, atol=1e-6)
    assert fitted.score(*to_dask_arrays(X, y)) == pytest.approx(expected.score(X, y), abs=1e-3)


def test_errors_report_global_row_index(client):
    X, y = make_sorted_problem()
    with pytest.raises(ValueError, match="y has 39999 rows, but X has 40000"):
        pds.fit(to_dask_arrays(X, y)[0], da.from_array(y[1:]))
    with pytest.raises(ValueError, match="only one class"):
        pds.fit(*to_dask_arrays(X, 0 * y))
    X[[30_000, 39_999], 2] = np.nan
    with pytest.raises(ValueError, match="row 30000, column 2, the first of 2 missing"):
        pds.fit(*to_dask_arrays(X, y))


def test_fit_does_not_transfer_rows(client, monkeypatch):
    X, y = dask.persist(*to_dask_arrays(*make_sorted_problem()))
    pds.fit(X, y)

    def get_received_bytes(dask_worker):
        return sum(transfer["total"] for transfer in dask_worker.transfer_incoming_log)

    gather, sizes, received_before = DistributedExecutor.gather, [], client.run(get_received_bytes)

    def gather_and_record_size(self, results):
        sizes.append(len(pickle.dumps(values := gather(self, results))))
        return values

    monkeypatch.setattr(DistributedExecutor, "gather", gather_and_record_size)
    pds.fit(X, y)
    assert sum(sizes) < X.nbytes / 20
    assert sum(client.run(get_received_bytes).values()) - sum(received_before.values()) <= y.nbytes


@pytest.mark.parametrize("step", [0, 3])
def test_fit_recovers_from_killed_worker(client, step):
    X, y = make_sorted_problem()
    client.wait_for_workers(2, timeout=WORKER_TIMEOUT_SECONDS)
    pids, steps = client.run(os.getpid), []

    def kill_worker(state):
        if len(steps) == step:
            busiest_worker = max(pids, key=lambda worker: len(client.has_what()[worker]))
            os.kill(pids[busiest_worker], signal.SIGKILL)
        steps.append(state)

    options = {"class_weight": "balanced", "tol": 1e-12}
    assert_same_fit(
        pds.fit(*to_dask_arrays(X, y), progress=kill_worker, **options), pds.fit(X, y, **options)
    )
    client.wait_for_workers(2, timeout=WORKER_TIMEOUT_SECONDS)
    assert len(steps) > step + 1
    assert client.run(os.getpid) != pids


def test_sparse_partitions_with_large_offsets_match_dense_fit(optional_client):
    X, y = make_gaussian_problem(sum(CHUNKS), 5)
    X = X * (X > 0) + [1e9, 0, 1e6, 0, 0]
    X_dask, y_dask = to_dask_arrays(X, y)
    model = pds.fit(X_dask.map_blocks(sparse.csr_array), y_dask)
    assert_same_fit(model, pds.fit(X, y))
