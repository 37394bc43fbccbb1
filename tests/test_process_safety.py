"""Thread safety, fork safety, signal handling and memory use in a long-running process."""

import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pds_fast
from tests.problems import make_gaussian_problem
from tests.subprocesses import run_python

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux-specific interfaces")


@pytest.mark.parametrize("shape", [(300_000, 12), (12_000, 200)])
def test_results_are_bitwise_equal_across_thread_counts_and_concurrent_calls(shape):
    X, y = make_gaussian_problem(*shape, correlation=0.7)
    expected = pds_fast.fit(X, y, n_threads=1)
    with ThreadPoolExecutor(8) as executor:
        for model in executor.map(lambda n: pds_fast.fit(X, y, n_threads=n), [2, 3, 4, 7]):
            assert_array_equal(model.coef, expected.coef)
        for proba in executor.map(expected.predict_proba, [X] * 8):
            assert_array_equal(proba, expected.predict_proba(X))


def test_forked_child_fits_while_parent_thread_fits():
    run_python("""
        import os, threading, pds_fast
        from tests.problems import make_gaussian_problem
        X, y = make_gaussian_problem(200_000, 10)
        expected = pds_fast.fit(X, y, n_threads=3).objective
        def fit_repeatedly():
            while True:
                pds_fast.fit(X, y, n_threads=3)
        threading.Thread(target=fit_repeatedly, daemon=True).start()
        for _ in range(10):
            if not (child_pid := os.fork()):
                is_equal = pds_fast.fit(X, y, n_threads=3).objective == expected
                os._exit(0 if is_equal and threading.active_count() == 3 else 1)
            assert os.waitpid(child_pid, 0)[1] == 0
        os._exit(0)
    """)


def test_sigint_interrupts_fit_and_next_fit_succeeds():
    run_python("""
        import os, signal, threading, pds_fast
        from tests.problems import make_gaussian_problem
        signal.signal(signal.SIGINT, signal.default_int_handler)
        X, y = make_gaussian_problem(200_000, 50)
        expected = pds_fast.fit(X, y).objective
        for delay in (0.01, 0.03, 0.07):
            try:
                threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
                while True:
                    pds_fast.fit(X, y)
            except KeyboardInterrupt:
                assert pds_fast.fit(X, y).objective == expected
    """)


@linux_only
def test_default_thread_count_follows_cpu_affinity():
    code = """
        import os, pds_fast
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        pds_fast.show_config()
    """
    assert "threads: 1\n" in run_python(code, PDS_FAST_THREADS="")


def test_forced_kernel_variant_preserves_floating_point_state(variant):
    code = """
        import numpy as np
        error_settings = np.geterr()
        import pds_fast
        from tests.problems import find_tolerance_violation
        assert not any(map(find_tolerance_violation, range(5)))
        subnormal = 1e-308
        assert subnormal / 8 * 8 > 0.99e-308 and np.geterr() == error_settings
        pds_fast.show_config()
    """
    assert f"kernels: {variant} " in run_python(code, PDS_FAST_KERNELS=variant)


def test_fit_memory_is_small_relative_to_x_and_does_not_leak():
    X, y = make_gaussian_problem(200_000, 100)
    pds_fast.fit(X, y)
    tracemalloc.start()
    pds_fast.fit(X, y, n_threads=2)
    initial_bytes, peak_bytes = tracemalloc.get_traced_memory()
    for _ in range(1000):
        pds_fast.fit(X[:30, :3], y[:30]).predict_proba(X[:5, :3])
    final_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 0.05 * X.nbytes
    assert final_bytes - initial_bytes < 50_000


@linux_only
def test_fit_reads_offsets_beyond_32_bits(tmp_path):
    X, y = make_gaussian_problem(300, 4)
    padded = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(300, 2**23))
    padded[:, :4] = X
    assert padded.size > 2**31
    assert_array_equal(pds_fast.fit(padded[:, :4], y).coef, pds_fast.fit(X.astype("f4"), y).coef)


@linux_only
@pytest.mark.measures_memory
def test_resident_memory_is_constant_over_100_000_fits_and_predictions():
    run_python("""
        import resource, numpy as np, pds_fast
        X, y = np.array([[0.0], [1.0], [2.0], [3.0]]), np.array([0, 1, 0, 1])
        for index in range(100_000):
            model = pds_fast.fit(X, y, C=1e-6)
            model.predict_proba(X), model.predict_one([1.0])
            if index == 1000:
                initial_kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - initial_kilobytes < 1000
    """)
