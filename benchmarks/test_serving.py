"""Prediction latency for models of 50 columns."""

import compileall
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from timeit import Timer
from typing import Any

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

import pds_fast as pds
from benchmarks.baseline_timing import BaselineTiming
from benchmarks.datasets import make_multinomial
from benchmarks.recorder import Recorder

SECTION = "Serving"


@cache
def fit_estimators(n_classes: int) -> tuple[np.ndarray, Any, Any]:
    """Return X, a fitted pds_fast estimator and a fitted scikit-learn estimator."""
    X, y = make_multinomial(100_000, 50, n_classes)
    return X, pds.LogisticRegression().fit(X, y), LogisticRegression(tol=0.1).fit(X[:999], y[:999])


def create_onnxruntime_call(model: pds.Model, X: np.ndarray) -> Callable[[], Any]:
    """Return onnxruntime's fastest prediction: `LinearClassifier` on X already cast to float32."""
    is_binary = len(model.classes) == 2
    signs = np.array([-1, 1]) if is_binary else np.ones(1)
    node = helper.make_node(
        "LinearClassifier",
        ["X"],
        ["label", "probabilities"],
        domain="ai.onnx.ml",
        coefficients=(signs[:, None] * model.coef).ravel().tolist(),
        intercepts=(signs * model.intercept).tolist(),
        classlabels_ints=model.classes.tolist(),
        post_transform="LOGISTIC" if is_binary else "SOFTMAX",
    )
    graph = helper.make_graph(
        [node],
        "baseline",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, 50])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, None)],
    )
    opsets = [helper.make_opsetid("ai.onnx.ml", 1), helper.make_opsetid("", 17)]
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(
        helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString(), options
    )
    call = partial(session.run, ["probabilities"], {"X": X.astype(np.float32)})
    np.testing.assert_allclose(call()[0], model.predict_proba(X), atol=1e-4)
    return call


def measure_latency(call: Callable[[], object]) -> tuple[float, float]:
    """Return the median, from loops of calls, and the 99th percentile, from individual calls."""
    timer, clock, call_times = Timer(call), time.perf_counter, []
    calls_per_loop = max(1, int(1e-3 / (timer.timeit(3) / 3)))
    median = float(np.median(timer.repeat(101, calls_per_loop))) / calls_per_loop
    for _ in range(min(300 * calls_per_loop, 100_000)):
        start = clock()
        call()
        call_times.append(clock() - start)
    return median, float(np.percentile(call_times, 99))


def compare_latency(
    recorder: Recorder,
    job: str,
    call: Callable[[], object],
    baselines: dict[str, Callable[[], object]],
    target: float,
) -> None:
    recorder.time_call(job, call)
    recorder.record_latency(*measure_latency(call))
    timings = [BaselineTiming(name, measure_latency(baselines[name])[0]) for name in baselines]
    recorder.record_speedup(timings, target)


@pytest.mark.parametrize(("library", "target"), [("NumPy", 5), ("onnxruntime", 20)])
def test_predict_one_latency(recorder: Recorder, library: str, target: float) -> None:
    X, estimator, _ = fit_estimators(2)
    model, x = estimator.model_, X[0]
    w, b = model.coef[0], model.intercept[0]
    if library == "NumPy":
        baselines = {library: lambda: expit(x @ w + b)}
    else:
        baselines = {library: create_onnxruntime_call(model, X[:1])}
    recorder.group = "`predict_one`"
    compare_latency(recorder, "`predict_one`", lambda: model.predict_one(x), baselines, target)


@pytest.mark.parametrize(("interface", "target"), [("Model", 100), ("LogisticRegression", 20)])
def test_single_row_latency(recorder: Recorder, interface: str, target: float) -> None:
    X, estimator, sklearn_estimator = fit_estimators(2)
    predictor, row = estimator.model_ if interface == "Model" else estimator, X[:1]
    job = f"`{interface}.predict_proba`, 1 row"
    baselines = {"scikit-learn": lambda: sklearn_estimator.predict_proba(row)}
    compare_latency(recorder, job, lambda: predictor.predict_proba(row), baselines, target)


@pytest.mark.parametrize("n_rows", [32, 1000, 100_000])
@pytest.mark.parametrize("n_classes", [2, 10])
def test_batch_latency(recorder: Recorder, n_classes: int, n_rows: int) -> None:
    X, estimator, _ = fit_estimators(n_classes)
    X, model = X[:n_rows], estimator.model_

    def predict_with_numpy() -> np.ndarray:
        if n_classes > 2:
            return softmax(X @ model.coef.T + model.intercept, axis=1)
        p = expit(X @ model.coef[0] + model.intercept[0])
        return np.column_stack([1 - p, p])

    recorder.group = f"`predict_proba`, {n_rows:,} rows"
    job = f"{recorder.group}, {n_classes} classes"
    baselines = {"onnxruntime": create_onnxruntime_call(model, X), "NumPy": predict_with_numpy}
    compare_latency(recorder, job, lambda: model.predict_proba(X), baselines, 2)


def test_python_thread_scaling(recorder: Recorder) -> None:
    X, estimator, _ = fit_estimators(2)
    X, model = X[:1000], estimator.model_

    def predict_batches(n_batches: int) -> None:
        for _ in range(n_batches):
            model.predict_proba(X)

    with ThreadPoolExecutor(2) as executor:
        recorder.time_call(
            "10,000 batches, two Python threads",
            lambda: list(executor.map(predict_batches, [5000] * 2)),
            serial=lambda: predict_batches(10_000),
        )
    speedup = recorder.reference_seconds["serial"] / recorder.seconds
    recorder.record_result(f"{speedup:.2f}x one thread's throughput", "1.7x", speedup >= 1.7)


def test_startup_time(recorder: Recorder, tmp_path: Path) -> None:
    compileall.compile_dir(Path(pds.__file__).parent, quiet=1)  # pip also compiles bytecode.
    fit_estimators(2)[1].model_.save(tmp_path / "model")

    def create_process_call(code: str) -> Callable[[], object]:
        return partial(subprocess.run, [sys.executable, "-c", code, tmp_path / "model"], check=True)

    code = "import sys, pds_fast; pds_fast.load(sys.argv[1]).predict_one([0.0] * 50)"
    job = "Import, load and predict"
    recorder.time_call(job, create_process_call(code), numpy=create_process_call("import numpy"))
    slowdown = recorder.seconds / recorder.reference_seconds["numpy"]
    recorder.record_result(f"{slowdown:.2f}x NumPy's import time", "at most 1.3x", slowdown <= 1.3)
