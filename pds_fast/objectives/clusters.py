"""The Hessian's diagonal blocks on small clusters of nearly parallel sparse columns.

Near separation, a rare column gets almost all its curvature from one or two rows. Columns that
share those rows leave eigenvalues near zero, each of which costs conjugate gradients many
iterations. Block Jacobi preconditioning on such clusters removes them.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pds_fast.datasets.base import Dataset
from pds_fast.datasets.partition import Partition
from pds_fast.kernels.evaluation import EvaluationRequest
from pds_fast.utils.typing import Array, Floats

MIN_DOMINANT_FRACTION, MIN_LINKING_FRACTION = 0.02, 0.25
"""A column is linked through its largest row if that has `MIN_DOMINANT_FRACTION` of its
curvature, and through any row that has `MIN_LINKING_FRACTION`."""
MAX_CLUSTER_SIZE = 32
DIAGONAL_SHIFT = 1e-8


def compute_cluster_blocks(dataset: Dataset, raw_request: EvaluationRequest, scale: Floats) -> Any:
    """Return the sparse block-diagonal Hessian of the loss with respect to ``w / scale``.

    `raw_request` has no center. A coefficient with no cluster or a zero scale has no entries.
    """
    links = dataset.map_reduce(partial(_link_columns, raw_request, scale), operator.add)
    labels = sparse.csgraph.connected_components(links, directed=False)[1]
    order = np.argsort(labels, kind="stable")
    ranks = np.arange(len(order)) - np.searchsorted(labels[order], labels[order])
    labels[order] = np.cumsum(ranks % MAX_CLUSTER_SIZE == 0)
    scale = np.where(np.bincount(labels)[labels] > 1, scale.ravel(), 0).reshape(scale.shape)
    return dataset.map_reduce(
        partial(_multiply_within_clusters, raw_request, scale, labels), operator.add
    )


def factor_cluster_blocks(
    blocks: Any, block_scale: Floats, scale: Floats, free: Array
) -> tuple[Array, Callable[[Floats], Floats]]:
    """Return the indices of the clustered coefficients in the mask `free`, and a solver for them.

    `blocks` was computed with `block_scale`; `scale` gives the penalized Hessian a unit diagonal.
    """
    indices = np.flatnonzero(free & (blocks.diagonal() > 0))
    scale = scale[indices]
    rescale = sparse.diags_array(scale / block_scale[indices])
    matrix = (rescale @ blocks[indices][:, indices] @ rescale).tocsc()
    matrix.setdiag(1 + DIAGONAL_SHIFT)
    factor = sparse.linalg.splu(matrix, permc_spec="NATURAL", diag_pivot_thresh=0)
    return indices, lambda gradient: scale * factor.solve(scale * gradient)


def _link_columns(request: EvaluationRequest, scale: Floats, partition: Partition) -> Any:
    """Return an adjacency matrix that joins coefficients which depend mostly on the same row."""
    links = sparse.csr_array((scale.size, scale.size))
    for rows, columns, values in _scale_entries(request, scale, partition):
        fractions, largest = values**2, np.full(scale.size, MIN_DOMINANT_FRACTION)
        np.maximum.at(largest, columns, fractions)
        is_link = fractions >= np.minimum(largest[columns], MIN_LINKING_FRACTION)
        rows, columns = rows[is_link], columns[is_link]
        same_row = np.flatnonzero(rows[1:] == rows[:-1])
        pairs = columns[same_row], columns[same_row + 1]
        links += sparse.csr_array((np.ones(len(same_row)), pairs), links.shape)
    return links


def _multiply_within_clusters(
    request: EvaluationRequest, scale: Floats, labels: Array, partition: Partition
) -> Any:
    """Split each row by cluster, and return the Gram matrix, which is then block diagonal."""
    blocks = sparse.csr_array((scale.size, scale.size))
    for rows, columns, values in _scale_entries(request, scale, partition):
        split_rows = np.unique_inverse(rows * (len(labels) + 1) + labels[columns]).inverse_indices
        factor = sparse.csr_array((values, (split_rows, columns)), (len(rows), scale.size))
        blocks += factor.T @ factor
    return blocks


def _scale_entries(
    request: EvaluationRequest, scale: Floats, partition: Partition
) -> Iterator[tuple[Array, Array, Floats]]:
    """Yield each class's rows, flat indices and values of ``sqrt(curvature) * X * scale``."""
    if (entries := partition.X.get_sparse_entries()) is None:
        return
    rows, columns, values = entries
    scores = partition.backend.matmul(partition.X, request.w).reshape(partition.X.n_rows, -1)
    for k, curvatures in enumerate(partition.compute_row_derivatives(request, scores)[1]):
        scaled = np.sqrt(curvatures)[rows] * values * scale[k, columns]
        nonzero = np.flatnonzero(scaled)
        yield rows[nonzero], columns[nonzero].astype(np.intp) + k * scale.shape[1], scaled[nonzero]
