"""Initial coefficients that depend only on X."""

from typing import Any

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.datasets.loading import load_training_matrix
from pds_fast.logistic_model import normal_equations
from pds_fast.logistic_model.arguments import as_bias_first
from pds_fast.logistic_model.moments import compute_column_means
from pds_fast.matrices.base import Matrix
from pds_fast.parallel.blas import configure_numerics
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats


@set_public_module
def get_w0_mean_method(X: Any) -> Floats:
    """Return ``[-sum(X.mean(axis=0)), 1, ..., 1]``, a hyperplane through the mean of the rows.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.
    """
    return as_bias_first(compute_mean_hyperplane(load_training_matrix(X)))


@set_public_module
def get_w0_corner_mean_method(X: Any) -> Floats:
    """Return ``[-sum(X.mean(axis=0)), 1, ..., 1]``, as `get_w0_mean_method` does.

    ``Pds::LogisticModel`` documents the same formula for both functions.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.
    """
    return get_w0_mean_method(X)


@set_public_module
def get_w0_mean_square_method(X: Any) -> Floats:
    """Return the hyperplane of the least-squares regression of the first column on the others.

    The result is ``[v[0], -1, *v[1:]]``, where v minimizes ``|v[0] + X[:, 1:] @ v[1:] - X[:, 0]|``.
    For N = 1, it is ``[mean(X), -1]``.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.

    Raises
    ------
    SingularMatrixError
        If the columns of ``[1, X[:, 1:]]`` are linearly dependent.
    """
    matrix = load_training_matrix(X)
    dataset = create_dataset(matrix, RowData(np.zeros(matrix.n_rows, bool)))
    with configure_numerics(dataset.X.n_rows, dataset.X.n_columns):
        equations = normal_equations.NormalEquations(dataset)
        factor = normal_equations.factor_correlations(equations.matrix[1:, 1:], dataset.n_threads)
        normal_equations.require_nonsingular(factor, "use get_w0_mean_method")
        target_std = 1 / equations.scale[0] if equations.scale[0] else 0
        v = target_std * factor.solve(equations.matrix[1:, 0])
        w = equations.unstandardize_coefficients(np.append(0, v), 0)
    center = equations.centering.center
    w[0] = -1
    w[-1] += equations.centered_mean[0] + (0 if center is None else center[0])
    return as_bias_first(w)


def compute_mean_hyperplane(X: Matrix) -> Floats:
    """Return the coefficients of `get_w0_mean_method`, with the bias last."""
    return np.append(np.ones(X.n_columns), -compute_column_means(X).sum())
