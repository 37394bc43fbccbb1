"""Makes the row order of Dask collections reproducible, so that X and y stay paired.

Dask breaks the pairing in two ways. It optimizes each column selection of a frame separately, which
can change the partitioning of a merge. And without a Client it shuffles on disk, appending each
partition's rows in the order in which the tasks happen to finish.
"""

from collections import Counter
from itertools import chain
from typing import Any

import dask.array as da
from dask._task_spec import Task, TaskRef, convert_legacy_graph
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer

from pds_fast.datasets.input_types import is_dask
from pds_fast.datasets.row_order import select_row_arguments

_DISK_WRITE_PREFIX = "shuffle-partition-"
_SHUFFLE_OUTPUT_PREFIXES = ("diskshuffle-", "taskshuffle-", "p2pshuffle-", "hashjoinp2p-")


def fix_row_order(collection: Any) -> Any:
    """Return an equal Dask array, or a frame's delayed partitions, with a reproducible order."""
    if isinstance(collection, da.Array):
        if not (writes := _find_tasks(collection, _DISK_WRITE_PREFIX)):
            return collection
        graph = _serialize_writes(collection.dask, writes, collection.name)
        return da.Array(graph, collection.name, collection.chunks, meta=collection._meta)
    partitions = collection.to_delayed(optimize_graph=_is_row_local(collection))
    if not (writes := _find_tasks(partitions, _DISK_WRITE_PREFIX)):
        return partitions
    (layer,) = partitions[0].__dask_layers__()
    graph = _serialize_writes(partitions[0].dask, writes, layer)
    return [Delayed(part.key, graph, layer=layer) for part in partitions]


def fix_row_orders(arguments: dict[str, Any]) -> dict[str, Any]:
    """Apply `fix_row_order` to the Dask arguments. Raise ValueError if they cannot be paired."""
    fixed = {name: fix_row_order(values) for name, values in arguments.items() if is_dask(values)}
    names = select_row_arguments(arguments)
    shuffled = [name for name in fixed if _find_tasks(fixed[name], _DISK_WRITE_PREFIX)]
    is_sorted = all(getattr(arguments[name], "known_divisions", False) for name in shuffled)
    outputs = (_find_tasks(values, _SHUFFLE_OUTPUT_PREFIXES) for values in fixed.values())
    output_counts = {max(Counter(key[0] for key in keys).values()) for keys in outputs if keys}
    if len(output_counts) > 1 or (len(shuffled) < len(names) and not is_sorted):
        raise ValueError(
            f"{' and '.join(names)} do not come from the same Dask merge or shuffle, so their rows "
            "cannot be paired. Call persist() on the shuffled frame and select them from the result"
        )
    return fixed


def _is_row_local(frame: Any) -> bool:
    """Return whether the rows and their order are independent of the partitioning."""
    from dask.dataframe.dask_expr._expr import DropnaFrame, Elemwise, Filter
    from dask.dataframe.dask_expr.io import IO

    return all(isinstance(node, (IO, Elemwise, Filter, DropnaFrame)) for node in frame.expr.walk())


def _find_tasks(values: Any, prefix: str | tuple[str, ...]) -> list[tuple[str, int]]:
    """Return the keys with that prefix, in an array's or a list of delayed partitions' graph."""
    graph = (values[0] if isinstance(values, list) else values).dask
    layers = (layer for layer in graph.layers.values() if isinstance(layer, MaterializedLayer))
    return [key for key in chain(*layers) if isinstance(key, tuple) and key[0].startswith(prefix)]


def _serialize_writes(graph: Any, writes: list[tuple[str, int]], layer: str) -> Any:
    """Make each write of a disk shuffle depend on that of the previous partition."""
    tasks = convert_legacy_graph(dict(graph))
    for name, index in writes:
        if index:
            key = name, index
            tasks[key] = Task(key, _ignore_results, TaskRef((name, index - 1)), tasks[key])
    return HighLevelGraph.from_collections(layer, tasks)


def _ignore_results(*results: Any) -> None:
    pass
