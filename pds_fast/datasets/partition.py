"""Consecutive rows of a dataset that are in one process's memory."""

from dataclasses import dataclass, replace

import numpy as np

from pds_fast.backends.base import Backend, RowData
from pds_fast.backends.subsample import get_subsample_start, take_subsample
from pds_fast.encoding.labels import compute_class_totals
from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult
from pds_fast.matrices.base import Matrix, RowEntries
from pds_fast.matrices.dense import DenseMatrix
from pds_fast.utils.typing import Array, Floats


@dataclass
class Partition:
    """The argument of the functions that `Dataset.map_reduce` runs."""

    X: Matrix
    row_data: RowData
    backend: Backend
    first_row: int = 0
    """The index of the first row in the whole dataset."""

    def evaluate_loss(self, request: EvaluationRequest) -> EvaluationResult:
        return self.backend.evaluate_loss(self.X, self.row_data, request, self.first_row)

    def compute_row_derivatives(self, request: EvaluationRequest, scores: Floats) -> Floats:
        """Return the `row_derivatives` of `request` at `scores`, of shape (n_rows, n_scores)."""
        n_rows, n_scores = scores.shape
        w, out = np.eye(n_scores, n_scores + 1).ravel(), np.empty((2, n_scores, n_rows))
        request = replace(request, w=w, center=None, loss_only=True, row_derivatives=out)
        self.backend.evaluate_loss(DenseMatrix(np.asfortranarray(scores)), self.row_data, request)
        return out

    def compute_class_totals(self, n_classes: int, subsample_stride: int) -> Floats:
        """Return the total sample weight of each class in the subsample."""
        y, sample_weight = self.row_data.y, self.row_data.sample_weight
        if subsample_stride > 1:
            start = get_subsample_start(self.first_row, subsample_stride)
            y = take_subsample(y[start:], subsample_stride)
            if sample_weight is not None:
                sample_weight = take_subsample(sample_weight[start:], subsample_stride)
        return compute_class_totals(y, sample_weight, n_classes)

    def sample_rows(self, count: int) -> Floats:
        """Return the dense columns of about `count` evenly spaced rows of non-zero weight."""
        return self.X.copy_dense_values(self._select_spaced_rows(count))

    def sample_row_entries(self, count: int) -> list[RowEntries]:
        """Return the sparse entries of the rows that `sample_rows` selects."""
        return self.X.get_row_entries(self._select_spaced_rows(count))

    def _select_spaced_rows(self, count: int) -> slice | Array:
        step, sample_weight = -(-self.X.n_rows // count), self.row_data.sample_weight
        if sample_weight is None or sample_weight[::step].all():
            return slice(None, None, step)
        rows = np.flatnonzero(sample_weight > 0)
        return rows[:: -(-len(rows) // count) or 1]
