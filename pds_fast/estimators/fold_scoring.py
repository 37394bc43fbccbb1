"""Applies the `scoring` of `LogisticRegressionCV` to the models of a fold."""

import copy
import inspect
from collections.abc import Iterator
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
from scipy.sparse import issparse

from pds_fast.datasets.collect import collect_lazy
from pds_fast.estimators.linear import LogisticRegression
from pds_fast.matrices.convert import take_rows
from pds_fast.model import Model
from pds_fast.training.path_scores import iterate_scores
from pds_fast.training.problem import Problem
from pds_fast.utils.typing import Array, Floats


class FoldScorer:
    """Scores paths on test rows. `params` are the scorer's keyword arguments, for all rows."""

    def __init__(self, problem: Problem, X: Any, y: Array, params: dict[str, Any]) -> None:
        self._problem, self._X, self._y, self._params = problem, X, y, params

    def compute_accuracies(self, path: Floats, rows: Array) -> Iterator[float]:
        """Yield the accuracy of each model of `path`, of shape (n_models, n_scores, n_columns + 1).

        The other methods take the same `path`, and the same indices `rows`.
        """
        y, weights = self._class_indices[rows], self._select_params(rows).get("sample_weight")
        for scores in iterate_scores(self._problem.dataset, path, rows):
            y_pred = scores[:, 0] > 0 if scores.shape[1] == 1 else scores.argmax(axis=1)
            yield float(np.average(y_pred == y, weights=weights))

    def apply_named_scorer(self, scorer: Any, path: Floats, rows: Array) -> Iterator[float]:
        """Pass the linear scores as X, with an identity model, so that X is not copied."""
        n_scores, classes = path.shape[1], np.arange(len(self._problem.classes))
        identity = _wrap_model(Model(np.eye(n_scores), np.zeros(n_scores), classes))
        scorer, params = _set_scorer_labels(scorer, classes), self._select_params(rows)
        y = self._class_indices[rows].astype(int)
        for scores in iterate_scores(self._problem.dataset, path, rows):
            yield scorer(identity, scores, y, **params)

    def apply_callable(self, scorer: Any, path: Floats, rows: Array) -> Iterator[float]:
        """Pass a copy of the test rows and the original labels, as a callable may read them."""
        scorer = _set_scorer_labels(scorer, self._problem.classes)
        X, y = take_rows(collect_lazy(self._X), rows), self._y[rows]
        params = self._select_params(rows)
        for w in path:
            yield scorer(_wrap_model(self._problem.build_model(w)), X, y, **params)

    @cached_property
    def _class_indices(self) -> Array:
        return self._problem.dataset.collect_rows(attrgetter("row_data.y"))

    def _select_params(self, rows: Array) -> dict[str, Any]:
        """Return the parameters, with those that have a value for each row restricted to `rows`."""
        return {
            name: take_rows(value, rows) if _count_rows(value) == len(self._y) else value
            for name, value in self._params.items()
        }


def _count_rows(value: Any) -> int | None:
    """Return the length of an array-like value, and None for any other."""
    if issparse(value) or getattr(value, "shape", ()):
        return value.shape[0]
    return len(value) if isinstance(value, list | tuple) else None


def _set_scorer_labels(scorer: Any, classes: Array) -> Any:
    """Return a scorer whose metric knows all classes, because a test fold may lack some."""
    if not hasattr(scorer, "_score_func"):
        return scorer
    parameters = inspect.signature(scorer._score_func).parameters
    defaults = {"labels": classes}
    if len(classes) == 2 and scorer._kwargs.get("average", "binary") == "binary":
        defaults["pos_label"] = classes[1]
    scorer = copy.copy(scorer)
    scorer._kwargs = {k: v for k, v in defaults.items() if k in parameters} | scorer._kwargs
    return scorer


def _wrap_model(model: Model) -> LogisticRegression:
    """Return a fitted estimator that predicts with `model`, to pass to a scorer."""
    estimator = LogisticRegression()
    estimator._set_fitted_attributes(model)
    return estimator
