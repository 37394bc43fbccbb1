import pytest

from pds_fast.solvers._line_search import LineSearch


@pytest.mark.parametrize(
    ("decrement", "relative_increase", "is_accepted"),
    [(1e-27, 2e-14, True), (1e-27, 1e-9, False), (1e-3, 2e-14, False)],
)
def test_rounding_level_increase_is_accepted_only_for_negligible_step(
    decrement, relative_increase, is_accepted
):
    search = LineSearch(1e5, decrement, 1, 1e-14)
    assert search.record_trial(1e5 * (1 + relative_increase), 0) == is_accepted
    assert search.is_done == is_accepted
