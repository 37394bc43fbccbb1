"""Time each baseline library at the loosest tolerance that reaches the required accuracy.

Each baseline runs in a forked child process, so that it can be killed at a timeout and so that
its spinning threads cannot slow later measurements.
"""

import multiprocessing
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, Self

from threadpoolctl import threadpool_limits

from pds_fast.parallel.cpu_count import get_thread_count

TOLERANCES = tuple(10.0**-n for n in range(1, 13))

ErrorFunction = Callable[[Any], float]
"""Maps a baseline's return value to its relative error."""


@dataclass(frozen=True)
class Baseline:
    """Another library's implementation of a job. `run` takes a tolerance and a thread count."""

    name: str
    run: Callable[[float, int], Any]
    tolerances: Sequence[float] = TOLERANCES
    is_threaded: bool = True

    @classmethod
    def from_callable(cls, name: str, call: Callable[[], Any], is_threaded: bool = True) -> Self:
        """Create a baseline that has no tolerance parameter."""
        return cls(name, lambda tol, n_threads: call(), (0.0,), is_threaded)


@dataclass(frozen=True)
class BaselineTiming:
    """A baseline's run time, which is only a lower bound if `converged` is false."""

    name: str
    seconds: float
    converged: bool = True
    detail: str = ""


def time_baselines(
    baselines: Sequence[Baseline], compute_error: ErrorFunction, max_error: float, timeout: float
) -> list[BaselineTiming]:
    """Time each baseline, killing a run after `timeout` seconds or 1.5 times the best time."""
    timings: list[BaselineTiming] = []
    for baseline in baselines:
        best = min((timing.seconds for timing in timings if timing.converged), default=timeout)
        messages = _generate_timings(baseline, compute_error, max_error)
        timings.append(_time_in_child(baseline.name, messages, min(timeout, 1.5 * best + 0.2)))
    return timings


def _time_in_child(
    name: str, messages: Iterator[BaselineTiming | None], timeout: float
) -> BaselineTiming:
    """Consume `messages` in a child process, and return the last timing that it sends."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_send_messages, args=(messages, sender))
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    sender.close()
    timing = BaselineTiming(name, timeout, False, "no result")
    try:
        while receiver.poll(timeout + 0.5):
            receiver.recv()
            timing = receiver.recv() or timing
        if not timing.converged:
            detail = f"timed out after {timeout:.2g} s; {timing.detail}"
            timing = BaselineTiming(name, timeout, False, detail)
    except EOFError:
        pass
    child.kill()
    child.join()
    if child.exitcode == 1:
        raise RuntimeError(f"baseline {name!r} raised an exception; its traceback is on stderr")
    return timing


def _send_messages(messages: Iterator[BaselineTiming | None], sender: Connection) -> None:
    warnings.simplefilter("ignore")
    for message in messages:
        sender.send(message)


def _generate_timings(
    baseline: Baseline, compute_error: ErrorFunction, max_error: float
) -> Iterator[BaselineTiming | None]:
    """Search for a sufficient tolerance, and then for the faster thread count.

    Messages come in pairs: a heartbeat (None) when a run ends, and then a timing or None. The
    timeout applies only to the heartbeat, so it excludes the time spent in `compute_error`.
    """
    thread_counts = sorted({1, get_thread_count() if baseline.is_threaded else 1}, reverse=True)
    max_threads = thread_counts[0]
    for tol in baseline.tolerances:
        with threadpool_limits(max_threads):
            first_seconds, result = _time_run(baseline, tol, max_threads)
        yield None
        if (error := compute_error(result)) <= max_error:
            break
        yield BaselineTiming(baseline.name, first_seconds, False, f"error {error:.0e}")
    else:
        return

    def create_timing(seconds: float, n_threads: int) -> BaselineTiming:
        detail = (f"tol {tol:.0e}, " if tol else "") + f"threads {n_threads}"
        return BaselineTiming(baseline.name, seconds, True, detail)

    best = create_timing(first_seconds, max_threads)
    yield best
    for n_threads in thread_counts if first_seconds < 3 else thread_counts[1:]:
        times: list[float] = []
        with threadpool_limits(n_threads):
            while sum(times) < 0.3 or (len(times) < 3 and sum(times) < 3):
                times.append(_time_run(baseline, tol, n_threads)[0])
                if times[-1] > 0.05:
                    yield from (None, None)
        if n_threads == max_threads or statistics.median(times) < best.seconds:
            best = create_timing(statistics.median(times), n_threads)
            yield from (None, best)


def _time_run(baseline: Baseline, tol: float, n_threads: int) -> tuple[float, Any]:
    start = time.perf_counter()
    result = baseline.run(tol, n_threads)
    return time.perf_counter() - start, result
