"""A fork-safe thread pool for kernels that release the GIL.

The calling thread processes items too, so a job finishes even if no worker thread is available.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import SimpleQueue
from typing import Any


def map_reduce[Item, T](
    function: Callable[[Item], T],
    items: Sequence[Item],
    combine: Callable[[T, T], T],
    n_threads: int,
) -> T:
    """Map `function` over `items`, and combine the results from left to right.

    The fixed order makes floating-point sums identical at any thread count.
    """
    if len(items) == 1:
        return function(items[0])
    job = _Job(function, items, combine)
    try:
        _pool.submit_job(job, min(n_threads, len(items)) - 1)
        job.process_items()
        return job.wait_for_result()
    finally:
        job.is_canceled = True


def map_parallel[Item, T](
    function: Callable[[Item], T], items: Sequence[Item], n_threads: int
) -> list[T]:
    """Return the result of `function` for each item, in order."""
    return map_reduce(lambda item: [function(item)], items, list.__iadd__, n_threads)


class _Job[T]:
    """One call of `map_reduce`. Each participating thread claims the next unprocessed item."""

    def __init__(
        self, function: Callable[[Any], T], items: Sequence[Any], combine: Callable[[T, T], T]
    ) -> None:
        self.function, self.items, self.combine = function, items, combine
        self.is_canceled = False
        self._claim_lock, self._combine_lock = threading.Lock(), threading.Lock()
        self._claimed_count = self._combined_count = 0
        self._pending_results: dict[int, T] = {}
        self._total: T
        self._outcome: SimpleQueue[BaseException | None] = SimpleQueue()

    def process_items(self) -> None:
        while not self.is_canceled:
            with self._claim_lock:
                index = self._claimed_count
                self._claimed_count += 1
            if index >= len(self.items):
                return
            self._add_result(index, self.function(self.items[index]))

    def run_in_worker(self) -> None:
        """Process items, and pass any exception to the calling thread."""
        try:
            self.process_items()
        except BaseException as error:
            self.is_canceled = True
            self._outcome.put(error)

    def wait_for_result(self) -> T:
        if (error := self._outcome.get()) is not None:
            raise error
        return self._total

    def _add_result(self, index: int, result: T) -> None:
        """Store `result`, and combine every stored result whose predecessors are combined."""
        with self._combine_lock:
            self._pending_results[index] = result
            while self._combined_count in self._pending_results:
                result = self._pending_results.pop(self._combined_count)
                self._total = self.combine(self._total, result) if self._combined_count else result
                self._combined_count += 1
            if self._combined_count == len(self.items):
                self._outcome.put(None)


class _ThreadPool:
    """Daemon threads that start on demand. A forked child starts with none."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._jobs: SimpleQueue[_Job[Any]] = SimpleQueue()
        self._lock = threading.Lock()
        self._worker_count = 0

    def submit_job(self, job: _Job[Any], n_workers: int) -> None:
        """Queue `job` for up to `n_workers` threads."""
        # Threads cannot start during shutdown, or past the system's limit.
        with self._lock, suppress(RuntimeError):
            while self._worker_count < n_workers:
                threading.Thread(target=self._run_worker, name="pds_fast", daemon=True).start()
                self._worker_count += 1
        for _ in range(min(n_workers, self._worker_count)):
            self._jobs.put(job)

    def _run_worker(self) -> None:
        while True:
            self._jobs.get().run_in_worker()


_pool = _ThreadPool()
os.register_at_fork(after_in_child=_pool.reset)
