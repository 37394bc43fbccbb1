"""Checks that the rows of X, y and sample_weight are paired, for pandas indexes and queries."""

import re
import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from pds_fast.matrices.dataframe import wrap_frame
from pds_fast.matrices.series import is_instance, is_pandas_series

# A later sort does not fix the order that these leave, as its key may have ties.
_POLARS_UNORDERED = re.compile(
    r"^\s*(?:\w+ JOIN\b|(?:AGGREGATE|UNIQUE)\[maintain_order: false)", re.M
)
_DUCKDB_UNORDERED = re.compile(
    r'"name": "(?:\w*(?:JOIN|GROUP_BY|CROSS_PRODUCT|SAMPLE)|WINDOW)|\brandom\(\)'
)
_POLARS_RANDOM = re.compile(r"\.(?:shuffle|sample)\(")
"""Such an expression is evaluated again for each query, even if they are collected together."""


@dataclass(frozen=True)
class IndexDigest:
    """Sums of the hashes of a pandas index. Digests of consecutive partitions are merged with +.

    With h[i] the hash of label i, `unordered_hash` is ``sum(h[i])`` and `ordered_hash` is
    ``sum(i * h[i])``, both modulo 2**64.
    """

    row_count: int = 0
    unordered_hash: int = 0
    ordered_hash: int = 0

    def __add__(self, other: "IndexDigest") -> "IndexDigest":
        shifted_hash = other.ordered_hash + self.row_count * other.unordered_hash
        return IndexDigest(
            self.row_count + other.row_count,
            (self.unordered_hash + other.unordered_hash) % 2**64,
            (self.ordered_hash + shifted_hash) % 2**64,
        )

    def is_permutation_of(self, other: "IndexDigest") -> bool:
        """Return whether both indexes have the same labels in different orders."""
        has_same_labels = self.unordered_hash == other.unordered_hash
        return self.row_count == other.row_count and has_same_labels and self != other


def get_index(values: Any) -> Any:
    """Return the index of a pandas frame or Series, or None for anything else."""
    if is_instance(values, "narwhals", "DataFrame") or is_instance(values, "narwhals", "Series"):
        values = values.to_native()
    has_index = is_pandas_series(values) or is_instance(values, "pandas", "DataFrame")
    return values.index if has_index else None


def compute_index_digest(values: Any) -> IndexDigest | None:
    """Return the digest of a pandas frame's or Series' index, or None for anything else."""
    if (index := get_index(values)) is None:
        return None
    pandas = sys.modules["pandas"]
    if index.dtype.kind in "iu":  # Equal numbers must have equal hashes in any dtype.
        index = pandas.Index(index.to_numpy(np.int64, na_value=0))
    elif index.dtype.kind == "f":
        floats = index.to_numpy(np.float64, na_value=np.nan)
        with np.errstate(invalid="ignore"):
            integers = floats.astype(np.int64)
        index = pandas.Index(np.where(integers == floats, integers, floats.view(np.int64)))
    hashes = pandas.util.hash_pandas_object(index).to_numpy()
    positions = np.arange(len(hashes), dtype=np.uint64)
    return IndexDigest(len(hashes), int(hashes.sum()), int(hashes @ positions))


def require_same_index_order(arguments: dict[str, Any], digests: dict[str, Any]) -> None:
    """Raise ValueError if one argument's pandas index is a permutation of another's.

    `digests` maps the name of each Dask frame to the `IndexDigest` of each of its partitions.
    """
    indexes = [index for index in map(get_index, arguments.values()) if index is not None]
    if not digests and all(index.equals(indexes[0]) for index in indexes[1:]):
        return
    earlier: dict[str, IndexDigest] = {}
    for name, values in arguments.items():
        partition_digests = digests.get(name) or [compute_index_digest(values)]
        digest = sum(filter(None, partition_digests), IndexDigest())
        for other, other_digest in earlier.items():
            if digest.is_permutation_of(other_digest):
                raise ValueError(
                    f"the indexes of {other} and {name} have the same labels in different orders. "
                    f"Align them with {name}.loc[{other}.index], or pass {name} as an array "
                    f"({name}.to_numpy()) to pair the rows by position"
                )
        earlier[name] = digest


def select_row_arguments(arguments: dict[str, Any]) -> list[str]:
    """Return the names of the arguments that have a value for each row."""
    return [k for k, values in arguments.items() if values is not None and not np.isscalar(values)]


def collect_queries(arguments: dict[str, Any]) -> dict[str, Any]:
    """Run each argument that is a lazy query (Polars, DuckDB), with the same row order in all."""
    queries = {k: query for k, v in arguments.items() if (query := _wrap_query(v)) is not None}
    if not queries:
        return arguments
    row_arguments = select_row_arguments(arguments)
    if len(queries) == len(row_arguments) and all(
        query.implementation.is_polars() and not _POLARS_RANDOM.search(_explain_polars(query))
        for query in queries.values()
    ):
        # One call evaluates a shared join or aggregation once.
        frames = sys.modules["polars"].collect_all([q.to_native() for q in queries.values()])
        return arguments | dict(zip(queries, frames, strict=True))
    for name, query in queries.items():
        if len(row_arguments) > 1 and not _has_fixed_order(query):
            raise ValueError(
                f"{name} is a lazy query whose row order can change between runs, so the rows of "
                f"{' and '.join(row_arguments)} cannot be paired. Run the query once (collect() in "
                "Polars, to_arrow_table() in DuckDB) and take all of them from the result"
            )
    return arguments | {name: query.collect().to_native() for name, query in queries.items()}


def is_query(values: Any) -> bool:
    """Return whether the argument is a lazy frame other than Dask's."""
    return _wrap_query(values) is not None


def _wrap_query(values: Any) -> Any:
    if is_instance(values, "pandas", "DataFrame") or hasattr(type(values), "__dask_graph__"):
        return None
    frame = wrap_frame(values)
    return frame if is_instance(frame, "narwhals", "LazyFrame") else None


def _explain_polars(query: Any) -> str:
    return query.to_native().explain(optimized=False)


def _has_fixed_order(query: Any) -> bool:
    if query.implementation.is_polars():
        plan = _explain_polars(query)
        return not (_POLARS_UNORDERED.search(plan) or _POLARS_RANDOM.search(plan))
    if query.implementation.is_duckdb():
        return not _DUCKDB_UNORDERED.search(query.to_native().explain(format="json"))
    return False
