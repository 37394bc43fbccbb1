"""The LogisticModel functions and `SoftmaxRegression`."""

from functools import partial

import lightgbm
import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import learning_curve
from sklearn.tree import DecisionTreeClassifier

import pds_fast as pds
from benchmarks.baseline_timing import Baseline
from benchmarks.baselines import MAX_ITER, create_least_squares_baselines
from benchmarks.datasets import LabeledData, make_binary, make_multinomial
from benchmarks.recorder import Recorder, create_error_function
from tests import reference_formulas

SECTION = "LogisticModel and softmax"

SINGLE_PASS_FUNCTIONS = [
    "classify",
    "cost_cross_entropy",
    "cost_mean_square",
    "cost_information_gain",
    "get_w0_mean_method",
]


@pytest.fixture(scope="module")
def correlated_data() -> LabeledData:
    return make_binary("correlated", 1_000_000, 50)


@pytest.fixture(scope="module")
def iid_data() -> LabeledData:
    return make_binary("iid", 1_000_000, 100)


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize("baseline_type", ["exact", "binned"])
def test_stump_speedup(
    recorder: Recorder, correlated_data: LabeledData, has_ties: bool, baseline_type: str
) -> None:
    X, y = correlated_data
    X = np.round(3 * X) if has_ties else X
    recorder.group = f"Stump against {baseline_type} trees, 1M x 50"
    job = f"Exact stump, {'tied' if has_ties else 'continuous'} 1M x 50"
    recorder.time_on_matrix(X, job, lambda: pds.fitting_orthogonal_ig(X, y))

    def train_lightgbm(tol: float, n_threads: int) -> object:
        options = {"objective": "binary", "num_leaves": 2, "num_threads": n_threads, "verbose": -1}
        return lightgbm.train(options, lightgbm.Dataset(X, y), num_boost_round=1)

    if baseline_type == "exact":
        fit_tree = partial(DecisionTreeClassifier(criterion="entropy", max_depth=1).fit, X, y)
        baseline = Baseline.from_callable("scikit-learn tree", fit_tree, is_threaded=False)
        recorder.compare_baselines([baseline], 40)
    else:
        recorder.compare_baselines([Baseline("LightGBM", train_lightgbm, [0.0])], 10)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_least_squares_speedup(
    recorder: Recorder, correlated_data: LabeledData, is_weighted: bool
) -> None:
    X, y = correlated_data
    recorder.group = job = "Least squares, 1M x 50"
    if is_weighted:
        d = np.random.default_rng(0).uniform(0.5, 2, len(y))
        job, fit = f"{job}, weighted", partial(pds.fitting_logit_weighted_mean_square, X, y, d=d)
    else:
        d, fit = None, partial(pds.fitting_logit_mean_square, X, y)
    w = recorder.time_on_matrix(X, job, fit)
    baselines = create_least_squares_baselines(X, special.logit(1e-4) * (1 - 2 * y), d)
    recorder.compare_baselines(baselines, 2, create_error_function(w))


@pytest.mark.parametrize("loss", ["cross entropy", "hinge", "softmax"])
@pytest.mark.parametrize("shape", ["1M x 100", "100 x 5"])
def test_fixed_steps_speedup(
    recorder: Recorder, iid_data: LabeledData, loss: str, shape: str
) -> None:
    is_large = shape == "1M x 100"
    X, y = iid_data if is_large else make_binary("iid", 100, 5)
    n_steps, (n_rows, n_columns) = 10 if is_large else 1000, X.shape
    if loss == "softmax":
        Y, learning_rate = np.eye(3)[make_multinomial(n_rows, 5, 3)[1]], 0.1 / n_rows

        def fit() -> np.ndarray:
            model = pds.SoftmaxRegression(X, Y, n_columns, 3)
            for _ in range(n_steps):
                model.train(learning_rate, L2_reg=1.0)
            return model.W

        def fit_with_numpy() -> np.ndarray:
            W, b = np.zeros((n_columns, 3)), np.zeros(3)
            for _ in range(n_steps):
                W, b = reference_formulas.softmax_step(W, b, X, Y, learning_rate, 1.0)
            return W
    else:
        fitter, derivative = {
            "hinge": (pds.fitting_gradient_svm, reference_formulas.hinge_slope),
            "cross entropy": (
                pds.fitting_gradient_cross_entropy,
                reference_formulas.cross_entropy_slope,
            ),
        }[loss]
        conf = pds.IterationConf(alpha=0.1, lam=0.1, min_error=0, max_iter=n_steps)
        fit = partial(fitter, X, y, conf=conf)
        design_matrix, targets = reference_formulas.design(X), y.astype(float)

        def fit_with_numpy() -> np.ndarray:
            w = np.zeros(n_columns + 1)
            for _ in range(n_steps):
                w = reference_formulas.descent_step(w, design_matrix, targets, derivative, 0.1, 0.1)
            return w

    recorder.group = f"{n_steps} gradient steps, {shape}"
    expected = recorder.time_on_matrix(X, f"{n_steps} fixed {loss} steps, {shape}", fit, n_steps)
    baseline = Baseline.from_callable("NumPy", fit_with_numpy)
    recorder.compare_baselines([baseline], 2.5 if is_large else 10, create_error_function(expected))


@pytest.mark.parametrize("name", SINGLE_PASS_FUNCTIONS)
def test_single_pass_reads(recorder: Recorder, iid_data: LabeledData, name: str) -> None:
    (X, y), w = iid_data, np.linspace(-0.2, 0.2, 101)
    arguments = {"classify": (w, X), "get_w0_mean_method": (X,)}.get(name, (w, X, y))
    recorder.group = "Single-pass functions, 1M x 100"
    recorder.time_on_matrix(X, f"`{name}`, 1M x 100", lambda: getattr(pds, name)(*arguments))
    recorder.record_reads(1.4)


def test_information_gain_gradient_speedup(
    recorder: Recorder, correlated_data: LabeledData
) -> None:
    (X, y), w = correlated_data, np.linspace(-1, 1, 51)
    job = "Information-gain gradient, 1M x 50"
    expected = recorder.time_on_matrix(
        X, job, lambda: pds.gradient_cost_information_gain(w, X, y, 0.5)
    )
    design_matrix = reference_formulas.design(X)
    baseline = Baseline.from_callable(
        "NumPy", partial(reference_formulas.information_gradient, w, design_matrix, y, 0.5)
    )
    recorder.compare_baselines([baseline], 30, create_error_function(expected))


@pytest.mark.parametrize("name", ["sigmoid", "softmax"])
@pytest.mark.parametrize("n_rows", [1000, 1_000_000])
def test_activation_speedup(recorder: Recorder, name: str, n_rows: int) -> None:
    x = np.random.default_rng(0).normal(0, 3, (n_rows, 10))

    def compute_numpy_softmax() -> np.ndarray:
        exponentials = np.exp(x - x.max(axis=1, keepdims=True))
        return exponentials / exponentials.sum(axis=1, keepdims=True)

    scipy_call, numpy_call = {
        "sigmoid": (lambda: special.expit(x), lambda: 1 / (1 + np.exp(-x))),
        "softmax": (lambda: special.softmax(x, axis=1), compute_numpy_softmax),
    }[name]
    recorder.group = "`sigmoid`, `softmax`"
    expected = recorder.time_call(f"`{name}`, {n_rows:,} x 10", partial(getattr(pds, name), x))
    baselines = [
        Baseline.from_callable("NumPy", numpy_call, is_threaded=False),
        Baseline.from_callable("SciPy", scipy_call, is_threaded=False),
    ]
    recorder.compare_baselines(baselines, 2, create_error_function(expected))


def test_learning_curves_speedup(recorder: Recorder) -> None:
    X, y = make_binary("correlated", 250_000, 50)
    n_train = len(y) * 4 // 5
    train, validation = (X[:n_train], y[:n_train]), (X[n_train:], y[n_train:])
    job = "Learning curves, 20 sizes, 200k x 50"
    curves = recorder.time_on_matrix(
        train[0], job, lambda: pds.learning_curves(*train, *validation)
    )

    def create_baseline(solver: str) -> Baseline:
        def run(tol: float, n_threads: int) -> float:
            splits = [(np.arange(n_train), np.arange(n_train, len(y)))]
            estimator = LogisticRegression(solver=solver, tol=tol, max_iter=MAX_ITER)
            _, train_scores, _ = learning_curve(
                estimator, X, y, train_sizes=curves.var, cv=splits, scoring="neg_log_loss"
            )
            return -train_scores[-1, 0] / np.log(2)

        return Baseline(f"scikit-learn {solver}", run)

    # The libraries draw different subsets, so only their fits to all rows are comparable.
    baselines = [create_baseline("newton-cholesky"), create_baseline("lbfgs")]
    recorder.compare_baselines(baselines, 15, create_error_function(curves.error_tr[-1]))
