"""Fits and predictions on files that are streamed instead of loaded into memory."""

import os
import tempfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import pds_fast as pds
from pds_fast.datasets import streaming
from pds_fast.datasets.training_data import LoadOptions
from pds_fast.io import csv
from tests.problems import assert_same_fit, make_gaussian_problem, make_shop_table
from tests.subprocesses import run_python

CATEGORICAL_NAMES = ["city", "shop"]
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "csv.gz": lambda frame, path: frame.to_csv(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path, row_group_size=3000),
}


def write_files(frame, directory, file_format, split_indices=()):
    for index, rows in enumerate(np.split(np.arange(len(frame)), split_indices)):
        WRITERS[file_format](frame.iloc[rows], directory / f"part-{9 + index}.{file_format}")
    return directory / f"part-*.{file_format}"


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("n_classes", "options"),
    [
        (2, {}),
        (3, {"class_weight": "balanced"}),
        (3, {"loss": "squared_hinge"}),
        (2, {"loss": "hinge"}),
        (2, {"l1_ratio": 0.8, "C": 0.1}),
    ],
    ids=str,
)
def test_streamed_fit_matches_in_memory_fit(
    tmp_path, small_streaming_buffers, file_format, n_classes, options
):
    X, y = make_shop_table(30_000, n_classes)
    order = np.argsort(y, kind="stable")  # Files then differ in their classes.
    X, y, weights = X.iloc[order], y[order], np.arange(len(y)) % 3 / 2
    pattern = write_files(X.assign(y=y, w=weights), tmp_path, file_format, [5, 5, 20_000])
    files = pds.scan(pattern, "y", weight="w", categorical=CATEGORICAL_NAMES)
    assert isinstance(
        streaming.load_training_data(files, None, None, LoadOptions()).dataset,
        streaming.StreamingDataset,
    )
    model = pds.fit(files, **options)
    expected = pds.fit(X, y, sample_weight=weights, categorical=CATEGORICAL_NAMES, **options)
    assert_same_fit(model, expected, 2e-4 if options.get("loss") == "hinge" else 2e-7)
    assert model.levels == expected.levels
    assert_allclose(model.decision_function(pds.scan(pattern)), model.decision_function(X))


@pytest.mark.parametrize("file_format", WRITERS)
def test_streamed_fit_starts_on_subsample_and_is_independent_of_thread_count(
    tmp_path, small_streaming_buffers, monkeypatch, file_format
):
    X, y = make_gaussian_problem(100_000, 3)
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y)
    files, steps, parse_calls = pds.scan(write_files(frame, tmp_path, file_format), "y"), [], []
    batches = csv.CsvFile.read_batches
    monkeypatch.setattr(
        csv.CsvFile, "read_batches", lambda *arguments: parse_calls.append(1) or batches(*arguments)
    )
    model = pds.fit(files, n_threads=1, progress=steps.append)
    assert len(parse_calls) == (file_format != "parquet")
    assert steps[0].rows < 10_000
    assert model.n_iter <= 3
    assert_array_equal(model.coef, pds.fit(files, n_threads=3).coef)
    assert_same_fit(model, pds.fit(X, y))


@pytest.mark.parametrize("file_format", ["csv", "parquet"])
def test_missing_values_are_counted_or_dropped(tmp_path, small_streaming_buffers, file_format):
    X, y = make_shop_table(20_000)
    frame = X.assign(y=y)
    frame.loc[[12_000, 19_999], "price"], frame.loc[15_000, "y"] = np.nan, None
    frame.loc[16_000, "city"] = None
    files = pds.scan(
        write_files(frame, tmp_path, file_format, [10_000]), "y", categorical=CATEGORICAL_NAMES
    )
    message = "has no value at data row 2001, column 'price', the first of 4 missing"
    with pytest.raises(ValueError, match=f"part-10.{file_format} {message}"):
        pds.fit(files)
    frame = frame.dropna()
    expected = pds.fit(frame[X.columns], frame.y, categorical=CATEGORICAL_NAMES)
    assert_same_fit(pds.fit(files, drop_missing=True), expected)


@pytest.mark.parametrize("row", [19_999, 16_384], ids=["outside the sample", "in it"])
@pytest.mark.parametrize(
    "estimator", [pds.LinearSVC(loss="hinge"), pds.LogitLeastSquares()], ids=str
)
def test_late_missing_parquet_value_is_located(tmp_path, small_streaming_buffers, row, estimator):
    X, y = make_gaussian_problem(20_000, 3)
    X[row, 1] = np.nan
    pattern = write_files(pd.DataFrame(X, columns=list("abc")).assign(y=y), tmp_path, "parquet")
    with pytest.raises(ValueError, match=f"data row {row + 1}, column 'b', the only missing"):
        estimator.fit(pds.scan(pattern, "y"))


def test_least_squares_and_summary_accept_scan(tmp_path, small_streaming_buffers):
    X, y = make_gaussian_problem(9000, 3)
    files = pds.scan(
        write_files(pd.DataFrame(X, columns=list("abc")).assign(y=y), tmp_path, "parquet"), "y"
    )
    assert_allclose(pds.fitting_logit_mean_square(files, None), pds.fitting_logit_mean_square(X, y))
    assert_array_equal(
        pds.LogitLeastSquares().fit(files).predict(files),
        pds.LogitLeastSquares().fit(X, y).predict(X),
    )
    model = pds.LogisticRegression(C=np.inf).fit(files).model_
    assert_allclose(model.summary(files).std_errors, model.summary(X, y).std_errors)


def test_parquet_column_types_match_in_memory_fit(tmp_path):
    X, y = make_shop_table(500)
    X = X.astype({"city": "category", "price": "float32", "time": "int64"})
    X = X.assign(shop=pd.Categorical(X.shop.astype(int)), open=X.time % 2 == 0)
    X.assign(y=y == "yes").sample(frac=1, random_state=0).to_parquet(tmp_path / "no suffix [1]")
    model = pds.fit(pds.scan(tmp_path / "no suffix [1]", "Y"))
    assert_same_fit(model, pds.fit(X, y == "yes"))
    assert (model.feature_names, model.classes.dtype) == (tuple(X), bool)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (["1", "two"], "column 'a' of .* has 'two'.*categorical"),
        ([[1], [2]], "column 'a' of .* several values"),
        (pd.to_datetime(["2020", "2021"]), "column 'a' of .* datetime"),
        ([1, np.inf], "infinity at data row 2, column 'a'"),
    ],
)
def test_non_numeric_parquet_columns_are_rejected(tmp_path, column, message):
    pd.DataFrame({"a": column, "y": [0, 1]}).to_parquet(tmp_path / "t")
    with pytest.raises(ValueError, match=message):
        pds.fit(pds.scan(tmp_path / "t", "y"))


def test_corrupt_absent_and_modified_files_are_rejected(tmp_path, small_streaming_buffers):
    X, y = make_gaussian_problem(9000, 2)
    path = tmp_path / "t.parquet"
    pd.DataFrame(X, columns=["a", "b"]).assign(y=y).to_parquet(path)
    with pytest.raises(ValueError, match="changed while it was being read"):
        pds.fit(pds.scan(path, "y"), progress=lambda _: os.utime(path, (1, 1)))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(ValueError, match=r"t\.parquet is damaged"):
        pds.fit(pds.scan(path, "y"))
    with pytest.raises(FileNotFoundError, match="no file matches"):
        pds.scan(tmp_path / "*.csv", "y")


@pytest.mark.parametrize("first_index", [0, 1])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_svmlight_model_keeps_index_base(tmp_path, request, first_index, is_streamed):
    if is_streamed:
        request.getfixturevalue("small_streaming_buffers")
    X, y = make_gaussian_problem(6000, 12)
    X, y, path = sparse.csr_array(X * (X > 0.3)), 2 * y - 1, tmp_path / "train"
    dump_svmlight_file(
        X, y, str(path), zero_based=not first_index, comment="a: note", query_id=y + 1
    )
    pds.fit(pds.scan(path)).save(tmp_path / "model")
    model = pds.load(tmp_path / "model")
    assert_same_fit(model, pds.fit(X, y))
    # This file alone does not show where its indices start, and has one beyond the model's.
    path.write_bytes(b"+1 3:2 99:5\r\n\r\n-1\r\n 1\t4:1e0 3:1")
    w = model.coef[0, 3 - first_index :]
    expected = model.intercept + np.array([2 * w[0], 0, w[0] + w[1]])
    assert_allclose(model.decision_function(pds.scan(path)), expected)
    with pytest.raises(ValueError, match="first_index"):
        pds.fit(X, y).predict(pds.scan(path))


@pytest.mark.parametrize(
    "line",
    ["1 2", "1 2:", "1 a:1", "1 2:3:4", "x 1:1", "1 -1:1", "1 1:nan", "1 99999999:1", "1 1:\xff"],
)
def test_invalid_svmlight_line_is_located(tmp_path, line):
    (tmp_path / "t").write_text("1 1:1\n\n0 2:1\n" * 20 + line + "\n1 1:2\n", "latin-1")
    with pytest.raises(ValueError, match="line 61 of"):
        pds.fit(pds.scan(tmp_path / "t"))


def test_spill_file_is_unlinked_and_full_disk_is_reported(
    tmp_path, small_streaming_buffers, monkeypatch
):
    X, y = make_gaussian_problem(9000, 2)
    files = pds.scan(
        write_files(pd.DataFrame(X, columns=["a", "b"]).assign(y=y), tmp_path, "csv"), "y"
    )
    (directory := tmp_path / "spill").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    listings = []
    pds.fit(files, progress=lambda _: listings.append(os.listdir(directory)))
    assert listings[-1] == []
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b", 0))  # noqa: SIM115
    with pytest.raises(OSError, match="TMPDIR"):
        pds.fit(files)


@pytest.mark.measures_memory
def test_peak_memory_is_independent_of_file_count(tmp_path):
    X, y = make_gaussian_problem(100_000, 50)
    pd.DataFrame(X).rename(columns=str).assign(y=y).to_parquet(tmp_path / "t", use_dictionary=False)
    for index in range(60):
        os.link(tmp_path / "t", tmp_path / f"link-{index}")
    script = f"""
        import pds_fast, re
        files = pds_fast.scan([{str(tmp_path / "link-")!r} + str(n) for n in range(%d)], "y")
        assert pds_fast.fit(files, n_threads=2).converged
        print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
    """
    small, large = (
        int(run_python(script % 15)),
        int(run_python(script % 60)),
    )  # 0.6 and 2.4 GB; the peak RSS is in kB.
    assert large < min(small + 200_000, 800_000)


@pytest.mark.usefixtures("small_streaming_buffers")
def test_sparse_columns_with_large_offsets_match_dense_fit(tmp_path):
    X, y = make_gaussian_problem(6000, 5)
    X = X * (X > 0) + [1e9, 0, 1e6, 0, 0]
    dump_svmlight_file(X, y, str(tmp_path / "train.svm"))
    assert_same_fit(pds.fit(pds.scan(tmp_path / "train.svm")), pds.fit(X, y))
