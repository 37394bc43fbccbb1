"""The sigmoid and softmax functions, and softmax regression by fixed-step gradient descent."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.backends.cost_model import ELEMENTWISE_COST, MIN_BLOCK_COST, split_rows
from pds_fast.backends.scoring import compute_scores
from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.datasets.loading import load_matrix, load_training_matrix
from pds_fast.kernels import scoring
from pds_fast.kernels.evaluation import LossType
from pds_fast.kernels.scorer import Link
from pds_fast.logistic_model.fixed_steps import create_fixed_step_descent
from pds_fast.matrices.base import Matrix
from pds_fast.matrices.dataframe import (
    get_column_names,
    is_dataframe,
    select_named_columns,
    select_row_values,
)
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.parallel.pool import map_parallel
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import (
    as_float64_array,
    as_numeric_array,
    require_count,
    require_finite,
    require_positive,
)


@set_public_module
def sigmoid(x: Any) -> Any:
    """Return ``1 / (1 + exp(-x))`` elementwise, without overflow. NaN propagates.

    Parameters
    ----------
    x : float or array-like of any shape

    Returns
    -------
    float or ndarray
        The float64 values, in the shape of x.
    """
    return _apply_kernel(scoring.sigmoid, as_numeric_array(x, "x"), 1)


@set_public_module
def softmax(x: Any) -> Floats:
    """Return ``exp(x) / sum(exp(x))`` along the last axis, without overflow. NaN propagates.

    Parameters
    ----------
    x : array-like of shape (..., n_classes)

    Returns
    -------
    ndarray of shape (..., n_classes)
        The float64 probabilities.
    """
    array = as_numeric_array(x, "x")
    if not array.ndim or not array.shape[-1]:
        raise ValueError(f"x must have values along its last axis, but has shape {array.shape}")
    return _apply_kernel(scoring.softmax, array, array.shape[-1])


def _apply_kernel(kernel: Callable[[Floats, Floats], None], array: Any, row_size: int) -> Any:
    """Apply `kernel` to each run of `row_size` values, in parallel if the array is large."""
    values, out = as_float64_array(array), np.empty(array.shape)
    if ELEMENTWISE_COST * values.size < 2 * MIN_BLOCK_COST:
        kernel(values, out)
        return out if out.ndim else out[()]
    rows, results = values.reshape(-1, row_size), out.reshape(-1, row_size)
    blocks = split_rows(len(rows), ELEMENTWISE_COST * values.size, alignment=8)
    map_parallel(lambda block: kernel(rows[block], results[block]), blocks, get_thread_count())
    return out


@set_public_module
class SoftmaxRegression:
    """Softmax regression, trained by full-batch gradient descent from zero coefficients.

    The model is ``softmax(x @ W + b)``. Each call of `train` takes one step. To solve for the
    optimum in one call, use `fit`.

    Parameters
    ----------
    input : {array-like, sparse matrix, data frame} of shape (n_rows, n_in)
        The features. If it has column names, later inputs with names are matched to them.
    label : array-like of shape (n_rows, n_out)
        The one-hot labels, or class probabilities from 0 to 1.
    n_in : int
        The number of features.
    n_out : int
        The number of classes, at least 2.

    Attributes
    ----------
    W : ndarray of shape (n_in, n_out)
        The coefficients.
    b : ndarray of shape (n_out,)
        The biases.
    x : {array-like, sparse matrix, data frame} of shape (n_rows, n_in)
        The features that `train` uses.
    y : ndarray of shape (n_rows, n_out)
        The labels that `train` uses. All four attributes are validated when they are assigned.
    """

    def __init__(self, input: Any, label: Any, n_in: int, n_out: int) -> None:
        if (n_out := require_count(n_out, "n_out")) < 2:
            raise ValueError(f"n_out must be at least 2, not {n_out}: one class has probability 1")
        self._coefficients = np.zeros((n_out, require_count(n_in, "n_in") + 1))
        self._column_names = get_column_names(input)
        self._set_data(input, label)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._coefficients, self._column_names, self._x, self._y

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._coefficients, self._column_names = state[0].copy(), state[1]
        self._set_data(*state[2:])

    @property
    def W(self) -> Floats:
        return self._coefficients[:, :-1].T

    @W.setter
    def W(self, values: Any) -> None:
        _assign_in_place(self.W, values, "W")

    @property
    def b(self) -> Floats:
        return self._coefficients[:, -1]

    @b.setter
    def b(self, values: Any) -> None:
        _assign_in_place(self.b, values, "b")

    @property
    def x(self) -> Any:
        return self._x

    @x.setter
    def x(self, input: Any) -> None:
        self._set_data(input, self._y)

    @property
    def y(self) -> Floats:
        return self._y

    @y.setter
    def y(self, label: Any) -> None:
        self._set_data(self._x, label)

    def train(self, lr: float = 0.1, input: Any = None, L2_reg: float = 0.0) -> None:
        """Take one gradient step.

        With ``d = y - softmax(x @ W + b)``, the step is ``W += lr * (x.T @ d - L2_reg * W)`` and
        ``b += lr * d.mean(axis=0)``. The gradient of W is a sum over the rows, not a mean.

        Parameters
        ----------
        lr : float, default=0.1
            The learning rate.
        input : {array-like, sparse matrix, data frame} of shape (n_rows, n_in), optional
            The features that replace `x` for this and later steps.
        L2_reg : float, default=0.0
            The strength of the L2 penalty on W.

        Raises
        ------
        ValueError
            If the step overflows. W and b are then unchanged.
        """
        # Valid Python floats skip `require_positive`, whose cost is significant in a small step.
        are_floats = type(lr) is float and type(L2_reg) is float
        if not (are_floats and 0 <= lr < math.inf and 0 <= L2_reg < math.inf):
            lr = require_positive(lr, "lr", allow_zero=True)
            L2_reg = require_positive(L2_reg, "L2_reg", allow_zero=True)
        if input is not None:
            self.x = input
        if not self._stepper.take_steps(1, lr * self._n_rows, lr, lr * L2_reg, -1):
            self._matrix.require_finite()
            raise ValueError(f"the step at lr={lr:g} overflows, so W and b are unchanged; lower lr")

    def predict(self, x: Any) -> Floats:
        """Return the class probabilities, ``softmax(x @ W + b)``.

        Parameters
        ----------
        x : {array-like, sparse matrix, data frame} of shape (n_rows, n_in) or (n_in,)

        Returns
        -------
        ndarray of shape (n_rows, n_out) or (n_out,)
        """
        if not is_dataframe(x) and np.ndim(x := select_row_values(x, self._column_names)) == 1:
            return self.predict(as_numeric_array(x, "x")[None])[0]
        X = self._check_column_count(load_matrix(select_named_columns(x, self._column_names), "x"))
        return compute_scores(X, self._coefficients, Link.PROBABILITIES)

    def negative_log_likelihood(self) -> float:
        """Return the sum over the classes of the mean binary cross entropy, in nats.

        With ``p = predict(x)``, it is ``-sum(y * log(p) + (1 - y) * log(1 - p)) / n_rows``. It is
        finite even where p rounds to 0 or 1.

        Returns
        -------
        float
        """
        log_p = compute_scores(self._matrix, self._coefficients, Link.LOG_PROBABILITIES)
        # For a row's most probable class 1 - p may round to 0, so sum the other classes instead.
        is_max = np.arange(log_p.shape[1]) == log_p.argmax(axis=1)[:, None]
        log_others = np.where(is_max, -np.inf, log_p)
        log_sum_others = np.logaddexp.reduce(log_others, axis=1)[:, None]
        log_q = np.where(is_max, log_sum_others, np.log1p(-np.exp(log_others)))
        return -float(np.sum(self._y * log_p + (1 - self._y) * log_q)) / self._n_rows

    def _check_column_count(self, X: Matrix) -> Matrix:
        if X.n_columns != len(self.W):
            raise ValueError(f"{X.name} has {X.n_columns} columns, but n_in is {len(self.W)}")
        return X

    def _set_data(self, input: Any, label: Any) -> None:
        """Validate the features and labels, and create the descent that `train` runs on them."""
        features = select_named_columns(input, self._column_names)
        features, label = collect_aligned({"input": features, "label": label})
        X = self._check_column_count(load_training_matrix(features, "input"))
        y = as_float64_array(as_numeric_array(label, "label"))
        if y.shape != (shape := (X.n_rows, len(self._coefficients))):
            raise ValueError(f"label must be one-hot rows of shape {shape}, not {y.shape}")
        if not 0 <= y.min() <= y.max() <= 1:
            require_finite(y, "label")
            raise ValueError(f"label must hold values from 0 to 1, not {y.min():g} to {y.max():g}")
        dataset, w = create_dataset(X, RowData(y)), self._coefficients.reshape(-1)
        self._stepper = create_fixed_step_descent(dataset, LossType.MULTINOMIAL, w, X.n_rows)
        self._x, self._y, self._matrix, self._n_rows = input, y, X, X.n_rows


def _assign_in_place(target: Floats, values: Any, name: str) -> None:
    array = as_numeric_array(values, name)
    if array.shape != target.shape:
        raise ValueError(f"{name} must have shape {target.shape}, not {array.shape}")
    require_finite(array, name)
    target[...] = array
