"""The base class of the file readers: prefetching, progress, and detection of modified files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace

import pyarrow as pa

from pds_fast.encoding.schema import Schema
from pds_fast.encoding.table import Table, TableOrigin
from pds_fast.io.scan import Scan
from pds_fast.matrices.missing import MissingValueReport
from pds_fast.utils.typing import Array

type Batch = tuple[Table, list[pa.Array]]
"""A table, and the unparsed columns that `BatchReader.keep` names."""


@dataclass
class BatchReader(ABC):
    """Reads the files of a scan as a sequence of tables, any number of times.

    Parameters
    ----------
    scan : Scan
    fitted_schema : Schema or None
        The input columns of a fitted model, or None to infer them from the files.
    n_threads : int
    labeled : bool
        Whether to read the labels and the sample weights.
    keep : tuple of str
        The names of columns to return unparsed with each table.
    """

    scan: Scan
    fitted_schema: Schema | None
    n_threads: int
    labeled: bool
    keep: tuple[str, ...]
    schema: Schema = field(init=False)
    """The schema of the tables, which a subclass sets in `__post_init__`."""
    is_text = True
    """Whether the format is text, which is too slow to parse again on every pass."""

    def __post_init__(self) -> None:
        self._versions = list(map(_get_size_and_mtime, self.scan.paths))
        self.expected_bytes = sum(size for size, _ in self._versions)
        self.expected_rows = self.n_dropped = 0

    @abstractmethod
    def read_file(self, path: str) -> Iterator[Batch]:
        """Yield the rows of one file, in order."""

    @abstractmethod
    def parse_labels(self, labels: Array) -> Array:
        """Return the class for each of the distinct `labels` that a complete pass read."""

    def read_batches(self) -> Iterator[Batch]:
        """Yield the rows of all files. The next batch is read while the caller uses this one."""
        n_rows = 0
        for batch in prefetch_items(self._read_files()):
            yield batch
            n_rows += batch[0].n_rows
            if self.scan.on_read is not None:
                self.scan.on_read(n_rows, self.expected_rows)
        self.expected_rows = n_rows
        self.finish_pass()

    def read_complete_batches(self) -> Iterator[Batch]:
        """Yield the rows that have no missing value.

        Without `scan.drop_missing`, a missing value raises ValueError. The remaining rows are read
        first, so that the message can give the total count.
        """
        report = MissingValueReport()
        for table, kept in self.read_batches():
            if not self.scan.drop_missing:
                report += table.find_missing_values()
            elif (rows := table.find_complete_rows()) is not None:
                self.n_dropped += table.n_rows - len(rows)
                table, kept = table.take_rows(rows), [column.take(rows) for column in kept]
            if table.n_rows and not report.count:
                yield table, kept
        self.raise_if_missing(report)

    def raise_if_missing(self, report: MissingValueReport) -> None:
        """Raise ValueError if `report` is not empty. A subclass can extend the message."""
        report.raise_if_missing()

    def finish_pass(self) -> None:  # noqa: B027
        """Run after each complete pass in the caller's thread, where warnings can be issued."""

    def _read_files(self) -> Generator[Batch, None, None]:
        batch_index = 0
        descriptions = [f"column {name!r}" for name in (self.scan.target, self.scan.weight)]
        for path, version in zip(self.scan.paths, self._versions, strict=True):
            first_row = 1
            with translate_read_errors(path):
                for table, kept in self.read_file(path):
                    origin = TableOrigin(path, first_row, batch_index, "data row", *descriptions)
                    first_row, batch_index = first_row + table.n_rows, batch_index + 1
                    if table.n_rows:
                        yield replace(table, origin=origin), kept
            if _get_size_and_mtime(path) != version:
                raise ValueError(f"{path} changed while it was being read")


def _get_size_and_mtime(path: str) -> tuple[int, int]:
    if not (status := os.stat(path)).st_size:
        raise ValueError(f"{path} is empty")
    return status.st_size, status.st_mtime_ns


@contextmanager
def translate_read_errors(path: str) -> Iterator[None]:
    """Convert Arrow's errors, which do not name the file, to a ValueError that names `path`."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, PermissionError | FileNotFoundError | MemoryError):
            raise
        raise ValueError(f"{path} is damaged or cannot be read: {error}") from None


def prefetch_items[Item](items: Generator[Item, None, None]) -> Iterator[Item]:
    """Yield `items`, generating each in another thread while the caller uses the previous one."""
    with closing(items), ThreadPoolExecutor(1, "pds_fast reader") as executor:
        future = executor.submit(next, items, None)
        while (item := future.result()) is not None:
            future = executor.submit(next, items, None)
            yield item
