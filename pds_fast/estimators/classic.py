"""Estimators that wrap the least-squares and information-gain functions of LogisticModel."""

from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from pds_fast.datasets.collect import collect_aligned, collect_lazy
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.datasets.input_types import is_scan
from pds_fast.estimators.base import Classifier, LogisticClassifier
from pds_fast.logistic_model.information_gain import fitting_gradient_ig, fitting_orthogonal_ig
from pds_fast.logistic_model.iteration_config import IterationConf
from pds_fast.logistic_model.least_squares import fit_logit_targets
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Array, Floats


@set_public_module
class LogitLeastSquares(LogisticClassifier):
    """Binary classifier fitted in one pass by least squares on the logit of the labels.

    Parameters
    ----------
    delta : float
        The label smoothing. The regression target is ``logit(delta + (1 - 2 * delta) * y)``.
    gamma : float
        The damping of the proximal iteration that is used if the columns are linearly dependent.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_columns)
    intercept_ : ndarray of shape (1,)
    classes_, n_features_in_, feature_names_in_, model_
        As in `LogisticRegression`.
    """

    _binary_only = True

    def __init__(self, delta: float = 1e-4, *, gamma: float = 1e-3) -> None:
        self.delta = delta
        self.gamma = gamma

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the model and return the estimator. The arguments are as in `pds_fast.fit`."""
        problem = self._create_problem(*self._prepare_training_data(X, y), sample_weight)
        w = fit_logit_targets(problem.dataset, self.delta, IterationConf(gamma=self.gamma))
        self._set_fitted_attributes(problem.build_model_from_bias_first(w))
        return self


@set_public_module
class InformationGainClassifier(Classifier):
    """Binary decision stump that maximizes information gain.

    It predicts the class frequencies of the training rows on each side of its split.

    Parameters
    ----------
    split : {"orthogonal", "oblique"}
        "orthogonal" finds the optimal threshold on one column. "oblique" starts from that split
        and optimizes a hyperplane with `fitting_gradient_ig`.
    min_id : int
        The minimum number of rows on each side of an orthogonal split.

    Attributes
    ----------
    coef_ : ndarray of shape (1, n_columns)
    intercept_ : ndarray of shape (1,)
        The positive side is where ``X @ coef_[0] + intercept_[0] >= 0``.
    frequencies_ : ndarray of shape (2, 2)
        The class frequencies on the negative side (row 0) and on the positive side (row 1).
    classes_, n_features_in_, feature_names_in_, model_
        As in `LogisticRegression`.
    """

    _binary_only = True

    def __init__(self, split: str = "orthogonal", *, min_id: int = 1) -> None:
        self.split = split
        self.min_id = min_id

    def fit(self, X: Any, y: Any) -> Self:
        """Find the split and return the estimator.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
        """
        if self.split not in ("orthogonal", "oblique"):
            raise ValueError(f"split must be 'orthogonal' or 'oblique', not {self.split!r}")
        if is_scan(X):
            raise ValueError("X cannot be a scan of files: an exact split needs X in memory")
        X, y = collect_aligned({"X": X, "y": y})
        problem = self._create_problem(*self._prepare_training_data(X, y))
        dataset = cast(InMemoryDataset, problem.dataset)
        X, y = dataset.X, dataset.row_data.y
        w = fitting_orthogonal_ig(X, y, self.min_id)
        if is_oblique := self.split == "oblique":
            w = fitting_gradient_ig(X, y, w)
        model = problem.build_model_from_bias_first(w, center_levels=is_oblique)
        self._set_fitted_attributes(model)
        counts = np.bincount(2 * (model.decision_function(X) >= 0) + y, minlength=4).reshape(2, 2)
        counts[~counts.any(axis=1)] = counts.sum(axis=0)  # An empty side predicts the class priors.
        self.frequencies_ = counts / counts.sum(axis=1, keepdims=True)
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return the class frequencies of the training rows on each row's side of the split.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, 2)
        """
        is_positive = self._compute_sides(X)
        return self.frequencies_.take(is_positive, axis=0)

    def predict(self, X: Any) -> Array:
        """Return the majority class of each row's side of the split.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        is_positive = self._compute_sides(X)
        return self.classes_[self.frequencies_.argmax(axis=1)].take(is_positive)

    def _create_predictor(self) -> Callable[[Any], Array]:
        compute_scores = self.model_.decision_function
        side_labels = self.classes_[self.frequencies_.argmax(axis=1)]
        return lambda X: side_labels.take(compute_scores(X) >= 0)

    def _compute_sides(self, X: Any) -> Array:
        """Return a mask of the rows on the positive side. Raise NotFittedError before `fit`."""
        return collect_lazy(self._call_model("decision_function", X)) >= 0
