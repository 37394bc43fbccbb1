"""Time one job, compare it with its baselines and its target, and record the result."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from types import ModuleType
from typing import Any

import numpy as np
import pytest

import pds_fast
from benchmarks.baseline_timing import Baseline, BaselineTiming, ErrorFunction, time_baselines
from benchmarks.baselines import create_fit_baselines, create_gap_function, get_max_gap
from pds_fast import kernels
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.parallel.pool import map_parallel

MEMORY_BOUND_READS = 1.4
"""A job that takes at most this many reads of X is memory bound, and meets any speedup target."""


def create_memory_read(X: np.ndarray, n_threads: int | None = None) -> Callable[[], object]:
    """Return a function that reads X once.

    It computes an integer maximum, which saturates memory bandwidth; NumPy's float sum does not.
    """
    values = X.ravel(order="K")
    chunks = np.array_split(values[: values.size // 8 * 8].view(np.int64), 16)
    return lambda: map_parallel(np.max, chunks, n_threads or get_thread_count())


def time_once(call: Callable[[], object]) -> float:
    """Return the duration of one call in seconds."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def run_python(*arguments: object) -> str:
    """Run a new interpreter and return its standard output."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def create_error_function(expected: np.ndarray) -> ErrorFunction:
    """Return a function that computes the relative error from `expected` in the maximum norm."""
    return lambda actual: float(np.abs(actual - expected).max() / np.abs(expected).max())


@contextmanager
def use_avx2_kernels() -> Iterator[None]:
    """Replace the loaded vectorized modules with their AVX2 variants, like PDS_FAST_KERNELS."""
    suffix = f"_{kernels.VARIANT}"
    modules = [module for name, module in sys.modules.items() if name.startswith("pds_fast")]
    with pytest.MonkeyPatch.context() as patch:
        for module in modules:
            for name, value in list(vars(module).items()):
                if isinstance(value, ModuleType) and value.__name__.endswith(suffix):
                    variant = kernels.import_variant(value.__name__.removesuffix(suffix), "avx2")
                    patch.setattr(module, name, variant)
        yield


class Recorder:
    """Wraps pytest-benchmark's fixture, and stores in its `extra_info` what `report.py` reads.

    A benchmark calls one `time_*` method, and then one `compare_*` or `record_*` method.
    """

    timeout = 60.0
    """The limit in seconds on one run of a baseline."""
    includes_avx2 = False
    """Whether the AVX2 kernels must also meet the target on a processor with AVX-512."""
    group: str | None = None
    """If set, docs/benchmarks.md aggregates all jobs of this group into one table row."""

    def __init__(self, benchmark: Any, is_quick: bool) -> None:
        self._benchmark, self._result, self._is_quick = benchmark, benchmark.extra_info, is_quick

    def time_call(
        self, job: str, call: Callable[[], Any], **references: Callable[[], object]
    ) -> Any:
        """Time `call` and return its value.

        The `references` are interleaved with `call`, so that all see the same system load. The
        median times are stored in `seconds` and `reference_seconds`.
        """
        value = call()
        n_rounds = int(np.clip((0.5 if self._is_quick else 2) / time_once(call), 3, 2000))
        times: dict[str, list[float]] = {name: [] for name in references}

        def time_references() -> None:
            for name, reference in references.items():
                times[name].append(time_once(reference))

        self._benchmark.pedantic(call, setup=time_references, rounds=n_rounds)
        self.seconds: float = self._benchmark.stats.stats.median
        self.reference_seconds = {name: statistics.median(times[name]) for name in references}
        self._result.update(job=job, group=self.group, seconds=self.seconds)
        if self.includes_avx2 and kernels.VARIANT == "avx512":
            with use_avx2_kernels():
                avx2_times = [time_once(call) for _ in range(n_rounds)]
            self._result["avx2_seconds"] = statistics.median(avx2_times)
        if "read" in references:
            self._result["reads"] = self.seconds / self.reference_seconds["read"]
        return value

    def time_on_matrix(self, X: Any, job: str, call: Callable[[], Any], n_passes: int = 1) -> Any:
        """Time `call`. For an array of 16 MiB or more, also record reads per pass and memory."""
        if not isinstance(X, np.ndarray) or X.nbytes < 2**24:
            return self.time_call(job, call)
        tracemalloc.start()
        call()
        self._result["extra_memory"] = tracemalloc.get_traced_memory()[1] / X.nbytes
        tracemalloc.stop()
        value = self.time_call(job, call, read=create_memory_read(X))
        self._result["reads"] /= n_passes
        return value

    def benchmark_fit(
        self,
        X: Any,
        y: np.ndarray,
        job: str,
        options: dict[str, Any],
        target: float,
        fit: Callable[..., pds_fast.Model] = pds_fast.fit,
    ) -> None:
        """Time a fit at its default tolerance, and compare it with the objective's baselines."""
        max_gap, compute_gap = get_max_gap(options), create_gap_function(X, y, options)
        model = self.time_on_matrix(X, job, lambda: fit(X, y, **options))
        assert model.converged
        assert compute_gap((model.coef, model.intercept)) <= max_gap
        self.compare_baselines(create_fit_baselines(X, y, **options), target, compute_gap, max_gap)

    def compare_baselines(
        self,
        baselines: Sequence[Baseline],
        target: float,
        compute_error: ErrorFunction = lambda value: 0,
        max_error: float = 1e-6,
    ) -> None:
        """Record the speedup over the fastest baseline whose error is at most `max_error`."""
        timeout = min(self.timeout, 15) if self._is_quick else self.timeout
        self.record_speedup(time_baselines(baselines, compute_error, max_error, timeout), target)

    def compare_references(self, target: float) -> None:
        """Record the speedup over the fastest of the references passed to `time_call`."""
        timings = [BaselineTiming(*item) for item in self.reference_seconds.items()]
        self.record_speedup(timings, target)

    def record_latency(self, median_seconds: float, p99_seconds: float) -> None:
        """Replace the time of a call that is too short for pytest-benchmark's timer."""
        self.seconds = median_seconds
        self._result.update(seconds=median_seconds, p99_seconds=p99_seconds)

    def record_speedup(self, timings: list[BaselineTiming], target: float) -> None:
        """Record the speedup over the fastest timing, preferring those that converged."""
        timings = sorted(timings, key=lambda timing: (not timing.converged, timing.seconds))
        speedup = timings[0].seconds / self.seconds
        self._result.update(baselines=[asdict(timing) for timing in timings], speedup=speedup)
        avx2_slowdown = max(self._result.get("avx2_seconds", 0) / self.seconds, 1)
        is_memory_bound = self._result.get("reads", np.inf) * avx2_slowdown <= MEMORY_BOUND_READS
        self.record_result(
            ("" if timings[0].converged else "over ") + f"{speedup:.1f}x",
            f"{target:g}x",
            is_memory_bound or speedup / avx2_slowdown >= target,
        )

    def record_reads(self, max_reads: float) -> None:
        """Record the time as a multiple of the time to read X once."""
        reads = self._result["reads"]
        self.record_result(f"{reads:.2f} reads", f"at most {max_reads:g}", reads <= max_reads)

    def record_result(self, measured: str, target: str, is_met: bool) -> None:
        """Record a formatted result and its target. A missed target does not fail the test."""
        self._result.update(measured=measured, target=target, is_met=bool(is_met))
