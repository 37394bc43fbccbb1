"""The interface to one file that has named columns and is read as batches of Arrow arrays."""

import unicodedata
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from pds_fast.encoding.arrow import VIEWABLE_TYPE_IDS
from pds_fast.encoding.categorical import CategoricalColumn
from pds_fast.exceptions import Option, OptionError
from pds_fast.io.hive import PartitionKey
from pds_fast.matrices.series import NON_NUMERIC_HINT
from pds_fast.utils.typing import Array
from pds_fast.utils.validation import as_numeric_array

BATCH_BYTES = 2**25

type ColumnBatch = dict[int, pa.Array]
"""Consecutive rows of some columns, keyed by column index."""


class ColumnarFile(ABC):
    """A file whose columns are the stored ones, followed by any Hive partition keys."""

    expected_rows: int
    pandas_indices: frozenset[int] = frozenset()
    """The columns that hold a saved pandas index."""

    def __init__(self, path: str, names: list[str], keys: Sequence[PartitionKey]) -> None:
        """Append to the stored column `names` each of `keys` that is not among them."""
        stored_names = set(map(normalize_column_name, names))
        keys = [key for key in keys if normalize_column_name(key.name) not in stored_names]
        self.path, self.names = path, [*names, *(key.name for key in keys)]
        self.partition_keys = dict(enumerate(keys, len(names)))
        self.categorical_indices = {j for j, k in self.partition_keys.items() if k.is_categorical}
        """The columns that are categorical without being named in the scan."""
        self._indices_by_name = defaultdict(list)
        for j, name in enumerate(self.names):
            if name:
                self._indices_by_name[normalize_column_name(name)].append(j)

    @abstractmethod
    def read_batches(self, numeric: list[int], other: list[int]) -> Iterator[ColumnBatch]:
        """Yield stored columns by index: `numeric` as numbers, and `other` in their stored type."""

    def read_columns(
        self, numeric: list[int], other: list[int], *, keys_as_text: bool
    ) -> Iterator[ColumnBatch]:
        """Yield stored columns and partition keys, by index."""
        key_values = {
            j: key.get_value(self.path, as_number=j in numeric, as_text=keys_as_text)
            for j, key in self.partition_keys.items()
            if j in numeric or j in other
        }
        numeric, other = ([j for j in group if j not in key_values] for group in (numeric, other))
        # One stored column is needed for the row count.
        for batch in self.read_batches(numeric, other or [0] * (not numeric)):
            n_rows = len(next(iter(batch.values())))
            yield batch | {j: pa.repeat(value, n_rows) for j, value in key_values.items()}

    def find_column(self, name: str) -> int:
        """Return the index of the column `name`. A column with an empty name never matches.

        Letter case and surrounding spaces are ignored, unless they distinguish two columns.
        """
        candidates = self._indices_by_name.get(normalize_column_name(name), [])
        indices = [j for j in candidates if self.names[j] == name] or candidates
        if len(indices) > 1:
            raise ValueError(f"{self.path} has more than one column named {name!r}")
        if indices:
            return indices[0]
        names = ", ".join(repr(name[:60]) for name in self.names[:30] if name) or "no names"
        message = f"{self.path} has no column {name!r}; its header has {names}"
        if len(self.names) == 1 and " " in self.names[0]:
            message += ". If spaces separate its columns, set the "
            raise OptionError(message, Option("separator"), " option")
        raise ValueError(message + ", ..." * (len(self.names) > 30))

    def as_numeric(self, array: pa.Array, column_index: int) -> Array:
        """Convert `array` to a numeric NumPy array, with NaN for missing values."""
        if (arrow_type := array.type).id in VIEWABLE_TYPE_IDS and not array.null_count:
            return np.from_dlpack(array)
        has_null_booleans = pa.types.is_boolean(arrow_type) and array.null_count
        if pa.types.is_decimal(arrow_type) or pa.types.is_null(arrow_type) or has_null_booleans:
            array = array.cast(pa.float64())
        name = f"column {self.names[column_index]!r} of {self.path}"
        if pa.types.is_nested(arrow_type):
            raise ValueError(f"{name} holds several values in each row (type {arrow_type})")
        return as_numeric_array(array.to_numpy(zero_copy_only=False), name, NON_NUMERIC_HINT)

    def as_categorical(self, array: pa.Array, *, is_target: bool) -> CategoricalColumn:
        """Convert `array` to levels and codes. The levels of the target keep their dtype."""
        return CategoricalColumn.from_arrow(array, keep_dtype=is_target)


def normalize_column_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().casefold()


def compute_batch_size(n_columns: int) -> int:
    """Return the number of rows that fill `BATCH_BYTES` as float64, within fixed limits."""
    return int(np.clip(BATCH_BYTES // (8 * n_columns), 512, 2**18))
