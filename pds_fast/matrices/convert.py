"""Conversion of the containers that users pass to a `Matrix`."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pds_fast.matrices.base import Matrix
from pds_fast.matrices.dataframe import as_dataframe, is_dataframe, wrap_frame
from pds_fast.matrices.dense import ColumnListMatrix, DenseMatrix
from pds_fast.matrices.series import is_instance
from pds_fast.utils.typing import Array


def is_sparse(X: Any) -> bool:
    """Return whether X is a SciPy sparse array or matrix, without importing SciPy."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(X)


def as_matrix(X: Any, name: str = "X") -> Matrix:
    """Wrap an array, a sparse matrix or a numeric frame. `name` is used in error messages."""
    if type(X) is np.ndarray and X.dtype.names is None:
        return DenseMatrix(X, name)
    if isinstance(X, Matrix):
        return X
    if (frame := as_dataframe(X)) is None:
        return build_matrix(X, name) if is_sparse(X) else DenseMatrix(X, name)
    matrix = build_matrix(frame.read_values(name) if frame.labels else np.empty(frame.shape), name)
    matrix.column_names = frame.labels
    return matrix


def build_matrix(values: Any, name: str = "X") -> Matrix:
    """Wrap a list of columns, a sparse matrix or a 2-D array."""
    if is_sparse(values):
        from pds_fast.matrices.sparse import CsrMatrix

        return CsrMatrix(values, name)
    return ColumnListMatrix(values, name) if isinstance(values, list) else DenseMatrix(values, name)


def require_nonempty(matrix: Matrix) -> Matrix:
    """Return `matrix`, or raise ValueError if it has no rows or no columns."""
    if not matrix.n_rows or not matrix.n_columns:
        raise ValueError(f"{matrix.name} has no {'columns' if matrix.n_rows else 'rows'}")
    return matrix


def take_rows(X: Any, rows: Array) -> Any:
    """Return a copy of the rows at the indices `rows`, in X's container type where possible."""
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if is_sparse(X):
        return X.tocsr()[rows]
    if is_instance(X, "polars", "Series"):
        return X[rows]
    if (frame := wrap_frame(X)) is not None:
        return frame[rows].to_native()
    if isinstance(X, Sequence) and is_dataframe(X):
        return [X[row] for row in rows]
    return np.asarray(X)[rows]
