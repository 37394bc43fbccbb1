"""Regularization paths against adelie, and click-log data against SciPy's products."""

import json
import os
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy import sparse

import pds_fast
from benchmarks import datasets, tables
from benchmarks.baseline_timing import BaselineTiming
from benchmarks.recorder import Recorder
from pds_fast.parallel.cpu_count import get_thread_count

SECTION = "Paths and click logs"

ADELIE_PYTHON = os.environ.get("ADELIE_PYTHON")
"""An interpreter that has adelie."""


def load_standardized(name: str) -> tuple[np.ndarray, np.ndarray]:
    X, y = tables.load_table(name)
    return (X - X.mean(axis=0)) / X.std(axis=0), y % 2


def load_high_digits() -> tuple[np.ndarray, np.ndarray]:
    X, y = tables.load_mnist()
    return X, (y > 4).astype(int)


# Each job has a loader, the ratio of the last C to the first, an L1 ratio and a target.
JOBS: dict[str, tuple[Callable[[], Any], float, float, float]] = {
    "L1, wide 1k x 20k": (partial(datasets.make_equicorrelated, 1000, 20_000), 100, 1, 3),
    "L1, tall 100k x 300": (partial(datasets.make_equicorrelated, 100_000, 300), 100, 1, 3),
    "L1, artifact": (datasets.load_artifact, 500, 1, 3),
    "L1, email": (partial(load_standardized, "email"), 100, 1, 3),
    "L1, NCI60": (partial(load_standardized, "NCI60"), 100, 1, 3),
    "L1, MNIST": (load_high_digits, 100, 1, 3),
    "Elastic net, MNIST": (load_high_digits, 100, 0.5, 5),
}


@pytest.mark.skipif(not ADELIE_PYTHON, reason="ADELIE_PYTHON is not set")
@pytest.mark.parametrize("job", JOBS)
def test_path_speedup(recorder: Recorder, tmp_path: Path, job: str) -> None:
    load, c_ratio, l1_ratio, target = JOBS[job]
    X, y = load()
    Cs = np.geomspace(1, c_ratio, 100) * l1_ratio / np.abs(X.T @ (y - y.mean())).max()
    path = recorder.time_call(job, lambda: pds_fast.fit_path(X, y, Cs=Cs, l1_ratio=l1_ratio))
    assert all(model.converged for model in path.models)

    arrays = {"X": X}
    if sparse.issparse(X):
        arrays = {name: getattr(X.tocsc(), name) for name in ("data", "indices", "indptr", "shape")}
    objectives = [model.objective for model in path.models]
    settings = {"Cs": Cs, "l1_ratio": l1_ratio, "n_threads": get_thread_count()}
    np.savez(tmp_path / "job.npz", y=y, objectives=objectives, **settings, **arrays)
    script = Path(__file__).with_name("adelie_path.py")
    output = subprocess.check_output([ADELIE_PYTHON, "-I", script, tmp_path / "job.npz"])
    recorder.record_speedup([BaselineTiming("adelie", **json.loads(output))], target)


def test_click_log_cost(recorder: Recorder) -> None:
    X, y = datasets.make_clicks(1_000_000)
    w = np.ones(X.shape[1])
    job = "One fit, clicks 1M x 2^20"
    assert recorder.time_call(job, lambda: pds_fast.fit(X, y), pair=lambda: X.T @ (X @ w)).converged
    pair_count = recorder.seconds / recorder.reference_seconds["pair"]
    recorder.record_result(f"{pair_count:.0f} product pairs", "at most 40", pair_count <= 40)
