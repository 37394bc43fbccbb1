"""Detects a row of column totals at the start or the end of a CSV file."""

import re
from collections import deque
from itertools import islice

import numpy as np

from pds_fast.encoding.table import Table
from pds_fast.io.csv.sniffer import CsvSniffResult

MAX_COLUMNS = 8
"""Only the first numeric columns are summed, which keeps the cost independent of the width."""
RELATIVE_TOLERANCE = 1e-3
"""Totals are often computed before the cells are rounded."""
MIN_EFFECTIVE_ADDENDS = 5
_TOTAL_CAPTION = re.compile(r"\b((sub)?tota+l(s|e|es)?|sum|summe|suma|gesamt)\b", re.IGNORECASE)


class TotalsRowDetector:
    """Accumulates column sums, and compares them with the first and the last row."""

    def __init__(self, sniff_result: CsvSniffResult) -> None:
        self._sniff_result, self._row_count = sniff_result, 0
        self._sums = self._square_sums = np.zeros(())
        self._edge_rows: dict[str, Table] = {}

    def add_table(self, table: Table) -> None:
        columns = [np.asarray(column, np.float64) for column in table.numeric_columns[:MAX_COLUMNS]]
        if not columns or not table.n_rows:
            return
        with np.errstate(all="ignore"):
            columns = [np.nan_to_num(c) if np.isnan(c.sum()) else c for c in columns]
            self._sums = self._sums + [column.sum() for column in columns]
            self._square_sums = self._square_sums + [np.einsum("i,i", c, c) for c in columns]
        if not self._row_count:
            self._edge_rows["first"] = table.take_rows(np.array([0]))
        self._edge_rows["last"] = table.take_rows(np.array([table.n_rows - 1]))
        self._row_count += table.n_rows

    def raise_if_found(self) -> None:
        """Raise ValueError for a totals row, unless it has a missing value and so is not used."""
        for position, row in self._edge_rows.items():
            values = np.array(
                [column[0] for column in row.numeric_columns[:MAX_COLUMNS]], np.float64
            )
            with np.errstate(all="ignore"):
                is_sum = np.abs(self._sums - 2 * values) < RELATIVE_TOLERANCE * np.abs(values)
                # The effective number of addends is sum(x)**2 / sum(x**2), or n if all are equal.
                is_large = values**2 > MIN_EFFECTIVE_ADDENDS * (self._square_sums - values**2)
                fractional_count = np.count_nonzero(is_sum & (values % 1 != 0))
            if self._row_count < 3 or not is_sum.any() or _has_missing_value(row):
                continue
            is_certain = 2 * np.count_nonzero(is_sum & is_large) >= len(values) or (
                fractional_count >= 3 and self._row_count >= 10
            )
            rows = islice(self._sniff_result.iterate_rows(), 1 if position == "first" else None)
            for line_number, cells in deque(rows, 1):
                if is_certain or any(map(_TOTAL_CAPTION.search, cells)):
                    name = row.schema.get_column_key(row.schema.numeric_indices[is_sum.argmax()])
                    raise ValueError(
                        f"line {line_number} of {self._sniff_result.path} is a totals row: "
                        f"column {name!r} has {values[is_sum.argmax()]:.15g}, the "
                        "sum of the other rows. Remove it"
                    )


def _has_missing_value(row: Table) -> bool:
    columns = [*row.categorical_columns, *filter(None, [row.labels])]
    return bool(np.isnan(row.numeric_columns).any()) or not all(len(c.levels) for c in columns)
