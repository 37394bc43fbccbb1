"""Solves one problem at decreasing L1 strengths, on working sets that are shared along the path.

A working set is chosen for a batch of consecutive strengths by a sequential strong rule, with each
column's gradient extrapolated from the previous batch. Each strength is solved on those columns
alone, from the previous solution and Hessian. One product with X then checks the optimality (KKT)
conditions of the other columns for the whole batch, and the path resumes at the first violation.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pds_fast.datasets.base import ColumnSelectable
from pds_fast.objectives.hessian import EXACT, MAX_HESSIAN_SIZE
from pds_fast.objectives.hessian_evaluation import evaluate_with_hessian
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.solvers.base import (
    DescentState,
    Progress,
    Solver,
    SolverResult,
    SolverSettings,
    WarmStart,
    run_solvers,
)
from pds_fast.utils.typing import Floats

MIN_BATCH_RATIO = 0.7
"""The ratio of a batch's last L1 strength to the previous solution's is at least this."""
MAX_BATCH_SIZE = 8
RULE_MARGIN, MIN_RULE_MARGIN = 0.1, 0.02
"""A column is included if its predicted gradient is within a margin of the L1 strength. The margin
is these fractions of the strength's decrease and of the strength."""
MAX_WORKING_FRACTION = 0.7
"""Above this fraction of the columns, copying the working set costs more than it saves."""


class PathPoint(NamedTuple):
    penalty: PenaltySpec
    """Its L1 strength is a scalar."""
    settings: SolverSettings


def supports_l1_path(capabilities: frozenset[type], penalties: Sequence[PenaltySpec]) -> bool:
    """Return whether the L1 strengths decrease gradually enough to predict each working set."""
    return ColumnSelectable in capabilities and all(
        0 < MIN_BATCH_RATIO * float(first.l1) <= second.l1 for first, second in pairwise(penalties)
    )


def minimize_l1_path(
    objective: Objective,
    points: Sequence[PathPoint],
    solvers: Sequence[Solver],
    minimize_first: Callable[[], SolverResult],
) -> list[SolverResult]:
    """Return a result for each of `points`. The first one's penalty is that of `objective`.

    The path starts from the model without X or, if that is too far away, from `minimize_first`.
    """
    norms, w = objective.bound_curvature_norms(), objective.fit_null_model()[0]
    slopes = _reduce_to_columns(objective, objective.evaluate(w).gradient)[0]
    l1, results = float(slopes[:-1].max()), list[SolverResult]()
    if points[0].penalty.l1 < MIN_BATCH_RATIO * l1:
        results.append(first := minimize_first())
        w, l1 = first.w, float(points[0].penalty.l1)
        slopes = _reduce_to_columns(objective, objective.evaluate(w).gradient)[0]
    trend, required = np.zeros_like(slopes), np.zeros(len(slopes), bool)
    while remaining := points[len(results) :]:
        strengths = np.array([point.penalty.l1 for point in remaining[:MAX_BATCH_SIZE]])
        strengths = strengths[: max(np.count_nonzero(strengths >= MIN_BATCH_RATIO * l1), 1)]
        decrease = max(l1 - strengths[-1], 0)
        mask = slopes + (trend + RULE_MARGIN) * decrease >= (1 - MIN_RULE_MARGIN) * strengths[-1]
        mask |= required | (_reduce_to_columns(objective, w)[0] > 0)
        mask[-1] = mask[slopes[:-1].argmax()] = True
        if mask.mean() > MAX_WORKING_FRACTION:
            return results + _solve_batch(objective, w, remaining, solvers)
        restricted, start = objective.select_columns(mask), objective.restrict_coefficients(w, mask)
        batch = _solve_batch(restricted, start, remaining[: len(strengths)], solvers)

        # Closing a gap g changes a column's gradient by at most sqrt(2 g) times its norm.
        gradients = objective.compute_gradients(restricted, np.array([r.w for r in batch]))
        batch_slopes, tol = _reduce_to_columns(objective, gradients), points[0].settings.tol
        radii = np.sqrt([[2 * min(result.gap, tol) * result.value] for result in batch])
        is_violated = ~mask & ~(batch_slopes + radii * norms < strengths[:, None])
        n_valid = int(np.append(is_violated.any(axis=1), True).argmax())
        results += (replace(r, w=objective.expand_coefficients(r.w, mask)) for r in batch[:n_valid])
        required = is_violated.any(axis=0) | (mask & (n_valid < len(batch)))

        last = min(n_valid, len(batch) - 1)
        if l1 > strengths[last]:
            trend = (batch_slopes[last] - slopes) / (l1 - strengths[last])
        slopes, l1 = batch_slopes[last], strengths[last]
        w = objective.expand_coefficients(batch[last].w, mask)
    return results


def _solve_batch(
    objective: Objective, w: Floats, points: Sequence[PathPoint], solvers: Sequence[Solver]
) -> list[SolverResult]:
    """Solve at each of `points` in turn. They share the cost of an initial Hessian matrix."""
    objective, state, results = replace(objective, penalty_spec=points[0].penalty), None, []
    if not objective.traits.has_cheap_hessian and objective.size <= MAX_HESSIAN_SIZE:
        iterate, hessian = evaluate_with_hessian(objective, w, EXACT)
        if hessian is not None:
            state = DescentState(objective, iterate, hessian, math.inf, 0, 0)
    for penalty, settings in points:
        problem = replace(objective, penalty_spec=penalty)
        quiet_settings = replace(settings, report=None, polish=False)
        results.append(result := run_solvers(solvers, problem, quiet_settings, WarmStart(w, state)))
        if settings.report is not None:  # The gap over all columns is not known yet.
            settings.report(Progress(result.n_iter, objective.traits.n_rows, result.value, 1))
        w, state, result.warm_start = result.w, result.warm_start and result.warm_start.state, None
    return results


def _reduce_to_columns(objective: Objective, vectors: Floats) -> Floats:
    """Return each vector's largest absolute entry for each column, over the scores."""
    return np.abs(vectors.reshape(-1, *objective.shape)).max(axis=1)
