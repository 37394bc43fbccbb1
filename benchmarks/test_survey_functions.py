"""Prediction, the LogisticModel functions and the command, on further shapes and dtypes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier

import pds_fast as pds
from benchmarks import tables
from benchmarks.baseline_timing import Baseline
from benchmarks.baselines import create_least_squares_baselines
from benchmarks.datasets import make_binary
from benchmarks.recorder import Recorder, create_error_function, run_python
from tests import reference_formulas

SECTION = "Survey of functions and commands"

SHAPES = {
    "1,000 x 7": (1000, 7, np.asarray),
    "3M x 1": (3_000_000, 1, np.asarray),
    "2M x 3": (2_000_000, 3, np.asarray),
    "6,000 x 3,000": (6000, 3000, np.asarray),
    "Fortran float32 500,000 x 33": (500_000, 33, partial(np.asfortranarray, dtype=np.float32)),
    "integer 500,000 x 33": (500_000, 33, lambda X: np.round(10 * X).astype(int)),
}
N_GRADIENT_STEPS = 10

Job = tuple[Callable[[], Any], list[Baseline]]
"""A call of pds_fast, and its baselines."""


def create_jobs(X: np.ndarray, y: np.ndarray) -> dict[str, Job]:
    w = np.random.default_rng(0).normal(0, 0.1, X.shape[1] + 1) / X.shape[1] ** 0.5
    model, estimator = pds.Model.from_weights(w), LogisticRegression()
    estimator.coef_, estimator.intercept_ = model.coef, model.intercept
    estimator.classes_ = model.classes
    fit_tree = partial(DecisionTreeClassifier(criterion="entropy", max_depth=1).fit, X, y)
    conf = pds.IterationConf(alpha=0.01, lam=0, min_error=0, max_iter=N_GRADIENT_STEPS)

    def compute_scores(w: np.ndarray = w) -> np.ndarray:
        return X @ w[1:] + w[0]

    def run_gradient_descent() -> np.ndarray:
        iterate = np.zeros_like(w)
        for _ in range(N_GRADIENT_STEPS):
            residuals = expit(compute_scores(iterate)) - y
            iterate -= 0.01 * np.append(residuals.sum(), residuals @ X) / len(y)
        return iterate

    def wrap_numpy(formula: Callable[[], Any]) -> list[Baseline]:
        return [Baseline.from_callable("NumPy", formula)]

    return {
        "predict_proba": (
            partial(model.predict_proba, X),
            [Baseline.from_callable("scikit-learn", partial(estimator.predict_proba, X))],
        ),
        "predict": (
            partial(model.predict, X),
            wrap_numpy(lambda: (compute_scores() > 0).astype(int)),
        ),
        "classify": (
            partial(pds.classify, w, X),
            wrap_numpy(lambda: 1 / (1 + np.exp(-compute_scores()))),
        ),
        "cost_cross_entropy": (
            partial(pds.cost_cross_entropy, w, X, y),
            wrap_numpy(lambda: np.log1p(np.exp((1 - 2 * y) * compute_scores())).mean() / np.log(2)),
        ),
        "cost_information_gain": (
            partial(pds.cost_information_gain, w, X, y),
            wrap_numpy(lambda: reference_formulas.gain(compute_scores() >= 0, y)),
        ),
        "fitting_gradient_cross_entropy": (
            partial(pds.fitting_gradient_cross_entropy, X, y, conf=conf),
            wrap_numpy(run_gradient_descent),
        ),
        "fitting_logit_mean_square": (
            partial(pds.fitting_logit_mean_square, X, y),
            create_least_squares_baselines(X, logit(1e-4) * (1 - 2 * y), None),
        ),
        "fitting_orthogonal_ig": (
            partial(pds.fitting_orthogonal_ig, X, y),
            [Baseline.from_callable("scikit-learn tree", fit_tree, is_threaded=False)],
        ),
    }


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("name", list(create_jobs(*make_binary("iid", 64, 1))))
def test_function_speedup(recorder: Recorder, name: str, shape: str) -> None:
    n_rows, n_columns, convert = SHAPES[shape]
    X, y = make_binary("correlated", n_rows, n_columns, seed=3)
    X = convert(X)
    call, baselines = create_jobs(X, y)[name]
    recorder.group, recorder.includes_avx2 = f"`{name}`", True
    n_passes = N_GRADIENT_STEPS if name == "fitting_gradient_cross_entropy" else 1
    expected = recorder.time_on_matrix(X, f"`{name}`, {shape}", call, n_passes)
    if name == "fitting_orthogonal_ig":  # The baseline returns a tree, which is not comparable.
        recorder.compare_baselines(baselines, 2)
    else:
        max_error = 1e-3 if X.dtype == np.float32 else 1e-6
        recorder.compare_baselines(baselines, 2, create_error_function(expected), max_error)


COMMAND_BASELINE_SCRIPT = """
import pandas, pickle, sys
from sklearn import linear_model, metrics
command, csv_path, target, model_path, output_path = sys.argv[1:]
X = pandas.read_csv(csv_path)
y, X = X.pop(target), pandas.get_dummies(X)
if command == "fit":
    model = linear_model.LogisticRegression(solver="newton-cholesky").fit(X, y)
    with open(model_path, "wb") as file:
        pickle.dump(model, file)
    sys.exit()
with open(model_path, "rb") as file:
    model = pickle.load(file)
labels, probabilities = model.predict(X), model.predict_proba(X)
if command == "predict":
    pandas.DataFrame(probabilities).assign(prediction=labels).to_csv(output_path, index=False)
else:
    print(metrics.classification_report(y, labels), metrics.confusion_matrix(y, labels))
    print(metrics.roc_auc_score(y, probabilities[:, 1]), metrics.log_loss(y, probabilities))
"""


@pytest.mark.parametrize("name", ["Default", "military"])
@pytest.mark.parametrize("command", ["fit", "predict", "evaluate"])
def test_command_speedup(recorder: Recorder, tmp_path: Path, command: str, name: str) -> None:
    frame, target = tables.load_frame(name)
    csv_path, output_path = tmp_path / "data.csv", tmp_path / "output.csv"
    model_path, pickle_path = tmp_path / "model", tmp_path / "model.pkl"
    frame.to_csv(csv_path, index=False)
    text_columns = ",".join(frame.drop(columns=target).select_dtypes(exclude=["number", "bool"]))
    arguments = {
        "fit": (csv_path, "-t", target, "--categorical", text_columns, "-o", model_path),
        "predict": (model_path, csv_path, "-o", output_path),
        "evaluate": (model_path, csv_path, "-t", target),
    }

    def run_command(command: str) -> str:
        return run_python("-m", "pds_fast", command, *arguments[command])

    def run_baseline(command: str) -> str:
        return run_python(
            "-c", COMMAND_BASELINE_SCRIPT, command, csv_path, target, pickle_path, output_path
        )

    run_command("fit")
    run_baseline("fit")
    recorder.group = "`pds-fast` commands"
    job = f"`pds-fast {command}`, {name}, {len(frame):,} rows"
    baselines = {"pandas+scikit-learn": partial(run_baseline, command)}
    recorder.time_call(job, partial(run_command, command), **baselines)
    recorder.compare_references(2)
