"""The scores and the mean loss of every model of a path, on the test rows of a fold."""

import math
import operator
from collections.abc import Iterator
from functools import partial
from typing import cast

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.datasets.base import ColumnSelectable, Dataset
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.datasets.partition import Partition
from pds_fast.kernels.evaluation import EvaluationRequest
from pds_fast.matrices.dense import DenseMatrix
from pds_fast.objectives.losses import Loss
from pds_fast.training.folds import count_rows
from pds_fast.utils.typing import Array, Floats

MAX_SCORES_PER_PASS = 12
"""The number of score columns that one pass over the test rows computes."""
MAX_COPIED_COLUMN_FRACTION = 1 / 8
"""If the path uses at most this fraction of the columns, they are copied before scoring."""


def iterate_scores(dataset: Dataset, path: Floats, rows: Array) -> Iterator[Floats]:
    """Yield the scores of `rows`, of shape (len(rows), n_scores), for each model in `path`.

    `path` has shape (n_models, n_scores, n_columns + 1).
    """
    is_used = path.any(axis=(0, 1))
    is_used[[0, -1]] = True  # A matrix needs a column, and the intercept is last.
    if ColumnSelectable in dataset.capabilities and is_used.mean() <= MAX_COPIED_COLUMN_FRACTION:
        dataset = cast(ColumnSelectable, dataset).select_columns(np.flatnonzero(is_used[:-1]))
        path = path.compress(is_used, axis=2)
    n_scores = path.shape[1]
    pass_count = math.ceil(len(path) / max(MAX_SCORES_PER_PASS // n_scores, 1))
    for batch in np.array_split(path, pass_count):
        scores = dataset.matmul(batch, rows)
        yield from scores.reshape(len(rows), len(batch), n_scores).swapaxes(0, 1)


def compute_mean_losses(
    dataset: Dataset, loss: Loss, path: Floats, rows: Array, is_class_scored: Array
) -> Floats:
    """Return the weighted mean loss on `rows` of each model in `path`. Files are read once.

    Only the classes in the mask `is_class_scored` count. If that leaves no row, the result is NaN.
    """
    counts = count_rows(rows, dataset.info.n_rows)
    sum_losses = partial(_sum_partition_losses, loss, path, is_class_scored)
    sums: Floats = dataset.repeat_rows(counts).map_reduce(sum_losses, operator.add)
    return sums[:-1] / (sums[-1] or math.nan)


def _sum_partition_losses(
    loss: Loss, path: Floats, is_class_scored: Array, partition: Partition
) -> Floats:
    """Return the weighted sum of the loss for each model, followed by the sum of the weights."""
    y, sample_weight = partition.row_data.y, partition.row_data.sample_weight
    assert sample_weight is not None
    rows = np.flatnonzero((sample_weight > 0) & is_class_scored.take(y))
    if not len(rows):
        return np.zeros(len(path) + 1)
    y, sample_weight = y[rows], sample_weight[rows]
    # The kernels compute the loss from the scores, which they receive as X with an identity model.
    identity = np.eye(loss.n_scores, loss.n_scores + 1).ravel()
    request = EvaluationRequest(loss.kernel_type, identity, loss_only=True)

    def sum_loss(scores: Floats, targets: Array) -> float:
        X = DenseMatrix(np.ascontiguousarray(scores))
        return partition.backend.evaluate_loss(X, RowData(targets, sample_weight), request).loss

    dataset, sums = InMemoryDataset(partition.X, partition.row_data, partition.backend), []
    for scores in iterate_scores(dataset, path, rows):
        if (n_scores := scores.shape[1]) == loss.n_scores:
            sums.append(sum_loss(scores, y))
        else:  # The loss of a one-vs-rest model is the sum over its classes.
            scored_classes = np.arange(n_scores)[is_class_scored]
            sums.append(sum(sum_loss(scores[:, k, None], y == k) for k in scored_classes))
    return np.array([*sums, sample_weight.sum()])
