"""Rejects a fit whose working memory exceeds a limit, before it is allocated.

Sizes are lower bounds, in vectors of the coefficients' size, so no feasible fit is rejected.
"""

from pds_fast.backends.cost_model import estimate_row_cost, split_rows
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.objectives.objective import Objective
from pds_fast.solvers.base import MemoryUse
from pds_fast.solvers.selection import count_reduced_columns, select_solver
from pds_fast.utils.memory_limits import get_memory_limits

MIN_CHECKED_BYTES = 2**20
"""Smaller coefficient arrays are not checked, because reading the limits would slow their fits."""
RESULT_VECTORS = 2
MAX_FIT_VECTORS = 35
"""The most that one fit uses, as measured. It only limits concurrency, and rejects no fit."""


def check_memory(objective: Objective, stored_fit_count: int = 0) -> None:
    """Raise `ValueError` if the fit cannot run while `stored_fit_count` results are kept."""
    coefficient_bytes = _get_coefficient_bytes(objective)
    stored_bytes = stored_fit_count * coefficient_bytes
    if coefficient_bytes + stored_bytes < MIN_CHECKED_BYTES:
        return
    result_bytes = max(RESULT_VECTORS * coefficient_bytes, stored_bytes)  # Stacking copies them.
    use = select_solver(objective.traits).memory_use
    max_vectors = RESULT_VECTORS + use.resident + use.reserved
    max_vectors += use.per_thread * objective.dataset.n_threads
    for limit in sorted(get_memory_limits(), key=lambda limit: limit.available_bytes):
        if 2 * stored_bytes + max_vectors * coefficient_bytes <= limit.available_bytes:
            return  # The closer estimate can cost a pass over X.
        solver_bytes = _estimate_solver_bytes(objective, use, limit.is_virtual)
        required_bytes = stored_bytes + max(result_bytes, solver_bytes)
        if required_bytes > limit.available_bytes:
            cause = (
                f"the fit needs at least {_format_bytes(required_bytes)}"
                + f", as it keeps {stored_fit_count:,} copies of them" * bool(stored_fit_count)
                + f", but {limit.name} leaves {_format_bytes(max(limit.available_bytes, 0))}"
            )
            raise ValueError(describe_memory_shortage(objective, cause))


def limit_concurrent_paths(objective: Objective, grid_size: int, path_count: int) -> int:
    """Return how many of `path_count` paths of `grid_size` fits have the memory to run at once."""
    path_bytes = (RESULT_VECTORS * grid_size + MAX_FIT_VECTORS) * _get_coefficient_bytes(objective)
    if path_bytes < MIN_CHECKED_BYTES:
        return path_count
    counts = [limit.available_bytes // path_bytes for limit in get_memory_limits()]
    return max(min([path_count, *counts]), 1)


def describe_memory_shortage(objective: Objective, cause: str) -> str:
    n_classes = max(objective.loss.n_scores, objective.n_subproblems, 2)
    return (
        f"the coefficients for {n_classes:,} classes and {objective.traits.n_columns:,} columns "
        f"take {_format_bytes(_get_coefficient_bytes(objective))}, and {cause}. Use fewer classes, "
        "columns or categorical levels, or provide more memory."
    )


def _get_coefficient_bytes(objective: Objective) -> int:
    return 8 * objective.n_subproblems * objective.size


def _estimate_solver_bytes(objective: Objective, use: MemoryUse, is_virtual: bool) -> int:
    dataset, n_scores = objective.dataset, objective.loss.n_scores
    vector_bytes = 8 * n_scores * (count_reduced_columns(objective) + 1)
    thread_count = 0  # Otherwise the kernels may run in other processes.
    if isinstance(dataset, InMemoryDataset):
        cost = objective.n_rows * estimate_row_cost(dataset.info, n_scores)
        blocks = split_rows(dataset.info.n_rows, cost, alignment=1, overhead=2 * vector_bytes)
        thread_count = min(dataset.n_threads, len(blocks))
    return vector_bytes * (use.resident + use.reserved * is_virtual + use.per_thread * thread_count)


def _format_bytes(byte_count: int) -> str:
    return f"{byte_count / 1e9:,.1f} GB" if byte_count >= 1e9 else f"{byte_count / 1e6:.3g} MB"
