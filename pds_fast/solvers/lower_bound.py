"""Lower bounds on the minimum that take one pass, and are tighter than the penalty's alone."""

import math

import numpy as np
from scipy.linalg import lapack

from pds_fast.objectives.hessian import DiagonalHessian
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.solvers.lbfgs import LbfgsHistory

MIN_LOWER_BOUND_PAIRS = 8
"""Fewer correction pairs cancel too little of the gradient to justify a pass."""


def compute_l2_lower_bound(
    objective: Objective,
    iterate: Iterate,
    history: LbfgsHistory,
    diagonal: DiagonalHessian,
    target_gap: float,
) -> float:
    """Return ``f(v) - |g(v)|^2 / (2 l2)``, for a nearby point v with a small gradient.

    At the iterate that bound is loose: a little gradient remains along the directions of highest
    curvature, where it costs almost nothing. As in Anderson acceleration, v adds the combination
    of recent steps whose gradient changes best cancel it. The result is -inf, without a pass,
    unless the bound is predicted to be within `target_gap`.
    """
    count = history.n_written
    rows = diagonal.whiten_gradients(
        np.vstack([history.gradient_changes[:count], iterate.gradient])
    )
    products = rows @ rows.T
    products.ravel()[:: len(products) + 1] *= 1 + 1e-12
    _, multipliers, info = lapack.dposv(products[:-1, :-1], -products[-1, :-1])
    if info or not products[-1, -1] + multipliers @ products[-1, :-1] <= 2 * target_gap:
        return -math.inf
    nearby = objective.evaluate(iterate.w + multipliers @ history.steps[:count])
    bound = nearby.value - diagonal.bound_decrement(nearby.gradient) / 2
    return bound if math.isfinite(bound) else -math.inf


def compute_l1_lower_bound(
    objective: Objective, iterate: Iterate, diagonal: DiagonalHessian, target_gap: float
) -> float:
    """Return the dual objective at the loss's slopes, scaled by ``1 - shrinkage`` to be feasible.

    `DiagonalHessian.bound_gap` adds `shrinkage` times the whole objective for that scaling, but
    the loss's part is of second order. The result is -inf, without a pass, unless the first-order
    part is within `target_gap`.
    """
    penalty, w = objective.penalty, iterate.w
    if not penalty.min_l1:
        return -math.inf
    subgradient = penalty.compute_min_norm_subgradient(w, iterate.gradient)[0]
    first_order = diagonal.bound_gap(subgradient, w, float(penalty.l1 @ np.abs(w)), penalty.min_l1)
    shrinkage = diagonal.bound_slope(subgradient) / penalty.min_l1
    if not (first_order <= target_gap and 0 < shrinkage < 1):
        return -math.inf
    second_order = shrinkage**2 * iterate.value + objective.loss.bound_conjugate_error(
        objective.dataset.evaluate_loss, objective.create_request(w), shrinkage
    )
    return iterate.value - first_order - second_order
