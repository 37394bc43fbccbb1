"""Sparse storage. CSR is read in place, and other formats are converted to it once."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from pds_fast.matrices.base import Matrix, RowEntries
from pds_fast.matrices.missing import NonFiniteEntries
from pds_fast.utils.typing import Array, Block, Floats
from pds_fast.utils.validation import as_numeric_array, require_2d


class CsrMatrix(Matrix):
    """A SciPy sparse array or matrix, stored as CSR with float32 or float64 values."""

    is_sparse = True
    n_dense_columns = 0
    _last_centered: "tuple[Floats, CsrMatrix] | None" = None

    def __init__(self, X: Any, name: str = "X") -> None:
        require_2d(X.shape, name)
        _validate_indices(X, name)  # SciPy's format conversions do not check bounds.
        X = X.tocsr()
        self.name = name
        self.n_rows, self.n_columns = map(int, X.shape)
        self.is_float32 = X.dtype == np.float32
        entry_count = int(X.indptr[-1])
        index_dtype = np.int32 if X.indices.dtype == X.indptr.dtype == np.int32 else np.int64
        values = as_numeric_array(X.data[:entry_count], name)
        dtype = np.float32 if self.is_float32 else np.float64
        self._values: Array = np.require(values, dtype, ["C", "A"])
        self._indices = np.require(X.indices[:entry_count], index_dtype, ["C", "A"])
        self._indptr = np.require(X.indptr, index_dtype, ["C", "A"])
        self.entries_per_row = entry_count / max(self.n_rows, 1)

    @property
    def csr_matrix(self) -> "CsrMatrix":
        return self

    def get_block(self, rows: slice | Array) -> Block:
        assert isinstance(rows, slice)
        start, stop, _ = rows.indices(self.n_rows)
        return self._values, self._indices, self._indptr[start : stop + 1], self.n_columns

    def get_column(self, j: int) -> tuple[Array, Array]:
        entries = slice(*self._csc_array.indptr[j : j + 2])
        return self._csc_array.data[entries], self._csc_array.indices[entries]

    def find_columns_above(self, threshold: float) -> Array:
        if threshold:
            return ~(np.bincount(self._indices, np.abs(self._values), self.n_columns) <= threshold)
        has_entries = np.zeros(self.n_columns, bool)
        has_entries[self._indices] = True
        return has_entries

    def select_columns(self, columns: Array) -> "CsrMatrix":
        """Return the selected columns. The values are not copied if all other columns are empty."""
        new_indices = np.full(self.n_columns, -1, self._indices.dtype)
        new_indices[columns] = np.arange(len(columns))
        if (indices := new_indices.take(self._indices)).min(initial=0) < 0:
            return CsrMatrix(self._to_scipy()[:, columns], self.name)
        shape = self.n_rows, len(columns)
        return CsrMatrix(sparse.csr_array((self._values, indices, self._indptr), shape), self.name)

    def get_row_entries(self, rows: slice | Array) -> list[RowEntries]:
        spans = map(slice, self._indptr[:-1][rows].tolist(), self._indptr[1:][rows].tolist())
        return [(self._indices[span], self._values[span]) for span in spans]

    def get_sparse_entries(self) -> tuple[Array, Array, Array]:
        rows = np.repeat(np.arange(self.n_rows), np.diff(self._indptr))
        return rows, self._indices, self._values

    def subtract_center(self, center: Floats) -> "CsrMatrix":
        """Return ``X - center``. The result is cached, as each pass of a fit repeats the call."""
        cached = self._last_centered
        if cached is None or not np.array_equal(cached[0], center):
            ones = sparse.csr_array(np.ones((self.n_rows, 1)))
            rows = self._to_scipy() - ones @ sparse.csr_array(center[None])
            cached = self._last_centered = center, CsrMatrix(rows, self.name)
        return cached[1]

    def find_non_finite(self) -> Iterator[NonFiniteEntries]:
        indices = np.flatnonzero(~np.isfinite(self._values))
        rows = np.searchsorted(self._indptr, indices, side="right") - 1
        yield NonFiniteEntries(rows, self._indices[indices], self._values[indices])

    def _to_scipy(self) -> Any:
        shape = self.n_rows, self.n_columns
        return sparse.csr_array((self._values, self._indices, self._indptr), shape)

    @cached_property
    def _csc_array(self) -> Any:
        columns = self._to_scipy().tocsc()
        columns.sum_duplicates()
        return columns


def _validate_indices(X: Any, name: str) -> None:
    """Raise ValueError if reading X's entries would access memory out of bounds."""
    bounds = list(zip(X.coords, X.shape, strict=True)) if X.format == "coo" else []
    if X.format in ("csr", "csc", "bsr"):
        shape = np.floor_divide(X.shape, getattr(X, "blocksize", 1))
        major_size, minor_size = shape[::-1] if X.format == "csc" else shape
        indptr, entry_count = X.indptr, min(len(X.indices), len(X.data))
        is_valid = len(indptr) == major_size + 1 and indptr[0] == 0 and indptr[-1] <= entry_count
        if not is_valid or (indptr[1:] < indptr[:-1]).any():
            raise ValueError(
                f"{name} is damaged: its indptr must have {major_size + 1} non-decreasing values "
                f"from 0 to at most {entry_count}"
            )
        bounds = [(X.indices[: indptr[-1]], minor_size)]
    for indices, size in bounds:
        # A negative index is large when viewed as unsigned, so one maximum checks both bounds.
        if len(indices) and indices.view(f"u{indices.itemsize}").max() >= size:
            raise ValueError(f"{name} has an index out of range for its shape {X.shape}")
