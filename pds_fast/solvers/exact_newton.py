"""Newton's method in compiled code, for problems on which Python overhead would dominate.

Each step solves ``H d = -g`` with the exact Hessian, or takes a proximal Newton step under an L1
penalty. A problem that does not converge promptly falls back to a solver with more safeguards.
"""

import math
from collections.abc import Iterator

from pds_fast.objectives.diagnostics import may_have_diverged
from pds_fast.objectives.hessian import EXACT
from pds_fast.objectives.objective import Iterate, Objective, ProblemTraits
from pds_fast.solvers._newton import ExactNewtonIteration
from pds_fast.solvers.base import (
    Progress,
    SearchDirection,
    Solver,
    SolverResult,
    SolverSettings,
    WarmStart,
)
from pds_fast.solvers.convergence import ConvergenceTest, GapEstimate
from pds_fast.utils.typing import Floats

MAX_PASSES = 25
MAX_UNPENALIZED_PASSES = 14
"""An unpenalized problem that needs more is probably separable."""


class ExactNewtonSolver(Solver):
    def supports_problem(self, traits: ProblemTraits) -> bool:
        return traits.has_cheap_hessian and traits.loss.is_differentiable

    def solve_problem(
        self, objective: Objective, settings: SolverSettings, warm_start: WarmStart | None
    ) -> SolverResult:
        test, history = ConvergenceTest(objective, settings), []
        gap_factor = 1 if objective.has_l1 else 0.5
        # Doubling the score change leaves borderline separation to the next solver.
        change_factor = 1 if objective.is_penalized else 2
        iterations = _iterate_newton(objective, None if warm_start is None else warm_start.w)
        for n_iter, newton in zip(range(settings.max_iter + 1), iterations, strict=False):
            result, model_gap = newton.evaluation, gap_factor * newton.decrement
            change = objective.loss.normalize_score_change(result)
            bound = change_factor * (change / min(newton.step_length, 1)) if n_iter else math.inf
            if settings.report is None and not test.may_converge(newton.value, model_gap, bound):
                continue
            terms = result.total_curvature, result.rounding_error, result.hinge_terms
            iterate = Iterate(newton.w, newton.value, result.gradient, change, *terms)
            direction = SearchDirection(newton.direction, newton.decrement, 2 * model_gap)
            estimate = GapEstimate(iterate, direction, model_gap, bound, EXACT, newton.factor)
            history.append((newton.value, gap := test.bound_relative_gap(estimate)))
            if gap <= test.tol:
                break
        else:
            return SolverResult.create_fallback(warm_start)
        if may_have_diverged(objective, newton.factor):
            return SolverResult.create_fallback(warm_start)
        if settings.report is not None:  # Deferred, so that a fallback reports no discarded steps.
            for index, (value, step_gap) in enumerate(history):
                settings.report(Progress(index, objective.traits.n_rows, value, step_gap))
        return test.create_result(estimate, n_iter, gap)


def _iterate_newton(objective: Objective, start: Floats | None) -> Iterator[ExactNewtonIteration]:
    """Yield one mutable object at the start and after each step, until a step fails."""
    w = objective.fit_null_model()[0] if start is None else start
    request = objective.create_request(w, w)
    request.gram_request = gram_request = objective.exact_gram_request
    if (evaluator := objective.dataset.create_evaluator(request)) is None:
        return
    newton = ExactNewtonIteration(evaluator, objective.penalty, w, gram_request.scale)
    if start is not None and not newton.value <= objective.fit_null_model()[1]:
        yield from _iterate_newton(objective, None)
        return
    while newton.decrement < math.inf:
        yield newton
        if not newton.take_step(MAX_PASSES if objective.is_penalized else MAX_UNPENALIZED_PASSES):
            return
