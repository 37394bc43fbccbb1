"""Materialization of lazy arguments in this process, with their rows paired."""

from typing import Any

import numpy as np

from pds_fast.datasets.input_types import is_dask
from pds_fast.matrices.dataframe import DataFrameAdapter


def collect_lazy(values: Any) -> Any:
    """Return the values in this process's memory, if they are a Dask collection or a lazy query."""
    if isinstance(values, DataFrameAdapter):
        return values.collect()
    return collect_aligned({"values": values})[0]


def collect_aligned(arguments: dict[str, Any]) -> list[Any]:
    """Return the arguments in this process's memory, with their rows paired by position.

    Raise ValueError, naming the keys, if a pandas index or a query shows that they may not be.
    """
    for values in arguments.values():
        if values is not None and type(values) is not np.ndarray:
            break
    else:
        return list(arguments.values())
    from pds_fast.datasets import row_order  # Scoring an array does not import it.

    arguments = row_order.collect_queries(arguments)
    if any(map(is_dask, arguments.values())):
        from pds_fast.datasets.dask_partitions import compute_aligned

        return compute_aligned(arguments)
    row_order.require_same_index_order(arguments, digests={})
    return list(arguments.values())
