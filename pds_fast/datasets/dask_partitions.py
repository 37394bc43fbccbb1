"""Conversion of Dask arrays and frames to lists of row partitions."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from operator import attrgetter
from typing import Any

import dask
import dask.array as da
import numpy as np

from pds_fast.datasets.dask_executors import Executor
from pds_fast.datasets.dask_order import fix_row_order, fix_row_orders
from pds_fast.datasets.row_order import IndexDigest, compute_index_digest, require_same_index_order
from pds_fast.encoding.labels import as_labels
from pds_fast.utils.typing import Array
from pds_fast.utils.validation import as_column


def align_partitions(
    executor: Executor, X: Any, columns: dict[str, Any]
) -> tuple[list[int], list[Sequence[Any]]]:
    """Compute the partitions of X, and split each of `columns` at the same rows.

    Returns
    -------
    lengths : list of int
        The row count of each partition.
    partitions : list of sequences
        The partitions of X, and then those of each column. A column that is None or a scalar is
        repeated for each partition.
    """
    arguments = {"X": _merge_column_chunks(X), **columns}
    lazy = fix_row_orders(arguments)
    arrays = {name: values for name, values in lazy.items() if isinstance(values, da.Array)}
    frames = {name: values for name, values in lazy.items() if name not in arrays}
    # All arrays are computed in one call, and all frames in another, so shared tasks run once.
    if arrays:
        arguments.update(zip(arrays, executor.persist(list(arrays.values())), strict=True))
    results = iter(executor.compute(list(chain(*frames.values()))))
    partitions = {name: list(islice(results, len(values))) for name, values in frames.items()}

    tasks = [executor.submit("", _summarize_partition, p) for p in chain(*partitions.values())]
    results, all_lengths, digests = iter(executor.gather(tasks)), {}, {}
    for name, values in frames.items():
        all_lengths[name], digests[name] = zip(*islice(results, len(values)), strict=True)
    require_same_index_order(arguments, digests)
    for name in arrays:
        partitions[name] = executor.get_partitions(arguments[name])
        all_lengths[name] = _get_chunk_lengths(executor, arguments[name], partitions[name])

    lengths = all_lengths["X"]
    for name in columns:
        values = arguments[name]
        if values is None or np.isscalar(values):
            partitions[name] = [values] * len(lengths)
        elif name not in partitions:
            column = as_column(as_labels(values, name), name, sum(lengths))
            array = da.from_array(column, (lengths,), name=False)
            partitions[name] = _rechunk_column(executor, array, name, lengths)
        elif all_lengths[name] != lengths and name in arrays:
            partitions[name] = _rechunk_column(executor, values, name, lengths)
        elif all_lengths[name] != lengths:
            delayed = _repartition_frame(partitions[name], all_lengths[name], name, lengths)
            partitions[name] = executor.compute(delayed)
    return list(lengths), [partitions[name] for name in arguments]


def compute_aligned(
    arguments: dict[str, Any], predict: Callable[[Any], Array] | None = None, empty: Any = None
) -> list[Any]:
    """Compute the Dask arguments into this process, with their rows paired by position.

    With `predict`, the result for a Dask X is that of ``map_partitions(predict, X, empty)``.
    """
    lazy = fix_row_orders(arguments)
    frames = {name: parts for name, parts in lazy.items() if isinstance(parts, list)}
    digest = dask.delayed(compute_index_digest)
    digests = {name: list(map(digest, parts)) for name, parts in frames.items()}
    combine: dict[str, Callable[[Any], Any]] = dict.fromkeys(frames, _concatenate_partitions)
    if predict is not None and "X" in frames:
        # These stay delayed: an array's graph is fused separately, which repeats shared tasks.
        apply = dask.delayed(partial(_apply_if_nonempty, predict, empty))
        lazy["X"], combine["X"] = list(map(apply, frames["X"])), np.concatenate
    elif predict is not None:
        lazy["X"] = map_partitions(predict, lazy["X"], empty)
    results, digests = dask.compute(lazy, digests)
    require_same_index_order(arguments, digests)
    results |= {name: function(results[name]) for name, function in combine.items()}
    return list((arguments | results).values())


def _merge_column_chunks(X: Any) -> Any:
    """Return X with all columns of a row in the same chunk."""
    if X.ndim != 2:
        raise ValueError(f"X must have rows and columns, but has {X.ndim} dimensions")
    return X.rechunk({1: -1}) if isinstance(X, da.Array) and X.numblocks[1] > 1 else X


def _get_chunk_lengths(executor: Executor, array: Any, chunks: list[Any]) -> tuple[int, ...]:
    """Return the row count of each chunk. Unknown counts are read from the computed `chunks`."""
    if not np.isnan(array.shape[0]):
        return array.chunks[0]
    shapes = executor.gather([executor.submit("", attrgetter("shape"), c) for c in chunks])
    return tuple(shape[0] for shape in shapes)


def _summarize_partition(partition: Any) -> tuple[int, IndexDigest | None]:
    return len(partition), compute_index_digest(partition)


def _repartition_frame(
    partitions: list[Any], lengths: tuple[int, ...], name: str, new_lengths: tuple[int, ...]
) -> list[Any]:
    """Return a Series' or frame's rows as delayed partitions of `new_lengths`, in its dtype."""
    if sum(lengths) != sum(new_lengths):
        raise ValueError(f"{name} has {sum(lengths)} rows, but X has {sum(new_lengths)}")
    starts, sources, tasks = np.cumsum([0, *lengths]), list(map(dask.delayed, partitions)), []
    for start, stop in pairwise(np.cumsum([0, *new_lengths])):
        first = int(np.searchsorted(starts[:-1], start, "right")) - 1
        end = max(int(np.searchsorted(starts, stop)), first + 1)
        rows = slice(int(start - starts[first]), int(stop - starts[first]))
        tasks.append(dask.delayed(_concatenate_partitions)(sources[first:end], rows))
    return tasks


def _concatenate_partitions(parts: list[Any], rows: slice = slice(None)) -> Any:
    from dask.dataframe.dispatch import concat

    return concat([part for part in parts if len(part)] or parts[:1], uniform=True)[rows]


def _rechunk_column(executor: Executor, array: Any, name: str, lengths: Sequence[int]) -> list[Any]:
    """Return a Dask array with one value per row as computed chunks of `lengths`."""
    if np.isnan(array.shape[0]):
        array.compute_chunk_sizes()
    column = da.rechunk(as_column(array, name, sum(lengths)), (lengths,))
    return executor.get_partitions(executor.persist([column])[0])


def map_partitions(function: Callable[[Any], Array], X: Any, empty: Array) -> Any:
    """Return `function` of each partition as one lazy array. `empty` is its result for no rows."""
    X = fix_row_order(_merge_column_chunks(X))
    apply = partial(_apply_if_nonempty, function, empty)
    if isinstance(X, da.Array):
        chunks = X.chunks[0], *((size,) for size in empty.shape[1:])
        axes = [1] if empty.ndim == 1 else []
        return X.map_blocks(apply, chunks=chunks, drop_axis=axes, dtype=empty.dtype, meta=empty)
    shape = (np.nan, *empty.shape[1:])
    arrays = [da.from_delayed(result, shape, meta=empty) for result in map(dask.delayed(apply), X)]
    return da.concatenate(arrays, allow_unknown_chunksizes=True)


def _apply_if_nonempty(function: Callable[[Any], Array], empty: Array, partition: Any) -> Array:
    return function(partition) if partition.shape[0] else empty
