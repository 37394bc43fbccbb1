"""Predicates for the types of X whose rows are not in memory. They import neither type."""

import sys
from typing import Any

import numpy as np


def is_dask(X: Any) -> bool:
    """Return whether X is a Dask collection with partitions."""
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "npartitions")


def is_scan(X: Any) -> bool:
    """Return whether X is a `Scan` of files."""
    module = sys.modules.get("pds_fast.io.scan")
    return isinstance(X, getattr(module, "Scan", ()))


def is_scan_or_dask(X: Any) -> bool:
    """Return whether X is a `Scan` or a Dask collection."""
    return type(X) is not np.ndarray and (is_scan(X) or is_dask(X))
