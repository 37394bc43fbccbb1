"""Minimizes the hinge loss by continuation on a smoothed loss, until the duality gap is small.

``softplus(m * (1 - s * z)) / m`` tends to the hinge as the sharpness m grows. In terms of
``m * w`` that is a logistic loss with margin m, so a smooth solver handles each stage.
"""

import math
from dataclasses import dataclass, replace

from pds_fast.objectives.objective import Objective, ProblemTraits
from pds_fast.solvers.base import (
    MemoryUse,
    Progress,
    Solver,
    SolverResult,
    SolverSettings,
    SolverStatus,
    WarmStart,
    compute_relative_gap,
    run_solvers,
)

SHARPNESS_GROWTH = 4.0
MAX_SHARPNESS = 1e13
"""Above this, the rounding error of the scores is as wide as the smoothed region."""


@dataclass(frozen=True)
class SmoothedHingeSolver(Solver):
    inner_solvers: tuple[Solver, ...]

    @property
    def memory_use(self) -> MemoryUse:  # type: ignore[override]
        return self.inner_solvers[-1].memory_use

    def supports_problem(self, traits: ProblemTraits) -> bool:
        return traits.loss.hinge_power == 1 and not traits.penalty.has_l1

    def solve_problem(
        self, objective: Objective, settings: SolverSettings, warm_start: WarmStart | None
    ) -> SolverResult:
        sharpness, gap, n_iter = 1.0, 1.0, 0
        warm_start = warm_start and WarmStart(warm_start.w)
        previous_w, previous_gap = None, 0.0
        best: SolverResult | None = None
        while True:
            loss = objective.loss.create_smooth_approximation(sharpness)
            spec = objective.penalty_spec.divide(sharpness)
            stage = Objective(
                objective.dataset, loss, objective.centering, spec, objective.fit_intercept
            )
            tol, max_iter = max(gap / 400, settings.tol / 50), settings.max_iter - n_iter
            stage_settings = SolverSettings(
                tol, max_iter, settings.min_gap_denominator, polish=False
            )
            result = run_solvers(self.inner_solvers, stage, stage_settings, warm_start)
            n_iter += result.n_iter

            terms, w = result.hinge_terms, result.w / sharpness
            assert terms is not None
            value = terms.hinge_loss / sharpness + objective.penalty.compute_value_and_add_gradient(
                w, None
            )
            # The sigmoids are dual variables that the next Newton step would make feasible.
            # `correction` bounds the change that this step could make to their duality gap.
            duality_gap, stage_gap = (
                terms.duality_gap / sharpness,
                max(tol, result.gap) * result.value,
            )
            correction = (stage_gap + math.sqrt(2 * stage_gap * terms.second_moment)) / sharpness
            gap = min((duality_gap + correction) / value, 1.0) if value else 0.0
            if settings.report is not None:
                n_rows = objective.traits.n_rows
                settings.report(Progress(n_iter, n_rows, value, compute_relative_gap(1, gap)))

            status = None
            if gap <= settings.tol:
                status = SolverStatus.CONVERGED
            elif result.status == SolverStatus.MAX_ITER:
                status = SolverStatus.MAX_ITER
            elif sharpness > MAX_SHARPNESS:
                status = SolverStatus.STALLED
            if best is None or value < best.value or status == SolverStatus.CONVERGED:
                best = SolverResult(w, value, n_iter, SolverStatus.STALLED, gap)
            elif result.status == SolverStatus.STALLED and value > 1.01 * best.value:
                status = SolverStatus.STALLED  # Rounding error dominates the sharper stage.
            if status is not None:
                return replace(best, n_iter=n_iter, status=status)

            # w converges at about the rate at which the duality gap falls, so it is extrapolated.
            rate = min(duality_gap / previous_gap, 1 / SHARPNESS_GROWTH) if previous_gap > 0 else 0
            next_w = w if previous_w is None else w + rate * (w - previous_w)
            sharpness *= SHARPNESS_GROWTH
            warm_start = WarmStart(
                sharpness * next_w, result.warm_start and result.warm_start.state
            )
            previous_w, previous_gap = w, duality_gap
