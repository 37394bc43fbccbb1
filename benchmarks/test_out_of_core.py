"""Fits from files and from Dask arrays."""

import pickle
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster, wait
from pyarrow import parquet

import pds_fast
from benchmarks.baseline_timing import TOLERANCES, BaselineTiming
from benchmarks.datasets import make_binary
from benchmarks.recorder import Recorder, run_python, time_once
from pds_fast.datasets.dask_executors import DistributedExecutor
from tests import reference

SECTION = "Files and Dask"

PEAK_MEMORY_SCRIPT = """
import pds_fast, re, sys
pds_fast.fit(pds_fast.scan(sys.argv[1], "y"))
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
CSV_BASELINE_SCRIPT = """
import pandas, pickle, sys
from sklearn.linear_model import LogisticRegression
X = pandas.read_csv(sys.argv[1], engine=sys.argv[2])
y = X.pop("y")
model = LogisticRegression(solver="newton-cholesky", tol=float(sys.argv[3])).fit(X, y)
with open(sys.argv[4], "wb") as file:
    pickle.dump(model, file)
"""

DaskData = tuple[np.ndarray, np.ndarray, da.Array, da.Array]
"""X and y in memory, followed by their copies on the workers."""


def create_named_columns(X: np.ndarray, y: np.ndarray) -> dict[str, np.ndarray]:
    return {**{f"x{j}": column for j, column in enumerate(X.T)}, "y": y}


@pytest.fixture(scope="module")
def parquet_files(tmp_path_factory: pytest.TempPathFactory) -> Iterator[tuple[Path, float]]:
    """Yield a directory of ten Parquet files, 8 GB in total, and their minimum objective."""
    directory = tmp_path_factory.mktemp("parquet")
    X, y = make_binary("unscaled", 10_000_000, 100)
    for index, chunk in enumerate(zip(np.split(X, 10), np.split(y, 10), strict=True)):
        parquet.write_table(pa.table(create_named_columns(*chunk)), directory / f"{index}.parquet")
    min_objective = pds_fast.fit(X, y, tol=1e-10).objective
    del X, chunk  # `chunk` is a view, which would keep X allocated.
    yield directory, min_objective
    for path in directory.iterdir():
        path.unlink()


def test_parquet_fit_time(recorder: Recorder, parquet_files: tuple[Path, float]) -> None:
    directory, min_objective = parquet_files

    def decode_files() -> None:
        for path in sorted(directory.iterdir()):
            file = parquet.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
            for _ in file.iter_batches(40_000):
                pass

    scan = pds_fast.scan(directory, "y")
    job = "Parquet, 8 GB, 10M x 100"
    model = recorder.time_call(job, lambda: pds_fast.fit(scan), scan=decode_files)
    assert model.objective / min_objective - 1 < 1e-7
    n_scans = recorder.seconds / recorder.reference_seconds["scan"]
    recorder.record_result(f"{n_scans:.1f} scans", "at most 6", n_scans <= 6)


def test_parquet_peak_memory(recorder: Recorder, parquet_files: tuple[Path, float]) -> None:
    def measure_peak_gb(source: Path) -> float:
        return int(run_python("-c", PEAK_MEMORY_SCRIPT, source)) * 1024 / 1e9

    directory = parquet_files[0]
    peak_gb = recorder.time_call("Parquet, peak memory", lambda: measure_peak_gb(directory))
    one_file_peak_gb = measure_peak_gb(directory / "0.parquet")
    recorder.record_result(
        f"{peak_gb:.2f} GB; {one_file_peak_gb:.2f} GB for a tenth",
        "under 1 GB and under 1.25x the peak for a tenth",
        peak_gb < min(1, 1.25 * one_file_peak_gb),
    )


def test_csv_speedup(recorder: Recorder, tmp_path: Path) -> None:
    X, y = make_binary("unscaled", 2_000_000, 50)
    X = X.round(6)
    csv_path, model_path, pickle_path = (tmp_path / name for name in ("data.csv", "model", "pkl"))
    pl.DataFrame(create_named_columns(X, y)).write_csv(csv_path, float_precision=6)
    min_objective = pds_fast.fit(X, y, tol=1e-10).objective

    def create_baseline(engine: str, tol: float) -> Callable[[], object]:
        return partial(run_python, "-c", CSV_BASELINE_SCRIPT, csv_path, engine, tol, pickle_path)

    for tol in TOLERANCES:
        create_baseline("c", tol)()
        model = pickle.loads(pickle_path.read_bytes())
        objective = reference.compute_objective(
            model.coef_, model.intercept_, X, y, precision=np.float64
        )
        if objective / min_objective - 1 <= 1e-6:
            break
    del X
    baselines = {
        f"pandas+scikit-learn ({engine})": create_baseline(engine, tol)
        for engine in ("c", "pyarrow")
    }
    command = "-m", "pds_fast", "fit", csv_path, "--target", "y", "-o", model_path
    recorder.time_call("CSV to saved model, 2M x 50", lambda: run_python(*command), **baselines)
    assert pds_fast.load(model_path).objective / min_objective - 1 < 1e-7
    recorder.compare_references(4)
    csv_path.unlink()


class TestDask:
    @pytest.fixture(scope="class")
    def data(self) -> Iterator[DaskData]:
        X, y = make_binary("correlated", 10_000_000, 50)
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
        with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
            workers = sorted(client.nthreads())

            def scatter_array(values: np.ndarray) -> da.Array:
                blocks = []
                for index, block in enumerate(np.split(values, 32)):
                    scattered = client.scatter(block, workers=workers[index % 2], hash=False)
                    copied = client.submit(np.copy, scattered, workers=workers[index % 2])
                    blocks.append(da.from_delayed(copied, block.shape, block.dtype))
                    wait(copied)
                return da.concatenate(blocks)

            wait(persisted := dask.persist(scatter_array(X), scatter_array(y)))
            yield X, y, *persisted

    def test_slowdown_over_in_memory_fit(self, recorder: Recorder, data: DaskData) -> None:
        X, y, *dask_arrays = data
        recorder.time_call(
            "Dask overhead", lambda: pds_fast.fit(*dask_arrays), memory=lambda: pds_fast.fit(X, y)
        )
        slowdown = recorder.seconds / recorder.reference_seconds["memory"]
        recorder.record_result(f"{slowdown:.2f}x the in-memory time", "at most 2x", slowdown <= 2)

    def test_network_traffic(
        self, recorder: Recorder, data: DaskData, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        gather, sizes = DistributedExecutor.gather, []

        def gather_and_record_size(
            self: DistributedExecutor, futures: list[object]
        ) -> list[object]:
            values = gather(self, futures)
            sizes.append(len(pickle.dumps(values)))
            return values

        recorder.time_call("Dask traffic", lambda: pds_fast.fit(*data[2:]))
        monkeypatch.setattr(DistributedExecutor, gather.__name__, gather_and_record_size)
        pds_fast.fit(*data[2:])
        recorder.record_result(f"{len(sizes)} rounds, {sum(sizes) / 1e3:.0f} kB returned", "", True)

    def test_speedup_over_dask_ml(self, recorder: Recorder, data: DaskData) -> None:
        from dask_ml.linear_model import LogisticRegression

        X, y, *dask_arrays = data
        job = "Dask, correlated 10M x 50"
        min_objective = recorder.time_call(job, lambda: pds_fast.fit(*dask_arrays)).objective

        def time_solver(solver: str, timeout: float) -> BaselineTiming:
            """Search over `max_iter`, because dask-ml's `tol` does not control the gap."""
            for max_iter in (1, 2, 3, 4, 6, 8, 11, 16, 23, 32, 45, 64, 90, 128, 180, 256):
                estimator = LogisticRegression(solver=solver, tol=1e-12, max_iter=max_iter)
                try:
                    seconds = time_once(partial(estimator.fit, *dask_arrays))
                except TypeError as error:
                    if "iprint" not in str(error):
                        raise
                    # dask-glm 0.4's lbfgs passes `iprint`, which SciPy 1.18 does not accept.
                    return BaselineTiming(f"dask-ml {solver}", timeout, False, str(error))
                solution = estimator.coef_[None], np.atleast_1d(estimator.intercept_)
                gap = (
                    reference.compute_objective(*solution, X, y, precision=np.float64)
                    / min_objective
                    - 1
                )
                if gap <= 1e-6 or seconds > timeout:
                    break
            detail = f"max_iter {max_iter}, gap {gap:.0e}"
            return BaselineTiming(f"dask-ml {solver}", seconds, bool(gap <= 1e-6), detail)

        timings = [time_solver("newton", 60)]
        timings += [time_solver(solver, timings[0].seconds) for solver in ("lbfgs", "admm")]
        recorder.record_speedup(timings, 10)
