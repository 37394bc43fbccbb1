import pytest
from hypothesis import settings

from pds_fast import kernels
from pds_fast.training.problem import Problem
from tests.problems import shrink_streaming_buffers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=kernels.get_supported_variants(), scope="session")
def variant(request):
    """Return the name of each kernel build that this processor supports."""
    return request.param


@pytest.fixture
def small_streaming_buffers(monkeypatch):
    """Make files of a few thousand rows stream in batches."""
    shrink_streaming_buffers(monkeypatch)


@pytest.fixture
def solver_results(monkeypatch):
    """Return a list that collects each fit's `SolverResult`, with its solver and reductions."""
    results, solve = [], Problem.solve

    def solve_and_record(*arguments):
        result = solve(*arguments)
        results.extend(result.solver_results)
        return result

    monkeypatch.setattr(Problem, "solve", solve_and_record)
    return results
