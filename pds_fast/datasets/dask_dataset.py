"""A dataset on Dask. Each worker keeps its partitions, and returns one result for each pass."""

import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from pds_fast.backends.base import RowData
from pds_fast.backends.cost_model import DASK_ROUND_TRIP_COST, estimate_evaluation_cost
from pds_fast.datasets.base import Dataset, TargetTransform
from pds_fast.datasets.dask_executors import Executor, get_executor
from pds_fast.datasets.dask_partitions import align_partitions, map_partitions
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.datasets.partition import Partition
from pds_fast.datasets.row_order import collect_queries
from pds_fast.datasets.training_data import LoadOptions, TrainingData
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.statistics import PartitionedMatrixInfo, TableStatistics
from pds_fast.encoding.table import Table, TableOrigin
from pds_fast.kernels.evaluation import EvaluationRequest
from pds_fast.matrices.base import MatrixInfo
from pds_fast.matrices.convert import as_matrix
from pds_fast.matrices.dataframe import select_named_columns
from pds_fast.matrices.missing import MissingValueReport
from pds_fast.utils.typing import Array, Floats


class _WorkerPartitions(NamedTuple):
    """The partitions that one worker holds."""

    address: str
    features: Any
    targets: Any
    """`features` and `targets` are lists with an entry for each partition, or futures of lists."""
    first_rows: list[int]
    n_threads: int | None


@dataclass(frozen=True)
class DaskDataset(Dataset):
    """A dataset whose partitions are held by Dask workers, or by this process without a client."""

    info: MatrixInfo
    executor: Executor
    workers: list[_WorkerPartitions]
    n_threads: int = 1

    def map_reduce[T](self, function: Callable[[Partition], T], combine: Callable[[T, T], T]) -> T:
        futures = []
        for address, features, targets, first_rows, n_threads in self.workers:
            task = partial(_map_reduce_partitions, function, combine, first_rows, n_threads)
            futures.append(self.executor.submit(address, task, features, targets))
        return reduce(combine, self.executor.gather(futures))

    def transform_targets(self, transform: TargetTransform) -> Self:
        workers = []
        for worker in self.workers:
            task = partial(_transform_targets, transform, worker.first_rows)
            targets = self.executor.submit(worker.address, task, worker.targets)
            workers.append(worker._replace(targets=targets))
        return replace(self, workers=workers)

    def compute_class_totals(self, n_classes: int, subsample_stride: int) -> Floats:
        """Also cache the totals of five smaller subsamples, which saves round trips."""
        strides = [subsample_stride * self.min_subsample_stride**power for power in range(6)]
        totals = self.map_reduce(partial(_compute_class_totals, n_classes, strides), operator.add)
        self.class_total_cache.update(zip(strides, totals, strict=True))
        return totals[0]

    def estimate_cost(self, request: EvaluationRequest) -> float:
        return estimate_evaluation_cost(self.info, request, self.info.n_rows) + DASK_ROUND_TRIP_COST


def map_rows(
    function: Callable[[Any], Array], X: Any, encoder: FeatureEncoder, empty: Array
) -> Any:
    """Return `function` of each partition as a lazy array. `empty` is its result for no rows."""
    return map_partitions(function, select_named_columns(X, encoder.input_names), empty)


def load_training_data(X: Any, y: Any, sample_weight: Any, options: LoadOptions) -> TrainingData:
    """Collect `TableStatistics` on the workers, and encode each partition where it is stored.

    The chunks of a numeric array are neither read nor copied, unless `drop_missing` is set.
    """
    columns = collect_queries({"X": X, "y": y, "sample_weight": sample_weight})
    X, drop_missing, executor = columns.pop("X"), options.drop_missing, get_executor()
    schema = options.schema or Schema.from_input(X, options.categorical)
    in_place = isinstance(X._meta, np.ndarray) and not (drop_missing or schema.levels)
    lengths, partitions = align_partitions(executor, X, columns)
    starts = np.cumsum([0, *lengths]).tolist()
    indices_by_worker = defaultdict[str, list[int]](list)
    for index, address in enumerate(executor.find_workers(list(partitions[0]))):
        indices_by_worker[address] += [index] if lengths[index] else []
    assignments = [(address, indices) for address, indices in indices_by_worker.items() if indices]

    def submit_to_workers(function: Callable[[list[Table]], Any]) -> dict[str, Any]:
        futures = {}
        for address, indices in assignments:
            task = partial(_apply_to_tables, function, schema, [starts[i] for i in indices])
            arguments = ([values[i] for i in indices] for values in partitions)
            futures[address] = executor.submit(address, task, *arguments)
        return futures

    def require_finite() -> None:
        reports = executor.gather(list(submit_to_workers(_find_missing_values).values()))
        sum(reports, MissingValueReport()).raise_if_missing()

    loaded = submit_to_workers(partial(_collect_statistics, drop_missing, not in_place))
    summaries = executor.gather([executor.submit(a, _summarize_tables, loaded[a]) for a in loaded])
    statistics = TableStatistics()
    for (_, indices), (worker_statistics, row_counts) in zip(assignments, summaries, strict=True):
        statistics += worker_statistics
        for index, row_count in zip(indices, row_counts, strict=True):
            lengths[index] = row_count
    if statistics.missing.count and in_place:
        require_finite()  # Its error counts the missing values in X too.
    encoder = statistics.create_encoder()

    kept_starts, thread_counts = np.cumsum([0, *lengths]).tolist(), executor.get_thread_counts()
    workers = []
    for address, indices in assignments:
        if indices := [i for i in indices if lengths[i]]:
            features = [partitions[0][i] for i in indices]
            if not in_place:
                encode_features = partial(_encode_tables, encoder.features.encode_table)
                features = executor.submit(address, encode_features, loaded[address])
            encode_targets = partial(_encode_tables, encoder.encode_targets)
            targets = executor.submit(address, encode_targets, loaded[address])
            first_rows = [kept_starts[i] for i in indices]
            n_threads = options.n_threads or thread_counts.get(address)
            workers.append(_WorkerPartitions(address, features, targets, first_rows, n_threads))
    info = PartitionedMatrixInfo(statistics, encoder, require_finite)
    return TrainingData.from_statistics(DaskDataset(info, executor, workers), statistics, encoder)


# The functions below run on the workers.

type _LoadedTables = tuple[TableStatistics, list[Table]]


def _apply_to_tables[T](
    function: Callable[[list[Table]], T], schema: Schema, starts: list[int], *partitions: Any
) -> T:
    """Call `function` on the tables made from the partitions of X, y and sample_weight."""
    tables = []
    for start, X, y, sample_weight in zip(starts, *partitions, strict=True):
        origin = TableOrigin(first_row=start, batch_index=start)
        tables.append(replace(Table.from_input(X, schema, y, sample_weight), origin=origin))
    return function(tables)


def _find_missing_values(tables: list[Table]) -> MissingValueReport:
    return sum((table.find_missing_values() for table in tables), MissingValueReport())


def _collect_statistics(drop_missing: bool, check_X: bool, tables: list[Table]) -> _LoadedTables:
    results = [TableStatistics.from_table(table, drop_missing, check_X) for table in tables]
    statistics, kept_tables = zip(*results, strict=True)
    return reduce(operator.iadd, statistics), list(kept_tables)


def _summarize_tables(loaded: _LoadedTables) -> tuple[TableStatistics, list[int]]:
    """Replace the tables by their row counts, so that no rows are sent to the client."""
    statistics, tables = loaded
    return statistics, [table.n_rows for table in tables]


def _encode_tables[T](encode: Callable[[Table], T], loaded: _LoadedTables) -> list[T]:
    return [encode(table) for table in loaded[1] if table.n_rows]


def _compute_class_totals(n_classes: int, strides: list[int], partition: Partition) -> Floats:
    return np.array([partition.compute_class_totals(n_classes, stride) for stride in strides])


def _transform_targets(
    transform: TargetTransform, first_rows: list[int], targets: list[RowData]
) -> list[RowData]:
    partitions = zip(targets, first_rows, strict=True)
    return [transform(rows, slice(start, start + len(rows.y))) for rows, start in partitions]


def _map_reduce_partitions[T](
    function: Callable[[Partition], T],
    combine: Callable[[T, T], T],
    first_rows: list[int],
    n_threads: int | None,
    features: list[Any],
    targets: list[RowData],
) -> T:
    arguments = zip(map(as_matrix, features), targets, first_rows, strict=True)
    partitions = (create_dataset(X, rows, n_threads, start) for X, rows, start in arguments)
    return reduce(combine, map(function, partitions))
