"""`fit` and the estimators on many shapes and types of data, compared with the fastest baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import pds_fast
from benchmarks import tables
from benchmarks.datasets import LabeledData, load_artifact, make_binary, make_multinomial
from benchmarks.recorder import Recorder

SECTION = "Survey of fits"

Loader = Callable[[], LabeledData]
Jobs = dict[str, tuple[Loader, dict[str, Any]]]
"""Maps each job to its data loader and its `fit` options."""


def create_loader(n_rows: int, n_columns: int) -> Loader:
    return partial(make_binary, "correlated", n_rows, n_columns, seed=n_columns)


def create_shape_jobs(*shapes: tuple[int, int]) -> Jobs:
    return {"{:,} x {:,}".format(*shape): (create_loader(*shape), {}) for shape in shapes}


def make_sampled(
    n_rows: int, n_columns: int, sample: Callable[..., Any], intercept: float = 0
) -> LabeledData:
    """Generate X with ``sample(rng, shape)``, and labels from a logistic model."""
    rng = np.random.default_rng(7)
    X = sample(rng, (n_rows, n_columns))
    scores = np.clip(X, -30, 30) @ rng.standard_normal(n_columns)
    probabilities = expit(2 * (scores - scores.mean()) / scores.std() + intercept)
    return X, (rng.random(n_rows) < probabilities).astype(int)


def make_converted(convert: Callable[[np.ndarray], Any]) -> LabeledData:
    X, y = load_medium()
    return convert(X), y


def load_hashed_artifact() -> LabeledData:
    """Map the columns to random indices below 2^20, like a hashing vectorizer."""
    X, y = load_artifact()
    hashes = np.random.default_rng(0).integers(0, 2**20, X.shape[1], dtype=np.int32)
    return type(X)((X.data, hashes[X.indices], X.indptr), (len(y), 2**20)).sorted_indices(), y


def load_artifact_subset() -> LabeledData:
    X, y = load_artifact()
    row_indices = np.random.default_rng(0).permutation(len(y))[:20_000]
    return X[row_indices], y[row_indices]


def create_mixed_frame(X: np.ndarray) -> pd.DataFrame:
    """Return a frame whose columns cycle through float, integer and boolean dtypes."""
    converters = (lambda x: x, lambda x: np.round(10 * x).astype(int), lambda x: x > 0)
    return pd.DataFrame({f"x{j}": converters[j % 3](column) for j, column in enumerate(X.T)})


load_medium = create_loader(300_000, 33)
OBJECTIVES = {
    "hinge": {"loss": "hinge"},
    "squared hinge": {"loss": "squared_hinge"},
    "L1": {"l1_ratio": 1, "C": 0.1},
}
DENSE_LOADERS = {
    "300 x 7": create_loader(300, 7),
    "30,000 x 33": create_loader(30_000, 33),
    "300 x 3,000": create_loader(300, 3000),
    "Caravan": partial(tables.load_table, "Caravan"),
}
GROUPS: dict[str, Jobs] = {
    "Up to 30,000 x 33": create_shape_jobs((200, 1), (1000, 3), (300, 7), (30_000, 7), (3000, 33)),
    "300,000 to 3M rows": create_shape_jobs((3_000_000, 1), (2_000_000, 3), (300_000, 33)),
    "300 to 20,000 columns": create_shape_jobs(
        (1500, 300), (5000, 3000), (20_000, 3000), (100, 3000), (300, 20_000)
    ),
    "iid, 80 to 600 columns": {
        f"iid {n_rows:,} x {n_columns:,}": (partial(make_binary, "iid", n_rows, n_columns, 5), {})
        for n_rows, n_columns in [(60, 150), (800, 80), (400, 400), (2000, 600)]
    },
    "100 classes": {
        "100 classes, 3,000 x 20": (partial(make_multinomial, 3000, 20, 100), {}),
        "100 classes, 100,000 x 33": (partial(make_multinomial, 100_000, 33, 100), {}),
    },
    "Imbalance, outliers, sample weights": {
        "Rare positives, 1M x 33": (
            partial(make_sampled, 1_000_000, 33, np.random.Generator.standard_normal, -11),
            {},
        ),
        "Heavy tails, 300,000 x 33": (
            partial(make_sampled, 300_000, 33, lambda rng, shape: rng.standard_t(1.5, shape)),
            {},
        ),
        "Sample weights, 300,000 x 33": (
            load_medium,
            {"sample_weight": np.random.default_rng(0).lognormal(0, 1.5, 300_000)},
        ),
    },
    "Other dtypes and layouts": {
        "float32, 300,000 x 33": (partial(make_converted, np.float32), {}),
        "Fortran order, 300,000 x 33": (partial(make_converted, np.asfortranarray), {}),
        "Integers, 300,000 x 33": (
            partial(make_sampled, 300_000, 33, lambda rng, shape: rng.poisson(3, shape)),
            {},
        ),
        "Booleans, 300,000 x 200": (
            partial(make_sampled, 300_000, 200, lambda rng, shape: rng.random(shape) < 0.2),
            {},
        ),
        "Mixed frame, 300,000 x 33": (partial(make_converted, create_mixed_frame), {}),
    },
    "Extreme C": {
        **{f"C={C:g}, 300,000 x 33": (load_medium, {"C": C}) for C in (1e-7, 1e8)},
        **{f"C={C:g}, 1,500 x 300": (create_loader(1500, 300), {"C": C}) for C in (1e-5, 1e4)},
    },
    "R tables and MNIST": {
        **{name: (partial(tables.load_table, name), {}) for name in tables.TABLES},
        "MNIST": (tables.load_mnist, {}),
    },
    **{
        f"Dense {objective}": {
            f"{name}, {objective}": (load_data, options)
            for name, load_data in DENSE_LOADERS.items()
        }
        for objective, options in OBJECTIVES.items()
    },
    "Sparse logistic": {
        "InstEval, one-hot": (tables.load_insteval, {}),
        "Artifact, hashed": (load_hashed_artifact, {}),
    },
    **{
        f"Sparse {loss}": {f"InstEval, {loss}": (tables.load_insteval, OBJECTIVES[loss])}
        for loss in ("hinge", "squared hinge")
    },
    "Sparse L1": {
        "Artifact subset, L1": (load_artifact_subset, {"l1_ratio": 1}),
        "InstEval, L1": (tables.load_insteval, OBJECTIVES["L1"]),
    },
}
"""Maps each row of the table in docs/benchmarks.md to its jobs."""


@pytest.mark.parametrize(
    ("group", "job"),
    [pytest.param(group, job, id=job) for group in GROUPS for job in GROUPS[group]],
)
def test_fit_speedup(recorder: Recorder, group: str, job: str) -> None:
    load_data, options = GROUPS[group][job]
    X, y = load_data()
    if " x " not in job:
        job += f", {X.shape[0]:,} x {X.shape[1]:,}"
        job += f", {y.max() + 1} classes" if y.max() > 1 else ""
    recorder.group, recorder.timeout, recorder.includes_avx2 = group, 5, True
    recorder.benchmark_fit(X, y, job, options, 2)


@pytest.mark.parametrize("name", ["iris", "Default", "Fertility"])
def test_estimator_on_frame_speedup(recorder: Recorder, name: str) -> None:
    X, y = tables.load_table(name)
    recorder.group, recorder.includes_avx2 = "`LogisticRegression` on frames", True

    def fit_estimator(X: Any, y: Any) -> pds_fast.Model:
        return pds_fast.LogisticRegression().fit(X, y).model_

    job = f"`LogisticRegression` on a frame, {name}"
    recorder.benchmark_fit(pd.DataFrame(X), y, job, {}, 2, fit_estimator)


def test_row_count_scaling(recorder: Recorder) -> None:
    X, y = make_binary("unscaled", 10_000_000, 33)
    fit_subset = partial(pds_fast.fit, X[:1_000_000], y[:1_000_000])
    recorder.time_call("10M rows against 1M", lambda: pds_fast.fit(X, y), subset=fit_subset)
    ratio = recorder.seconds / recorder.reference_seconds["subset"]
    recorder.record_result(f"{ratio:.1f}x the time", "at most 11x", ratio <= 11)
