"""Serving: `predict_one`, the `out` parameter, the Cython API, ONNX and the WSGI example."""

import io
import json
import os
import re
import runpy
import socket
import subprocess
import sys
from http.client import HTTPConnection
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import pds_fast as pds
from tests.problems import make_gaussian_problem
from tests.subprocesses import run_python

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"


def make_random_model(column_count, class_count, loss="logistic"):
    rng = np.random.default_rng(0)
    w = rng.normal(size=(1 if class_count == 2 else class_count, column_count + 1)) / np.sqrt(
        column_count
    )
    labels = [f"class {k:03}" for k in range(class_count)]
    return pds.Model(w[:, :-1], w[:, -1], labels, loss=loss)


@pytest.mark.parametrize("column_count", [1, 7, 50, 3000])
@pytest.mark.parametrize(
    ("class_count", "loss"),
    [(2, "logistic"), (10, "logistic"), (200, "logistic"), (2, "hinge"), (3, "hinge")],
)
def test_predict_one_matches_formula_for_each_row_type(column_count, class_count, loss):
    model, x = make_random_model(column_count, class_count, loss), np.arange(column_count) % 5 - 2.0
    z = model.coef @ x + model.intercept
    expected = z if loss == "hinge" else expit(z) if class_count == 2 else softmax(z)
    row_variants = [
        x,
        x.astype("f4"),
        x.astype(int),
        x.repeat(2)[::2],
        x.astype(">f8"),
        x.tolist(),
        tuple(x),
        x.astype(int).tolist(),
    ]
    for row in row_variants:
        result = model.predict_one(row)
        assert type(result) is (float if class_count == 2 else np.ndarray)
        assert_allclose(result, expected.squeeze(), rtol=1e-11)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([1.0], "x has 1 columns, but the model has 2"),
        (np.ones(3), "x has 3 columns"),
        (np.ones((1, 2)), "one flat row"),
        (np.array([1, np.nan]), "x has NaN .* column 1"),
        ((np.inf, 1.0), "x has infinity"),
        ([1.0, "2"], "must hold numbers"),
        ([1, 10**400], "must hold numbers"),
        (np.ma.masked_equal([1.0, 2.0], 2), "masked"),
    ],
)
def test_predict_one_rejects_invalid_row(row, message):
    with pytest.raises(ValueError, match=message):
        pds.Model.from_weights([1, 0, 0]).predict_one(row)


def test_predict_one_matches_series_by_name():
    model = pds.Model([[1, -1]], [0], [0, 1], ("a", "b"))
    assert model.predict_one(pd.Series({"b": 3.0, "a": 1.0})) == pytest.approx(expit(-2))


@pytest.mark.parametrize("row_count", [0, 1, 33, 1000, 60_000])
@pytest.mark.parametrize("class_count", [2, 10])
@pytest.mark.parametrize(
    "method", ["decision_function", "predict", "predict_proba", "predict_log_proba"]
)
def test_out_receives_result_and_is_validated(row_count, class_count, method):
    X = np.random.default_rng(1).normal(size=(row_count, 10))
    predict = getattr(make_random_model(10, class_count), method)
    expected = np.concatenate([predict(X[:1]), predict(X)[1:]])
    out = np.empty_like(expected)
    assert predict(X, out=out) is out
    assert_array_equal(out, expected)
    for invalid_out in (
        np.empty(out.shape, "f4"),
        np.empty((row_count + 1, *out.shape[1:]), out.dtype),
        [],
    ):
        with pytest.raises(ValueError, match="out must be"):
            predict(X, out=invalid_out)
    if row_count and out.shape == X.shape:
        with pytest.raises(ValueError, match="overlap"):
            predict(X, out=X)


def test_loading_and_predicting_import_only_numpy():
    run_python("""
        import sys, numpy
        preloaded = set(sys.modules)
        import pds_fast
        model = pds_fast.load("tests/version-1.pds")
        model.predict_one([1, 2]), model.predict([[1, 2]]), model.predict(numpy.ones((10**6, 2)))
        imported = set(sys.modules) - preloaded
        packages = {name.partition(".")[0] for name in imported if "cython" not in name}
        assert packages - sys.stdlib_module_names <= {"pds_fast", "numpy"}, packages
    """)


def test_cython_example_builds_and_runs(tmp_path):
    source = re.search(
        r"```cython\n(.*?)```", (DOCS_DIRECTORY / "serving.md").read_text(), re.DOTALL
    )[1]
    (tmp_path / "ranking.pyx").write_text(source)
    environment = os.environ | {"PYTHONPATH": str(Path(pds.__file__).parents[1]), "CFLAGS": "-O0"}
    script = """
import numpy as np, pds_fast, ranking
X = np.random.default_rng(0).normal(size=(500, 3))
X[0] = np.nan
model = pds_fast.Model.from_weights([0, 1, -2, 3])
assert ranking.find_best_row(model, X) == np.nanargmax(X @ [1, -2, 3])
"""
    for arguments in (["-m", "Cython.Build.Cythonize", "-i", "ranking.pyx"], ["-c", script]):
        subprocess.run([sys.executable, *arguments], cwd=tmp_path, env=environment, check=True)


@pytest.fixture
def onnxruntime():
    if sys.version_info >= (3, 15):
        return pytest.importorskip("onnxruntime", reason="onnxruntime has no Python 3.15 build")
    return import_module("onnxruntime")


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
@pytest.mark.parametrize("labels", [[False, True], [-5, 2, 40], ["no", "yes"]])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_onnx_predictions_match_model(onnxruntime, loss, labels, dtype):
    X, y = make_gaussian_problem(300, 4)
    X = (X * [1, 1, 1, 0.1] + [0, 0, 0, 1000]).astype(dtype)
    model = pds.fit(X, np.array(labels)[np.where(X[:, 0] > 1, -1, y)], loss)
    graph = model.to_onnx(dtype)
    onnx.checker.check_model(graph, full_check=True)
    predicted, values = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, {"X": X})
    assert predicted.tolist() == model.predict(X).tolist()
    assert_allclose(
        values,
        (model.predict_proba if loss == "logistic" else model.decision_function)(X),
        rtol=1e-6,
    )


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([3, 7], object), 7),
        (np.array([b"a", b"\xff"]), "ÿ"),
        (np.array(["a", "b"], "T"), "b"),
    ],
)
def test_onnx_converts_label_dtypes(onnxruntime, classes, expected):
    session = onnxruntime.InferenceSession(
        pds.Model([[1]], [0], classes).to_onnx().SerializeToString()
    )
    assert session.run(["label"], {"X": np.ones((1, 1), "f4")})[0].tolist() == [expected]


@pytest.mark.parametrize("levels", [{}, {"b": ("x",)}], ids=["numeric", "categorical"])
def test_web_example_rejects_invalid_bodies(levels, tmp_path, monkeypatch):
    pds.Model([[1, 2]], [0], [0, 1], ("a", "b"), levels=levels).save(tmp_path / "model.pds")
    monkeypatch.setenv("MODEL", str(tmp_path / "model.pds"))
    application = runpy.run_path(str(DOCS_DIRECTORY / "serve.py"))["application"]
    huge_integer = "9" * 400
    bodies = [
        "null",
        "3",
        huge_integer,
        "true",
        '"12"',
        "[]",
        "{}",
        f"[{huge_integer}, 1]",
        "[1, null]",
    ]
    bodies += [
        "[1, [2]]",
        "[[1], 2]",
        '[1, {"a": 2}]',
        f'{{"a": {huge_integer}, "b": 1}}',
        "[1e999, 1]",
    ]
    statuses = []
    for body in [*bodies, '{"b": 1, "a": 2}']:
        application({"wsgi.input": io.BytesIO(body.encode())}, lambda s, _: statuses.append(s))
    assert statuses == ["400 Bad Request"] * len(bodies) + ["200 OK"]


def test_web_example_runs_under_pre_forking_server(tmp_path):
    pds.Model.from_weights([0.5, 1, -1]).save(tmp_path / "model.pds")
    with socket.create_server(("127.0.0.1", 0)) as listener:

        def post_json(body):
            connection = HTTPConnection(*listener.getsockname(), timeout=60)
            connection.request("POST", "/", body)
            response = connection.getresponse()
            result = response.status, json.load(response)
            connection.close()
            return result

        command = "gunicorn serve:application --pythonpath docs --preload --workers 2"
        command += f" --bind fd://{listener.fileno()}"
        environment = os.environ | {"MODEL": str(tmp_path / "model.pds"), "HOME": str(tmp_path)}
        server = subprocess.Popen(
            [sys.executable, "-m", *command.split()],
            cwd=DOCS_DIRECTORY.parent,
            env=environment,
            pass_fds=[listener.fileno()],
        )
        try:
            for x in range(5):
                assert post_json(f"[{x}, 2.0]") == (
                    200,
                    {"prediction": pytest.approx(expit(x - 1.5))},
                )
            error = "x has NaN at row 0, column 1, the only missing value"
            assert post_json("[1, NaN]") == (400, {"error": error})
        finally:
            server.terminate()
            server.wait()
