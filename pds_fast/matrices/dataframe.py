"""Adapters for containers with named columns, and the matching of columns by name."""

import sys
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pds_fast.matrices import series
from pds_fast.matrices.series import is_instance, is_pandas_series
from pds_fast.utils.validation import as_numeric_array, is_number

MAX_COPIED_VALUES = 2**16
"""Up to this many values, copying a frame is faster than iterating over its columns."""


class DataFrameAdapter(ABC):
    """A uniform view of a container with named columns."""

    def __init__(self, data: Any, labels: Sequence[Any]) -> None:
        self._data = data
        self.labels = labels
        """The column labels. In pandas they need not be strings."""

    @abstractmethod
    def get_columns(self) -> list[Any]:
        """Return each column as a NumPy array, a pandas Series or a narwhals Series."""

    def select_columns(self, indices: list[int]) -> Any:
        """Return the columns in a container that `as_dataframe` accepts, which stays lazy."""
        return self._data[[self.labels[j] for j in indices]]

    @property
    def row_count(self) -> int:
        return len(self._data)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, self.labels))

    @property
    def shape(self) -> tuple[int, int]:
        return self.row_count, len(self.labels)

    @cached_property
    def dtypes(self) -> Sequence[Any]:
        """The columns' pandas or narwhals dtypes. It is empty for other containers."""
        return ()

    def collect(self) -> "DataFrameAdapter":
        """Return the frame with its rows in memory."""
        return self

    def read_values(self, name: str) -> Any:
        """Return all values as a numeric 2-D array, a sparse matrix or a list of columns."""
        return self.read_columns(self.get_columns(), range(len(self.labels)), name)

    def read_columns(self, columns: list[Any], indices: Sequence[int], name: str) -> Any:
        """Convert the `columns` at `indices` to a list of arrays, or to CSR if most are sparse."""
        selected = [(columns[j], f"column {self.labels[j]!r} of {name}") for j in indices]
        if 2 * sum(_is_sparse_column(column) for column, _ in selected) > len(selected):
            return _build_csr(selected, self.row_count)
        return [series.to_numeric_array(column, description) for column, description in selected]


class _PandasFrame(DataFrameAdapter):
    """A pandas or Dask frame. narwhals adds 1 ms, rejects repeated labels and ignores sparsity."""

    def __init__(self, frame: Any) -> None:
        super().__init__(frame, frame.columns.tolist())

    def get_columns(self) -> list[Any]:
        return [column for _, column in self._data.items()]

    def collect(self) -> DataFrameAdapter:
        is_lazy = is_instance(self._data, "dask.dataframe", "DataFrame")
        return _PandasFrame(self._data.compute()) if is_lazy else self

    @cached_property
    def dtypes(self) -> Sequence[Any]:
        return self._data.dtypes.tolist()

    def read_values(self, name: str) -> Any:
        if (self._data.size <= MAX_COPIED_VALUES or self._is_single_block()) and all(
            isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in self.dtypes
        ):
            values = self._data.to_numpy()
            if values.dtype != object:  # A mix of booleans and floats has dtype object.
                return values
        return super().read_values(name)

    def _is_single_block(self) -> bool:
        """Return whether the frame is stored as one array, so that `to_numpy` returns a view."""
        head = self._data.iloc[:1]
        return np.may_share_memory(head.to_numpy(), head.to_numpy())


class _NarwhalsFrame(DataFrameAdapter):
    """A narwhals frame. A lazy one must be collected before its values are read."""

    def __init__(self, frame: Any) -> None:
        schema = frame.collect_schema()
        super().__init__(frame, schema.names())
        self.dtypes, self._is_lazy = schema.dtypes(), is_instance(frame, "narwhals", "LazyFrame")

    def get_columns(self) -> list[Any]:
        return list(self._data.iter_columns())

    def read_values(self, name: str) -> Any:
        is_float64 = set(map(str, self.dtypes)) == {"Float64"}
        if is_float64 and self.row_count * len(self.labels) <= MAX_COPIED_VALUES:
            return self._data.to_numpy()
        return super().read_values(name)

    def select_columns(self, indices: list[int]) -> Any:
        if not self._is_lazy:
            return self._data[:, indices].to_native()
        if is_instance(native := self._data.to_native(), "polars", "LazyFrame"):
            # Polars would read the name "*" as a wildcard, and "^a$" as a pattern.
            return native.select(sys.modules["polars"].nth(indices))
        return self._data.select([self.labels[j] for j in indices]).to_native()

    def collect(self) -> DataFrameAdapter:
        return _NarwhalsFrame(self._data.collect()) if self._is_lazy else self


class _RecordFrame(DataFrameAdapter):
    """A NumPy structured array."""

    def get_columns(self) -> list[Any]:
        return [self._data[label] for label in self.labels]


class _RowListFrame(DataFrameAdapter):
    """A list of mappings, one for each row. An absent key is a missing value."""

    def get_columns(self) -> list[Any]:
        return [series.to_object_array([row.get(key) for row in self._data]) for key in self.labels]

    def select_columns(self, indices: list[int]) -> Any:
        return _RowListFrame(self._data, [self.labels[j] for j in indices])


class _MatrixFrame(DataFrameAdapter):
    """A 2-D array or a sparse matrix with column names, as formulaic produces."""

    @property
    def row_count(self) -> int:
        return self._data.shape[0]

    def get_columns(self) -> list[Any]:
        if not isinstance(self._data, np.ndarray):
            raise ValueError("a sparse matrix cannot have categorical columns")
        return list(self._data.T)

    def select_columns(self, indices: list[int]) -> Any:
        return _MatrixFrame(self._data[:, indices], [self.labels[j] for j in indices])

    def read_values(self, name: str) -> Any:
        is_dense = isinstance(self._data, np.ndarray)
        return as_numeric_array(self._data, name) if is_dense else self._data.tocsr()


def as_dataframe(X: Any) -> DataFrameAdapter | None:
    """Return a view of X if it has named columns, or else None."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return None
    if isinstance(X, DataFrameAdapter):
        return X
    if is_instance(X, "pandas", "DataFrame") or is_instance(X, "dask.dataframe", "DataFrame"):
        return _PandasFrame(X)
    if is_instance(X, "formulaic", "ModelMatrix") and X.model_spec is not None:
        return as_dataframe(X.__wrapped__) or _MatrixFrame(X.__wrapped__, X.model_spec.column_names)
    if isinstance(X, np.ndarray):
        return None if X.dtype.names is None else _RecordFrame(X.reshape(-1), X.dtype.names)
    if isinstance(X, Sequence):
        return _wrap_named_rows(X) if any(map(_is_named_row_type, set(map(type, X)))) else None
    if is_instance(X, "polars", "Series") and is_instance(X.dtype, "polars", "Struct"):
        X = X.struct.unnest()
    if (frame := wrap_frame(X)) is None:
        return None
    if frame.implementation.is_pandas() or frame.implementation.is_dask():
        return _PandasFrame(frame.to_native())
    return _NarwhalsFrame(frame)


def wrap_frame(X: Any) -> Any:
    """Return X as a narwhals DataFrame or LazyFrame, or None if it is neither."""
    if not hasattr(type(X), "columns"):  # Other input does not import narwhals.
        return None
    import narwhals as nw

    if is_instance(X, "pyarrow", "RecordBatch"):
        X = sys.modules["pyarrow"].Table.from_batches([X])
    frame = nw.from_native(X, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def as_named_row(x: Any) -> Mapping[Any, Any] | None:
    """Return a dict, named tuple, Series or NumPy record as a mapping, or else None."""
    if isinstance(x, Mapping):
        return x
    if isinstance(x, np.void | np.ndarray):
        names = None if x.ndim else x.dtype.names
        return None if names is None else {name: x[name][()] for name in names}
    if hasattr(x, "_fields"):
        return dict(zip(x._fields, x, strict=True))
    if is_instance(x, "narwhals", "Series"):
        x = x.to_native()
    if is_pandas_series(x) and not x.index.is_unique:
        raise ValueError(f"a row has the repeated name {x.index[x.index.duplicated()][0]!r}")
    return dict(zip(x.keys(), x, strict=True)) if hasattr(x, "keys") else None


def is_dataframe(X: Any) -> bool:
    """Return whether X is a container with named columns."""
    return as_dataframe(X) is not None


def get_column_names(X: Any) -> tuple[str, ...] | None:
    """Return the names of X's columns as strings, or None if it has none."""
    return None if (frame := as_dataframe(X)) is None else frame.names


def find_categorical_columns(X: Any) -> list[int]:
    """Return the indices of the columns that have a categorical dtype."""
    dtypes = () if (frame := as_dataframe(X)) is None else frame.dtypes
    return [j for j, dtype in enumerate(dtypes) if series.is_categorical_dtype(dtype)]


def select_named_columns(X: Any, names: tuple[str, ...] | None) -> Any:
    """Return X with the named columns in that order, if X has names and `names` is not None."""
    if names is None or (frame := as_dataframe(X)) is None or frame.names == names:
        return X
    indices = _match_names(frame.labels, names, "X")
    return X if indices is None else frame.select_columns(indices)


def select_row_values(x: Any, names: tuple[str, ...] | None) -> Any:
    """Return the values of a named row or one-row frame in the order of `names`.

    Any other x is returned unchanged.
    """
    if (type(x) is list and len(x) > 1) or (type(x) is np.ndarray and x.dtype.names is None):
        return x
    if type(x) is dict and names is not None:
        try:
            return [x[name] for name in names]
        except KeyError:
            pass  # The keys may be integers; if not, the error below lists the absent names.
    if isinstance(x, Mapping) and names is None:
        raise ValueError("the model has no column names, so x must be a list of values")
    if is_instance(x, "pandas", "DataFrame") or (row := as_named_row(x)) is None:
        if (frame := as_dataframe(x)) is None:
            return x
        labels, values = frame.labels, _read_single_row(frame)
    else:
        labels, values = list(row), list(row.values())
    indices = None if names is None else _match_names(labels, names, "x")
    return values if indices is None else [values[j] for j in indices]


def _match_names(labels: Sequence[Any], names: tuple[str, ...], argument: str) -> list[int] | None:
    """Return the index in `labels` of each name, or None if columns are matched by position."""
    if (label_names := tuple(map(str, labels))) == names:
        return None
    counts = Counter(label_names)
    if missing := [name for name in names if name not in counts]:
        if list(labels) == list(range(len(names))):  # The default labels of pandas.
            return None
        raise ValueError(f"{argument} lacks columns that the model was fitted on: {missing[:10]}")
    if repeated := [
        name for name, count in Counter(names).items() if count > 1 or counts[name] > 1
    ]:
        raise ValueError(f"columns cannot be matched by name, as {repeated[0]!r} is repeated")
    indices = {name: j for j, name in enumerate(label_names)}
    return [indices[name] for name in names]


def _is_named_row_type(cls: type) -> bool:
    return hasattr(cls, "keys") or hasattr(cls, "_fields") or issubclass(cls, np.void)


def _wrap_named_rows(rows: Sequence[Any]) -> DataFrameAdapter:
    mappings, labels = [], dict[Any, None]()
    for index, row in enumerate(rows):
        if (mapping := as_named_row(row)) is None:
            raise ValueError(f"other rows have names, but row {index} is a {type(row).__name__}")
        mappings.append(mapping)
        if mapping.keys() != labels.keys():
            labels |= dict.fromkeys(mapping)
    return _RowListFrame(mappings, list(labels))


def _read_single_row(frame: DataFrameAdapter) -> list[Any]:
    frame = frame.collect()
    if frame.row_count != 1:
        raise ValueError(f"x must be one row, but has {frame.row_count} rows")
    if isinstance(frame, _MatrixFrame):
        values = frame.read_values("x")
        return list(values[0] if isinstance(values, np.ndarray) else values.toarray()[0])
    return [c[0] if isinstance(c, np.ndarray) else c.to_list()[0] for c in frame.get_columns()]


def _is_sparse_column(column: Any) -> bool:
    if not is_pandas_series(column) or not is_instance(column.dtype, "pandas", "SparseDtype"):
        return False
    return is_number(column.dtype.fill_value) and column.dtype.fill_value == 0


def _build_csr(described_columns: list[tuple[Any, str]], row_count: int) -> Any:
    from scipy import sparse

    values, rows = [], []
    for column, description in described_columns:
        if _is_sparse_column(column):
            values.append(as_numeric_array(column.array.sp_values, description))
            rows.append(column.array.sp_index.indices)
        else:
            dense = series.to_numeric_array(column, description)
            rows.append(np.flatnonzero(dense))
            values.append(dense[rows[-1]])
    entries = np.concatenate(values), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return sparse.csc_array(entries, (row_count, len(rows))).tocsr()
