"""Distinguishes the header of a CSV file from its data rows."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from pds_fast.io.columnar import normalize_column_name
from pds_fast.io.text_values import is_placeholder
from pds_fast.utils.validation import can_parse_number

_FORMATTED_NUMBER = re.compile(r"\W*\d[\W\d]*([eE][+-]?\d+)?|true|false", re.IGNORECASE)
MIN_RANGE_HEADER_WIDTH = 10
"""A first row of 0, 1, 2, ... that is at least this wide is always a header."""


class HeaderHints(NamedTuple):
    """The names and values that the caller expects in a file."""

    column_names: Sequence[str]
    """All names that the header should contain."""
    model_names: Sequence[str]
    """The feature names of a fitted model."""
    model_levels: Collection[object]
    """The levels of a fitted model that has no feature names."""


def is_numeric_cell(cell: str) -> bool:
    """Return whether `cell` is a boolean or a number in any format, such as 1.234,5 or a date."""
    return can_parse_number(cell) or bool(_FORMATTED_NUMBER.fullmatch(cell))


class ColumnSample:
    """The distinct values in each column of the records below a candidate header."""

    def __init__(
        self, header: list[str], records: list[list[str]], missing_tokens: Collection[str]
    ) -> None:
        self._header, self._missing_tokens = [name.strip() for name in header], missing_tokens
        self._records = records

    def has_header(self, hints: HeaderHints) -> bool:
        """Return whether the candidate header contains column names rather than data."""
        names = list(map(normalize_column_name, self._header))
        if hints.model_names and set(map(normalize_column_name, hints.model_names)) <= set(names):
            return True
        if any(cell in hints.model_levels for cell in self._header):
            return False
        words = [j for j, cell in enumerate(self._header) if self._is_word(cell)]
        has_recurring_number = any(
            is_numeric_cell(cell) and cell in self._get_values(j)
            for j, cell in enumerate(self._header)
        )
        if not has_recurring_number and any(map(self._is_numeric_column, words)):
            return True
        unique_words = [j for j in words if self._header[j] not in self._get_values(j)]
        expected_names = set(map(normalize_column_name, hints.column_names))
        named_columns = [j for j in unique_words if names[j] in expected_names]
        if any(map(is_numeric_cell, self._header)):
            # A cell that does not recur is evidence only in a column whose other values do.
            return self._is_range_header() or any(map(self._has_duplicates, named_columns))
        return bool(named_columns) or (bool(words) and unique_words == words)

    def is_data_row(self, record: list[str]) -> bool:
        """Return whether `record`, from above the header, fits the columns below it."""
        cells = {j: cell.strip() for j, cell in enumerate(record) if cell.strip()}
        if len(cells) >= min(2, self._width) and all(map(can_parse_number, cells.values())):
            return bool(cells)
        if len(record) < self._width or 2 * len(cells) < self._width:
            return False
        if any(cell.endswith(":") for cell in cells.values()):  # Metadata, such as "Year:,2020".
            return False
        if numeric := [cell for j, cell in cells.items() if self._is_numeric_column(j)]:
            return any(map(is_numeric_cell, numeric)) and not any(map(self._is_word, numeric))
        return any(cell in self._get_values(j) for j, cell in cells.items())

    @cached_property
    def _width(self) -> int:
        return count_filled_width(self._header)

    def _is_range_header(self) -> bool:
        """Detect the default header of pandas: 0, 1, 2, ..., after an optional index column."""
        names = [name for name in self._header if name]
        if names != list(map(str, range(len(names)))):
            return False
        columns = (self._get_values(j) for j, name in enumerate(self._header) if name)
        return len(names) >= MIN_RANGE_HEADER_WIDTH or any(
            values and all(re.search(r"[.,]|\de-", value) for value in values) for values in columns
        )

    def _has_duplicates(self, column_index: int) -> bool:
        return len(self._get_values(column_index)) < sum(map(any, self._records))

    def _is_word(self, cell: str) -> bool:
        return not (cell in self._missing_tokens or is_placeholder(cell) or is_numeric_cell(cell))

    def _is_numeric_column(self, column_index: int) -> bool:
        """Ignore the header's own cell, which recurs in concatenated files."""
        name = self._header[column_index : column_index + 1]
        values = self._get_values(column_index).difference(name) or name
        return any(map(is_numeric_cell, values)) and not any(map(self._is_word, values))

    def _get_values(self, column_index: int) -> set[str]:
        cells = (record[column_index] for record in self._records if len(record) > column_index)
        return set(map(str.strip, cells)).difference(self._missing_tokens, [""])


def count_filled_width(record: list[str]) -> int:
    """Return the number of cells in `record`, without trailing empty ones."""
    return max((j for j, cell in enumerate(record, 1) if cell.strip()), default=0)
