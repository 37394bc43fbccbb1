"""The general solver for smooth losses: subsampled Newton steps, corrected by L-BFGS.

It fits geometrically growing subsamples, each only to its sampling error, and then all rows until
the convergence test passes. If progress stalls, it continues with a more accurate Hessian.
"""

import math
from dataclasses import replace

from pds_fast.objectives.hessian import HessianSpec
from pds_fast.objectives.hessian_evaluation import evaluate_with_hessian
from pds_fast.objectives.objective import Objective, ProblemTraits
from pds_fast.solvers.base import (
    MemoryUse,
    Progress,
    Solver,
    SolverResult,
    SolverSettings,
    SolverStatus,
    WarmStart,
)
from pds_fast.solvers.convergence import ConvergenceTest
from pds_fast.solvers.descent import Descent
from pds_fast.solvers.hessian_policy import HessianUpdatePolicy
from pds_fast.utils.typing import Floats

SUBSAMPLE_GROWTH = 8
"""Each subsample has this many times the rows of the previous one."""
MAX_SUBSAMPLE_STEPS = 20
NEWTON_RATE = 0.03
"""The typical fraction of the gap that remains after a Newton step near the minimum."""


class SubsampledNewtonSolver(Solver):
    # The penalty, the iterate, its gradient, the diagonal and the direction; the L-BFGS history.
    memory_use = MemoryUse(resident=11, reserved=9)

    def supports_problem(self, traits: ProblemTraits) -> bool:
        return traits.loss.is_differentiable

    def solve_problem(
        self, objective: Objective, settings: SolverSettings, warm_start: WarmStart | None
    ) -> SolverResult:
        descent = warm_start and _resume_descent(objective, warm_start)
        descent = descent or _fit_subsamples(objective, settings)
        result = _run_descent(descent, settings)
        while result.status == SolverStatus.STALLED and descent.escalate_hessian(settings.tol / 4):
            result = _run_descent(descent, replace(settings, polish=False))
        result.warm_start = WarmStart(result.w, descent.get_state())
        return result


def _resume_descent(objective: Objective, warm_start: WarmStart) -> Descent | None:
    """Start at `warm_start`, reusing as much of its state as applies."""
    state, policy = warm_start.state, HessianUpdatePolicy(objective)
    if state is None or state.objective.size != objective.size or state.hessian.spec.is_implicit:
        return _start_descent(objective, policy, warm_start.w, policy.select_initial(), None)
    if state.objective.has_same_loss(objective):
        return Descent.from_state(objective, state)
    spec = policy.select_initial(state.hessian.spec)
    return _start_descent(objective, policy, warm_start.w, spec, state.hessian.scale)


def _start_descent(
    objective: Objective,
    policy: HessianUpdatePolicy,
    w: Floats,
    spec: HessianSpec,
    previous_scale: Floats | None,
) -> Descent | None:
    """Return None if w is worse than the model without X."""
    iterate, hessian = evaluate_with_hessian(objective, w, spec, previous_scale)
    if hessian is None or not iterate.value <= objective.fit_null_model()[1]:
        return None
    return Descent(objective, policy, iterate, hessian)


def _fit_subsamples(objective: Objective, settings: SolverSettings) -> Descent:
    """Return a descent on all rows that starts at the solution of the largest subsample."""
    descent = None
    for stage in [*_create_subsamples(objective), objective]:
        policy = HessianUpdatePolicy(stage)
        if descent is not None:
            w = _fit_to_sampling_error(descent, settings)
            spec = policy.select_initial(descent.hessian.spec, descent.n_iter)
            stride_ratio = stage.subsample_stride / descent.objective.subsample_stride
            scale = descent.hessian.scale * math.sqrt(stride_ratio)
            descent = _start_descent(stage, policy, w, spec, scale)
        if descent is None:  # This is the first stage, or the previous one missed an outlier.
            w = stage.fit_null_model()[0]
            iterate, hessian = evaluate_with_hessian(stage, w, policy.select_initial())
            if hessian is None:
                stage.require_finite_data()
                raise ValueError("X has values so large that their differences overflow float64")
            descent = Descent(stage, policy, iterate, hessian)
    assert descent is not None
    return descent


def _create_subsamples(objective: Objective) -> list[Objective]:
    """Return them smallest first. Each has enough rows of every class to estimate w."""
    subsamples: list[Objective] = []
    stride, row_size = objective.dataset.min_subsample_stride, objective.shape[1]
    while objective.n_rows / stride >= max(8 * row_size, 3 * objective.size, 1000):
        subsample = replace(objective, subsample_stride=stride)
        if subsample.class_totals.min() < max(row_size / 2, 30):
            break
        subsamples.insert(0, subsample)
        stride *= SUBSAMPLE_GROWTH
    return subsamples


def _fit_to_sampling_error(descent: Descent, settings: SolverSettings) -> Floats:
    """Stop at a gap of the order of the sampling error, which is about 1/2 per coefficient."""
    while descent.n_iter < MAX_SUBSAMPLE_STEPS:
        _report_progress(descent, settings)
        # The last step is not evaluated, so `rate` predicts the fraction of the gap that it leaves.
        rate = min(max(descent.rate, NEWTON_RATE), 1) if descent.n_iter else NEWTON_RATE
        if not descent.hessian.spec.is_full_matrix:
            rate = 3  # Correlation between columns hides most of the gap.
        target = min(descent.objective.size / 4, descent.iterate.value / 20) / rate
        if (decrement := descent.direction.decrement) <= target:
            return descent.iterate.w + descent.direction.vector
        if not descent.take_step(min(descent.bound_model_gap() * target / decrement, 1e300)):
            break
    return descent.iterate.w


def _run_descent(descent: Descent, settings: SolverSettings) -> SolverResult:
    test = ConvergenceTest(descent.objective, settings)
    while True:
        _report_progress(descent, settings)
        estimate = descent.get_gap_estimate()
        if (result := test.check_termination(estimate, descent.n_iter)) is not None:
            return result
        if not descent.take_step(test.tol * descent.iterate.value):
            return test.create_result(estimate, descent.n_iter, test.bound_relative_gap(estimate))


def _report_progress(descent: Descent, settings: SolverSettings) -> None:
    if settings.report is not None:
        objective = descent.objective
        gap = ConvergenceTest(objective, settings).bound_relative_gap(descent.get_gap_estimate())
        value = descent.iterate.value * objective.subsample_stride
        settings.report(Progress(descent.n_iter, round(objective.n_rows), value, gap))
