"""Finds the exact linear dependencies that involve the indicator columns of categorical inputs."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Self, cast

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.datasets.partition import Partition
from pds_fast.matrices.base import ALL, Matrix
from pds_fast.matrices.one_hot import OneHotMatrix
from pds_fast.utils.typing import Array, Floats

SCREENING_ROW_COUNT = 256
"""The size of the row sample that rules out most numeric columns as functions of a level."""
EDGES_PER_BATCH = 2**16
"""The minimum number of edges that are added between two connectivity checks."""


@dataclass(frozen=True)
class LevelStructure:
    """The occurrence and co-occurrence of levels in the rows of non-zero sample weight.

    The indices i and j refer to categorical inputs, and c to columns of the encoded matrix.
    """

    boundaries: list[int]
    """The first column of each categorical input, and then the column count."""
    is_observed: Array
    """A mask of shape (n_columns,) that is False for each level that is in none of those rows."""
    components: Array | None
    """Component labels of shape (n_categorical_inputs, n_columns), or None for a single input.

    Each pair of inputs has a bipartite graph, with an edge between levels that occur in the same
    row. Entry ``[j, c]`` is the connected component of column c in the graph of its own input and
    j. A graph has several components if, for example, one input is nested in the other."""
    determined_values: dict[tuple[int, int], Floats]
    """Maps ``(i, c)``, if input i determines the dense numeric column c, to the value of c at each
    level of i; NaN where the level is not observed."""

    @classmethod
    def assume_independent(cls, boundaries: list[int]) -> Self:
        """Assume that every level is observed, and that there are no dependencies."""
        return cls(boundaries, np.ones(boundaries[-1], bool), None, {})

    @cached_property
    def observed_columns(self) -> list[Array]:
        """The column indices of the observed levels, for each categorical input."""
        return [
            start + np.flatnonzero(self.is_observed[start:stop])
            for start, stop in pairwise(self.boundaries)
        ]

    def find_disconnected_pairs(self) -> Array:
        """Return a row ``(i, j)``, with i < j, for each graph that has several components."""
        if self.components is None:
            return np.empty((0, 2), int)
        blocks = (self.components[:, columns] for columns in self.observed_columns)
        is_disconnected = np.array([(labels != labels[:, :1]).any(axis=1) for labels in blocks])
        return np.argwhere(np.triu(is_disconnected | is_disconnected.T, 1))


def analyze_levels(dataset: Dataset, boundaries: list[int]) -> LevelStructure:
    """Find the unobserved levels and the dependencies, in one pass."""
    return dataset.map_reduce(partial(_analyze_partition, boundaries), _merge_structures)


def _analyze_partition(boundaries: list[int], partition: Partition) -> LevelStructure:
    X, sample_weight = partition.X, partition.row_data.sample_weight
    rows = ALL if sample_weight is None or sample_weight.all() else np.flatnonzero(sample_weight)
    codes = [input_codes[rows] for input_codes in _read_codes(X, boundaries)]
    is_observed = np.arange(X.n_columns + 1) < boundaries[0]
    for input_codes in codes:
        is_observed[input_codes] = True
    is_observed = is_observed[:-1]  # The extra entry received the code -1.
    components = _find_components(codes, boundaries, is_observed) if len(codes) > 1 else None
    determined = _find_determined_values(X, rows, codes, boundaries) if X.n_dense_columns else {}
    return LevelStructure(boundaries, is_observed, components, determined)


def _read_codes(X: Matrix, boundaries: list[int]) -> list[Array]:
    """Return each categorical input's column index in each row, or -1 for an unseen level."""
    if isinstance(X, OneHotMatrix):
        return X.codes
    # With sparse numeric columns, the indicators are the trailing columns of one CSR matrix.
    _, indices, indptr, _ = cast(tuple[Array, ...], X.get_block(ALL))
    entries = np.flatnonzero(indices >= boundaries[0])
    columns, rows = indices[entries], np.searchsorted(indptr, entries, "right") - 1
    codes = np.full((len(boundaries) - 1, X.n_rows), -1, indices.dtype)
    codes[np.searchsorted(boundaries, columns, "right") - 1, rows] = columns
    return list(codes)


def _find_components(codes: list[Array], boundaries: list[int], is_observed: Array) -> Array:
    """Return `LevelStructure.components`. Each batch of rows skips the pairs already connected."""
    components = np.arange(len(codes) * len(is_observed)).reshape(len(codes), -1)
    pairs, start = np.argwhere(np.triu(np.ones((len(codes), len(codes))), 1)), 0
    while len(pairs) and start < len(codes[0]):
        stop = start + max(EDGES_PER_BATCH, components.size) // len(pairs)
        batch, (i, j) = np.array([values[start:stop] for values in codes]), pairs.T
        sources, targets = components[j[:, None], batch[i]], components[i[:, None], batch[j]]
        if (is_new := sources != targets).any():
            components = _join_components(components, sources[is_new], targets[is_new])
            structure = LevelStructure(boundaries, is_observed, components, {})
            pairs = structure.find_disconnected_pairs()
        start = stop
    return components


def _join_components(components: Array, sources: Array, targets: Array) -> Array:
    """Merge each source label with its target label. All labels are below `components.size`."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    graph = coo_array((np.ones(len(sources), bool), (sources, targets)), (components.size,) * 2)
    return connected_components(graph, directed=False)[1][components]


def _find_determined_values(
    X: Matrix, rows: slice | Array, codes: list[Array], boundaries: list[int]
) -> dict[tuple[int, int], Floats]:
    """Return `LevelStructure.determined_values`. Screen on a sample, then verify on all rows."""
    sample = slice(None, None, len(codes[0]) // SCREENING_ROW_COUNT + 1)
    sample_values = X.copy_dense_values(sample if isinstance(rows, slice) else rows[sample])
    determined_values = {}
    for i, columns in enumerate(codes):
        _, first_rows, levels = np.unique(columns[sample], return_index=True, return_inverse=True)
        is_candidate = (sample_values == sample_values[first_rows[levels]]).all(axis=0)
        for c in np.flatnonzero(is_candidate).tolist():
            level_values = np.full(X.n_columns + 1, np.nan)
            level_values[columns] = values = X.get_column(c)[0][rows]
            if np.array_equal(level_values[columns], values):
                determined_values[i, c] = level_values[boundaries[i] : boundaries[i + 1]].copy()
    return determined_values


def _merge_structures(first: LevelStructure, second: LevelStructure) -> LevelStructure:
    """Return the structure of the union of two partitions' rows."""
    components = first.components
    if components is not None and second.components is not None:
        labels, other_labels = components.ravel(), second.components.ravel()
        representatives = np.empty_like(labels)
        representatives[other_labels] = labels
        components = _join_components(components, labels, representatives[other_labels])
    determined_values = {
        key: np.fmax(values, other)
        for key, values in first.determined_values.items()
        if (other := second.determined_values.get(key)) is not None
        and not ((values < other) | (values > other)).any()
    }
    is_observed = first.is_observed | second.is_observed
    return LevelStructure(first.boundaries, is_observed, components, determined_values)
