"""Weighted means and standard deviations of the columns, from one pass of the squared loss."""

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.datasets.base import Dataset
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.kernels.evaluation import EvaluationRequest, LossType
from pds_fast.logistic_model._vector_operations import compute_standard_deviation
from pds_fast.matrices.base import Matrix
from pds_fast.objectives.centering import ColumnCentering
from pds_fast.utils.typing import Floats


def compute_column_means(X: Matrix) -> Floats:
    """Return the mean of each column."""
    request = EvaluationRequest(LossType.LINEAR, np.zeros(X.n_columns + 1))
    dataset = create_dataset(X, RowData(np.ones(X.n_rows, bool)))
    gradient = dataset.evaluate_loss(request).gradient  # ones @ [X, 1]
    if not np.isfinite(gradient).all():
        X.require_finite()
    return check_moment_overflow(gradient[:-1] / gradient[-1])


def compute_mean_and_std(dataset: Dataset) -> tuple[Floats, Floats]:
    """Return the mean and the standard deviation of each column."""
    center, w = ColumnCentering.estimate(dataset, True).center, np.zeros(dataset.info.n_columns + 1)
    request = EvaluationRequest(LossType.SQUARED, w, center, needs_diagonal=True)
    result = dataset.evaluate_loss_checked(request)
    assert result.hessian_intercept_row is not None
    assert result.hessian_diagonal is not None
    centered_mean = result.hessian_intercept_row[:-1] / result.total_curvature
    mean_square = result.hessian_diagonal[:-1] / result.total_curvature
    std = np.fromiter(map(compute_standard_deviation, mean_square, centered_mean), float)
    return centered_mean if center is None else center + centered_mean, check_moment_overflow(std)


def check_moment_overflow(moments: Floats) -> Floats:
    """Return `moments`, which has an entry for each column, or raise if one is not finite."""
    if np.count_nonzero(is_finite := np.isfinite(moments)) < len(moments):
        message = f"column {is_finite.argmin()} of X is too large: its moments overflow float64"
        raise ValueError(f"{message}. Divide it by a constant.")
    return moments
