"""The classifier and its cost functions."""

import math
from typing import Any

import numpy as np

from pds_fast.backends.scoring import compute_scores
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.datasets.loading import load_matrix
from pds_fast.kernels.evaluation import EvaluationRequest, LossType
from pds_fast.kernels.scorer import Link
from pds_fast.logistic_model.arguments import as_bias_first, as_bias_last, load_binary_dataset
from pds_fast.logistic_model.split_objective import SplitObjective
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import require_positive


@set_public_module
def classify(w: Any, X: Any) -> Floats:
    """Return the probability of class 1 for each row, ``sigmoid(w[0] + X @ w[1:])``.

    Parameters
    ----------
    w : array-like of shape (N + 1,)
        The coefficients, with the bias first.
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.

    Returns
    -------
    ndarray of shape (L,)
    """
    matrix = load_matrix(X)
    return compute_scores(matrix, as_bias_last(w, matrix), Link.SIGMOID)


@set_public_module
def cost_cross_entropy(w: Any, X: Any, y: Any) -> float:
    """Return the mean cross entropy, in bits.

    With ``p = classify(w, X)``, it is ``mean(-y * log2(p) - (1 - y) * log2(1 - p))``. It is
    computed from the scores, so it is finite even where p rounds to 0 or 1.

    Parameters
    ----------
    w : array-like of shape (N + 1,)
        The coefficients, with the bias first.
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The targets, from 0 to 1.

    Returns
    -------
    float
    """
    return compute_cross_entropy(w, load_binary_dataset(X, y, allow_fractions=True))


@set_public_module
def cost_mean_square(w: Any, X: Any, y: Any) -> float:
    """Return the mean squared error (the Brier score), ``mean((classify(w, X) - y)**2)``.

    Parameters
    ----------
    w : array-like of shape (N + 1,)
        The coefficients, with the bias first.
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The targets, from 0 to 1.

    Returns
    -------
    float
    """
    dataset = load_binary_dataset(X, y, allow_fractions=True)
    return _compute_mean_loss(w, dataset, LossType.SQUARED_SIGMOID)


@set_public_module
def cost_information_gain(w: Any, X: Any, y: Any) -> float:
    """Return the information gain of a linear split, in bits. Higher is better.

    With the mask ``s = w[0] + X @ w[1:] >= 0`` and the entropy H, which is 0 for an empty set, the
    gain is ``H(y) - mean(s) * H(y[s]) - mean(~s) * H(y[~s])``.

    Parameters
    ----------
    w : array-like of shape (N + 1,)
        The coefficients, with the bias first.
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The labels, 0 or 1.

    Returns
    -------
    float
    """
    dataset = load_binary_dataset(X, y)
    return SplitObjective(dataset).evaluate_split(as_bias_last(w, dataset.X)).gain


@set_public_module
def gradient_cost_information_gain(w: Any, X: Any, y: Any, h: float) -> Floats:
    """Return the central finite differences of `cost_information_gain`, from one pass over X.

    Entry j is ``(gain(w + h * e_j) - gain(w - h * e_j)) / (2 * h)``, for the unit vector e_j.

    Parameters
    ----------
    w : array-like of shape (N + 1,)
        The coefficients, with the bias first.
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The labels, 0 or 1.
    h : float
        The finite-difference step, which must be positive.

    Returns
    -------
    ndarray of shape (N + 1,)
        The differences, in the order of w.
    """
    dataset, h = load_binary_dataset(X, y), require_positive(h, "h")
    w = as_bias_last(w, dataset.X)
    split = SplitObjective(dataset).evaluate_split(w, np.full(len(w), h))
    return as_bias_first(split.differences / h)


def compute_cross_entropy(w: Any, dataset: InMemoryDataset) -> float:
    """Return `cost_cross_entropy` for a loaded dataset. w has the bias first."""
    return _compute_mean_loss(w, dataset, LossType.LOGISTIC) / math.log(2)


def _compute_mean_loss(w: Any, dataset: InMemoryDataset, loss: LossType) -> float:
    request = EvaluationRequest(loss, as_bias_last(w, dataset.X), loss_only=True)
    return dataset.evaluate_loss_checked(request).loss / dataset.X.n_rows
