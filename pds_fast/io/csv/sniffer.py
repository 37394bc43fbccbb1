"""Detects the separator and the header of a CSV file from its first lines.

The header is the line that contains the columns that the user named. Inferring it from the shape
of the lines instead would mistake a padded title for the header, or skip data rows.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice

from pds_fast.exceptions import Option, OptionError
from pds_fast.io.columnar import normalize_column_name
from pds_fast.io.csv.header_detection import (
    ColumnSample,
    HeaderHints,
    count_filled_width,
    is_numeric_cell,
)
from pds_fast.io.scan import Dialect
from pds_fast.io.streams import open_text
from pds_fast.utils.validation import can_parse_number

MAX_LINE_LENGTH = 2**21
"""The limit on the length of a line, and the number of characters that the sniffer reads."""
SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100
MAX_SAMPLE_RECORDS = 500
BYTE_ORDER_MARK = "\ufeff"


@dataclass(frozen=True)
class CsvSniffResult:
    """The layout of a CSV file, and a sample of its first rows."""

    path: str
    encoding: str
    separator: str
    skip_count: int
    """The number of records above the first data row, including any header."""
    names: list[str]
    records: list[list[str]]
    """The first data rows."""
    has_mixed_line_endings: bool

    def get_cells(self, column_index: int) -> Iterator[str]:
        """Yield the cells of one column of `records`."""
        return (row[column_index].strip() for row in self.records if len(row) > column_index)

    def iterate_rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield the line number and cells of each non-empty data row, for error messages only."""
        with open_text(self.path, self.encoding) as file, suppress(csv.Error, UnicodeError):
            lines = chain([file.readline().removeprefix(BYTE_ORDER_MARK)], file)
            reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
            for record in islice(reader, self.skip_count, None):
                if any(map(str.strip, record)):
                    yield reader.line_num, record

    def find_cell(
        self, column_index: int, predicate: Callable[[str], bool]
    ) -> tuple[int, str] | None:
        """Return the line number and stripped text of the first cell that satisfies `predicate`."""
        for line_number, record in self.iterate_rows():
            if len(record) > column_index and predicate(cell := record[column_index].strip()):
                return line_number, cell
        return None


def sniff_csv(path: str, dialect: Dialect, hints: HeaderHints) -> CsvSniffResult:
    """Read the start of a file, and detect whatever `dialect` does not specify."""
    encoding = dialect.encoding
    try:
        with open_text(path, encoding) as file:
            text = file.read(MAX_LINE_LENGTH).removeprefix(BYTE_ORDER_MARK)
            is_mixed = isinstance(file.newlines, tuple)
    except UnicodeError:
        raise build_encoding_error(path, encoding) from None
    if re.match(r"(?:\s|%[^\n]*+)*+@relation\s", text, re.IGNORECASE):
        raise ValueError(f"{path} is an ARFF file, which is not supported; convert it to CSV")

    def score_separator(separator: str) -> tuple[float, ...]:
        records = _parse_records(text, separator, MAX_TITLE_LINES)
        if dialect.header:
            return _find_header(records, hints.column_names)[0]
        return _score_data_rows(records)

    separator = max(dialect.separator or SEPARATORS, key=score_separator)
    records = _parse_records(text, separator, MAX_SAMPLE_RECORDS)
    if not any(map(count_filled_width, records[:MAX_TITLE_LINES])):
        raise ValueError(f"{path} is empty, or starts with {MAX_TITLE_LINES} empty lines")

    if dialect.header:
        header_index = _select_header(path, records, hints, dialect)
        if len(_parse_records(text, separator, header_index, strict=True)) < header_index:
            # DuckDB would skip a different number of lines.
            raise ValueError(f"{path} has a stray quotation mark above its header; remove it")
        header, skip_count = records[header_index], header_index + 1
        names = [name.strip() for name in header[: count_filled_width(header)]]
    else:
        skip_count, names = 0, [f"x{j}" for j in range(max(map(count_filled_width, records)))]
    rows = records[skip_count:]
    return CsvSniffResult(path, encoding, separator, skip_count, names, rows, is_mixed)


def build_encoding_error(location: str, encoding: str) -> ValueError:
    message = f"{location} is neither Parquet nor {encoding} text; set the "
    return OptionError(message, Option("encoding"), " option to its codec, such as cp1252")


def _parse_records(text: str, separator: str, count: int, strict: bool = False) -> list[list[str]]:
    records: list[list[str]] = []
    lines = (line[0] for line in re.finditer(r"[^\n]*\n|[^\n]+", text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
    with suppress(csv.Error):  # The wrong separator can cause an unterminated field.
        records += islice(reader, count)
    return records


def _find_header(records: list[list[str]], expected: Iterable[str]) -> tuple[tuple[int, ...], int]:
    """Return the score and index of the first full-width record with the most expected names."""
    records, names = records[:MAX_TITLE_LINES] or [[]], set(map(normalize_column_name, expected))
    widths = list(map(count_filled_width, records))
    full_width = max(widths)
    scores = [
        (len(names.intersection(map(normalize_column_name, record))), width == full_width)
        for record, width in zip(records, widths, strict=True)
    ]
    index = scores.index(max(scores))
    has_only_words = not any(map(can_parse_number, records[index]))
    return (scores[index][0], widths[index] > 1, has_only_words, widths[index]), index


def _select_header(
    path: str, records: list[list[str]], hints: HeaderHints, dialect: Dialect
) -> int:
    """Return the index of the header, which is not a data row and has no data rows above it.

    An expected name can match a data cell. The first full-width record is tried next, so that the
    caller reports the unknown name along with the real header.
    """
    for expected in (hints.column_names, ()):
        index = _find_header(records, expected)[1]
        sample = ColumnSample(records[index], records[index + 1 :], dialect.missing)
        data_rows = list(filter(sample.is_data_row, records[:index]))
        if not data_rows and sample.has_header(hints):
            return index
    cells = ", ".join(repr(cell[:30]) for cell in [*data_rows, records[index]][0][:8])
    message = f"{path} has no header line above the data row {cells}. Add a header with non-numeric"
    message += " column names, or use "
    raise OptionError(message, Option("header", False), ", which names the columns x0, x1, ...")


def _score_data_rows(records: list[list[str]]) -> tuple[bool, bool, float]:
    """Score the separator that produced `records`, for a file with no header."""
    widths = {len(record) for record in records if count_filled_width(record)} or {0}
    cells = [cell.strip() for record in records[:10] for cell in record]
    numeric_count = sum(is_numeric_cell(cell) and not re.search(r"[;|\t]", cell) for cell in cells)
    return max(widths) > 1, len(widths) == 1, numeric_count / max(len(cells), 1)
