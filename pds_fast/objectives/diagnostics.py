"""Detects the cases in which a small Newton decrement does not mean convergence.

Under separation the infimum is not attained. A row is saturated if its margin exceeds
`SATURATED_MARGIN`, so that it has almost no loss or curvature. A direction is separating if it
changes the scores of saturated rows only.

Under near collinearity, such as columns that agree to eight digits, a direction's curvature is
below the Hessian's rounding error. The factorization's shift replaces that curvature, and so
understates the gain along the direction.
"""

import math
from dataclasses import replace

import numpy as np

from pds_fast.kernels.evaluation import EvaluationRequest
from pds_fast.objectives._cholesky import CholeskyFactor
from pds_fast.objectives.hessian import MAX_HESSIAN_SIZE, compute_inverse_sqrt
from pds_fast.objectives.hessian_evaluation import create_implicit_hessian
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.objectives.rounding import SUMMATION_ERROR, is_rounding_error
from pds_fast.utils.typing import Floats

SATURATED_MARGIN = 10.0
SATURATED_LOSS = 1e-5
"""A Newton step that gains less than this changes no unsaturated row's score by much."""
MIN_EIGENVALUE, MAX_NULL_CURVATURE = 1e-12, 1e-24
"""At a unit diagonal: what a Hessian matrix resolves, and what a Hessian-vector product does."""


def is_separating_direction(
    objective: Objective, w: Floats, direction: Floats, score_tol: float, gap: float
) -> bool:
    """Return whether `direction` is separating, and the unsaturated rows are solved.

    Newton steps also drive a single outlier to saturation, although its column matters to other
    rows. So the component of `direction` that unsaturated rows depend on must change no score by
    `score_tol`, and those rows alone must be within `gap` of their minimum.
    """
    if _measure_score_change(objective, w, direction) < 2 * score_tol:
        return False
    if (projection := _project_onto_hessian_range(objective, w, direction)) is None:
        return _is_solved_on_unsaturated_rows(objective, w, gap)
    component, decrement = projection
    return decrement <= 2 * gap and _measure_score_change(objective, w, component) < score_tol


def is_near_infimum(objective: Objective, iterate: Iterate, gap: float) -> bool:
    """Return whether the saturated rows' loss is in (0, gap], and the other rows are solved.

    No loss is negative, so the minimum over the unsaturated rows is a lower bound.
    """
    request = _create_unsaturated_request(objective, iterate.w)
    saturated_loss = iterate.value - objective.dataset.evaluate_loss(request).loss
    return 0 < saturated_loss <= gap and _is_solved_on_unsaturated_rows(
        objective, iterate.w, min(gap, SATURATED_LOSS)
    )


def may_have_diverged(objective: Objective, factor: CholeskyFactor | None) -> bool:
    """A cheap necessary condition for `has_diverged`: saturation leaves the Hessian singular."""
    if not objective.can_diverge:
        return False
    if factor is None or not factor.scale.reshape(objective.shape)[:, :-1].all():
        return True
    return factor.estimate_min_eigenvalue() < 1e-9


def has_diverged(objective: Objective, w: Floats) -> bool:
    """Return whether w has a large component along a separating direction."""
    if (projection := _project_onto_hessian_range(objective, w, w)) is not None:
        component = projection[0]
    else:  # Without a matrix, only single columns can be shown to be separating.
        request = replace(_create_unsaturated_request(objective, w), needs_diagonal=True)
        diagonal = objective.dataset.evaluate_loss(request).hessian_diagonal
        assert diagonal is not None
        component = np.where(diagonal, w, 0)
    return _measure_score_change(objective, w, w - component) > SATURATED_MARGIN / 2


def has_unresolved_slope(
    objective: Objective, factor: CholeskyFactor, iterate: Iterate, direction: Floats
) -> bool:
    """Return whether the gradient exceeds its rounding error along an unresolved direction.

    An L1 penalty adds a slope of its own, which the shift balances in the Newton `direction`.
    """
    gradients, min_slope = [iterate.gradient], SUMMATION_ERROR * math.sqrt(iterate.value)
    if objective.has_l1:  # The penalty gives every coefficient but the intercepts a positive scale.
        gradients.append(factor.get_shift() * direction / (factor.scale**2 + 1e-300))
    for gradient in gradients:
        slopes = factor.project_onto_unresolved(gradient, min_slope)
        if slopes is not None and not is_rounding_error(slopes, iterate.value):
            return True
    return False


def _measure_score_change(objective: Objective, w: Floats, step: Floats) -> float:
    return objective.dataset.evaluate_loss(objective.create_request(w, step)).max_score_change


def _create_unsaturated_request(objective: Objective, w: Floats) -> EvaluationRequest:
    return replace(objective.create_request(w), cutoff=SATURATED_MARGIN)


def _project_onto_hessian_range(
    objective: Objective, w: Floats, direction: Floats
) -> tuple[Floats, float] | None:
    """Project `direction` onto the range of the unsaturated rows' Hessian.

    Also return those rows' Newton decrement. Return None if that Hessian is too large, or too
    ill-conditioned to reveal its null space.
    """
    if objective.size > MAX_HESSIAN_SIZE:
        return None
    evaluate, request = objective.dataset.evaluate_loss, _create_unsaturated_request(objective, w)
    evaluation = evaluate(replace(request, gram_request=objective.exact_gram_request))
    assert evaluation.gram is not None
    gram = evaluation.gram[0]
    scale = compute_inverse_sqrt(gram.diagonal())
    values, vectors = np.linalg.eigh(gram * scale * scale[:, None], "L")
    in_range = values > MIN_EIGENVALUE
    null_vector = scale * (vectors @ np.where(in_range, 0, np.cos(np.arange(len(values)))))
    product = evaluate(replace(request, step=null_vector, hessian_product=True)).gradient
    if null_vector @ product > MAX_NULL_CURVATURE * np.count_nonzero(~in_range):
        return None
    basis, values = vectors[:, in_range], values[in_range]
    component = scale * (basis @ (basis.T @ (np.sqrt(gram.diagonal()) * direction)))
    return component, float((scale * evaluation.gradient @ basis) ** 2 @ (1 / values))


def _is_solved_on_unsaturated_rows(objective: Objective, w: Floats, gap: float) -> bool:
    """Return whether conjugate gradients show their Newton decrement to be at most ``2 * gap``."""
    request = replace(_create_unsaturated_request(objective, w), needs_diagonal=True)
    evaluation = objective.dataset.evaluate_loss(request)
    iterate = objective.create_iterate(w, evaluation)
    hessian = create_implicit_hessian(objective, iterate, request, evaluation)
    residual = gradient = hessian.remove_noise(iterate.gradient)
    for step, product, _ in hessian.iterate_solution(gradient, np.ones(len(w), bool)):
        if -gradient @ step > 2 * gap:
            return False
        residual = gradient + product
    return hessian.is_negligible(residual)
