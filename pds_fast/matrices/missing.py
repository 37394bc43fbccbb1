"""Counting of missing values, and the error that locates the first one."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pds_fast.exceptions import Option, OptionError
from pds_fast.utils.typing import Array


class NonFiniteEntries(NamedTuple):
    """The row indices, column indices and values of NaN and infinite entries, sorted by row."""

    rows: Array
    columns: Array
    values: Array


@dataclass(frozen=True)
class MissingValueReport:
    """The number of missing values, and the location of the first. Reports are merged with +."""

    count: int = 0
    first_description: str = ""
    first_position: tuple[int, ...] = ()
    """The sort key (batch index, row, column) of the first missing value."""

    def __add__(self, other: "MissingValueReport") -> "MissingValueReport":
        earlier = min(self, other, key=lambda report: (not report.count, report.first_position))
        return replace(earlier, count=self.count + other.count)

    def raise_if_missing(self, can_drop_missing: bool = True) -> None:
        """Raise OptionError if `count` is positive. `can_drop_missing` suggests that option."""
        if self.count:
            total = f"first of {self.count:,} missing values"
            total = "only missing value" if self.count == 1 else total
            hint = ". Impute them, or drop their rows with the ", Option("drop_missing"), " option"
            raise OptionError(f"{self.first_description}, the {total}", *hint * can_drop_missing)


def count_missing_values(
    blocks: Iterable[NonFiniteEntries], describe: Callable[[str, int, int], str], batch: int = 0
) -> MissingValueReport:
    """Count the NaN entries in `blocks`, and raise ValueError for an infinite one.

    `describe` maps "NaN" or "infinity", a row index and a column index to a message. `batch` is the
    index that orders this report among those of other batches.
    """
    report = MissingValueReport()
    for rows, columns, values in blocks:
        if (is_infinite := np.isinf(values)).any():
            index = is_infinite.argmax()
            raise ValueError(describe("infinity", int(rows[index]), int(columns[index])))
        if len(rows):
            position = int(rows[0]), int(columns[0])
            report += MissingValueReport(len(rows), describe("NaN", *position), (batch, *position))
    return report
