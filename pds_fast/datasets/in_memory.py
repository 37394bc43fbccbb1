"""A dataset whose rows are all in this process's memory."""

import operator
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np

from pds_fast import kernels
from pds_fast.backends.base import Backend, RowData
from pds_fast.backends.fused import FusedBackend
from pds_fast.datasets import base
from pds_fast.datasets.base import Dataset, TargetTransform
from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.partition import Partition
from pds_fast.datasets.training_data import LoadOptions, TrainingData
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.labels import encode_labels
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.statistics import TableEncoder, TableStatistics
from pds_fast.encoding.table import Table, as_2d_input
from pds_fast.kernels.evaluation import EvaluationRequest
from pds_fast.matrices.base import ALL, MAX_CONVERSION_BYTES, Matrix
from pds_fast.matrices.convert import as_matrix, require_nonempty
from pds_fast.matrices.dataframe import as_dataframe, find_categorical_columns, get_column_names
from pds_fast.matrices.dense import DenseMatrix
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.parallel.pool import map_reduce
from pds_fast.utils.typing import Array, Block, Floats
from pds_fast.utils.validation import as_sample_weight

_SPARSE_CAPABILITIES = frozenset[type]({base.ColumnSelectable, base.CsrConvertible})
_DENSE_CAPABILITIES = _SPARSE_CAPABILITIES | {base.RowSpaceProjectable}


class InMemoryDataset(Partition, Dataset):
    """A dataset that is its own single partition. It implements the optional protocols."""

    def __init__(self, X: Matrix, row_data: RowData, backend: Backend, first_row: int = 0) -> None:
        self.X, self.row_data, self.backend, self.first_row = X, row_data, backend, first_row
        self.info, self.n_threads = X, backend.n_threads

    @property
    def capabilities(self) -> frozenset[type]:  # type: ignore[override]
        if self.X.codes_per_row:
            return frozenset()
        return _SPARSE_CAPABILITIES if self.X.is_sparse else _DENSE_CAPABILITIES

    def map_reduce[T](self, function: Callable[[Partition], T], combine: Callable[[T, T], T]) -> T:
        return function(self)

    def transform_targets(self, transform: TargetTransform) -> Self:
        rows = slice(self.first_row, self.first_row + self.X.n_rows)
        return replace(self, row_data=transform(self.row_data, rows))

    def estimate_cost(self, request: EvaluationRequest) -> float:
        return self.backend.estimate_cost(self.X, request)

    def create_evaluator(
        self, request: EvaluationRequest
    ) -> "kernels.evaluator.BlockEvaluator | None":
        return self.backend.create_evaluator(self.X, self.row_data, request)

    def select_rows(self, mask: Array) -> Self:
        rows = np.flatnonzero(mask)
        if (X := self.X.select_rows(rows)) is None:
            return super().select_rows(mask)
        return replace(self, X=X, row_data=self.row_data.select_rows(rows))

    def matmul(self, w: Floats, rows: Array | None = None) -> Floats:
        X = self.X if rows is None else self.X.select_rows(rows)
        return super().matmul(w, rows) if X is None else self.backend.matmul(X, w)

    def transpose_matmul(self, row_values: Floats, center: Floats | None) -> Floats:
        return self.backend.transpose_matmul(self.X, row_values, center)

    def select_columns(self, columns: Array) -> Self:
        return replace(self, X=self.X.select_columns(columns))

    def find_active_columns(self, threshold: float) -> Array:
        if threshold and (sample_weight := self.row_data.sample_weight) is not None:
            threshold /= float(sample_weight.max())
        return self.X.find_columns_above(threshold)

    def convert_to_csr(self, center: Floats | None) -> tuple[Block, RowData]:
        X = self.X.csr_matrix
        if center is not None:
            X = X.subtract_center(center) or X
        return X.get_block(ALL), self.row_data

    def compute_row_gram(self, center: Floats | None) -> Floats:
        X = self.X
        width = max(MAX_CONVERSION_BYTES // 4 // (8 * X.n_rows), X.n_rows)

        def multiply_columns(start: int) -> Floats:
            columns = slice(start, start + width)
            block = X.copy_dense_values(ALL, columns)
            with np.errstate(all="ignore"):
                block -= 0 if center is None else center[columns]
                return block @ block.T

        starts = range(0, X.n_columns, width)
        return map_reduce(multiply_columns, starts, operator.iadd, self.n_threads)

    def replace_matrix(self, array: Floats) -> Self:
        return replace(self, X=DenseMatrix(array))


def create_dataset(
    X: Matrix, row_data: RowData, n_threads: int | None = None, first_row: int = 0
) -> InMemoryDataset:
    """Attach a backend to X. Every partition is created here, so this selects the backend."""
    return InMemoryDataset(X, row_data, FusedBackend(get_thread_count(n_threads)), first_row)


def encode_dataset(
    table: Table, encoder: TableEncoder, n_threads: int | None, first_row: int = 0
) -> InMemoryDataset:
    """Return the encoded features, labels and sample weights of `table`."""
    X = encoder.features.encode_table(table)
    return create_dataset(X, encoder.encode_targets(table), n_threads, first_row)


def load_training_data(X: Any, y: Any, sample_weight: Any, options: LoadOptions) -> TrainingData:
    """Validate and encode an array, a sparse matrix or a data frame."""
    X, y, sample_weight = collect_aligned({"X": X, "y": y, "sample_weight": sample_weight})
    if (frame := as_dataframe(X)) is not None:
        X = frame
    schema = options.schema
    has_levels = (schema and schema.levels) or (frame and find_categorical_columns(frame))
    if has_levels or options.drop_missing or options.categorical is not None:
        X = as_2d_input(X)
        schema = schema or Schema.from_input(X, options.categorical)
        table = Table.from_input(X, schema, y, sample_weight)
        statistics, table = TableStatistics.from_table(table, options.drop_missing)
        encoder = statistics.create_encoder()
        dataset = encode_dataset(table, encoder, options.n_threads)
        return TrainingData.from_statistics(dataset, statistics, encoder)

    # X is all numeric, so it is not read before the fit, whose first pass detects missing values.
    matrix = require_nonempty(as_matrix(X))
    classes, codes = encode_labels(y, matrix.n_rows)
    matrix.can_drop_missing, nonzero_weight_count = True, None
    if sample_weight is not None:
        sample_weight = as_sample_weight(sample_weight, "sample_weight", matrix.n_rows)
        nonzero_weight_count = int(np.count_nonzero(sample_weight > 0))
    dataset = create_dataset(matrix, RowData(codes, sample_weight), options.n_threads)
    features = FeatureEncoder(Schema(matrix.n_columns, get_column_names(X)))
    return TrainingData(dataset, classes, features, nonzero_weight_count)
