"""The first pass over the files of a scan, which collects their `TableStatistics`."""

from collections import deque
from collections.abc import Iterable, Iterator

from pds_fast.datasets.in_memory import encode_dataset
from pds_fast.datasets.training_data import TrainingData
from pds_fast.encoding.levels import find_class_indices
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.statistics import TableEncoder, TableStatistics
from pds_fast.encoding.table import Table
from pds_fast.io.open import open_reader
from pds_fast.io.scan import Scan
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.utils.typing import Array


class StatisticsPass:
    """Reads the files of `scan` once. `schema` and `classes`, if not None, are a fitted model's."""

    def __init__(
        self,
        scan: Scan,
        n_threads: int | None = None,
        schema: Schema | None = None,
        classes: Array | None = None,
    ) -> None:
        scan = scan if classes is None else scan.with_classes(classes)
        self.reader = open_reader(scan, schema, get_thread_count(n_threads), labeled=True)
        self.statistics, self._classes = TableStatistics(), classes
        self.check_numeric_columns = True
        """If false, missing numeric values are detected later, from a non-finite score."""

    def require_finite(self) -> None:
        """Read the files again, and raise ValueError for missing or infinite values."""
        deque(self.reader.read_complete_batches(), 0)

    def create_encoder(self) -> TableEncoder:
        """Validate the data and return its encoder. Call it after `read_tables` is exhausted."""
        if self.statistics.missing.count and not self.check_numeric_columns:
            self.require_finite()  # Its error counts the missing numeric values too.
        self.reader.raise_if_missing(self.statistics.missing)
        if (classes := self._classes) is None:
            return self.statistics.create_encoder(self.reader.parse_labels)
        return self.statistics.create_encoder(lambda y: classes[find_class_indices(y, classes)])

    def read_all_rows(self, tables: Iterable[Table] | None = None) -> tuple[Table, TableEncoder]:
        """Return all rows as one table, and its encoder. `tables` defaults to `read_tables()`."""
        tables = list(self.read_tables() if tables is None else tables)
        encoder = self.create_encoder()
        return Table.concatenate(tables), encoder

    def load_into_memory(self, tables: Iterable[Table] | None = None) -> TrainingData:
        """Return the result of `read_all_rows` as an in-memory dataset."""
        table, encoder = self.read_all_rows(tables)
        dataset = encode_dataset(table, encoder, self.reader.n_threads)
        return TrainingData.from_statistics(dataset, self.statistics, encoder)

    def read_tables(self) -> Iterator[Table]:
        """Yield the training rows, and update `statistics`. Call it only once.

        After a missing value, the remaining batches are counted but not yielded.
        """
        drop_missing = self.reader.scan.drop_missing
        for raw, _ in self.reader.read_batches():
            batch, table = TableStatistics.from_table(raw, drop_missing, self.check_numeric_columns)
            self.statistics += batch
            if table.n_rows and not self.statistics.missing.count:
                yield table
