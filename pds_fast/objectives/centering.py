"""The location and scale of each column, estimated from a few rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.objectives._centering import compute_center_and_scale, shift_intercepts
from pds_fast.utils.typing import Array, Floats

DENSE_SAMPLE_SIZE, SPARSE_SAMPLE_SIZE = 63, 15
MIN_SPARSE_OFFSET = 100
"""Centering a sparse column copies X, so its median must be this many scales away from zero."""


@dataclass(frozen=True)
class ColumnCentering:
    """The solvers' coefficients apply to ``[X - center, 1]``, which the kernels form as they read.

    Centering avoids cancellation in a column such as ``1000 + 0.01 * noise``. The center is a
    sample median: an outlier does not move it, and a constant column becomes exactly zero.
    """

    center: Floats | None
    """Zero for a sparse column near zero. None if all are such, or if there is no intercept."""
    robust_scale: Floats
    """A typical distance from the center; zero if every sampled value equals the center."""

    @classmethod
    def estimate(cls, dataset: Dataset, fit_intercept: bool) -> Self:
        n_columns = dataset.info.n_columns
        if not dataset.info.n_dense_columns:
            return cls(_find_sparse_center(dataset) if fit_intercept else None, np.zeros(n_columns))
        rows = dataset.sample_rows(DENSE_SAMPLE_SIZE)
        rows.sort(axis=0)
        return cls(*compute_center_and_scale(rows, n_columns, fit_intercept))

    def select_columns(self, columns: Array) -> Self:
        center = None if self.center is None else self.center[columns]
        return type(self)(center, self.robust_scale[columns])

    def uncenter_coefficients(self, w: Floats) -> Floats:
        """Return the coefficients that give the same scores on ``[X, 1]``, one row per score."""
        return shift_intercepts(w, len(self.robust_scale), self.center, -1)

    def center_coefficients(self, raw_w: Floats) -> Floats:
        """Invert `uncenter_coefficients`, and flatten the result."""
        return shift_intercepts(raw_w, len(self.robust_scale), self.center, 1).ravel()


def _find_sparse_center(dataset: Dataset) -> Floats | None:
    """Return the medians of the sparse columns that are far from zero in most rows."""
    if not (rows := dataset.sample_row_entries(SPARSE_SAMPLE_SIZE)):
        return None
    columns, values = map(np.concatenate, zip(*rows, strict=True))
    distinct_columns, inverse, counts = np.unique(columns, return_inverse=True, return_counts=True)
    is_frequent = counts > len(rows) / 2
    # Centering adds an entry to each row that lacks one, which must not multiply the size of X.
    if not 0 < np.count_nonzero(is_frequent) <= 4 * dataset.info.entries_per_row:
        return None
    sample = np.zeros((len(rows), np.count_nonzero(is_frequent)))
    row_indices = np.repeat(range(len(rows)), [len(row[0]) for row in rows])
    column_indices, is_kept = (np.cumsum(is_frequent) - 1)[inverse], is_frequent[inverse]
    np.add.at(sample, (row_indices[is_kept], column_indices[is_kept]), values[is_kept])
    sample.sort(axis=0)
    median = sample[len(rows) // 2]
    scale = np.sort(np.abs(sample - median), axis=0)[len(rows) // 2]
    is_far = np.isfinite(median) & (np.abs(median) > MIN_SPARSE_OFFSET * np.where(scale, scale, 1))
    if not is_far.any():
        return None
    center = np.zeros(dataset.info.n_columns)
    center[distinct_columns[is_frequent][is_far]] = median[is_far]
    return center
