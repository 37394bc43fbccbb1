"""Limits BLAS to one thread during a fit.

Idle BLAS threads busy-wait, which takes CPU time from the thread pool, and BLAS results vary with
the thread count.
"""

import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import OpenBLASController, ThreadpoolController

MAX_SERIAL_ROWS, MAX_SERIAL_COEFFICIENTS = 10_000, 32
"""Up to these sizes BLAS uses one thread anyway, so the 10 µs to set the limit are saved."""


type ThreadCounts = list[tuple[Any, int]]


@cache
def _get_libraries() -> tuple[list[Any], list[Any]]:
    """Return the controllers whose limit is process-wide, and those whose limit is per thread."""
    import scipy.linalg  # noqa: F401  (SciPy has a BLAS of its own, seen only once it is loaded.)

    controller = ThreadpoolController().select(user_api="blas")
    openmp = controller.select(internal_api="openblas").select(threading_layer="openmp")
    thread_local = controller.select(internal_api="mkl").lib_controllers + openmp.lib_controllers
    return [lib for lib in controller.lib_controllers if lib not in thread_local], thread_local


def _get_thread_counts(libraries: list[Any]) -> ThreadCounts:
    return [(library, library.num_threads) for library in libraries]


def _set_thread_counts(thread_counts: Iterable[tuple[Any, int]]) -> None:
    for library, count in thread_counts:
        library.set_num_threads(count)


def _release_openblas() -> None:
    """Let any thread set a limit. Until then, threadpoolctl obeys only the first that set one."""
    OpenBLASController.clear_controlling_thread(force=True)


class _ProcessWideLimit:
    """Reference-counted, so the last of any overlapping fits restores the thread counts.

    A fit stays OpenBLAS's controlling thread, so another thread that enters or leaves
    `threadpool_limits` meanwhile does not change the count.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder_count = 0
        self._previous_counts: ThreadCounts = []

    def __enter__(self) -> None:
        libraries, _ = _get_libraries()
        with self._lock:
            if not self._holder_count:
                self._previous_counts = _get_thread_counts(libraries)
            _release_openblas()
            _set_thread_counts((library, 1) for library in libraries)
            self._holder_count += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holder_count = max(self._holder_count - 1, 0)
            if not self._holder_count:
                self._restore_counts()

    def reset_after_fork(self) -> None:
        """Release the limit in a child process, where the fits that held it do not exist."""
        self._lock = threading.Lock()
        self._holder_count = 0
        self._restore_counts()

    def _restore_counts(self) -> None:
        if self._previous_counts:
            _release_openblas()
            _set_thread_counts(self._previous_counts)
            _release_openblas()
            self._previous_counts = []


_process_wide_limit = _ProcessWideLimit()
os.register_at_fork(after_in_child=_process_wide_limit.reset_after_fork)


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit every BLAS library to one thread for the calling thread's work."""
    _, thread_local_libraries = _get_libraries()
    previous_counts = _get_thread_counts(thread_local_libraries)
    try:
        _set_thread_counts((library, 1) for library in thread_local_libraries)
        with _process_wide_limit:
            yield
    finally:
        _set_thread_counts(previous_counts)


def configure_numerics(
    n_rows: int, n_columns: int, n_scores: int = 1
) -> AbstractContextManager[object]:
    """Return the context in which solvers run: one BLAS thread, and no floating-point warnings.

    The solvers check for overflow themselves.
    """
    if n_rows <= MAX_SERIAL_ROWS and n_scores * (n_columns + 1) <= MAX_SERIAL_COEFFICIENTS:
        return np.errstate(all="ignore")
    return _limit_threads_and_ignore_errors()


@contextmanager
def _limit_threads_and_ignore_errors() -> Iterator[None]:
    with limit_blas_threads(), np.errstate(all="ignore"):
        yield
