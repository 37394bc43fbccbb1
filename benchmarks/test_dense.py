"""Binary logistic regression on dense data, compared with the fastest baseline."""

from collections.abc import Callable
from functools import partial

import pytest

from benchmarks import datasets
from benchmarks.datasets import LabeledData, make_binary
from benchmarks.recorder import Recorder

SECTION = "Dense logistic regression"

JOBS: dict[str, tuple[Callable[[], LabeledData], float]] = {
    "iid 1M x 100": (partial(make_binary, "iid", 1_000_000, 100), 6),
    "correlated 1M x 100": (partial(make_binary, "correlated", 1_000_000, 100), 6),
    "unscaled 1M x 100": (partial(make_binary, "unscaled", 1_000_000, 100), 6),
    "correlated 4M x 16": (partial(make_binary, "correlated", 4_000_000, 16), 6),
    "correlated 200k x 512": (partial(make_binary, "correlated", 200_000, 512), 6),
    "flights 327k x 23": (datasets.load_flights, 6),
    "shirt 70k x 784": (datasets.load_shirt, 6),
    "breast cancer 569 x 30": (datasets.load_breast_cancer, 3),
    "correlated 10k x 20": (partial(make_binary, "correlated", 10_000, 20), 3),
}
"""Maps each job to its data loader and its target speedup."""


@pytest.mark.parametrize("job", JOBS)
def test_fit_speedup(recorder: Recorder, job: str) -> None:
    load_data, target = JOBS[job]
    recorder.benchmark_fit(*load_data(), job, {}, target)
