"""`LogisticRegression`, `LinearSVC` and the resolution of their penalty parameters."""

import math
from typing import Any, Self

import numpy as np
from sklearn.callback import CallbackSupportMixin

from pds_fast.estimators.base import LinearClassifier, LogisticClassifier, get_coef_dtype
from pds_fast.estimators.callbacks import fit_with_callbacks
from pds_fast.estimators.routing import route_metadata
from pds_fast.estimators.solving import EstimatorFit
from pds_fast.model import Model
from pds_fast.solvers.convergence import ROUNDING_GAP
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import Problem
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import require_positive

UNSET = "deprecated"
"""scikit-learn's default for `penalty`, `C` and `Cs`, which differs from every explicit value."""
UNSET_L1_RATIO = -0.0
"""The default `l1_ratio`. It equals scikit-learn's default and is numeric, as `SelectFromModel`
requires, but its sign distinguishes it from an explicit 0."""
FIXED_L1_RATIOS = {"l1": 1.0, "l2": 0.0, "none": 0.0, None: 0.0}
SVC_CHOICES = {"penalty": ("l2", "l1"), "loss": ("squared_hinge", "hinge"), "multi_class": ("ovr",)}


def is_set(value: Any) -> bool:
    """Return whether `value`, which may be an array, differs from `UNSET`."""
    return not (isinstance(value, str) and value == UNSET)


def resolve_l1_ratio(penalty: Any, l1_ratio: float | None, name: str = "l1_ratio") -> float:
    """Return the L1 ratio. As in scikit-learn, `penalty` overrides the parameter called `name`."""
    if penalty not in (UNSET, "elasticnet", *FIXED_L1_RATIOS):
        raise ValueError(f"penalty must be 'l1', 'l2', 'elasticnet' or None, not {penalty!r}")
    is_unset = l1_ratio is None or (l1_ratio == 0 and math.copysign(1, l1_ratio) < 0)
    if penalty == "elasticnet" and is_unset:
        raise ValueError(f"penalty='elasticnet' requires {name}, from 0 (L2) to 1 (L1)")
    return FIXED_L1_RATIOS.get(penalty, l1_ratio or 0.0)


class PenaltyPickleMixin:
    """Mixin that migrates pickles with no `_parameter_version`, in which `alpha` overrides `C`."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_parameter_version": 1}  # type: ignore[operator]

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if not state.pop("_parameter_version", None):
            for name, inverse_name in (("alpha", "C"), ("alphas", "Cs")):
                if state.get(name) is not None:
                    state[inverse_name] = UNSET
        super().__setstate__(state)  # type: ignore[misc]


def invert_alpha(alpha: Any, name: str) -> float:
    """Validate the parameter called `name`, and return ``C = 1 / alpha``."""
    return 1 / alpha if require_positive(alpha, name, allow_zero=True) else math.inf


def resolve_tol(tol: float | None) -> float | None:
    """Interpret scikit-learn's ``tol=0`` as the gap at which only rounding error remains."""
    return ROUNDING_GAP if tol == 0 else tol


def _create_options(estimator: LinearClassifier, loss: str, C: float, ratio: float) -> FitOptions:
    """Combine a loss and a penalty with the estimator's other parameters."""
    max_iter = 1 if estimator.max_iter == 0 else estimator.max_iter  # `EstimatorFit` handles 0.
    tol, progress = resolve_tol(estimator.tol), bool(estimator.verbose)
    return FitOptions(loss, C, ratio, estimator.fit_intercept, tol, max_iter, progress)


@set_public_module
class LogisticRegression(CallbackSupportMixin, PenaltyPickleMixin, LogisticClassifier):  # type: ignore[misc]
    """Logistic regression, multinomial for three or more classes, as in scikit-learn.

    Parameters
    ----------
    penalty : {"l1", "l2", "elasticnet", None}, optional
        The legacy alternative to `l1_ratio`, which it overrides. None means ``C=np.inf``, and
        "elasticnet" requires `l1_ratio`.
    C, l1_ratio, fit_intercept, class_weight, tol, max_iter
        As in `pds_fast.fit`. If unset, `C` is 1 and `l1_ratio` is 0.
    alpha : float, optional
        The penalty strength, ``1 / C``. Set either `alpha` or `C`.
    verbose : int
        If non-zero, print each iteration to standard error.
    warm_start : bool
        Whether to start from the previous coefficients, matched by column name and level. It has
        no effect if the classes have changed.
    n_jobs : int, optional
        If positive, the number of threads.
    solver, dual, intercept_scaling, random_state
        Accepted for compatibility, and ignored.

    Attributes
    ----------
    coef_ : ndarray of shape (n_scores, n_columns)
        n_scores is 1 for two classes, and otherwise n_classes. n_columns is the number of columns
        after one-hot encoding. The dtype is float32 if that of X is, and otherwise float64.
    intercept_ : ndarray of shape (n_scores,)
    classes_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Set only if all column names of X are strings.
    n_iter_ : ndarray of shape (1,)
    model_ : Model
    """

    _allows_single_class = True

    def __init__(
        self,
        penalty: str | None = UNSET,
        *,
        alpha: float | None = None,
        C: float | str = UNSET,
        l1_ratio: float | None = UNSET_L1_RATIO,
        dual: bool = False,
        tol: float | None = None,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = FitOptions.max_iter,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.alpha = alpha
        self.C = C
        self.l1_ratio = l1_ratio
        self.dual = dual
        self.tol = tol
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.random_state = random_state
        self.solver = solver
        self.max_iter = max_iter
        self.verbose = verbose
        self.warm_start = warm_start
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Fit the model and return the estimator.

        Parameters
        ----------
        X, y, sample_weight
            As in `pds_fast.fit`.
        **params
            Metadata for the callbacks, which requires ``enable_metadata_routing=True``.
        """
        has_callbacks, routed = hasattr(self, "_skl_callbacks"), None
        if has_callbacks or params:
            routed = route_metadata(self, "fit", params, sample_weight=sample_weight)
        l1_ratio = resolve_l1_ratio(self.penalty, self.l1_ratio)
        options = _create_options(self, "logistic", self._resolve_c(), l1_ratio)
        X, y = self._prepare_training_data(X, y)
        problem = self._create_problem(X, y, sample_weight)
        fit = EstimatorFit(problem, options, self._get_warm_start(problem))
        if not has_callbacks:
            self._set_fit_result(fit.fit_model(self.max_iter), problem)
        elif routed is None:
            fit_with_callbacks(self, fit, X, y, self._get_manual_callback_params(sample_weight))
        else:
            fit_with_callbacks(self, fit, X, y, routed["callback"])
        return self

    def _set_fit_result(self, model: Model, problem: Problem) -> None:
        self._set_fitted_attributes(model, get_coef_dtype(problem))
        self.n_iter_ = np.array([model.n_iter])

    def _resolve_c(self) -> float:
        """Return the C that `C`, `alpha` or `penalty` sets."""
        C: Any = self.C
        if (alpha := self.alpha) is not None:
            if is_set(C) and not alpha == C == 1:  # scikit-learn's default alpha is 1.
                raise ValueError(f"set either alpha or C = 1 / alpha, not both: {alpha=}, {C=}")
            C = invert_alpha(alpha, "alpha")
        return math.inf if self.penalty in (None, "none") else C if is_set(C) else 1.0

    def _get_warm_start(self, problem: Problem) -> Floats | None:
        """Return the previous coefficients in the column order of `problem`, if they apply."""
        is_warm = self.warm_start and hasattr(self, "coef_")
        if not (is_warm and np.array_equal(self.classes_, problem.classes)):
            return None
        model = self.model_
        old, new, w = model.encoder, problem.encoder, np.column_stack([model.coef, model.intercept])
        has_names = (old.input_names and new.input_names) or old.schema.levels or new.schema.levels
        if not has_names or old == new:
            return w if old.n_outputs == new.n_outputs else None
        old_indices = {name: index for index, name in enumerate(old.output_names)}
        indices = np.array([old_indices.get(name, -1) for name in new.output_names])
        return np.column_stack([w[:, indices] * (indices >= 0), model.intercept])


@set_public_module
class LinearSVC(LinearClassifier):
    """One-vs-rest linear SVM, as in scikit-learn except that the intercept is not penalized.

    Parameters
    ----------
    penalty : {"l2", "l1"}
    loss : {"squared_hinge", "hinge"}
    C, fit_intercept, class_weight, tol, max_iter
        As in `pds_fast.fit`.
    multi_class : {"ovr"}
    verbose : int
        If non-zero, print each iteration to standard error.
    dual, intercept_scaling, random_state
        Accepted for compatibility, and ignored.

    Attributes
    ----------
    coef_, intercept_, classes_, n_features_in_, feature_names_in_, model_
        As in `LogisticRegression`.
    n_iter_ : int
    """

    _allows_single_class = True

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float | None = None,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        verbose: int = 0,
        random_state: Any = None,
        max_iter: int = FitOptions.max_iter,
    ) -> None:
        self.penalty = penalty
        self.loss = loss
        self.dual = dual
        self.tol = tol
        self.C = C
        self.multi_class = multi_class
        self.fit_intercept = fit_intercept
        self.intercept_scaling = intercept_scaling
        self.class_weight = class_weight
        self.verbose = verbose
        self.random_state = random_state
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model and return the estimator. The arguments are as in `pds_fast.fit`."""
        for name, allowed in SVC_CHOICES.items():
            if (value := getattr(self, name)) not in allowed:
                raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {value!r}")
        options = _create_options(self, self.loss, self.C, FIXED_L1_RATIOS[self.penalty])
        problem = self._create_problem(*self._prepare_training_data(X, y), sample_weight)
        self._set_fitted_attributes(EstimatorFit(problem, options).fit_model(self.max_iter))
        self.n_iter_ = self._model.n_iter
        return self
