"""Parses one CSV file. Its first lines determine the parser's settings, which apply to every row.

If the first lines leave a setting undetermined, a parse error revises it and parsing resumes.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from pds_fast.encoding.categorical import CategoricalColumn
from pds_fast.exceptions import Option, OptionError
from pds_fast.io.columnar import ColumnarFile, ColumnBatch
from pds_fast.io.csv.query import PARSER_ERRORS, CsvQuery
from pds_fast.io.csv.sniffer import MAX_LINE_LENGTH, CsvSniffResult, build_encoding_error
from pds_fast.io.hive import PartitionKey
from pds_fast.io.scan import Dialect
from pds_fast.io.streams import create_normalized_copy, detect_compression, verify_compression
from pds_fast.io.text_values import normalize_cell
from pds_fast.matrices.series import NON_NUMERIC_HINT, to_object_array

MAX_NULL_TOKENS = 50
_CONVERSION_ERROR = re.compile(r'column "c(\d+)"\. Could not convert string "(.*?)" to', re.DOTALL)
_BLANK_LINE_ERROR = re.compile(r"Original Line: [\s,;|]*\nExpected")
_BOOLEANS = ("true", "false")
_NUMBER_WITH_MARK = re.compile(r"[+-]?(?=[.,]?\d)\d*([.,])\d*([eE][+-]?\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""Matches numbers such as 1,234 and 1.234, in which the mark may separate thousands."""
_FORMAT_ADVICE = (". Set the ", Option("decimal"), " or ", Option("thousands"), " option")


class CsvSettings(NamedTuple):
    """The settings that the CSV files of a scan share."""

    dialect: Dialect
    n_threads: int
    allow_missing_tokens: bool
    """If False, a missing-value token in a numeric column is a parse error."""
    preserve_tokens: bool
    """If False, a missing-value token in a text column may be read as an empty cell, for speed."""
    decimal_marks: set[str]
    """The unambiguous decimal marks of the files read so far. Each file adds its own."""


class CsvFile(ColumnarFile):
    empty_row_count = 0
    """The number of empty rows between data rows that the last pass skipped."""

    def __init__(
        self, sniff_result: CsvSniffResult, keys: list[PartitionKey], shared: CsvSettings
    ) -> None:
        super().__init__(sniff_result.path, sniff_result.names, keys)
        self.sniff_result, self._settings, self._dialect = sniff_result, shared, shared.dialect
        path, names, records = sniff_result.path, sniff_result.names, sniff_result.records
        for j in range(1, len(names)):  # A first column with no name is pandas's or R's index.
            if not names[j] and any(self.sniff_result.get_cells(j)):
                raise ValueError(f"column {j + 1} of {path} has values, but no name in the header")
        length = sum(len(record) + sum(map(len, record)) for record in records)
        self.expected_rows = os.path.getsize(path) * len(records) // max(length, 1)

    def read_batches(self, numeric: list[int], other: list[int]) -> Iterator[ColumnBatch]:
        columns = list(dict.fromkeys(numeric + other))
        self.empty_row_count = pending_count = 0
        has_data = False
        for batch in self._parse_rows(columns, numeric):
            arrays, is_empty = batch.columns[:-1], np.from_dlpack(batch.columns[-1])
            rows = np.flatnonzero(is_empty == 0) if is_empty.any() else range(len(batch))
            if not len(rows):
                pending_count += len(batch)
                continue
            # Empty rows before the first data row and after the last one are not counted.
            first_row, last_row = int(rows[0]), int(rows[-1])
            self.empty_row_count += last_row + 1 - first_row - len(rows)
            self.empty_row_count += (pending_count + first_row) * has_data
            pending_count, has_data = len(batch) - 1 - last_row, True
            if len(rows) < len(batch):
                arrays = [array.take(rows) for array in arrays]
            yield dict(zip(columns, arrays, strict=True))

    def as_categorical(self, array: pa.Array, *, is_target: bool) -> CategoricalColumn:
        raw = CategoricalColumn.from_arrow(array, keep_dtype=False)
        levels = to_object_array(list(map(normalize_cell, raw.levels)))
        column = CategoricalColumn(levels, raw.codes)
        if len(set(levels)) < len(levels):
            column = CategoricalColumn.concatenate([column])  # This merges equal levels.
        return column.mask_levels(column.levels == "")

    def _parse_rows(self, columns: list[int], numeric: list[int]) -> Iterator[pa.RecordBatch]:
        """Yield the batches of `CsvQuery.read_rows`, resuming after each recoverable error."""
        sniff_result, dialect, n_threads = (
            self.sniff_result,
            self._dialect,
            self._settings.n_threads,
        )
        path, compression = os.path.abspath(self.path), detect_compression(self.path)
        booleans = {j for j in numeric if next(self._get_values(j), "").lower() in _BOOLEANS}
        preserve = self._settings.preserve_tokens or any(map(self._has_country_codes, columns))
        query = CsvQuery(
            sniff_result, n_threads, numeric, booleans, dialect.thousands, preserve, path
        )
        query.compression = compression
        # DuckDB skips to the wrong line, with no error, if the first line endings differ.
        needs_copy = (
            dialect.encoding not in ("utf-8", "utf-8-sig")
            or compression not in (None, "gzip", "zstd")
            or sniff_result.has_mixed_line_endings
        )
        row_count, scan_for_mark = 0, sniff_result.separator != ","
        with ExitStack() as stack:
            if compression and not needs_copy:
                stack.enter_context(verify_compression(path))
            is_mark_final = False
            while True:
                if needs_copy and query.path == path:
                    query.path, query.compression = self._create_copy(stack), None
                try:
                    if not is_mark_final:
                        query.decimal = self._find_decimal_mark(query, scan_for_mark)
                        is_mark_final = scan_for_mark or query.decimal == ","
                    for batch in query.read_rows(columns, row_count):
                        row_count += len(batch)
                        yield batch
                    return
                except PARSER_ERRORS as error:
                    message = str(error)
                if match := _CONVERSION_ERROR.search(message):
                    if self._revise_conversion(query, int(match[1]), match[2]):
                        continue
                    if "," in match[2] and not scan_for_mark:
                        scan_for_mark = True
                        continue
                    raise self._build_cell_error(query, int(match[1]), match[2], message)
                is_blank_line = _BLANK_LINE_ERROR.search(message)
                if not needs_copy and ("invalid state" in message or is_blank_line):
                    needs_copy = True
                elif query.is_parallel and "Parallel CSV Reader" in message:
                    query.is_parallel = False
                else:
                    raise self._build_parse_error(message)

    def _create_copy(self, stack: ExitStack) -> str:
        try:
            return stack.enter_context(create_normalized_copy(self.path, self._dialect.encoding))
        except UnicodeError:
            raise build_encoding_error(self.path, self._dialect.encoding) from None

    def _has_value(self, cell: str) -> bool:
        return bool(cell) and cell not in self._dialect.missing

    def _get_values(self, column_index: int) -> Iterator[str]:
        """Return the cells of a column in the first lines, without the missing values."""
        return filter(self._has_value, self.sniff_result.get_cells(column_index))

    def _has_country_codes(self, column_index: int) -> bool:
        """Return whether the column starts with two-letter codes, of which NA may be one."""
        values = self._get_values(column_index)
        return all(re.fullmatch("[A-Z]{2}", value) for value in chain([next(values, "")], values))

    def _find_decimal_mark(self, query: CsvQuery, scan_file: bool) -> str:
        """Infer the mark from the first lines and, with `scan_file`, from as many more as needed.

        A comma-separated file needs no scan until a numeric cell contains a comma. If both marks
        occur, the result is the point, and the parser then rejects the commas.
        """
        dialect, known_marks = self._dialect, self._settings.decimal_marks
        if dialect.decimal or dialect.thousands:
            return dialect.decimal or ("," if dialect.thousands == "." else ".")
        columns = [j for j in query.numeric_columns if j not in query.boolean_columns]
        examples: dict[str, str] = {}
        is_conclusive = any(_collect_marks(self._get_values(j), examples) for j in columns)
        if not is_conclusive and columns and (scan_file or examples.keys() == {","}):
            batches = query.read_cells_with_marks(columns)
            values = (filter(self._has_value, cells) for cells in batches)
            is_conclusive = any(_collect_marks(cells, examples) for cells in values)
        mark = "," if examples.keys() == {","} else "."
        if is_conclusive:
            known_marks.add(mark)
        elif (
            examples and known_marks != {mark} and (mark, self.sniff_result.separator) != (".", ",")
        ):
            message = f"{self.path} has numbers such as {examples[mark]}, where {mark!r} could "
            raise OptionError(message + "mark decimals or thousands", *_FORMAT_ADVICE)
        return mark

    def _revise_conversion(self, query: CsvQuery, column_index: int, cell: str) -> bool:
        """Change `query` to accept `cell`, if that is valid, and return whether it changed."""
        text = cell.strip()
        if not text or (self._settings.allow_missing_tokens and text in self._dialect.missing):
            # Null tokens slow the parser, so each is added only once it occurs.
            if cell not in query.null_tokens and len(query.null_tokens) <= MAX_NULL_TOKENS:
                query.null_tokens.append(cell)
                return True
        elif text.lower() in _BOOLEANS and column_index not in query.boolean_columns:
            first_value = self.sniff_result.find_cell(column_index, self._has_value)
            if first_value and first_value[1].lower() in _BOOLEANS:
                query.boolean_columns.add(column_index)
                return True
        return False

    def _build_cell_error(self, query: CsvQuery, index: int, cell: str, error: str) -> ValueError:
        """Explain why `cell`, in the numeric column `index`, caused DuckDB's message `error`."""
        text, location = cell.strip(), self._get_location(error)
        if location == self.path and (match := self.sniff_result.find_cell(index, text.__eq__)):
            location = f"line {match[0]} of {location}"
        is_boolean = index in query.boolean_columns
        expected = "only true and false, or only numbers" if is_boolean else "numbers"
        message = f"column {self.names[index]!r} must hold {expected}, but has {cell[:60]!r} on "
        message += location
        if text in self._dialect.missing:
            message += ". Fill it in, or drop such rows with the "
            return OptionError(message, Option("drop_missing"), " option")
        if re.fullmatch(r"[+-]?\d+([.,\s'\u2019]\d+)+", text):
            if query.thousands and query.thousands in text:
                message += f", where {query.thousands!r} does not separate thousands"
            return OptionError(message, *_FORMAT_ADVICE)
        return OptionError(message, *NON_NUMERIC_HINT * self._settings.allow_missing_tokens)

    def _build_parse_error(self, message: str) -> ValueError:
        """Restate DuckDB's error without its advice, which names DuckDB's own options."""
        location = self._get_location(message)
        if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            if _BLANK_LINE_ERROR.search(message):
                return ValueError(f"{location} is blank except for separators; remove it")
            comparison = "more" if int(counts[2]) > int(counts[1]) else "fewer"
            reference = "its header" if self._dialect.header else "its other lines"
            return ValueError(f"{location} has {comparison} cells than {reference} ({counts[1]})")
        if "unterminated quote" in message:
            return ValueError(f"{location} has a quotation mark that is not closed")
        if "Maximum line size" in message:
            return ValueError(f"{location} is longer than {MAX_LINE_LENGTH:,} bytes")
        if "encoded" in message:
            return build_encoding_error(location, self._dialect.encoding)
        if "invalid state" in message:
            return ValueError(f"{self.path} has a stray quotation mark")
        return ValueError(f"{location} cannot be read as CSV: {message.splitlines()[0]}")

    def _get_location(self, message: str) -> str:
        line = re.search(r"CSV Error on Line: (\d+)", message)
        return f"line {line[1]} of {self.path}" if line else self.path


def _collect_marks(cells: Iterable[str], examples: dict[str, str]) -> bool:
    """Add the first cell with each mark to `examples`, and return whether any is unambiguous."""
    is_conclusive = False
    for match in filter(None, map(_NUMBER_WITH_MARK.fullmatch, cells)):
        examples.setdefault(match[1], match[0])
        is_conclusive = is_conclusive or not _AMBIGUOUS_NUMBER.fullmatch(match[0])
    return is_conclusive
