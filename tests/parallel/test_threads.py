"""The thread pool, the BLAS thread limit and the default thread count."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import pds_fast
from pds_fast.parallel import blas, pool
from pds_fast.parallel.blas import MAX_SERIAL_COEFFICIENTS, MAX_SERIAL_ROWS, limit_blas_threads
from pds_fast.parallel.cpu_count import MAX_THREADS, get_cgroup_quota, get_thread_count
from tests.problems import make_gaussian_problem


def test_results_are_combined_in_item_order():
    def delay_first_items(item):
        time.sleep(0.02 * (item < 2))
        return item, threading.get_ident()

    items, threads = zip(*pool.map_parallel(delay_first_items, range(20), 4), strict=True)
    assert items == tuple(range(20))
    assert len(set(threads)) > 1


def test_worker_exception_propagates_to_caller():
    caller = threading.get_ident()

    def fail_in_worker(item):
        if threading.get_ident() != caller:
            raise KeyError(item)
        time.sleep(0.02)

    with pytest.raises(KeyError):
        pool.map_parallel(fail_in_worker, range(100), 2)
    assert pool.map_parallel(abs, [-1, -2], 2) == [1, 2]


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


@pytest.fixture
def three_blas_threads():
    with limit_blas_threads():
        pass  # Loads every BLAS.
    with threadpool_limits(3):
        if get_blas_thread_counts() != {3}:
            pytest.skip("threadpoolctl cannot control this BLAS")
        yield


def test_blas_thread_count_is_restored_by_outermost_limit(three_blas_threads):
    with limit_blas_threads():
        with limit_blas_threads():
            pass
        assert get_blas_thread_counts() == {1}
    assert get_blas_thread_counts() == {3}
    with threadpool_limits(2):
        assert get_blas_thread_counts() == {2}


def test_fit_ignores_threadpool_limits_of_another_thread(three_blas_threads):
    X, y = make_gaussian_problem(12_000, 200, correlation=0.7)
    expected = pds_fast.fit(X, y)
    thread_counts = set()

    def record_thread_counts(_):
        thread_counts.update(get_blas_thread_counts())

    with threadpool_limits(2), ThreadPoolExecutor(1) as executor:
        model = executor.submit(pds_fast.fit, X, y, progress=record_thread_counts).result()
        assert get_blas_thread_counts() == {2}
    assert thread_counts == {1}
    assert model.coef.tobytes() == expected.coef.tobytes()
    assert get_blas_thread_counts() == {3}


def test_limit_from_another_thread_is_ignored_during_fit(three_blas_threads):
    with ThreadPoolExecutor(1) as executor, limit_blas_threads():
        limiter = executor.submit(threadpool_limits, 2).result()
        assert get_blas_thread_counts() == {1}
        executor.submit(limiter.restore_original_limits).result()
    assert get_blas_thread_counts() == {3}


def test_thread_local_blas_is_limited_and_restored_in_each_thread(monkeypatch):
    class ThreadLocalBlas(threading.local):
        num_threads = 4

        def set_num_threads(self, count):
            self.num_threads = count

    library = ThreadLocalBlas()
    monkeypatch.setattr(blas, "_get_libraries", lambda: ([], [library]))

    def get_counts_inside_and_after_limit():
        with limit_blas_threads():
            inside = library.num_threads
        return inside, library.num_threads

    with ThreadPoolExecutor(1) as executor, limit_blas_threads():
        assert executor.submit(get_counts_inside_and_after_limit).result() == (1, 4)
        assert library.num_threads == 1
    assert library.num_threads == 4


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "100000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, MAX_THREADS),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        (
            "5:memory:/x\n4:cpu,cpuacct:/docker/x",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        (
            "4:cpuacct,cpu:/docker/x\n3:cpuset:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "100000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            1,
        ),
        (
            "4:cpuacct,cpu:/x",
            {"cpu/x/cpu.cfs_quota_us": "150000", "cpu/x/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, MAX_THREADS),
    ],
)
def test_cgroup_quota_is_lowest_limit_rounded_up(tmp_path, membership, files, quota):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert get_cgroup_quota(tmp_path) == quota


def test_n_threads_overrides_environment_variable(monkeypatch):
    monkeypatch.setenv("PDS_FAST_THREADS", "5")
    assert (get_thread_count(), get_thread_count(3)) == (5, 3)
    monkeypatch.setenv("PDS_FAST_THREADS", "many")
    with pytest.raises(ValueError, match="PDS_FAST_THREADS"):
        get_thread_count()


@pytest.mark.parametrize(("n_classes", "n_columns"), [(2, MAX_SERIAL_COEFFICIENTS - 1), (4, 7)])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"C": np.inf}])
def test_small_fits_are_independent_of_blas_thread_count(n_classes, n_columns, options):
    X, y = make_gaussian_problem(MAX_SERIAL_ROWS, n_columns)
    y = y + np.arange(len(y)) % (n_classes - 1)
    weights = np.abs(X[:, 0])
    results = set()
    for threads in (1, 1, 7):  # The first fit loads SciPy's BLAS.
        with threadpool_limits(threads):
            results.add(pds_fast.fit(X, y, sample_weight=weights, **options).coef.tobytes())
    assert len(results) == 1
