"""Other libraries' solvers, each configured for the objective that `pds_fast.fit` minimizes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import skglm
from glum import GeneralizedLinearRegressor
from liblinear import liblinearutil
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import pds_fast
from benchmarks.baseline_timing import Baseline, ErrorFunction
from tests import reference

try:
    import sklearnex.linear_model as intelex
except ImportError:  # scikit-learn-intelex supports only x86-64.
    intelex = None

Solution = tuple[np.ndarray, np.ndarray]
"""coef, of shape (n_scores, n_columns), and intercept, of shape (n_scores,)."""

MAX_ITER = 100_000
LIBLINEAR_SOLVERS = {"logistic": 0, "squared_hinge": 2, "hinge": 3, "l1_logistic": 6}
"""The values of LIBLINEAR's -s option."""


def get_max_gap(options: dict[str, Any]) -> float:
    """Return the relative optimality gap that a solver must reach for these `fit` options."""
    return 1e-4 if options.get("loss") == "hinge" else 1e-6


def create_gap_function(X: Any, y: np.ndarray, options: dict[str, Any]) -> ErrorFunction:
    """Return a function that computes a solution's relative optimality gap for `fit` options."""
    X_float = X if sparse.issparse(X) else np.asarray(X, np.float64)
    C, sample_weight = options.get("C", 1.0), options.get("sample_weight", 1.0)
    loss, l1_ratio = options.get("loss", "logistic"), options.get("l1_ratio", 0.0)

    def compute_objective(solution: Solution) -> float:
        return reference.compute_objective(
            *solution, X_float, y, C, sample_weight, loss, l1_ratio, precision=np.float64
        )

    optimum = pds_fast.fit(X, y, tol=get_max_gap(options) / 100, **options)
    min_objective = compute_objective((optimum.coef, optimum.intercept))
    return lambda solution: abs(compute_objective(solution) / min_objective - 1)


def _get_solution(estimator: Any) -> Solution:
    return np.atleast_2d(estimator.coef_), np.atleast_1d(estimator.intercept_)


@dataclass(frozen=True)
class _BaselineFactory:
    """Creates each library's baseline for one problem."""

    X: Any
    y: np.ndarray
    C: float
    sample_weight: np.ndarray | None

    def wrap_estimator(
        self, name: str, create_estimator: Callable[..., Any], is_threaded: bool = True
    ) -> Baseline:
        fit_params = {} if self.sample_weight is None else {"sample_weight": self.sample_weight}

        def run(tol: float, n_threads: int) -> Solution:
            return _get_solution(create_estimator(tol=tol).fit(self.X, self.y, **fit_params))

        return Baseline(name, run, is_threaded=is_threaded)

    def create_sklearn(self, solver: str, **options: Any) -> Baseline:
        if solver == "liblinear":  # Scaling makes its penalty on the intercept negligible.
            options["intercept_scaling"] = 100
        create = partial(LogisticRegression, C=self.C, solver=solver, max_iter=MAX_ITER, **options)
        is_threaded = solver not in ("liblinear", "saga")
        return self.wrap_estimator(f"scikit-learn {solver}", create, is_threaded)

    def create_intelex(self, solver: str) -> Baseline:
        def run(tol: float, n_threads: int) -> Solution:
            estimator = intelex.LogisticRegression(
                C=self.C, solver=solver, tol=tol, max_iter=MAX_ITER, n_jobs=n_threads
            )
            return _get_solution(estimator.fit(self.X, self.y, self.sample_weight))

        return Baseline(f"intelex {solver}", run)

    def create_glum(self, l1_ratio: float = 0) -> Baseline:
        total_weight = len(self.y) if self.sample_weight is None else self.sample_weight.sum()
        options = {"family": "binomial", "alpha": 1 / (self.C * total_weight), "l1_ratio": l1_ratio}
        return self.wrap_estimator(
            "glum", lambda tol: GeneralizedLinearRegressor(gradient_tol=tol, **options)
        )

    def create_liblinear_multicore(self, objective: str) -> Baseline:
        options = f"-s {LIBLINEAR_SOLVERS[objective]} -c {self.C} -B 1 -q"
        if objective != "hinge":  # -R leaves the intercept unpenalized; the hinge solver lacks it.
            options += " -R"

        def run(tol: float, n_threads: int) -> Solution:
            X = sparse.csr_matrix(self.X, dtype=float)
            model = liblinearutil.train(self.y, X, f"{options} -e {tol} -m {n_threads}")
            # LIBLINEAR stores one column per class, in the order of `labels`. With two classes it
            # stores only the first.
            labels = model.get_labels()
            n_scores = 1 if len(labels) == 2 else len(labels)
            w = np.ctypeslib.as_array(model.w, (X.shape[1] + 1, n_scores)).T
            w = w * (1 if labels[0] else -1) if n_scores == 1 else w[np.argsort(labels)]
            return w[:, :-1], w[:, -1]

        return Baseline("liblinear-multicore", run)


def create_fit_baselines(
    X: Any,
    y: np.ndarray,
    loss: str = "logistic",
    C: float = 1.0,
    l1_ratio: float = 0,
    sample_weight: np.ndarray | None = None,
) -> list[Baseline]:
    """Create the baselines for these arguments of `fit`.

    Those that are usually fastest come first, which shortens the timeout of the others.
    """
    factory = _BaselineFactory(X, y, C, sample_weight)
    if loss == "logistic":
        return _create_l1_baselines(factory) if l1_ratio else _create_l2_baselines(factory)
    create_svc = partial(LinearSVC, C=C, loss=loss, max_iter=10**9, random_state=0)
    serial = factory.wrap_estimator("LIBLINEAR", create_svc, is_threaded=False)
    multicore = factory.create_liblinear_multicore(loss)
    scaled = factory.wrap_estimator(
        "LIBLINEAR, intercept scaled", partial(create_svc, intercept_scaling=10), is_threaded=False
    )
    return [serial, multicore, scaled] if loss == "hinge" else [multicore, serial, scaled]


def _has_intelex_logistic_regression() -> bool:
    """Return whether intelex's estimator works with the installed scikit-learn, and warn if not."""
    if intelex is None:
        return False
    try:
        intelex.LogisticRegression()
    except TypeError as error:  # intelex 2026.2 passes `penalty`, which scikit-learn 1.10 removed.
        warnings.warn(f"skipping the intelex LogisticRegression baselines: {error}", stacklevel=1)
        return False
    return True


def _create_l2_baselines(factory: _BaselineFactory) -> list[Baseline]:
    (n_rows, n_columns), n_classes = factory.X.shape, factory.y.max() + 1
    n_coefficients = n_columns * (1 if n_classes == 2 else n_classes)
    can_factor_hessian = n_coefficients < 5000
    solvers = ["newton-cg", "lbfgs"]
    if can_factor_hessian:
        solvers.insert(0 if n_coefficients < min(n_rows, 1000) else 2, "newton-cholesky")
    baselines = [factory.create_sklearn(solver) for solver in solvers]
    if not sparse.issparse(factory.X) and _has_intelex_logistic_regression():
        baselines += [factory.create_intelex("lbfgs"), factory.create_intelex("newton-cg")]
    if n_classes == 2:
        if can_factor_hessian:
            baselines.append(factory.create_glum())
        if factory.sample_weight is None:
            baselines.append(factory.create_liblinear_multicore("logistic"))
        baselines.append(factory.create_sklearn("liblinear"))
    return [*baselines, factory.create_sklearn("saga")]


def _create_l1_baselines(factory: _BaselineFactory) -> list[Baseline]:
    alpha = 1 / (factory.C * len(factory.y))
    create_skglm = partial(skglm.SparseLogisticRegression, alpha=alpha, max_iter=1000)
    create_skglm(tol=0.1).fit(factory.X[:200], np.arange(200) % 2)  # Triggers Numba's compilation.
    baselines = [
        factory.create_liblinear_multicore("l1_logistic"),
        factory.create_sklearn("liblinear", l1_ratio=1),
        factory.wrap_estimator("skglm", create_skglm),
    ]
    if factory.X.shape[1] < 10_000:
        baselines.append(factory.create_glum(l1_ratio=1))
    return baselines


def create_least_squares_baselines(
    X: np.ndarray, targets: np.ndarray, d: np.ndarray | None
) -> list[Baseline]:
    """Create baselines that minimize ``||d * (w[0] + X @ w[1:] - targets)||`` and return w."""
    sample_weight = None if d is None else d**2

    def solve_with_numpy() -> np.ndarray:
        row_scale = np.ones(len(X)) if d is None else d
        X_scaled = X if d is None else X * d[:, None]
        sums, scaled_targets = row_scale @ X_scaled, row_scale * targets
        gram = np.block([[row_scale @ row_scale, sums], [sums[:, None], X_scaled.T @ X_scaled]])
        right_hand_side = np.append(row_scale @ scaled_targets, scaled_targets @ X_scaled)
        return np.linalg.solve(gram, right_hand_side)

    def solve_with_intelex(tol: float, n_threads: int) -> np.ndarray:
        estimator = intelex.LinearRegression(n_jobs=n_threads).fit(X, targets, sample_weight)
        return np.append(estimator.intercept_, estimator.coef_)

    baselines = [Baseline.from_callable("NumPy", solve_with_numpy)]
    if intelex:
        baselines.append(Baseline("intelex", solve_with_intelex, [0.0]))
    return baselines
