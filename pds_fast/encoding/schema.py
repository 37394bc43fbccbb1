"""The description of a model's input columns."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from pds_fast.encoding.levels import Level
from pds_fast.matrices.dataframe import find_categorical_columns, get_column_names


@dataclass(frozen=True)
class Schema:
    """The names and levels of the input columns. `FeatureEncoder` maps them to output columns."""

    n_inputs: int
    names: tuple[str, ...] | None = None
    levels: Mapping[int, tuple[Level, ...]] = field(default_factory=dict)
    """The levels of each categorical column, keyed by its input index in ascending order."""
    first_index: int | None = None
    """The index that the first column has in svmlight files."""
    missing_tokens: tuple[str, ...] = ()
    """The tokens, besides the default ones, that mean a missing value in CSV and Parquet files."""

    @classmethod
    def from_input(cls, X: Any, categorical: Any) -> Self:
        """Return the schema of a frame or a 2-D array, with an empty tuple for each set of levels.

        `categorical` has the names or indices of columns to encode besides those of category dtype.
        """
        names = get_column_names(X)
        n_inputs = X.shape[1] if names is None else len(names)
        indices = set(find_categorical_columns(X))
        for column in as_list(categorical):
            is_integer = isinstance(column, int | np.integer) and type(column) is not bool
            if names is not None and str(column) in names:
                indices.add(names.index(str(column)))
            elif is_integer and 0 <= int(column) < n_inputs:
                indices.add(int(column))
            else:
                raise ValueError(f"categorical has {column!r}, which is no column of X")
        if indices and names is not None and len(set(names)) < n_inputs:
            raise ValueError("X has categorical columns, so its column names must be unique")
        return cls(n_inputs, names, dict.fromkeys(sorted(indices), ()))

    @cached_property
    def numeric_indices(self) -> list[int]:
        """The input indices of the columns that are not categorical."""
        return [j for j in range(self.n_inputs) if j not in self.levels]

    def get_column_key(self, j: int) -> str | int:
        """Return the name of input column j, or its user-facing index if there are no names."""
        return j + (self.first_index or 0) if self.names is None else self.names[j]


def as_list(columns: Any) -> list[Any]:
    """Return None as an empty list, a string or scalar as one item, and an iterable as a list."""
    if isinstance(columns, Iterable) and not isinstance(columns, str):
        return list(columns)
    return [] if columns is None else [columns]
