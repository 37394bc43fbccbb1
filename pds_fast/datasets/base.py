"""The interface to all the rows of a fit, whether in memory, in files or on Dask."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.backends.scoring import raise_for_non_finite_scores
from pds_fast.datasets.partition import Partition
from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult
from pds_fast.matrices.base import MatrixInfo, RowEntries
from pds_fast.utils.typing import Array, Block, Floats
from pds_fast.utils.validation import as_float64_array

if TYPE_CHECKING:
    from pds_fast.kernels.evaluator import BlockEvaluator

type TargetTransform = Callable[[RowData, slice | Array], RowData]
"""Maps a partition's `RowData` and its row indices in the whole dataset to new `RowData`."""


class Dataset(ABC):
    """A subclass implements the three abstract methods. The others are derived from them."""

    info: MatrixInfo
    n_threads: int
    """The threads that this process may use."""
    min_subsample_stride = 8
    """The stride of the largest subsample that is cheap to read."""
    capabilities: frozenset[type] = frozenset()
    """The optional protocols below that this dataset supports."""

    @abstractmethod
    def map_reduce[T](self, function: Callable[[Partition], T], combine: Callable[[T, T], T]) -> T:
        """Run `function` on each partition where it is stored, and combine the results."""

    @abstractmethod
    def transform_targets(self, transform: TargetTransform) -> Self:
        """Return a dataset that shares X and has transformed `RowData`."""

    @abstractmethod
    def estimate_cost(self, request: EvaluationRequest) -> float:
        """Return the cost of `evaluate_loss`, including any I/O, in the unit of `cost_model`."""

    def evaluate_loss(self, request: EvaluationRequest) -> EvaluationResult:
        """Return the sums that `request` specifies, from one pass over the rows."""
        return self.map_reduce(operator.methodcaller("evaluate_loss", request), operator.iadd)

    def evaluate_loss_checked(self, request: EvaluationRequest) -> EvaluationResult:
        """As `evaluate_loss`, but raise ValueError if the loss is not finite."""
        result = self.evaluate_loss(request)
        if not math.isfinite(result.loss):
            raise_for_non_finite_scores(self.info, has_nan=True)
        return result

    def create_evaluator(self, request: EvaluationRequest) -> "BlockEvaluator | None":
        """Return a compiled evaluator of all rows, or None if they are not in memory."""
        return None

    def matmul(self, w: Floats, rows: Array | None = None) -> Floats:
        """Return ``[X, 1] @ w.T``, for all rows or those at the indices `rows`."""
        scores = self.collect_rows(partial(_multiply_partition, w))
        return scores if rows is None else scores[rows]

    def collect_rows(self, function: Callable[[Partition], Array]) -> Array:
        """Concatenate, in row order, the per-row values that `function` gives each partition."""
        results = self.map_reduce(partial(_key_by_first_row, function), operator.ior)
        arrays = [results[first_row] for first_row in sorted(results)]
        return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)

    def sample_rows(self, count: int) -> Floats:
        """Return the dense columns of about `count` evenly spaced rows of non-zero weight."""
        fraction = count / self.info.n_rows
        return self.map_reduce(partial(_sample_fraction, Partition.sample_rows, fraction), _stack)

    def sample_row_entries(self, count: int) -> list[RowEntries]:
        """Return the sparse entries of the rows that `sample_rows` selects."""
        sample = partial(_sample_fraction, Partition.sample_row_entries, count / self.info.n_rows)
        return self.map_reduce(sample, operator.add)

    @cached_property
    def class_total_cache(self) -> dict[int, Floats]:
        """The results of `get_class_totals`, by subsample stride."""
        return {}

    def get_class_totals(self, n_classes: int, subsample_stride: int = 1) -> Floats:
        """Return the total sample weight of each class in the subsample."""
        cache = self.class_total_cache
        if subsample_stride not in cache:
            cache[subsample_stride] = self.compute_class_totals(n_classes, subsample_stride)
        return cache[subsample_stride]

    def compute_class_totals(self, n_classes: int, subsample_stride: int) -> Floats:
        compute = operator.methodcaller("compute_class_totals", n_classes, subsample_stride)
        return self.map_reduce(compute, np.add)

    def relabel_classes(self, new_indices: Array | None, factors: Floats | None = None) -> Self:
        """Map class k to `new_indices[k]`, and multiply its sample weights by `factors[k]`."""
        dataset = self.transform_targets(partial(_relabel_rows, new_indices, factors))
        for stride, totals in self.class_total_cache.items():
            totals = totals if factors is None else totals * factors
            if new_indices is not None:
                totals = as_float64_array(np.bincount(new_indices, totals))
            dataset.class_total_cache[stride] = totals
        return dataset

    def repeat_rows(self, counts: Array) -> Self:
        """Multiply each row's sample weight by its entry of `counts`."""
        return self.transform_targets(partial(_multiply_weights, counts))

    def select_rows(self, mask: Array) -> Self:
        """Keep the rows in `mask` without copying X. The others may remain, with zero weight."""
        return self.repeat_rows(mask)


class ColumnSelectable(Protocol):
    """A dataset that can be restricted to some of its columns."""

    def select_columns(self, columns: Array) -> Dataset:
        """Return the columns with those indices, which may be copied."""

    def compute_row_derivatives(self, request: EvaluationRequest, scores: Floats) -> Floats:
        """As in `Partition`."""

    def transpose_matmul(self, row_values: Floats, center: Floats | None) -> Floats:
        """As in `CsrConvertible`."""

    def find_active_columns(self, threshold: float) -> Array:
        """Return a mask with every column j where ``sample_weight @ abs(X[:, j]) > threshold``."""


class CsrConvertible(Protocol):
    """A dataset whose rows can be visited in any order."""

    def convert_to_csr(self, center: Floats | None) -> tuple[Block, RowData]:
        """Return ``X - center`` as a CSR block, and the row data."""

    def transpose_matmul(self, row_values: Floats, center: Floats | None) -> Floats:
        """Return ``row_values.T @ [X - center, 1]``, for `row_values` of shape (n_rows, k)."""


class RowSpaceProjectable(Protocol):
    """A dense dataset that can be expressed in the space that its rows span."""

    def compute_row_gram(self, center: Floats | None) -> Floats:
        """Return ``(X - center) @ (X - center).T``."""

    def replace_matrix(self, array: Floats) -> Dataset:
        """Return the same row data with `array` as X."""

    def transpose_matmul(self, row_values: Floats, center: Floats | None) -> Floats:
        """As in `CsrConvertible`."""


def _sample_fraction[T](
    sample: Callable[[Partition, int], T], fraction: float, partition: Partition
) -> T:
    return sample(partition, math.ceil(fraction * partition.X.n_rows))


def _stack(first: Floats, second: Floats) -> Floats:
    return np.concatenate([first, second])


def _relabel_rows(
    new_indices: Array | None, factors: Floats | None, row_data: RowData, _: slice | Array
) -> RowData:
    y, sample_weight = row_data.y, row_data.sample_weight
    if factors is not None:
        is_uniform = sample_weight is not None and np.ptp(factors) == 0
        row_factors = factors[0] if is_uniform else factors.take(y)
        sample_weight = row_factors if sample_weight is None else row_factors * sample_weight
    if new_indices is not None:
        y = new_indices.take(y)
    return replace(row_data, y=y, sample_weight=sample_weight)


def _multiply_weights(counts: Array, row_data: RowData, rows: slice | Array) -> RowData:
    sample_weight = 1.0 if row_data.sample_weight is None else row_data.sample_weight
    return replace(row_data, sample_weight=counts[rows] * sample_weight)


def _key_by_first_row(
    function: Callable[[Partition], Array], partition: Partition
) -> dict[int, Array]:
    return {partition.first_row: function(partition)}


def _multiply_partition(w: Floats, partition: Partition) -> Floats:
    return partition.backend.matmul(partition.X, w)
