"""Dense storage, as a 2-D array or a list of columns. Values are copied only where necessary."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from pds_fast.matrices.base import ALL, MAX_CONVERSION_BYTES, Matrix
from pds_fast.matrices.missing import NonFiniteEntries
from pds_fast.utils.typing import Array, Block, Floats
from pds_fast.utils.validation import as_numeric_array, require_2d

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class _DenseStorage(Matrix):
    """The kernels read float32 if it represents every input dtype exactly, and else float64."""

    is_sparse = False

    def __init__(self, name: str, shape: tuple[int, ...], dtypes: set[np.dtype[Any]]) -> None:
        self.name = name
        self.n_rows, self.n_columns = shape
        self.n_dense_columns, self.is_float32 = self.n_columns, True
        self._dtype: np.dtype[Any] = _FLOAT32
        for dtype in dtypes:
            is_narrow_float = dtype.kind == "f" and dtype.itemsize <= 4
            self.is_float32 &= is_narrow_float
            if not is_narrow_float and dtype.itemsize > 2:
                self._dtype = _FLOAT64
        self.dense_bytes_per_row = self.n_columns * self._dtype.itemsize

    def find_non_finite(self) -> Iterator[NonFiniteEntries]:
        block_size = MAX_CONVERSION_BYTES // (8 * self.n_columns + 1) + 1
        for start in range(0, self.n_rows, block_size):
            values = self.copy_dense_values(slice(start, start + block_size))
            if not (is_finite := np.isfinite(values)).all():
                rows, columns = np.nonzero(~is_finite)
                yield NonFiniteEntries(start + rows, columns, values[rows, columns])

    @cached_property
    def csr_matrix(self) -> Matrix:
        from scipy.sparse import csr_array

        from pds_fast.matrices.sparse import CsrMatrix

        return CsrMatrix(csr_array(self.copy_dense_values(ALL)))

    def _is_readable_in_place(self, array: Array) -> bool:
        """Return whether `array` has the kernels' dtype, and contiguous rows or columns."""
        return array.dtype == self._dtype and array.itemsize in array.strides


class DenseMatrix(_DenseStorage):
    """A 2-D array of shape (n_rows, n_columns)."""

    def __init__(self, X: Any, name: str = "X") -> None:
        self._array = array = as_numeric_array(X, name)
        if array.ndim != 2:
            hint = ". Reshape your data: reshape(-1, 1) for one column, reshape(1, -1) for one row"
            require_2d(array.shape, name, hint if array.ndim == 1 else "")
        super().__init__(name, array.shape, {array.dtype})
        if not self._is_readable_in_place(array):
            if self.n_rows * self.dense_bytes_per_row <= MAX_CONVERSION_BYTES:
                self._array = array.astype(self._dtype, order="K")
            else:
                self.conversion_bytes_per_row = int(self.dense_bytes_per_row)

    def get_block(self, rows: slice | Array) -> Array:
        values = self._array[rows]
        return values.astype(self._dtype, order="K") if self.conversion_bytes_per_row else values

    def copy_dense_values(self, rows: slice | Array, columns: slice = ALL) -> Floats:
        return self._array[rows, columns].astype(np.float64)

    def get_column(self, j: int) -> tuple[Array, None]:
        return np.require(self._array[:, j], self._dtype, "A"), None

    def select_columns(self, columns: Array) -> "DenseMatrix":
        return DenseMatrix(self._array.take(columns, axis=1), self.name)

    def select_rows(self, rows: Array) -> "RowSubsetMatrix | None":
        has_contiguous_rows = self._array.strides[1] == self._array.itemsize and self.n_columns > 1
        if not has_contiguous_rows or self.conversion_bytes_per_row:
            return None
        return RowSubsetMatrix(self._array, rows, self.name)


class RowSubsetMatrix(_DenseStorage):
    """A view of the rows of a C-order array at the indices `rows`."""

    def __init__(self, array: Array, rows: Array, name: str) -> None:
        super().__init__(name, (len(rows), array.shape[1]), {array.dtype})
        self._array, self._rows = array, rows

    def get_block(self, rows: slice | Array) -> Block:
        return self._array, self._rows[rows]

    def copy_dense_values(self, rows: slice | Array, columns: slice = ALL) -> Floats:
        return self._array[self._rows[rows], columns].astype(np.float64)

    def select_columns(self, columns: Array) -> DenseMatrix:
        return DenseMatrix(self._array[np.ix_(self._rows, columns)], self.name)

    def get_column(self, j: int) -> tuple[Array, None]:
        return self._array[self._rows, j], None

    def require_finite(self) -> None:
        # The error must give the row's index in the full array.
        DenseMatrix(self._array, self.name).require_finite()


class ColumnListMatrix(_DenseStorage):
    """A list of 1-D arrays of equal length, whose dtypes may differ."""

    def __init__(self, columns: list[Array], name: str = "X") -> None:
        super().__init__(name, (len(columns[0]), len(columns)), {c.dtype for c in columns})
        self._columns = columns
        is_readable = [self._is_readable_in_place(c) and c.flags.aligned for c in columns]
        self._converted_indices = [j for j in range(len(columns)) if not is_readable[j]]
        self.conversion_bytes_per_row = len(self._converted_indices) * self._dtype.itemsize

    def get_block(self, rows: slice | Array) -> list[Array]:
        block = [column[rows] for column in self._columns]
        for j in self._converted_indices:
            block[j] = block[j].astype(self._dtype)
        return block

    def copy_dense_values(self, rows: slice | Array, columns: slice = ALL) -> Floats:
        return np.array([column[rows] for column in self._columns[columns]], dtype=np.float64).T

    def select_columns(self, columns: Array) -> "ColumnListMatrix":
        return ColumnListMatrix([self._columns[j] for j in columns], self.name)

    def get_column(self, j: int) -> tuple[Array, None]:
        return np.require(self._columns[j], self._dtype, "A"), None
