"""Out-of-core datasets. A subsample stays in memory, and each full pass reads the files again."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any, Self

import numpy as np

from pds_fast.backends.cost_model import FILE_BYTE_COST, estimate_read_cost
from pds_fast.datasets.base import Dataset, TargetTransform
from pds_fast.datasets.in_memory import InMemoryDataset, encode_dataset
from pds_fast.datasets.partition import Partition
from pds_fast.datasets.statistics_pass import StatisticsPass
from pds_fast.datasets.training_data import LoadOptions, TrainingData
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.statistics import PartitionedMatrixInfo, TableEncoder
from pds_fast.encoding.table import Table
from pds_fast.io.open import open_reader
from pds_fast.io.reader import prefetch_items
from pds_fast.io.scan import Scan
from pds_fast.io.spill import SpillFile
from pds_fast.kernels.evaluation import SUBSAMPLE_RUN_LENGTH, EvaluationRequest, EvaluationResult
from pds_fast.matrices.base import MatrixInfo, RowEntries
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.utils.typing import Array, Floats

MAX_IN_MEMORY_BYTES = 2**28
"""Data up to this size is loaded into memory instead of streamed."""
SAMPLE_BYTES = 2**26
"""The target size of the in-memory subsample."""


@dataclass(frozen=True)
class StreamingDataset(Dataset):
    """A dataset whose partitions are the batches that `read_tables` yields."""

    info: MatrixInfo
    read_tables: Callable[[], Iterator[Table]]
    encoder: TableEncoder
    sample: InMemoryDataset
    """The subsample whose stride is `min_subsample_stride`."""
    n_threads: int
    min_subsample_stride: int
    transforms: tuple[TargetTransform, ...] = ()

    def map_reduce[T](self, function: Callable[[Partition], T], combine: Callable[[T, T], T]) -> T:
        return reduce(combine, map(function, self._read_partitions()))

    def transform_targets(self, transform: TargetTransform) -> Self:
        # `transform` takes the indices of the sampled rows in the full dataset.
        runs, offsets = np.divmod(np.arange(self.sample.X.n_rows), SUBSAMPLE_RUN_LENGTH)
        rows = runs * SUBSAMPLE_RUN_LENGTH * self.min_subsample_stride + offsets
        sample = replace(self.sample, row_data=transform(self.sample.row_data, rows))
        return replace(self, sample=sample, transforms=(*self.transforms, transform))

    def evaluate_loss(self, request: EvaluationRequest) -> EvaluationResult:
        if request.subsample_stride == 1:
            return super().evaluate_loss(request)
        stride = request.subsample_stride // self.min_subsample_stride
        return self.sample.evaluate_loss(replace(request, subsample_stride=stride))

    def compute_class_totals(self, n_classes: int, subsample_stride: int) -> Floats:
        if subsample_stride == 1:
            return super().compute_class_totals(n_classes, subsample_stride)
        stride = subsample_stride // self.min_subsample_stride
        return self.sample.get_class_totals(n_classes, stride)

    def sample_rows(self, count: int) -> Floats:
        rows = self.sample.sample_rows(count)
        return rows if len(rows) else super().sample_rows(count)

    def sample_row_entries(self, count: int) -> list[RowEntries]:
        return self.sample.sample_row_entries(count)

    def estimate_cost(self, request: EvaluationRequest) -> float:
        cost = self.sample.backend.estimate_cost(self.info, request)
        if request.subsample_stride == 1:
            cost += FILE_BYTE_COST * self.info.n_rows * estimate_read_cost(self.info)
        return cost

    def _read_partitions(self) -> Iterator[InMemoryDataset]:
        first_row = 0
        for table in self.read_tables():
            partition = encode_dataset(table, self.encoder, self.n_threads, first_row)
            yield reduce(InMemoryDataset.transform_targets, self.transforms, partition)
            first_row += table.n_rows


def map_rows(
    function: Callable[[Any], Array], X: Scan, encoder: FeatureEncoder, empty: Array
) -> Array:
    """Concatenate `function`'s result for each batch. `empty` is its result for no rows."""
    reader = open_reader(X, encoder.schema, get_thread_count(), labeled=False)
    encode = FeatureEncoder(reader.schema).encode_table
    return np.concatenate(
        [empty, *(function(encode(table)) for table, _ in reader.read_complete_batches())]
    )


def load_training_data(X: Scan, y: Any, sample_weight: Any, options: LoadOptions) -> TrainingData:
    """Read the files once, and return an in-memory dataset if they are small enough."""
    if y is not None or sample_weight is not None:
        raise ValueError("y and sample_weight must be None for a scan; set its target and weight")
    scan = X.with_options(options.categorical, options.drop_missing)
    first_pass = StatisticsPass(scan, options.n_threads, options.schema, options.classes)
    reader, statistics, buffer, size = first_pass.reader, first_pass.statistics, deque[Table](), 0
    for table in (tables := first_pass.read_tables()):
        buffer.append(table)
        size += table.nbytes
        if size > MAX_IN_MEMORY_BYTES or reader.expected_bytes > 2 * MAX_IN_MEMORY_BYTES:
            break
    else:
        return first_pass.load_into_memory(buffer)

    first_pass.check_numeric_columns = reader.is_text  # Its cost is negligible next to parsing.
    sampler, spill = _Subsampler(reader.expected_bytes), SpillFile() if reader.is_text else None
    for table in chain((buffer.popleft() for _ in range(len(buffer))), tables):
        sampler.add_table(table)
        if spill:
            spill.append_table(table)
    encoder = first_pass.create_encoder()

    def read_tables() -> Iterator[Table]:
        if spill:
            return prefetch_items(spill.read_tables())
        tables = (table for table, _ in reader.read_batches())
        kept = map(Table.drop_incomplete_rows, tables) if statistics.n_dropped else tables
        return (table for table in kept if table.n_rows)

    sample = encode_dataset(Table.concatenate(sampler.tables), encoder, reader.n_threads)
    info = PartitionedMatrixInfo(statistics, encoder, first_pass.require_finite)
    dataset = StreamingDataset(info, read_tables, encoder, sample, reader.n_threads, sampler.stride)
    return TrainingData.from_statistics(dataset, statistics, encoder)


class _Subsampler:
    """Keeps one run of rows in every `stride` runs. The stride doubles to limit the sample size."""

    def __init__(self, expected_bytes: int) -> None:
        self.stride, self._row_count, self._size = Dataset.min_subsample_stride, 0, 0
        self.tables: list[Table] = []
        while expected_bytes > self.stride * SAMPLE_BYTES:
            self.stride *= 2

    def add_table(self, table: Table) -> None:
        self._append_runs([table], self._row_count, self.stride)
        self._row_count += table.n_rows
        max_size = 1.25 * SAMPLE_BYTES
        while self._size > max_size and sum(t.n_rows for t in self.tables) > SUBSAMPLE_RUN_LENGTH:
            previous_tables, self.tables, self._size = self.tables, [], 0
            self._append_runs(previous_tables, first_row=0, stride=2)
            self.stride *= 2

    def _append_runs(self, tables: list[Table], first_row: int, stride: int) -> None:
        period = SUBSAMPLE_RUN_LENGTH * stride  # A power of two, so & computes the remainder.
        for table in tables:
            offsets = np.arange(first_row, first_row + table.n_rows) & (period - 1)
            if len(rows := np.flatnonzero(offsets < SUBSAMPLE_RUN_LENGTH)):
                self.tables.append(table.take_rows(rows))
                self._size += self.tables[-1].nbytes
            first_row += table.n_rows
