"""Progress reports during a fit, and warnings about how it ended."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace

from pds_fast.exceptions import ConvergenceWarning, Option, SeparationWarning, warn_user
from pds_fast.solvers.base import Progress, SolverResult, SolverStatus

type ProgressCallback = Callable[[Progress], object]


def create_reporter(progress: bool | ProgressCallback, scale: float) -> ProgressCallback | None:
    """Return the solver's callback. `scale` converts its objective to the user's."""
    if not progress:
        return None
    report = progress if callable(progress) else _print_progress
    return lambda state: report(replace(state, objective=state.objective * scale))


def _print_progress(state: Progress) -> None:
    print(
        f"{state.rows:>13,} rows  step {state.iteration:<4} "
        f"objective {state.objective:<16.10g} gap {state.gap:.1e}",
        file=sys.stderr,
    )


def find_worst_result(results: Iterable[SolverResult]) -> SolverResult:
    """Return the result with the largest gap among those with the worst status."""
    return max(results, key=lambda result: (result.status.value, result.gap))


def warn_about_status(results: Iterable[SolverResult], penalty_advice: str) -> None:
    """Warn about the worst result, if any. `penalty_advice` says how to strengthen the penalty."""
    result = find_worst_result(results)
    if result.status == SolverStatus.CONVERGED:
        return
    gap = f"the relative gap may be as large as {result.gap:.0e}"
    if result.status == SolverStatus.SEPARATED:
        warn_user(
            "The classes are separable, completely or in part, so without a penalty some "
            "coefficients have no finite optimum and their size is arbitrary. To determine them, "
            f"{penalty_advice}.",
            category=SeparationWarning,
        )
    elif result.status == SolverStatus.MAX_ITER:
        warn_user(
            "The fit reached ",
            Option("max_iter", result.n_iter),
            f" before it converged ({gap}). Raise ",
            Option("max_iter"),
            f", or {penalty_advice}.",
            category=ConvergenceWarning,
        )
    else:
        warn_user(
            f"Rounding error stopped the fit before it could verify convergence ({gap}). "
            f"Check X for extreme values or nearly identical columns, or {penalty_advice}.",
            category=ConvergenceWarning,
        )
