"""The hinge loss, multiclass fits, sparse data and L1, compared with the fastest baseline."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pytest

import pds_fast
from benchmarks import datasets
from benchmarks.datasets import LabeledData, make_binary, make_multinomial
from benchmarks.recorder import Recorder

SECTION = "Hinge, multinomial, sparse and L1"

HINGE = {"loss": "hinge"}
L1_PROBLEMS = [
    ("correlated 50k x 500", partial(make_binary, "correlated", 50_000, 500), (0.0005, 0.01)),
    ("artifact", datasets.load_artifact, (0.5,)),
    ("flights one-hot", datasets.load_one_hot_flights, (0.06, 0.6)),
]
JOBS: dict[str, tuple[Callable[[], LabeledData], dict[str, Any], float]] = {
    "Hinge, correlated 200k x 50": (partial(make_binary, "correlated", 200_000, 50), HINGE, 50),
    "Hinge, standardized flights": (datasets.load_standardized_flights, HINGE, 50),
    "Hinge, artifact": (datasets.load_artifact, HINGE, 2),
    # This job solves its 26 one-vs-rest problems concurrently.
    "Hinge, wordnet's 26 topics": (datasets.load_wordnet, HINGE, 2),
    "5 classes, 1M x 50": (partial(make_multinomial, 1_000_000, 50, 5), {}, 8),
    "10 classes, fashion 60k x 784": (partial(datasets.load_fashion, 60_000), {}, 8),
    "Sparse, flights one-hot": (datasets.load_one_hot_flights, {}, 4),
    "Sparse, artifact": (datasets.load_artifact, {}, 4),
    "Sparse, wordnet's 26 topics": (datasets.load_wordnet, {}, 4),
    **{
        f"L1, {name}, C={C:g}": (load_data, {"l1_ratio": 1, "C": C}, 3)
        for name, load_data, Cs in L1_PROBLEMS
        for C in Cs
    },
}
"""Maps each job to its data loader, its `fit` options and its target speedup."""


@pytest.mark.parametrize("job", JOBS)
def test_fit_speedup(recorder: Recorder, job: str) -> None:
    load_data, options, target = JOBS[job]
    X, y = load_data()
    y = np.unique(y, return_inverse=True)[1]
    if "l1_ratio" in options:
        recorder.timeout = 15
        job += f" ({np.mean(pds_fast.fit(X, y, **options).coef != 0):.0%} nonzero)"
    recorder.benchmark_fit(X, y, job, options, target)
