"""Runs the binary problems of a one-vs-rest fit, optionally on one thread each."""

import threading
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pds_fast.parallel.pool import map_parallel
from pds_fast.solvers.base import Progress, SolverResult, SolverSettings


def map_classes(
    solve: Callable[[int, SolverSettings], SolverResult],
    n_classes: int,
    settings: SolverSettings,
    n_threads: int,
) -> list[SolverResult]:
    """Return ``solve(k, settings)`` for each class. Reporting progress forces one thread."""
    if n_threads == 1 or settings.report is not None:
        return [solve(k, settings) for k in range(n_classes)]
    is_canceled = threading.Event()

    def raise_if_cancelled(_: Progress) -> None:
        if is_canceled.is_set():
            raise KeyboardInterrupt

    solve_in_thread = np.errstate(all="ignore")(solve)  # NumPy's error state is per thread.
    cancelable = replace(settings, report=raise_if_cancelled)
    try:
        return map_parallel(lambda k: solve_in_thread(k, cancelable), range(n_classes), n_threads)
    finally:
        is_canceled.set()  # After Ctrl-C or an error, the other threads stop at their next step.
