"""A column of categories or labels, stored as its distinct values and a code for each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pds_fast.encoding.labels import factorize, is_missing
from pds_fast.matrices import series
from pds_fast.utils.typing import Array
from pds_fast.utils.validation import as_array


@dataclass(frozen=True)
class CategoricalColumn:
    """A dictionary-encoded column."""

    levels: Array
    """The distinct values, of shape (n_levels,)."""
    codes: Array
    """Each row's index into `levels`, as an integer or a boolean; -1 if its value is missing."""

    @classmethod
    def from_values(cls, values: Any, name: str = "y") -> "CategoricalColumn":
        """Encode a 1-D array, a pandas Series or a narwhals Series, called `name` in errors."""
        try:
            column = _encode_column(series.wrap_column(values), name)
        except TypeError as error:
            raise ValueError(f"{name} must have a single value in each row: {error}") from None
        return column.mask_levels(np.fromiter(map(is_missing, column.levels), bool))

    @classmethod
    def from_arrow(cls, array: Any, keep_dtype: bool = False) -> Self:
        """Encode an Arrow array. The levels are Python objects unless `keep_dtype` is true."""
        from pds_fast.encoding.arrow import factorize_arrow_array

        levels, codes = factorize_arrow_array(array, keep_dtype)
        return cls(levels, codes).mask_levels(np.fromiter(map(is_missing, levels), bool))

    @classmethod
    def concatenate(cls, columns: Sequence["CategoricalColumn"]) -> Self:
        """Return the rows of all `columns`, with the union of their levels."""
        levels, indices = _factorize_unsorted(np.concatenate([column.levels for column in columns]))
        new_codes = np.split(indices, np.cumsum([len(column.levels) for column in columns[:-1]]))
        return cls(levels, np.concatenate([*map(CategoricalColumn.map_codes, columns, new_codes)]))

    def mask_levels(self, mask: Array) -> Self:
        """Remove the levels where `mask` is true, and mark their rows as missing."""
        if not mask.any():
            return self
        new_codes = np.where(mask, -1, np.cumsum(~mask) - 1)
        return type(self)(self.levels[~mask], self.map_codes(new_codes))

    def take_rows(self, rows: Array) -> Self:
        """Return the rows at the indices `rows`, without the levels that become unused."""
        codes = self.codes[rows]
        is_used = np.zeros(len(self.levels) + 1, bool)  # The last entry receives the code -1.
        is_used[codes.astype(np.intp)] = True
        return type(self)(self.levels, codes).mask_levels(~is_used[:-1])

    def map_codes(self, new_codes: Array) -> Array:
        """Return ``new_codes[codes]`` as int32, with -1 for missing values."""
        return np.concatenate([new_codes, [-1]], dtype=np.int32).take(self.codes)


def _encode_column(column: Any, name: str) -> CategoricalColumn:
    if series.is_pandas_series(column):
        codes, levels = column.factorize()
        return CategoricalColumn(series.to_object_array(levels.tolist()), codes)
    if not isinstance(column, np.ndarray):
        if series.is_object_column(column):
            column = series.to_object_array(column.to_list())
        elif column.implementation.is_pyarrow():
            return CategoricalColumn.from_arrow(column.to_native().combine_chunks())
        else:
            return _encode_by_rank(column)
    values = as_array(column, name)
    if values.ndim != 1:
        raise TypeError(f"its shape is {values.shape}")
    encode = _factorize_unsorted if values.dtype == object or not len(values) else factorize
    return CategoricalColumn(*encode(values))


def _encode_by_rank(column: Any) -> CategoricalColumn:
    import narwhals as nw

    column = column.cast(nw.String) if series.is_categorical_dtype(column.dtype) else column
    codes = (column.rank("dense").cast(nw.Int64) - 1).fill_null(-1).to_numpy()
    row_by_level = np.zeros(codes.max(initial=-1) + 2, np.intp)
    row_by_level[codes] = np.arange(len(codes))
    return CategoricalColumn(series.to_object_array(column[row_by_level[:-1]].to_list()), codes)


def _factorize_unsorted(values: Array) -> tuple[Array, Array]:
    """Return the distinct values in order of appearance, and each row's index into them."""
    indices: dict[Any, int] = {}
    codes = np.array([indices.setdefault(v, len(indices)) for v in values.tolist()], np.int32)
    return values[np.unique(codes, return_index=True)[1]], codes
