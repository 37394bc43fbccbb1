"""The fitted encoder from raw input columns to the numeric matrix of a model."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pds_fast.encoding.labels import is_missing
from pds_fast.encoding.levels import LevelIndex, as_level
from pds_fast.encoding.schema import Schema
from pds_fast.matrices.base import Matrix
from pds_fast.matrices.convert import as_matrix, build_matrix, is_sparse
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import is_number

if TYPE_CHECKING:
    from pds_fast.encoding.table import Table


@dataclass(frozen=True)
class FeatureEncoder:
    """Maps input columns to output columns, identically in every interface.

    The outputs are the numeric inputs in order, and then one indicator column for each level of
    each categorical input. A level that is not in the schema sets no indicator.
    """

    schema: Schema

    @classmethod
    def from_dict(cls, n_outputs: int, fields: Mapping[str, Any]) -> Self:
        """Validate and load the result of `to_dict`."""
        names, levels = fields["feature_names"], fields["levels"]
        first_index, missing_tokens = fields["first_index"], fields["missing_tokens"]
        n_inputs = n_outputs - sum(len(values) - 1 for values in levels.values())
        if names is not None and (len(names) != n_inputs or set(map(type, names)) != {str}):
            raise ValueError("feature_names must hold a string for each column")
        if first_index not in (None, 0, 1) or (levels and first_index is not None):
            raise ValueError("first_index must be None or, without levels, 0 or 1")
        if not isinstance(missing_tokens, tuple | list) or set(map(type, missing_tokens)) - {str}:
            raise ValueError(f"missing_tokens must be a list of strings, not {missing_tokens!r}")
        keys = range(n_inputs) if names is None else names
        levels_by_index = {}
        for key, values in levels.items():
            values = tuple(map(as_level, values))
            if key not in keys or len(set(values)) < max(len(values), 1):
                raise ValueError(f"levels must map columns to distinct values, unlike {key!r}")
            levels_by_index[keys.index(key)] = values
        sorted_levels = dict(sorted(levels_by_index.items()))
        return cls(Schema(n_inputs, names, sorted_levels, first_index, tuple(missing_tokens)))

    def to_dict(self) -> dict[str, Any]:
        """Return the encoder's state, as the fields of `Model` that store it."""
        schema = self.schema
        return {
            "feature_names": schema.names,
            "levels": {schema.get_column_key(j): levels for j, levels in schema.levels.items()},
            "first_index": schema.first_index,
            "missing_tokens": schema.missing_tokens,
        }

    @property
    def input_names(self) -> tuple[str, ...] | None:
        return self.schema.names

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """A name for each output column, such as "age" or "city=Oslo"."""
        schema = self.schema
        names = schema.names or [f"x{schema.get_column_key(j)}" for j in range(schema.n_inputs)]
        indicators = (f"{names[j]}={level}" for j in schema.levels for level in schema.levels[j])
        return *(names[j] for j in schema.numeric_indices), *indicators

    @cached_property
    def level_boundaries(self) -> list[int]:
        """The first output column of each categorical input, and then the output count."""
        numeric_count = self.schema.n_inputs - len(self.schema.levels)
        return np.cumsum([numeric_count, *map(len, self.schema.levels.values())]).tolist()

    @property
    def n_outputs(self) -> int:
        return self.level_boundaries[-1] if self.schema.levels else self.schema.n_inputs

    def encode_table(self, table: "Table") -> Matrix:
        """Return the matrix of shape (n_rows, n_outputs). Numeric columns are not copied."""
        if table.is_svmlight:
            return as_matrix(self._shift_svmlight_indices(table.numeric_columns))
        if not table.categorical_columns:
            return build_matrix(table.numeric_columns)
        codes = [
            column.map_codes(index.get_indices(column.levels))
            for column, index in zip(table.categorical_columns, self._level_indices, strict=True)
        ]
        if is_sparse(numeric := table.numeric_columns):
            return build_matrix(_append_indicators(numeric, codes, self.n_outputs))
        from pds_fast.matrices.one_hot import OneHotMatrix

        return OneHotMatrix(numeric, codes, list(map(len, self.schema.levels.values())))

    def encode_row(self, values: Any) -> Floats:
        """Return the `n_outputs` values for one row of inputs, which are in schema order."""
        schema = self.schema
        if not isinstance(values, list | tuple):
            if np.ndim(values) != 1:
                raise ValueError(f"x must be one flat row, not {values!r:.60}")
            values = list(values)
        if len(values) != schema.n_inputs:
            raise ValueError(f"x has {len(values)} columns, but the model has {schema.n_inputs}")
        row = np.zeros(self.level_boundaries[-1])
        for output_index, j in enumerate(schema.numeric_indices):
            if type(value := values[j]) is not float and not is_number(value):
                key = schema.get_column_key(j)
                raise ValueError(f"x must have a number in column {key!r}: {value!r:.60}")
            row[output_index] = value
        for level_index, j in zip(self._level_indices, schema.levels, strict=True):
            if type(value := values[j]) is not str and not isinstance(value, Hashable):
                key = schema.get_column_key(j)
                raise ValueError(f"x must have a single value in column {key!r}: {value!r:.60}")
            if is_missing(value):
                raise ValueError(f"x has a missing value in column {schema.get_column_key(j)!r}")
            if (output_index := level_index.get_index(value)) >= 0:
                row[output_index] = 1
        return row

    @cached_property
    def _level_indices(self) -> list[LevelIndex]:
        return list(map(LevelIndex, self.schema.levels.values(), self.level_boundaries))

    def _shift_svmlight_indices(self, rows: Any) -> Any:
        """Subtract `first_index` from the CSR indices, and drop the columns past `n_inputs`."""
        first_index, n_inputs = self.schema.first_index, self.schema.n_inputs
        assert first_index is not None
        if rows.shape[1] > first_index + n_inputs:
            rows = rows[:, : first_index + n_inputs]
        arrays = rows.data, rows.indices - first_index, rows.indptr
        return type(rows)(arrays, (rows.shape[0], n_inputs))


def _append_indicators(X: Any, codes: list[Array], n_outputs: int) -> Any:
    """Widen the CSR array X, and set the column of each code that is not -1 to one."""
    from scipy import sparse

    indices = np.column_stack(codes)
    rows, features = np.nonzero(indices >= 0)
    shape = X.shape[0], n_outputs
    indicators = sparse.csr_array((np.ones(len(rows)), (rows, indices[rows, features])), shape)
    return sparse.csr_array((X.data, X.indices, X.indptr), shape) + indicators
