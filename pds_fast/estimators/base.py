"""Base classes that follow scikit-learn's conventions without its validation passes over X."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils import check_array, column_or_1d

from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.input_types import is_dask, is_scan, is_scan_or_dask
from pds_fast.datasets.loading import load_training_data
from pds_fast.datasets.row_order import collect_queries, get_index, is_query
from pds_fast.datasets.training_data import LoadOptions
from pds_fast.encoding.labels import as_labels, find_classes
from pds_fast.matrices.dataframe import as_dataframe, select_named_columns
from pds_fast.model import Model
from pds_fast.training.problem import Problem
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import as_array, as_column, as_sample_weight


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Base class of the estimators, which store their fit in `coef_` and `intercept_`."""

    coef_: Any
    intercept_: Array
    classes_: Array
    _binary_only = False
    _allows_single_class = False
    """Whether one class may have all the weight, as bagging can cause."""
    _named = True
    """Whether to set `feature_names_in_`. scikit-learn does so only if all names are strings."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = not self._binary_only
        return tags

    @property
    def model_(self) -> Model:
        """The current coefficients as a `Model`, which does not depend on scikit-learn."""
        coef, intercept, classes = self._get_dense_coef(), self.intercept_, self.classes_
        if not hasattr(self, "_model"):  # The caller assigned the attributes without calling fit.
            return Model(coef, intercept, classes, loss=getattr(self, "loss", "logistic"))
        model = self._model
        is_current = _is_identical(coef, model.coef) and _is_identical(intercept, model.intercept)
        if is_current and np.asarray(classes).tolist() == model.classes.tolist():
            return model
        return replace(model, coef=coef, intercept=intercept, classes=classes)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy of the predictions for X.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
            The true labels.
        sample_weight : array-like of shape (n_rows,), optional

        Returns
        -------
        float
            The weighted fraction of rows that are classified correctly.
        """
        if is_dask(X):
            from pds_fast.datasets.dask_partitions import compute_aligned

            X, predict = self._select_features(X, self.model_), self._create_predictor()
            arguments = collect_queries({"X": X, "y": y, "sample_weight": sample_weight})
            y_pred, y, sample_weight = compute_aligned(arguments, predict, self.classes_[:0])
        else:
            X, y, sample_weight = collect_aligned({"X": X, "y": y, "sample_weight": sample_weight})
            y_pred = self.predict(X)
        y_true = as_column(as_labels(y), "y", len(y_pred))
        if sample_weight is not None:
            sample_weight = as_sample_weight(sample_weight, "sample_weight", len(y_pred))
        if object in (y_true.dtype, y_pred.dtype):  # scikit-learn accepts only str objects.
            _, class_indices = find_classes(np.concatenate([y_true, y_pred], dtype=object))
            y_true, y_pred = np.split(class_indices, 2)
        return accuracy_score(y_true, y_pred, sample_weight=sample_weight)

    def _create_predictor(self) -> Callable[[Any], Array]:
        """Return `predict` for one Dask partition, which workers can run without scikit-learn."""
        return self.model_.predict

    def _get_dense_coef(self) -> Any:
        if not hasattr(self, "coef_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        coef = self.coef_
        return coef.toarray() if type(coef) is not np.ndarray and issparse(coef) else coef

    def _set_fitted_attributes(self, model: Model, dtype: Any = np.float64) -> None:
        """Store `model`. `dtype` applies to `coef_` and `intercept_`, but not to predictions."""
        self._model = model
        self.coef_, self.intercept_ = model.coef.astype(dtype), model.intercept.astype(dtype)
        self.classes_, self.n_features_in_ = model.classes.copy(), model.encoder.schema.n_inputs
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names is not None and self._named:
            self.feature_names_in_ = np.array(model.feature_names, dtype=object)

    def _prepare_training_data(self, X: Any, y: Any) -> tuple[Any, Any]:
        """Apply scikit-learn's input conventions to X and y, and set `_named`."""
        X = _validate_features(X)
        if is_scan(X):
            self._named = True
            return X, y
        frame = as_dataframe(X)
        self._named = frame is not None and all(isinstance(label, str) for label in frame.labels)
        if y is None:
            name = type(self).__name__
            raise ValueError(f"{name} requires y to be passed, but the target y is None")
        if is_dask(y) or is_query(y):
            return X, y
        if (labels := as_labels(y)).ndim != 1:
            labels = column_or_1d(labels, warn=True)
        return X, labels if get_index(y) is None else y  # Loading compares the indexes of X and y.

    def _create_problem(self, X: Any, y: Any, sample_weight: Any = None) -> Problem:
        """Load the result of `_prepare_training_data`, with any `n_jobs` and `class_weight`."""
        n_jobs = getattr(self, "n_jobs", None) or 0
        data = load_training_data(X, y, sample_weight, LoadOptions(n_jobs if n_jobs > 0 else None))
        if self._binary_only and len(data.classes) > 2:
            raise ValueError(
                f"Only binary classification is supported. y has {len(data.classes)} classes; "
                f"wrap {type(self).__name__} in OneVsRestClassifier."
            )
        class_weight = getattr(self, "class_weight", None)
        return Problem.from_data(data, class_weight, allow_single_class=self._allows_single_class)

    def _call_model(self, method_name: str, X: Any) -> Any:
        """Validate X and pass it to a method of `model_`. Float arrays take a fast path."""
        model = self.model_
        is_float_matrix = type(X) is np.ndarray and X.dtype.kind == "f" and X.ndim == 2 and len(X)
        if not (X.shape[1] == model.encoder.schema.n_inputs if is_float_matrix else is_scan(X)):
            X = self._select_features(X, model)
        return getattr(model, method_name)(X)

    def _select_features(self, X: Any, model: Model) -> Any:
        """Return X with the model's columns, matched by name where both have names."""
        X = select_named_columns(_validate_features(X), model.feature_names)
        frame = as_dataframe(X)
        column_count = X.shape[1] if frame is None else len(frame.labels)
        if column_count != model.encoder.schema.n_inputs:
            raise ValueError(
                f"X has {column_count} features, but {type(self).__name__} is expecting "
                f"{model.encoder.schema.n_inputs} features as input"
            )
        return X


class LinearClassifier(Classifier):
    """Base class of the estimators that predict the class with the highest linear score."""

    def decision_function(self, X: Any) -> Floats:
        """Return the scores ``X @ coef_.T + intercept_``.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,) for two classes, and otherwise (n_rows, n_classes)
        """
        return self._call_model("decision_function", X)

    def predict(self, X: Any) -> Array:
        """Return the label with the highest score for each row.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows,)
        """
        return self._call_model("predict", X)

    def sparsify(self) -> Self:
        """Convert `coef_` to a sparse matrix in CSR format, and return the estimator."""
        is_array = get_config()["sparse_interface"] == "sparray"
        self.coef_ = (csr_array if is_array else csr_matrix)(self._get_dense_coef())
        return self

    def densify(self) -> Self:
        """Convert `coef_` back to an ndarray, and return the estimator."""
        self.coef_ = self._get_dense_coef()
        return self


class LogisticClassifier(LinearClassifier):
    """Base class of the estimators whose scores are logits."""

    def predict_proba(self, X: Any) -> Floats:
        """Return the class probabilities, in the order of `classes_`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._call_model("predict_proba", X)

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the log probabilities, which stay finite where `predict_proba` underflows.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_rows, n_features)

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        return self._call_model("predict_log_proba", X)


def get_coef_dtype(problem: Problem) -> Any:
    """Return the dtype of `coef_` in scikit-learn's logistic estimators."""
    return np.float32 if problem.dataset.info.is_float32 else np.float64


def _is_identical(value: Any, array: Floats) -> bool:
    """Return whether `value` is an ndarray that equals `array`, exactly or rounded to float32."""
    if type(value) is not np.ndarray or value.shape != array.shape:
        return False
    return value.tobytes() == (array.astype(np.float32) if value.itemsize == 4 else array).tobytes()


def _validate_features(X: Any) -> Any:
    """Return X unchanged if pds_fast can read it directly, and otherwise apply `check_array`."""
    is_numeric_array = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
    if not is_numeric_array and (is_scan_or_dask(X) or is_query(X)):
        return X
    if not is_numeric_array and (frame := as_dataframe(X)) is not None:
        if 0 not in frame.shape:
            return X
        X = np.empty(frame.shape)  # `check_array` raises scikit-learn's error for empty input.
    elif (is_numeric_array or issparse(X)) and len(X.shape) == 2 and 0 not in X.shape:
        return X
    X = as_array(X, "X") if np.ma.isMaskedArray(X) else X
    return check_array(X, accept_sparse=True, ensure_all_finite=False)
