"""Forms a Hessian approximation during the pass that evaluates the objective."""

import math
from dataclasses import replace

import numpy as np

from pds_fast.kernels.evaluation import (
    EvaluationRequest,
    EvaluationResult,
    GramRequest,
    Projection,
    RowSampling,
)
from pds_fast.objectives.hessian import (
    EXACT,
    BlockHessian,
    CholeskyHessian,
    DiagonalHessian,
    HessianApproximation,
    HessianRegularization,
    HessianSpec,
)
from pds_fast.objectives.implicit_hessian import ImplicitHessian, LossHessian
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.utils.typing import Array, Floats

IMPLICIT_CUTOFF = 50.0
"""Without a penalty, rows with a larger margin have so little curvature that rounding error would
determine the Newton step in their columns."""


def evaluate_with_hessian(
    objective: Objective,
    w: Floats,
    spec: HessianSpec | None,
    previous_scale: Floats | None = None,
    step: Floats | None = None,
) -> tuple[Iterate, HessianApproximation | None]:
    """As `Objective.evaluate`. The Hessian is None if `spec` is, or if the value is not finite.

    A sampled or float32 Hessian needs `previous_scale`, the `scale` of an earlier one. If float32
    proves too inaccurate, a second pass forms the matrix in float64.
    """
    request = objective.create_request(w, step)
    if spec is not None and spec.n_rows and not spec.is_implicit:
        request.gram_request = _create_gram_request(objective, spec, previous_scale)
        request.needs_diagonal = spec.block_size > 0
    elif spec is not None:
        request.needs_diagonal = True
        if spec.is_implicit and not objective.is_penalized:
            request.cutoff = IMPLICIT_CUTOFF
    evaluation = objective.dataset.evaluate_loss(request)
    iterate = objective.create_iterate(w, evaluation)
    if spec is None or iterate.value == math.inf:
        return iterate, None
    if spec.is_implicit:
        return iterate, create_implicit_hessian(objective, iterate, request, evaluation)

    regularization = create_regularization(objective, iterate)
    if request.gram_request is None:
        # Without an L2 penalty, a rare column's curvature can vanish from one pass to the next.
        if not objective.has_l2 and previous_scale is not None:
            floor = 0.3 / np.where(previous_scale, previous_scale, np.inf)
            np.maximum(regularization.floor, floor, out=regularization.floor)
        return iterate, DiagonalHessian(*_get_diagonal_terms(objective, evaluation), regularization)
    hessian = _factor_gram(objective, evaluation, request.gram_request, regularization, spec)
    if hessian is None:
        float64_spec = replace(spec, is_float32=False)
        return iterate, evaluate_with_hessian(objective, w, float64_spec, previous_scale)[1]
    return iterate, hessian


def create_regularization(objective: Objective, iterate: Iterate) -> HessianRegularization:
    """Return the terms that the penalty adds to the loss's Hessian."""
    penalty = objective.penalty
    floor = penalty.compute_scale_floor(iterate.gradient, iterate.value).reshape(objective.shape)
    return HessianRegularization(
        penalty.l2, floor, penalty.sum_to_zero, objective.dataset.n_threads
    )


def create_implicit_hessian(
    objective: Objective, iterate: Iterate, request: EvaluationRequest, evaluation: EvaluationResult
) -> ImplicitHessian:
    """`evaluation` is the result of `request`, which is at `iterate` and needs the diagonal."""
    intercept_row, diagonal = _get_diagonal_terms(objective, evaluation)
    diagonal[:, -1] *= objective.fit_intercept
    regularization = create_regularization(objective, iterate)
    free = objective.penalty.compute_min_norm_subgradient(iterate.w, iterate.gradient)[1]
    cluster_scale = np.zeros(objective.shape)
    cluster_scale.ravel()[free] = regularization.compute_inverse_sqrt(diagonal).ravel()[free]
    loss_hessian = LossHessian(
        objective.dataset,
        replace(request, step=None, needs_diagonal=False),
        iterate.value,
        objective.centering,
        intercept_row,
        diagonal,
        cluster_scale,
    )
    return ImplicitHessian(loss_hessian, regularization)


def _create_gram_request(
    objective: Objective, spec: HessianSpec, previous_scale: Floats | None
) -> GramRequest:
    if previous_scale is None or spec == EXACT:
        return objective.exact_gram_request
    if spec.block_size:
        diagonal = np.where(previous_scale, previous_scale, np.inf) ** -2
        curvature = diagonal[:, :-1].sum(axis=0)
        columns = np.argpartition(curvature, -spec.block_size)[-spec.block_size :]
        columns = np.sort(columns[curvature[columns] > 0])
        scale = np.ones((len(diagonal), len(columns) + 1))
        scale[:, -1] = objective.fit_intercept
        return GramRequest(scale.ravel(), is_joint=False, projection=Projection(columns))
    scale = np.where(previous_scale, np.minimum(previous_scale, 1e150), 1.0)
    scale[:, -1] *= objective.fit_intercept
    request = GramRequest(scale.ravel(), spec.is_float32, spec.is_joint)
    n_terms = objective.n_rows * (len(scale) if spec.is_joint else 1)
    if spec.n_rows < n_terms:
        # The scaled Hessian has about a unit diagonal, so its trace is about its size.
        column_importance = np.mean(scale**2, axis=0)
        class_rates = np.mean(scale**2 / np.where(column_importance, column_importance, 1), axis=1)
        rate = spec.n_rows / (objective.size if spec.is_joint else len(column_importance))
        min_probability = spec.n_rows / n_terms / 3
        request.sampling = RowSampling(column_importance, class_rates * rate, min_probability)
    return request


def _factor_gram(
    objective: Objective,
    evaluation: EvaluationResult,
    request: GramRequest,
    regularization: HessianRegularization,
    spec: HessianSpec,
) -> HessianApproximation | None:
    """Return None if a float32 matrix overflowed or is too ill-conditioned."""
    gram = evaluation.gram
    assert gram is not None
    if not spec.is_float32:
        _require_finite_diagonal(objective, gram.diagonal(0, 1, 2))
    elif not math.isfinite(gram.trace(0, 1, 2).sum()):
        return None
    if not spec.is_joint:
        if request.projection is not None:
            indices: Array | slice = np.append(request.projection.columns, -1)
            terms = _get_diagonal_terms(objective, evaluation)
        else:
            scale = request.scale.reshape(objective.shape)
            indices, norms = slice(None), 1 / np.where(scale, scale, np.inf)
            terms = gram[:, -1] * norms * norms[:, -1:], gram.diagonal(0, 1, 2) * norms * norms
        return BlockHessian(gram, request.scale, indices, terms, regularization, spec)
    overestimate_factor = 1 / request.sampling.min_probability if request.sampling else 1
    hessian = CholeskyHessian(gram[0], request.scale, regularization, spec, overestimate_factor)
    return None if hessian.needs_float64() else hessian


def _get_diagonal_terms(objective: Objective, result: EvaluationResult) -> tuple[Floats, Floats]:
    assert result.hessian_intercept_row is not None
    assert result.hessian_diagonal is not None
    _require_finite_diagonal(objective, result.hessian_diagonal)
    intercept_row = result.hessian_intercept_row.reshape(objective.shape) * objective.fit_intercept
    return intercept_row, result.hessian_diagonal.reshape(objective.shape)


def _require_finite_diagonal(objective: Objective, diagonal: Floats) -> None:
    if not math.isfinite(diagonal.max()):
        column = np.isfinite(diagonal).argmin() % objective.shape[1]
        raise ValueError(
            f"column {column} of X is too large to square: its sum of squares overflows float64. "
            "Divide it by a constant"
        )
