"""Estimates of running time, and the division of rows into blocks that follows from them.

The unit of cost is the time to read one byte sequentially from memory. Estimates depend only on
the size of a job, never on a clock or the thread count, so a fit always takes the same steps.
"""

from typing import TYPE_CHECKING

from pds_fast.matrices.base import MAX_CONVERSION_BYTES, Matrix, MatrixInfo

if TYPE_CHECKING:
    from pds_fast.kernels.evaluation import EvaluationRequest

SPARSE_ENTRY_COST = 32
CATEGORY_CODE_COST = 24
SCORE_COST = 64
"""Of converting one score to a loss or a probability."""
ELEMENTWISE_COST = 32
"""Of the sigmoid or the softmax of one value."""
GRAM_PRODUCT_COST = 0.25
"""Of one float32 multiply-add in a Gram matrix."""
FILE_BYTE_COST = 4
DASK_ROUND_TRIP_COST = 2**28
SOLVER_STEP_COST, SOLVER_COEFFICIENT_COST = 2**20, 200
"""The solver's own cost for one step: fixed, and per coefficient."""
LBFGS_PAIR_COST = 150
"""Per coefficient and correction pair, weighted so that the history costs a fraction of a pass."""
SMALL_STEP_COST = 7e6
"""If an exact Newton step costs less, subsampling and threads have nothing to save."""

MIN_BLOCK_COST = 2**20
"""Waking a thread costs more than a smaller block does."""
MAX_BLOCK_COST = 2**27
"""Signals such as Ctrl-C are handled between blocks."""
MAX_UNINTERRUPTED_COST = 2**30
"""The same limit, for fixed-step descent in compiled code."""
PREFERRED_BLOCK_COUNT = 64
ROW_ALIGNMENT = 64
"""Blocks start at multiples of this, which is also the length of a subsample's runs."""


def estimate_read_cost(info: MatrixInfo) -> float:
    """Return the average cost of reading one row."""
    return (
        info.dense_bytes_per_row
        + SPARSE_ENTRY_COST * info.entries_per_row
        + CATEGORY_CODE_COST * info.codes_per_row
    )


def estimate_row_cost(info: MatrixInfo, n_scores: int = 1) -> float:
    """Return the cost of scoring one row. The first three scores overlap with the read."""
    return estimate_read_cost(info) * max(1, n_scores / 3) + SCORE_COST * n_scores


def estimate_gram_cost(info: MatrixInfo, n_rows: float, size: int, is_float32: bool) -> float:
    """Return the cost of adding `n_rows` outer products to a `size` x `size` Gram matrix."""
    if info.is_sparse and size == info.n_columns + 1:
        return n_rows * (estimate_read_cost(info) / 8 + 4) ** 2
    product_cost = GRAM_PRODUCT_COST * (1 if is_float32 else 2)
    return n_rows * (8 * size + size * (size + 24) / 2 * product_cost)


def estimate_cholesky_cost(size: int) -> float:
    """Return the cost of scaling and factoring a `size` x `size` matrix."""
    return size**2 * (size / 3 + 200)


def estimate_evaluation_cost(info: MatrixInfo, request: "EvaluationRequest", n_rows: int) -> float:
    """Return the cost of evaluating `request` on `n_rows` rows in memory."""
    read_count, n_scores = n_rows / request.subsample_stride, len(request.w) // (info.n_columns + 1)
    cost = read_count * estimate_row_cost(info, n_scores)
    if (gram := request.gram_request) is not None:
        size = len(gram.scale) // (1 if gram.is_joint else n_scores)
        if gram.projection is not None and gram.projection.basis is None:
            size = info.n_columns + 1  # The rows stay sparse.
        fraction = min(1, 3 * gram.sampling.min_probability) if gram.sampling else 1
        cost += estimate_gram_cost(info, read_count * fraction * n_scores, size, gram.is_float32)
    return cost


def split_rows(
    n_rows: int, cost: float, *, alignment: int, overhead: float = 0, conversion_bytes: float = 0
) -> list[slice]:
    """Divide rows of total `cost` into blocks that start at multiples of `alignment`.

    `overhead` is the fixed cost of each block. `conversion_bytes` is the total size of the values
    that must be converted to a floating-point type before the kernels can read them.
    """
    if cost < 2 * MIN_BLOCK_COST and conversion_bytes < MAX_CONVERSION_BYTES:
        return [slice(0, n_rows)]
    count = 1
    while count < PREFERRED_BLOCK_COUNT and cost >= 2 * count * max(
        MIN_BLOCK_COST * count**0.5, 4 * count * overhead
    ):
        count *= 2  # A power of two divides evenly among most thread counts.
    count = max(
        count,
        int(conversion_bytes // MAX_CONVERSION_BYTES),
        int(cost // max(MAX_BLOCK_COST, 16 * overhead)),
    )
    size = -(-n_rows // (count * alignment)) * alignment
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]


def split_evaluation(X: Matrix, request: "EvaluationRequest", n_rows: int) -> list[slice]:
    """Return the blocks in which `n_rows` rows of X are evaluated."""
    overhead = 2 * request.w.nbytes
    if (gram := request.gram_request) is not None:
        matrix_count = 1 if gram.is_joint else len(request.w) // (X.n_columns + 1)
        overhead += 24 * len(gram.scale) ** 2 // matrix_count
    return split_rows(
        n_rows,
        estimate_evaluation_cost(X, request, n_rows),
        alignment=ROW_ALIGNMENT * request.subsample_stride,
        overhead=overhead,
        conversion_bytes=n_rows / request.subsample_stride * X.conversion_bytes_per_row,
    )
