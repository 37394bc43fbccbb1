"""Storage for dense columns followed by one-hot columns."""

from collections.abc import Iterator

import numpy as np

from pds_fast.matrices.base import ALL, Matrix
from pds_fast.matrices.dense import ColumnListMatrix
from pds_fast.matrices.missing import NonFiniteEntries
from pds_fast.utils.typing import Array, Block, Floats


class OneHotMatrix(Matrix):
    """A matrix that stores one code per row for each categorical feature.

    Parameters
    ----------
    dense_columns : list of ndarray of shape (n_rows,)
        The leading columns.
    codes : list of int32 ndarray of shape (n_rows,)
        For each categorical feature, the index of the column that is 1 in each row, or -1 for none.
    sizes : list of int
        The number of columns of each categorical feature.
    """

    def __init__(self, dense_columns: list[Array], codes: list[Array], sizes: list[int]) -> None:
        self._dense = ColumnListMatrix(dense_columns) if dense_columns else None
        self.codes, self._column_ends = codes, len(dense_columns) + np.cumsum(sizes)
        self.name, self.n_rows, self.codes_per_row = "X", len(codes[0]), len(codes)
        self.n_dense_columns, self.n_columns = len(dense_columns), int(self._column_ends[-1])
        self.is_sparse = self.n_columns > max(4 * (len(dense_columns) + len(codes)), 48)
        self.is_float32 = self._dense is not None and self._dense.is_float32
        if self._dense:
            self.conversion_bytes_per_row = self._dense.conversion_bytes_per_row
            self.dense_bytes_per_row = self._dense.dense_bytes_per_row

    def get_block(self, rows: slice | Array) -> Block:
        columns = self._dense.get_block(rows) if self._dense else []
        return columns, [codes[rows] for codes in self.codes], self.n_columns, self.is_sparse

    def copy_dense_values(self, rows: slice | Array, columns: slice = ALL) -> Floats:
        assert self._dense is not None
        return self._dense.copy_dense_values(rows, columns)

    def get_column(self, j: int) -> tuple[Array, Array | None]:
        if self._dense and j < self.n_dense_columns:
            return self._dense.get_column(j)
        rows = np.flatnonzero(self.codes[np.searchsorted(self._column_ends, j, "right")] == j)
        return np.ones(len(rows)), rows

    def get_sparse_entries(self) -> tuple[Array, Array, Array]:
        codes = np.column_stack(self.codes)
        rows = np.nonzero(codes >= 0)[0]
        return rows, codes[codes >= 0], np.ones(len(rows))

    def find_non_finite(self) -> Iterator[NonFiniteEntries]:
        return self._dense.find_non_finite() if self._dense else iter(())
