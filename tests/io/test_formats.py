"""Compressed, corrupt, duplicate and partitioned files."""

import bz2
import gzip

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

import pds_fast as pds
from tests.problems import assert_same_fit

VALUES = np.random.default_rng(0).normal(size=200_000).round(9)
CONTENTS = {
    "csv": "x\n" + "".join(f"{value}\n" for value in VALUES.tolist()),
    "svmlight": "".join(f"1 1:{value}\n" for value in VALUES[:20_000].tolist()),
}
COMPRESSORS = {
    "gzip": lambda data: gzip.compress(data, 1),
    "zstd": lambda data: pa.compress(data, "zstd", asbytes=True),
}
IDENTITY_MODEL = pds.Model([[1]], [0], [0, 1], ("x",), first_index=1)


@pytest.mark.parametrize("file_format", CONTENTS)
@pytest.mark.parametrize("codec", COMPRESSORS)
def test_truncated_or_corrupt_compression_raises(tmp_path, file_format, codec):
    path, data = tmp_path / "data", COMPRESSORS[codec](CONTENTS[file_format].encode())
    path.write_bytes(data)
    assert_allclose(IDENTITY_MODEL.decision_function(pds.scan(path))[:20_000], VALUES[:20_000])
    damaged = [data[: len(data) * 9 // 10], data[:-1]]
    if codec == "gzip":
        damaged.append(data[:-8] + bytes(4) + data[-4:])  # This zeroes the CRC-32.
    for content in damaged:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            IDENTITY_MODEL.predict(pds.scan(path))


def test_compression_is_detected_from_contents(tmp_path):
    (tmp_path / "data.csv.bz2").write_bytes(bz2.compress(b"x\n1\n2\n"))
    (tmp_path / "data.CSV.GZ").write_bytes(gzip.compress(b"x\n1\n") + gzip.compress(b"2\n"))
    (tmp_path / "uncompressed.csv.gz").write_bytes(b"x\n1\n2\n")
    pd.DataFrame({"x": [1, 2]}).to_parquet(tmp_path / "data.parquet.gz", compression="gzip")
    for path in tmp_path.iterdir():
        assert IDENTITY_MODEL.decision_function(pds.scan(path)).tolist() == [1, 2]


def test_wrong_parquet_page_checksum_raises(tmp_path):
    options = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    parquet.write_table(pa.table({"x": VALUES[:1000]}), path := tmp_path / "data", **options)
    path.write_bytes(path.read_bytes().replace(VALUES[500].tobytes(), bytes(8)))
    with pytest.raises(ValueError, match=r"damaged.*checksum"):
        IDENTITY_MODEL.predict(pds.scan(path))


@pytest.mark.parametrize("labels", [["no", "yes"] * 9 + ["None"] * 5, [0, 1] * 9 + [9]])
def test_suspect_parquet_label_warns(tmp_path, labels):
    pd.DataFrame({"x": VALUES[: len(labels)], "y": labels}).to_parquet(tmp_path / "data")
    with pytest.warns(UserWarning, match=f"column 'y' .* '{labels[-1]}' in "):
        pds.fit(pds.scan(tmp_path / "data", "y"))


def test_file_matched_by_several_sources_is_read_once(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "b.csv").write_text("x\n2\n")
    (tmp_path / "link.csv").symlink_to("a.csv")
    files = pds.scan([f"{tmp_path}/./b.csv", tmp_path, tmp_path / "*.csv"])
    assert IDENTITY_MODEL.decision_function(files).tolist() == [2, 1]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": rng.normal(size=120),
            "year": rng.integers(1, 3, 120),
            "city": rng.choice(["São Paulo", "a/b=c"], 120),
            "y": rng.integers(0, 2, 120),
        }
    )


@pytest.fixture(scope="module", params=["parquet", "csv"])
def partitioned_directory(request, frame, tmp_path_factory):
    directory = tmp_path_factory.mktemp("partitions") / "run=7"
    frame.to_parquet(directory, partition_cols=["year", "city", "y"])
    if request.param == "csv":
        for path in list(directory.rglob("*.parquet")):
            parquet.ParquetFile(path).read().to_pandas()[["x"]].to_csv(path, index=False)
    return directory


def test_partition_keys_are_features_and_target(frame, partitioned_directory):
    model = pds.fit(files := pds.scan(partitioned_directory, "y"))
    assert model.feature_names == ("x", "year", "city")
    assert_same_fit(model, pds.fit(frame.iloc[:, :3], frame.y, categorical=["city"]))
    assert_array_equal(model.classes, [0, 1])
    assert_allclose(
        np.sort(model.decision_function(files)), np.sort(model.decision_function(frame))
    )


@pytest.mark.parametrize("role", ["weight", "categorical"])
def test_partition_key_is_weight_or_categorical(frame, partitioned_directory, role):
    features = ["city"] if role == "weight" else ["city", "year"]
    model = pds.fit(pds.scan(partitioned_directory, "y", features=features, **{role: "year"}))
    sample_weight = frame.year if role == "weight" else None
    expected = pds.fit(frame[features], frame.y, categorical=features, sample_weight=sample_weight)
    assert_same_fit(model, expected)
    assert model.coef_names == expected.coef_names


def test_constant_key_is_found_by_name_and_null_key_is_missing(tmp_path):
    for value in ("07", "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"x={value}").mkdir()
        pd.DataFrame({"id": [1, 2]}).to_parquet(tmp_path / f"x={value}" / "part")
    assert IDENTITY_MODEL.decision_function(pds.scan(tmp_path / "x=07")).tolist() == [7, 7]
    with pytest.raises(ValueError, match="column 'x', the first of 2 missing"):
        IDENTITY_MODEL.predict(pds.scan(tmp_path))
