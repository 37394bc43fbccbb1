"""`Model.save` and `load`: round trips, earlier format versions and invalid files."""

import json
import os
import struct
import zlib
from dataclasses import fields
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import pds_fast as pds
from tests.problems import make_gaussian_problem
from tests.subprocesses import run_python

VERSION_1_PATH = Path(__file__).parents[1] / "version-1.pds"


def assert_models_equal(actual, expected):
    for field in fields(actual):
        assert_equal(getattr(actual, field.name), getattr(expected, field.name))
    assert actual.coef.tobytes() == expected.coef.tobytes()
    assert actual.classes.dtype == expected.classes.dtype


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([2**63, 1, 5], np.uint64),
        np.array([0.1, 0.2], np.float32),
        np.array(["ja", "nej", 'é"\n\ud800']),
        np.array([b"a", b"\xff"]),
        np.array(["x", "y"], object),
        np.array(["x", "y"], "T"),
        np.array([Decimal("0.1"), Decimal("0.10000000000000000001")]),
        np.array([UUID(int=1), UUID(int=2**127)]),
        np.array(["2020-01-01", "2021-01-01"], "datetime64[ns]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_round_trip_preserves_fields_and_labels(tmp_path, labels):
    X, _ = make_gaussian_problem(90, 2)
    model = pds.fit(pd.DataFrame(X, columns=["größe", "a b"]), np.resize(labels, 90), C=np.inf)
    model.save(tmp_path / "model")
    assert_models_equal(pds.load(tmp_path / "model"), model)
    assert os.listdir(tmp_path) == ["model"]


def test_round_trip_preserves_ten_million_coefficients(tmp_path):
    model = pds.Model.from_weights(np.random.default_rng(0).normal(size=10_000_001))
    model.save(tmp_path / "model")
    assert_models_equal(pds.load(tmp_path / "model"), model)


def test_version_1_file_loads():
    coef = [[0.1, -0.0], [5e-324, 1e300], [-2.5, 1 / 3]]
    expected = pds.Model(
        coef,
        [1, -2, 0.7],
        ["cat", "dog", "émeu"],
        ("weight", "height"),
        False,
        12,
        34.5,
        "squared_hinge",
        np.inf,
        0.25,
        True,
    )
    assert_models_equal(pds.load(VERSION_1_PATH), expected)


def test_version_2_file_loads():
    levels = {"city": ("Oslo", "=1"), "floor": (1, 2.5)}
    names = ("city", "age", "floor")
    expected = pds.Model([[1, 2, 3, 4, 5]], [0.5], np.array(["no", "yes"]), names, levels=levels)
    assert_models_equal(pds.load(VERSION_1_PATH.with_name("version-2.pds")), expected)


def test_version_3_file_loads_and_matches_saved_bytes(tmp_path):
    expected = pds.Model(
        [[1, 2, 3]],
        [0.5],
        np.array([Decimal("0.10"), Decimal(2)]),
        ("country", "age"),
        levels={"country": ("NA", "ZA")},
        missing_tokens=("-999", "-"),
    )
    fixture_path = VERSION_1_PATH.with_name("version-3.pds")
    assert_models_equal(pds.load(fixture_path), expected)
    expected.save(tmp_path / "model")
    assert (tmp_path / "model").read_bytes() == fixture_path.read_bytes()


def test_load_rejects_every_truncation_and_bit_flip(tmp_path):
    original, path = VERSION_1_PATH.read_bytes(), tmp_path / "model"
    for offset in range(1, len(original)):
        path.write_bytes(original[:offset])
        with pytest.raises(ValueError, match="truncated"):
            pds.load(path)
        path.write_bytes(original[:offset] + bytes([original[offset] ^ 1]) + original[offset + 1 :])
        with pytest.raises(ValueError, match=r"damaged|not a pds_fast model|format version"):
            pds.load(path)


def modify_header(version=1, **changes):
    """Return the version 1 file with header `changes` and a valid checksum, per the docs."""
    original = VERSION_1_PATH.read_bytes()
    magic, _, header_size, size = struct.unpack_from("<8sIQQ", original)
    header = json.dumps(json.loads(original[28 : 28 + header_size]) | changes).encode()
    body = (
        struct.pack("<8sIQQ", magic, version, len(header), size) + header + original[-4 - size : -4]
    )
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize(
    ("create_contents", "message"),
    [
        (lambda: b"", "not a pds_fast model"),
        (lambda: VERSION_1_PATH.read_bytes() + b"0", r"damaged: it has \d+ bytes instead of \d+"),
        (lambda: b"a,b\n1,2\n" * 9, "not a pds_fast model"),
        (lambda: modify_header(version=4), "version 4.*upgrade"),
        (lambda: modify_header(2, levels=[["no such column", [1]]]), "damaged"),
        (lambda: modify_header(2, levels=[[0, 5]]), "damaged"),
        (lambda: modify_header(2, first_index=7), "damaged"),
        (lambda: modify_header(3, missing_tokens="-999"), "damaged"),
        (
            lambda: modify_header(3, classes={"dtype": "O", "values": [{"decimal": "x"}] * 3}),
            "damaged",
        ),
        (
            lambda: modify_header(3, classes={"dtype": "O", "values": [{"other": "1"}] * 3}),
            "damaged",
        ),
        (lambda: modify_header(shape=[10**9, 10**9]), "damaged"),
        (lambda: modify_header(shape=[1, 9]), "damaged"),
        (lambda: modify_header(loss="huber"), "damaged"),
        (lambda: modify_header(feature_names=["one"]), "damaged"),
        (lambda: modify_header(classes={"dtype": "<U500000000", "values": list("abc")}), "damaged"),
        (lambda: modify_header(classes=None), "damaged"),
    ],
)
def test_load_rejects_invalid_file(tmp_path, create_contents, message):
    (tmp_path / "model").write_bytes(create_contents())
    with pytest.raises(ValueError, match=message):
        pds.load(tmp_path / "model")


def test_failed_or_killed_save_preserves_existing_file(tmp_path):
    path = tmp_path / "model"
    path.write_bytes(VERSION_1_PATH.read_bytes())
    run_python(f"""
        import os, resource, signal, numpy as np, pds_fast
        model = pds_fast.Model.from_weights(np.ones(100_000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            model.save({str(path)!r})
        except OSError:
            assert os.listdir({str(tmp_path)!r}) == ["model"]
        else:
            raise AssertionError("the save should have failed")
        if not (child := os.fork()):
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # The write then kills the child.
            model.save({str(path)!r})
        assert os.WIFSIGNALED(os.waitpid(child, 0)[1])
    """)
    assert path.read_bytes() == VERSION_1_PATH.read_bytes()


def test_save_preserves_symlinks_and_permissions_and_rejects_invalid_input(tmp_path):
    target, link = tmp_path / "model", tmp_path / "latest"
    target.touch(0o600)
    link.symlink_to(target)
    pds.Model.from_weights([1, 2]).save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o600)
    with pytest.raises(ValueError, match="cannot be saved"):
        pds.Model([[1]], [0], np.array([range(1), {}], object)).save(target)
    with pytest.raises(FileNotFoundError, match="nonexistent/model"):
        pds.load(target).save(tmp_path / "nonexistent" / "model")
