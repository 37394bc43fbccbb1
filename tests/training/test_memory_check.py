"""A fit that cannot be allocated is rejected before it starts, and no other fit is."""

import resource
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pds_fast as pds
from pds_fast.training import memory_check, problem
from pds_fast.utils.memory_limits import MemoryLimit, get_memory_limits


def make_identifier_rows(n_levels, n_classes):
    indices = np.arange(n_levels)
    return pd.DataFrame({"id": pd.Categorical(indices)}), indices % n_classes


def set_available_bytes(monkeypatch, byte_count):
    limits = [MemoryLimit("RLIMIT_AS", byte_count, is_virtual=True)]
    monkeypatch.setattr(memory_check, "get_memory_limits", lambda: limits)


def measure_peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", [pds.LogisticRegression(), pds.LogisticRegressionCV()])
def test_fit_is_rejected_before_coefficients_are_allocated(estimator, monkeypatch):
    X, y = make_identifier_rows(20_000, 1000)
    set_available_bytes(monkeypatch, 3 * 10**9)

    def fit_and_expect_error():
        message = "1,000 classes and 20,000 columns take 160 MB.* RLIMIT_AS leaves 3.0 GB"
        with pytest.raises(ValueError, match=message):
            estimator.fit(X, y)

    assert measure_peak_bytes(fit_and_expect_error) < 40e6


@pytest.mark.filterwarnings("ignore::pds_fast.ConvergenceWarning")
@pytest.mark.parametrize("storage", ["one-hot", "hashed", "wide"])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1, "C": 1e-3}, {"loss": "hinge"}], ids=str)
def test_fit_is_accepted_with_exactly_its_peak_memory(storage, options, monkeypatch):
    X, y = make_identifier_rows(4000, 40)
    if storage == "hashed":
        X, y = sparse.random_array((200, 50_000), density=1e-4, format="csr", rng=0), y[:200] % 4
    if storage == "wide":
        X, y = np.random.default_rng(0).normal(size=(40, 15_000)), y[:40] % 10
    options = {"max_iter": 1, "n_threads": 1, **options}
    expected = pds.fit(X, y, **options)
    set_available_bytes(monkeypatch, measure_peak_bytes(lambda: pds.fit(X, y, **options)))
    assert pds.fit(X, y, **options).objective == expected.objective
    set_available_bytes(monkeypatch, expected.coef.nbytes)
    with pytest.raises(ValueError, match="needs at least"):
        pds.fit(X, y, **options)


def test_small_fit_does_not_read_memory_limits(monkeypatch):
    monkeypatch.setattr(memory_check, "get_memory_limits", pytest.fail)
    assert pds.fit(*make_identifier_rows(100, 3)).converged


def test_solver_allocation_failure_names_problem_size(monkeypatch):
    def raise_memory_error(*_):
        raise MemoryError

    monkeypatch.setattr(problem, "minimize", raise_memory_error)
    with pytest.raises(ValueError, match=r"3 classes and 100 columns.* could not allocate"):
        pds.fit(*make_identifier_rows(100, 3))


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max\n", "a/memory.max": "1048576\n"}),
        ("4:memory:/docker/x\n0::/", {"memory/memory.limit_in_bytes": "1048576\n"}),
    ],
)
def test_limits_exclude_memory_in_use(membership, files, tmp_path, monkeypatch):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()} | {
        "proc/self/cgroup": membership,
        "proc/self/status": "VmSize:\t  48 kB\nRssAnon:\t  30 kB\n",
        "proc/meminfo": "SwapFree:  6 kB\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    soft_limits = {resource.RLIMIT_AS: 2**21, resource.RLIMIT_DATA: resource.RLIM_INFINITY}
    monkeypatch.setattr(resource, "getrlimit", lambda limit: (soft_limits[limit], None))
    physical, *others = get_memory_limits(tmp_path)
    assert physical.available_bytes > 10**8
    assert others == [
        MemoryLimit("the cgroup memory limit", 1000 * 1024, is_virtual=False),
        MemoryLimit("RLIMIT_AS", 2000 * 1024, is_virtual=True),
    ]
