"""Mergeable statistics from the first pass over the training data, and the resulting encoder."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.labels import MAX_CLASSES, compute_class_totals, encode_labels
from pds_fast.encoding.levels import Level, as_level, merge_levels
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.table import Table
from pds_fast.matrices.base import MatrixInfo
from pds_fast.matrices.convert import is_sparse
from pds_fast.matrices.missing import MissingValueReport
from pds_fast.utils.typing import Array, Floats


@dataclass(frozen=True)
class TableEncoder:
    """Encodes both the features and the labels of training tables."""

    features: FeatureEncoder
    classes: Array
    class_indices: dict[Any, int]
    """Maps each raw label to its index into `classes`."""

    def encode_targets(self, table: Table) -> RowData:
        """Return the class indices (booleans for two classes) and sample weights of `table`."""
        assert table.labels is not None
        indices = [self.class_indices[label] for label in table.labels.levels.tolist()]
        codes, dtype = table.labels.codes, bool if len(self.classes) == 2 else np.int32
        if indices == list(range(len(indices))):
            return RowData(codes.astype(dtype, copy=False), table.sample_weight)
        return RowData(np.array(indices, dtype).take(codes), table.sample_weight)


class PartitionedMatrixInfo(MatrixInfo):
    """The `MatrixInfo` of rows that are not in memory. `check` implements `require_finite`."""

    def __init__(
        self, statistics: "TableStatistics", encoder: TableEncoder, check: Callable[[], None]
    ) -> None:
        assert statistics.empty_table is not None
        X = encoder.features.encode_table(statistics.empty_table)
        self.name, self.n_rows, self.is_float32 = X.name, statistics.n_rows, statistics.is_float32
        self.n_columns, self.n_dense_columns = X.n_columns, X.n_dense_columns
        self.dense_bytes_per_row, self.codes_per_row = X.dense_bytes_per_row, X.codes_per_row
        self.entries_per_row = statistics.entry_count / statistics.n_rows
        self.is_sparse, self._check = X.is_sparse, check

    def require_finite(self) -> None:
        self._check()


@dataclass
class TableStatistics:
    """The counts, labels and levels of one or more tables. Statistics are merged with +=."""

    n_rows: int = 0
    n_dropped: int = 0
    nonzero_weight_count: int = 0
    entry_count: int = 0
    sparse_width: int = 0
    min_sparse_index: int = 1
    """The entry count, column count and minimum column index are those of sparse tables."""
    is_float32: bool = True
    missing: MissingValueReport = field(default_factory=MissingValueReport)
    label_dtype: np.dtype[Any] | None = None
    label_totals: dict[Any, float] = field(default_factory=dict)
    """The total sample weight of each raw label."""
    levels: dict[int, set[Level]] = field(default_factory=dict)
    empty_table: Table | None = None
    """A table with no rows, which has the schema and dtypes of the data."""

    @classmethod
    def from_table(
        cls, table: Table, drop_missing: bool, check_numeric_columns: bool = True
    ) -> tuple[Self, Table]:
        """Return the statistics of `table`, and its rows that remain after `drop_missing`.

        If both flags are false, the values of dense numeric columns are not read.
        """
        kept = table.drop_incomplete_rows() if drop_missing else table
        statistics = cls(kept.n_rows, table.n_rows - kept.n_rows, kept.n_rows)
        if not drop_missing:
            statistics.missing = table.find_missing_values(check_numeric_columns)
        if kept.n_rows and not statistics.missing.count:
            statistics._collect(kept)
        return statistics, kept

    def _collect(self, table: Table) -> None:
        assert table.labels is not None
        labels, numeric = table.labels.levels, table.numeric_columns
        if table.sample_weight is not None:
            self.nonzero_weight_count = int(np.count_nonzero(table.sample_weight))
        totals = compute_class_totals(table.labels.codes, table.sample_weight, len(labels))
        self.label_totals = dict(zip(labels.tolist(), totals.tolist(), strict=False))
        for j, column in zip(table.schema.levels, table.categorical_columns, strict=True):
            self.levels[j] = set(map(as_level, column.levels))
        if is_sparse(numeric):
            self.entry_count, self.sparse_width = numeric.nnz, numeric.shape[1]
            self.min_sparse_index = int(numeric.indices.min(initial=1))
        dtypes = {column.dtype for column in (numeric if isinstance(numeric, list) else [numeric])}
        self.is_float32 = bool(dtypes) and all(t.kind == "f" and t.itemsize <= 4 for t in dtypes)
        self.label_dtype, self.empty_table = labels.dtype, table.take_rows(np.arange(0))

    def __iadd__(self, other: Self) -> Self:
        for name in ("n_rows", "n_dropped", "nonzero_weight_count", "entry_count", "missing"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.sparse_width = max(self.sparse_width, other.sparse_width)
        self.min_sparse_index = min(self.min_sparse_index, other.min_sparse_index)
        self.is_float32 &= other.is_float32
        self.empty_table = self.empty_table or other.empty_table
        self.label_dtype = _find_common_dtype(self.label_dtype, other.label_dtype)
        for label, total in other.label_totals.items():
            self.label_totals[label] = self.label_totals.get(label, 0) + total
        if len(self.label_totals) > MAX_CLASSES:
            self._encode_labels()  # This raises ValueError before the labels exhaust the memory.
        for j, levels in other.levels.items():
            self.levels.setdefault(j, set()).update(levels)
        return self

    def create_encoder(self, parse: Callable[[Array], Array] | None = None) -> TableEncoder:
        """Validate the data and return its encoder. `parse` converts raw labels to classes."""
        self.missing.raise_if_missing()
        if self.empty_table is None:
            cause = " without missing values" * bool(self.n_dropped)
            raise ValueError(f"the data has no rows{cause}")
        if not 0 < (total := sum(self.label_totals.values())) < 1e300:
            problem = f"too large (sum {total:g} >= 1e300)" if total else "zero for every row"
            raise ValueError(f"sample_weight is {problem}")
        classes, codes = self._encode_labels(parse)
        indices = dict(zip(self.label_totals, map(int, codes), strict=True))
        return TableEncoder(FeatureEncoder(self._infer_schema(self.empty_table)), classes, indices)

    def get_class_totals(self, encoder: TableEncoder) -> Floats:
        """Return the total sample weight of each class, of shape (n_classes,)."""
        indices, totals = encoder.class_indices.values(), self.label_totals.values()
        return np.bincount(list(indices), list(totals)).astype(np.float64)

    def _infer_schema(self, table: Table) -> Schema:
        """Complete the schema of `table` with the levels and the svmlight index range."""
        schema = table.schema
        if table.is_svmlight and not schema.n_inputs:
            if (first_index := schema.first_index) is None:
                first_index = min(self.min_sparse_index, 1)
            schema = Schema(self.sparse_width - first_index, first_index=first_index)
        if schema.n_inputs < 1:
            raise ValueError("X has no columns")
        levels = {j: known or merge_levels(self.levels[j]) for j, known in schema.levels.items()}
        return replace(schema, levels=levels)

    def _encode_labels(self, parse: Callable[[Array], Array] | None = None) -> tuple[Array, Array]:
        labels = np.array(list(self.label_totals), self.label_dtype)
        return encode_labels(labels if parse is None else parse(labels), len(labels))


def _find_common_dtype(first: Any, second: Any) -> np.dtype[Any] | None:
    """Return a dtype for labels of both dtypes. None stands for a table with no labels."""
    if first is None or second is None:
        return second if first is None else first
    is_compatible = first.kind == second.kind or {first.kind, second.kind} <= set("biuf")
    return np.result_type(first, second) if is_compatible else np.dtype(object)
