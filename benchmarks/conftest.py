from typing import Any

import pytest

from benchmarks.recorder import Recorder
from pds_fast.parallel.cpu_count import get_thread_count


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--quick", action="store_true", help="run fewer rounds, with a 15 s timeout for baselines"
    )


def pytest_benchmark_update_machine_info(machine_info: dict[str, Any]) -> None:
    machine_info["n_threads"] = get_thread_count()


@pytest.fixture
def recorder(benchmark: Any, request: pytest.FixtureRequest) -> Recorder:
    benchmark.group = request.module.SECTION
    return Recorder(benchmark, request.config.getoption("--quick"))
