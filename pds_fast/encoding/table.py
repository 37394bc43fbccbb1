"""A batch of raw rows, before its labels and levels are mapped to a model's indices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from pds_fast.backends.scoring import is_all_finite
from pds_fast.encoding.categorical import CategoricalColumn
from pds_fast.encoding.labels import as_labels
from pds_fast.encoding.schema import Schema
from pds_fast.matrices.convert import as_matrix, build_matrix, is_sparse
from pds_fast.matrices.dataframe import DataFrameAdapter, as_dataframe
from pds_fast.matrices.missing import MissingValueReport, NonFiniteEntries, count_missing_values
from pds_fast.matrices.series import NON_NUMERIC_HINT, to_exact_array
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import as_array, as_column, as_numeric_array, as_weights, require_2d

LABEL_COLUMN, WEIGHT_COLUMN = -2, -1
"""The column indices that identify the labels and the sample weights in `NonFiniteEntries`."""


class TableOrigin(NamedTuple):
    """The location of a table in its source, and the names that error messages use for it."""

    name: str = "X"
    first_row: int = 0
    batch_index: int = 0
    row_name: str = "row"
    label_name: str = "its label"
    weight_name: str = "its weight"


DEFAULT_ORIGIN = TableOrigin()


@dataclass(frozen=True)
class Table:
    """The feature columns of a batch of rows, with optional labels and sample weights."""

    schema: Schema
    n_rows: int
    numeric_columns: Any
    """A list of 1-D arrays, a CSR array or, if no column is categorical, a 2-D array."""
    categorical_columns: list[CategoricalColumn]
    labels: CategoricalColumn | None = None
    sample_weight: Floats | None = None
    origin: TableOrigin = DEFAULT_ORIGIN
    is_svmlight: bool = False
    """Whether the column indices are those of an svmlight file, not yet shifted to start at 0."""

    @classmethod
    def from_input(cls, X: Any, schema: Schema, y: Any = None, sample_weight: Any = None) -> Self:
        """Read a frame, an array or a sparse matrix of shape (n_rows, schema.n_inputs)."""
        X = as_2d_input(X)
        n_rows, n_inputs = X.shape
        if n_inputs != schema.n_inputs:
            raise ValueError(f"X has {n_inputs} columns, but the model has {schema.n_inputs}")
        labels = None if y is None else _encode_labels(as_column(as_labels(y), "y", n_rows))
        if sample_weight is not None:
            sample_weight = as_weights(sample_weight, "sample_weight", n_rows)
        return cls(schema, n_rows, *_read_features(X, schema), labels, sample_weight)

    @classmethod
    def concatenate(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of all `tables`, which must have the same schema."""
        first = tables[0]
        if len(tables) == 1:
            return first
        columns = zip(*(table.categorical_columns for table in tables), strict=True)
        labels = [table.labels for table in tables if table.labels]
        weights = [table.sample_weight for table in tables if table.sample_weight is not None]
        return replace(
            first,
            n_rows=sum(table.n_rows for table in tables),
            numeric_columns=_stack_rows([table.numeric_columns for table in tables]),
            categorical_columns=list(map(CategoricalColumn.concatenate, columns)),
            labels=CategoricalColumn.concatenate(labels) if labels else None,
            sample_weight=np.concatenate(weights) if weights else None,
        )

    @property
    def nbytes(self) -> int:
        """An estimate of the memory that the table occupies."""
        if is_sparse(self.numeric_columns):
            return 12 * self.numeric_columns.nnz + 16 * self.n_rows
        return 8 * self.n_rows * (self.schema.n_inputs + 2)

    def take_rows(self, rows: Array) -> Self:
        """Return a copy of the rows at the indices `rows`."""
        X = self.numeric_columns
        return replace(
            self,
            n_rows=len(rows),
            numeric_columns=[column.take(rows) for column in X] if isinstance(X, list) else X[rows],
            categorical_columns=[column.take_rows(rows) for column in self.categorical_columns],
            labels=self.labels and self.labels.take_rows(rows),
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
        )

    def find_missing_values(self, check_numeric_columns: bool = True) -> MissingValueReport:
        """Count the missing values. Raise ValueError for infinity or a negative sample weight."""
        if self.sample_weight is not None and (is_negative := self.sample_weight < 0).any():
            row = int(is_negative.argmax())
            raise ValueError(self._describe_entry("a negative value", row, WEIGHT_COLUMN))
        entries = self._find_non_finite(check_numeric_columns)
        return count_missing_values(entries, self._describe_entry, self.origin.batch_index)

    def find_complete_rows(self) -> Array | None:
        """Return the indices of the rows with no missing value, or None if all are complete."""
        if not self.find_missing_values().count:
            return None
        is_complete = np.ones(self.n_rows, bool)
        for entries in self._find_non_finite(check_numeric_columns=True):
            is_complete[entries.rows] = False
        return np.flatnonzero(is_complete)

    def drop_incomplete_rows(self) -> Self:
        """Return the rows with no missing value."""
        rows = self.find_complete_rows()
        return self if rows is None else self.take_rows(rows)

    def _find_non_finite(self, check_numeric_columns: bool) -> Iterator[NonFiniteEntries]:
        """Yield the missing and infinite entries, with their input column indices."""
        schema = self.schema
        if check_numeric_columns and self.n_rows and schema.n_inputs > len(schema.levels):
            matrix = build_matrix(self.numeric_columns)
            if matrix.is_sparse or not is_all_finite(matrix):
                for rows, columns, values in matrix.find_non_finite():
                    columns = np.take(schema.numeric_indices, columns) if schema.levels else columns
                    yield NonFiniteEntries(rows, columns, values)
        encoded_columns = [*self.categorical_columns, self.labels]
        for j, column in zip([*schema.levels, LABEL_COLUMN], encoded_columns, strict=True):
            if column and column.codes.dtype != bool and column.codes.min(initial=0) < 0:
                rows = np.flatnonzero(column.codes < 0)
                yield NonFiniteEntries(rows, np.full(len(rows), j), np.full(len(rows), np.nan))
        if (weights := self.sample_weight) is not None:
            rows = np.flatnonzero(~np.isfinite(weights))
            yield NonFiniteEntries(rows, np.full(len(rows), WEIGHT_COLUMN), weights[rows])

    def _describe_entry(self, value_name: str, row: int, j: int) -> str:
        origin, value_name = self.origin, "no value" if value_name == "NaN" else value_name
        column = {LABEL_COLUMN: origin.label_name, WEIGHT_COLUMN: origin.weight_name}.get(j)
        column = column or f"column {self.schema.get_column_key(j)!r}"
        location = f"{origin.row_name} {origin.first_row + row}, {column}"
        return f"{origin.name} has {value_name} at {location}"


def as_2d_input(X: Any) -> Any:
    """Return X as a `DataFrameAdapter`, a 2-D array or a sparse matrix, without conversion."""
    if (frame := as_dataframe(X)) is not None:
        return frame
    if not is_sparse(X):
        X = np.array(X, object) if isinstance(X, list | tuple) else as_array(X, "X")
    require_2d(X.shape, "X")
    return X


def _encode_labels(labels: Array) -> CategoricalColumn:
    column = CategoricalColumn.from_values(labels)
    if labels.dtype == object and column.codes.min(initial=0) < 0:
        # Nullable integers or booleans have dtype object only because of their missing values.
        levels = to_exact_array(column.levels.tolist(), "y")
        if levels.dtype.kind in "biu":
            return replace(column, levels=levels)
    return column


def _read_features(X: Any, schema: Schema) -> tuple[Any, list[CategoricalColumn]]:
    """Return the `numeric_columns` and `categorical_columns` of a `Table`."""
    if is_sparse(X):
        if schema.levels:
            raise ValueError("a sparse matrix cannot have categorical columns")
        as_matrix(X)  # This validates the indices, which SciPy's conversions do not.
        return X.tocsr(), []
    is_frame = isinstance(X, DataFrameAdapter)
    if not schema.levels:
        return X.read_values("X") if is_frame else as_numeric_array(X, "X"), []
    columns, indices = X.get_columns() if is_frame else list(X.T), schema.numeric_indices
    if is_frame:
        numeric = X.read_columns(columns, indices, "X")
    else:
        raw = (as_numeric_array(columns[j], f"column {j} of X", NON_NUMERIC_HINT) for j in indices)
        numeric = list(map(np.ascontiguousarray, raw))
    names = {j: f"column {schema.get_column_key(j)!r} of X" for j in schema.levels}
    return numeric, [CategoricalColumn.from_values(columns[j], names[j]) for j in names]


def _stack_rows(blocks: list[Any]) -> Any:
    """Concatenate lists of columns, or CSR arrays whose widths may differ."""
    if isinstance(blocks[0], list):
        return list(map(np.concatenate, zip(*blocks, strict=True)))
    from scipy import sparse

    width = max(block.shape[1] for block in blocks)
    widened = [sparse.csr_array((b.data, b.indices, b.indptr), (b.shape[0], width)) for b in blocks]
    return sparse.vstack(widened, "csr")
