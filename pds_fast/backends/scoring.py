"""Multithreaded computation of the scores of an in-memory matrix."""

import numpy as np

from pds_fast.backends.cost_model import ROW_ALIGNMENT, estimate_row_cost, split_rows
from pds_fast.kernels import scoring
from pds_fast.kernels.scorer import Link as Link
from pds_fast.matrices.base import Matrix, MatrixInfo
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.parallel.pool import map_reduce
from pds_fast.utils.typing import Floats


def compute_scores(
    X: Matrix,
    w: Floats,
    link: int = Link.SCORE,
    n_threads: int | None = None,
    out: Floats | None = None,
) -> Floats:
    """Apply the function `link` to the scores ``[X, 1] @ w.T``.

    Parameters
    ----------
    X : Matrix of shape (n_rows, n_columns)
    w : ndarray of shape (n_columns + 1,) or (n_scores, n_columns + 1)
        The coefficients, with the intercept last.
    link : Link
        Selects scores, probabilities or class indices.
    n_threads : int, optional
        The maximum number of threads.
    out : ndarray, optional
        A C-order float64 array for the result.

    Returns
    -------
    ndarray of shape (n_rows,) or (n_rows, n_outputs)
        The dtype is int64 for `Link.CLASS`, and otherwise float64.
    """
    n_scores = w.size // (X.n_columns + 1)
    n_outputs = 1 if link == Link.CLASS else max(n_scores, 1 + (link >= Link.PROBABILITIES))
    shape = (X.n_rows,) if n_outputs == 1 else (X.n_rows, n_outputs)
    is_float64_array = isinstance(out, np.ndarray) and out.dtype == np.float64
    if out is None:
        out = np.empty(shape)
    elif not (is_float64_array and out.shape == shape and out.flags.carray):
        raise ValueError(f"out must be a writable, C-order float64 array of shape {shape}")
    blocks = split_rows_for_scoring(X, w)
    thread_count = get_thread_count(n_threads) if len(blocks) > 1 else 1
    is_finite = map_reduce(
        lambda rows: scoring.score_block(X.get_block(rows), w, link, out[rows]),
        blocks,
        min,
        thread_count,
    )
    if not is_finite and link == Link.CLASS:
        compute_scores(X, w, n_threads=n_threads)  # This raises ValueError if a score is NaN.
    elif not is_finite:
        raise_for_non_finite_scores(X, has_nan=bool(np.isnan(out).any()))
    return out.view(np.int64) if link == Link.CLASS else out


def is_all_finite(X: Matrix) -> bool:
    """Return whether X has no NaN or infinity. Either makes the kernel's ``X @ 0`` NaN."""
    w, out = np.zeros(X.n_columns + 1), np.empty(X.n_rows)
    blocks = split_rows_for_scoring(X, w)
    return all(scoring.score_block(X.get_block(rows), w, Link.SCORE, out[rows]) for rows in blocks)


def split_rows_for_scoring(X: Matrix, w: Floats) -> list[slice]:
    """Return the blocks of rows that the threads score with the coefficients w."""
    cost = X.n_rows * estimate_row_cost(X, w.size // (X.n_columns + 1))
    copy_bytes = X.n_rows * X.conversion_bytes_per_row
    return split_rows(
        X.n_rows, cost, alignment=ROW_ALIGNMENT, overhead=w.nbytes, conversion_bytes=copy_bytes
    )


def raise_for_non_finite_scores(X: MatrixInfo, has_nan: bool) -> None:
    """Raise ValueError if X is not finite, or if overflow made a result NaN (`has_nan`).

    Scores that overflow to infinity are valid.
    """
    X.require_finite()
    if has_nan:
        raise ValueError(f"the scores of {X.name} overflow float64; scale its columns down")
