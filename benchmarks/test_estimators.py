"""Cross-validation, inference, and the overhead of estimators and data frames."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LogisticRegressionCV

import pds_fast as pds
from benchmarks.baseline_timing import Baseline
from benchmarks.baselines import MAX_ITER
from benchmarks.datasets import load_breast_cancer, make_binary
from benchmarks.recorder import Recorder
from tests import reference

SECTION = "Estimators and inference"


def test_cross_validation_speedup(recorder: Recorder) -> None:
    X, y = make_binary("correlated", 200_000, 100)
    job = "5 folds, 10 Cs, 200k x 100"
    create_estimator = partial(pds.LogisticRegressionCV, use_legacy_attributes=False)
    fitted = recorder.time_on_matrix(X, job, lambda: create_estimator().fit(X, y))

    def compute_last_fold_objectives(estimator: Any) -> np.ndarray:
        """Return the last fold's training objective at each C."""
        is_train = np.ones(len(y))
        for label in (0, 1):
            is_train[np.array_split(np.flatnonzero(y == label), 5)[-1]] = 0
        path = zip(estimator.coefs_paths_[-1, 0, :, 0], fitted.Cs_, strict=True)
        return np.array(
            [
                reference.compute_objective(w[:-1], w[-1], X, y, C, is_train, precision=float)
                for w, C in path
            ]
        )

    def create_baseline(solver: str) -> Baseline:
        def run(tol: float, n_threads: int) -> LogisticRegressionCV:
            estimator = LogisticRegressionCV(
                Cs=fitted.Cs_, tol=tol, solver=solver, max_iter=MAX_ITER
            )
            return estimator.fit(X, y)

        return Baseline(f"scikit-learn {solver}", run)

    expected = compute_last_fold_objectives(fitted)
    recorder.compare_baselines(
        [create_baseline("newton-cholesky"), create_baseline("lbfgs")],
        15,
        lambda estimator: float(np.max(compute_last_fold_objectives(estimator) / expected - 1)),
    )


def test_summary_speedup(recorder: Recorder) -> None:
    X, y = make_binary("correlated", 1_000_000, 50)
    job = "`fit` and `summary`, 1M x 50"
    summary = recorder.time_on_matrix(X, job, lambda: pds.fit(X, y, C=np.inf).summary(X, y))
    design_matrix = sm.add_constant(X)

    def compute_std_errors(tol: float, n_threads: int) -> np.ndarray:
        return sm.Logit(y, design_matrix).fit(tol=tol, disp=0).bse

    recorder.compare_baselines(
        [Baseline("statsmodels", compute_std_errors)],
        15,
        lambda std_errors: float(np.abs(std_errors / summary.std_errors - 1).max()),
    )


def fit_estimator(X: Any, y: Any) -> pds.Model:
    return pds.LogisticRegression().fit(X, y).model_


INTERFACES: dict[str, tuple[Callable[..., Any], Callable[..., Any], str]] = {
    "`LogisticRegression`": (np.asarray, fit_estimator, "C"),
    "pandas frame": (pd.DataFrame, pds.fit, "F"),
    "Polars frame": (pl.DataFrame, pds.fit, "F"),
}
"""Maps each interface to its conversion of X, its fit function and the memory order of X."""


@pytest.mark.parametrize("interface", INTERFACES)
def test_interface_overhead(recorder: Recorder, interface: str) -> None:
    convert, fit, order = INTERFACES[interface]
    X, y = make_binary("correlated", 1_000_000, 100)
    X = np.asarray(X, order=order)
    X_converted = convert(X)
    job = f"{interface}, 1M x 100"
    recorder.time_call(job, lambda: fit(X_converted, y), array=lambda: pds.fit(X, y))
    overhead = recorder.seconds / recorder.reference_seconds["array"] - 1
    recorder.record_result(f"{overhead:+.0%} overhead", "at most +10%", overhead <= 0.1)


def test_small_estimator_speedup(recorder: Recorder) -> None:
    job = "`LogisticRegression`, breast cancer"
    recorder.benchmark_fit(*load_breast_cancer(), job, {}, 2, fit_estimator)
