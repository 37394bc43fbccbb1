"""The interface to X that is independent of its storage format."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np

from pds_fast.matrices.missing import NonFiniteEntries, count_missing_values
from pds_fast.utils.typing import Array, Block, Floats

ALL = slice(None)
MAX_CONVERSION_BYTES = 2**22
"""The approximate limit, per thread, on copies of values that the kernels cannot read in place."""
type RowEntries = tuple[Array, Array]
"""The column indices and the values of one sparse row."""


class MatrixInfo(ABC):
    """The shape and storage properties of X, whether or not its rows are in memory."""

    name: str
    n_rows: int
    n_columns: int
    n_dense_columns: int
    """The number of leading columns that store every value. The kernels center them on read."""
    is_float32: bool
    """Whether every input column has dtype float32 or float16."""
    is_sparse: bool
    """Whether most values are zeros that are not stored."""
    dense_bytes_per_row: float = 0
    entries_per_row: float = 0
    """The average number of CSR entries in a row."""
    codes_per_row = 0
    """The number of categorical columns that are stored as codes."""

    @abstractmethod
    def require_finite(self) -> None:
        """Raise ValueError if X has NaN or infinity.

        This takes a full pass, so call it only after a kernel has reported a non-finite score.
        """


class Matrix(MatrixInfo):
    """A matrix in this process's memory."""

    conversion_bytes_per_row = 0
    """The bytes that `get_block` allocates for each row; zero if X is read in place."""
    column_names: Any = None
    can_drop_missing = False
    """Whether the caller has a `drop_missing` option, which error messages then suggest."""

    @abstractmethod
    def get_block(self, rows: slice | Array) -> Block:
        """Return the selected rows in a layout that the kernels read."""

    def copy_dense_values(self, rows: slice | Array, columns: slice = ALL) -> Floats:
        """Return a float64 copy of the selected rows of the dense columns."""
        raise NotImplementedError

    @abstractmethod
    def get_column(self, j: int) -> tuple[Array, Array | None]:
        """Return the stored values of column j, and their row indices (None if it is dense)."""

    @abstractmethod
    def find_non_finite(self) -> Iterator[NonFiniteEntries]:
        """Yield the NaN and infinite entries, one block of rows at a time."""

    def __sizeof__(self) -> int:
        """Return the approximate size in bytes, from which Dask decides what to move or spill."""
        row_size = self.dense_bytes_per_row + 12 * self.entries_per_row + 4 * self.codes_per_row
        return int(self.n_rows * row_size)

    def get_row_entries(self, rows: slice | Array) -> list[RowEntries]:
        """Return the CSR entries of each selected row, or an empty list for other formats."""
        return []

    def get_sparse_entries(self) -> tuple[Array, Array, Array] | None:
        """Return the sorted row indices, column indices and values outside the dense columns."""
        return None

    def subtract_center(self, center: Floats) -> "Matrix | None":
        """Return ``X - center``, or None if the kernels center this format on read."""
        return None

    def select_rows(self, rows: Array) -> "Matrix | None":
        """Return a view of the rows at the indices `rows`, or None if that requires a copy."""
        return None

    def select_columns(self, columns: Array) -> "Matrix":
        """Return the columns with those indices, which may be copied."""
        raise NotImplementedError

    def find_columns_above(self, threshold: float) -> Array:
        """Return a mask with every column whose absolute sum exceeds `threshold`."""
        return np.ones(self.n_columns, bool)

    @property
    def csr_matrix(self) -> "Matrix":
        """The same matrix in CSR format."""
        raise NotImplementedError

    def require_finite(self) -> None:
        def describe_entry(value_name: str, row: int, j: int) -> str:
            column = j if self.column_names is None else repr(self.column_names[j])
            return f"{self.name} has {value_name} at row {row}, column {column}"

        report = count_missing_values(self.find_non_finite(), describe_entry)
        report.raise_if_missing(self.can_drop_missing)
