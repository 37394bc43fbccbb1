"""Runs the regularization paths of a cross-validation, on one thread each if X is in memory."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pds_fast.backends.cost_model import (
    MIN_BLOCK_COST,
    estimate_gram_cost,
    estimate_row_cost,
    split_rows,
)
from pds_fast.datasets.in_memory import InMemoryDataset, create_dataset
from pds_fast.objectives.objective import Objective
from pds_fast.parallel.pool import map_parallel
from pds_fast.solvers.base import Progress, SolverResult
from pds_fast.training.absent_classes import solve_path_with_absent_classes
from pds_fast.training.folds import Fold, create_training_problem
from pds_fast.training.memory_check import check_memory, limit_concurrent_paths
from pds_fast.training.options import FitOptions
from pds_fast.training.path_progress import PathProgressCallback, PathProgressCounter
from pds_fast.training.problem import FitResult, Problem
from pds_fast.training.reporting import find_worst_result, warn_about_status

MIN_ROW_PARALLEL_RATIO = 2
"""Paths run one at a time if a pass over the rows can use this many times as many threads."""


class PathTask(NamedTuple):
    grid: Sequence[FitOptions]
    """The options of each fit, which differ only in C."""
    fold: Fold | None = None
    """The path is fitted on the training set of this fold, or else on all rows."""


def map_paths[T](
    summarize: Callable[[PathTask, Problem, list[FitResult]], T],
    problem: Problem,
    tasks: Sequence[PathTask],
    stored_fit_count: int,
    progress: bool | PathProgressCallback,
) -> list[T]:
    """Solve each task, and warn once if any fit did not converge.

    No task starts from another's result, so the results do not depend on the thread count.

    Parameters
    ----------
    summarize : callable
        Reduces a task, its training problem and its results to what is returned for it. It runs in
        the task's thread.
    problem : Problem
        The problem on all rows.
    tasks : sequence of PathTask
    stored_fit_count : int
        The number of coefficient arrays that the summaries keep in total, for the memory check.
    progress : bool or callable
        As in `fit_path`.
    """
    objective = problem.create_objective(tasks[0].grid[0])
    check_memory(objective, stored_fit_count)
    max_path_count = limit_concurrent_paths(objective, len(tasks[0].grid), len(tasks))
    thread_count = _count_path_threads(objective, max_path_count)
    if thread_count > 1 and isinstance(dataset := problem.dataset, InMemoryDataset):
        serial_dataset = create_dataset(dataset.X, dataset.row_data, n_threads=1)
        # Recomputed totals would round differently, so results would depend on the thread count.
        serial_dataset.class_total_cache.update(dataset.class_total_cache)
        problem = replace(problem, dataset=serial_dataset)
    counter = PathProgressCounter(progress, [len(t.grid) for t in tasks]) if progress else None
    is_canceled = threading.Event()

    def report_step(task_index: int, completed_count: int, _: Progress | None = None) -> None:
        if is_canceled.is_set():
            raise KeyboardInterrupt
        if counter is not None:
            counter.set_completed_count(task_index, completed_count)

    def run_task(task_index: int) -> tuple[T, SolverResult]:
        grid, fold = task = tasks[task_index]
        if counter is not None or thread_count > 1:
            # The fits run in increasing order of C, so the rank of C counts the completed fits.
            ranks = np.argsort([options.C for options in grid], kind="stable").argsort().tolist()
            grid = [
                replace(options, progress=partial(report_step, task_index, rank))
                for options, rank in zip(grid, ranks, strict=True)
            ]
        with np.errstate(all="ignore"):  # NumPy's error state is per thread.
            training = problem if fold is None else create_training_problem(problem, fold)
            results = solve_path_with_absent_classes(training, grid)
            summary = summarize(task, training, results)
        report_step(task_index, len(grid))
        worst = find_worst_result(r for result in results for r in result.solver_results)
        return summary, replace(worst, warm_start=None)

    try:
        outcomes = map_parallel(run_task, range(len(tasks)), thread_count)
    finally:
        is_canceled.set()  # After Ctrl-C or an error, the other threads stop at their next step.
    warn_about_status((worst for _, worst in outcomes), "lower the values of Cs")
    return [summary for summary, _ in outcomes]


def _count_path_threads(objective: Objective, max_path_count: int) -> int:
    """Return how many paths to solve at a time. If it is 1, each pass uses all threads."""
    dataset, info = objective.dataset, objective.dataset.info
    if not isinstance(dataset, InMemoryDataset):
        return 1
    if not info.n_dense_columns and objective.centering.center is not None:
        return 1  # A sparse X caches one centered copy, and each fold has its own center.
    cost = info.n_rows * estimate_row_cost(info, objective.loss.n_scores)
    size = objective.loss.n_scores * (info.n_columns + 1)
    if cost + estimate_gram_cost(info, info.n_rows, size, is_float32=False) < MIN_BLOCK_COST:
        return 1  # Python code dominates such small steps, so threads would contend for the GIL.
    row_thread_count = min(dataset.n_threads, len(split_rows(info.n_rows, cost, alignment=1)))
    if row_thread_count >= MIN_ROW_PARALLEL_RATIO * max_path_count:
        return 1
    return min(dataset.n_threads, max_path_count)
