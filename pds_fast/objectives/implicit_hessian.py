"""The exact Hessian as an operator, which is inverted by preconditioned conjugate gradients.

A product ``X.T @ (D * (X @ v))`` takes one pass and no matrix. Its rounding error grows with the
condition number of X, not with its square, so it also resolves what a factored Hessian cannot.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult
from pds_fast.objectives.block_factor import MIN_SINGULAR_VALUE, HessianBlockFactor
from pds_fast.objectives.centering import ColumnCentering
from pds_fast.objectives.clusters import compute_cluster_blocks, factor_cluster_blocks
from pds_fast.objectives.hessian import (
    IMPLICIT,
    DiagonalHessian,
    HessianApproximation,
    HessianRegularization,
    compute_inverse_sqrt,
)
from pds_fast.objectives.rounding import EPSILON, is_rounding_error
from pds_fast.utils.typing import Array, Floats

MAX_PRODUCTS = 2000
"""The limit on Hessian-vector products for one linear system."""


class ConjugateGradientIterate(NamedTuple):
    """An approximate solution of ``H @ step = -gradient`` on some of the coefficients."""

    step: Floats
    product: Floats
    """``H @ step``, for all the coefficients."""
    residual_ratio: float
    """The squared preconditioned norm of the residual, relative to that of the gradient."""


@dataclass(frozen=True)
class LossHessian:
    """The Hessian of the loss alone, at `request.w`. It takes no pass until it is used."""

    dataset: Dataset
    request: EvaluationRequest
    value: float
    """The objective at `request.w`."""
    centering: ColumnCentering
    intercept_row: Floats
    diagonal: Floats
    """As `hessian_intercept_row` and `hessian_diagonal` in `EvaluationResult`, by class."""
    cluster_scale: Floats
    """The inverse square root of the diagonal; zero where no preconditioning is needed."""

    def multiply(self, step: Floats) -> Floats:
        request = replace(self.request, step=step, hessian_product=True)
        return self.remove_noise(self.dataset.evaluate_loss(request).gradient)

    def remove_noise(self, gradient: Floats) -> Floats:
        """Remove the slope that columns which differ only by rounding give to a gradient."""
        rows = gradient.reshape(self.diagonal.shape)
        return self.block_factor.remove_null_components(rows, self.value).ravel()

    @cached_property
    def block_factor(self) -> HessianBlockFactor:
        return HessianBlockFactor.from_hessian(
            self.dataset.evaluate_loss, self.request, self.diagonal
        )

    @cached_property
    def cluster_blocks(self) -> Any:
        scale = self.cluster_scale.copy()
        scale[:, self.block_factor.columns] = 0
        raw_w = self.centering.uncenter_coefficients(self.request.w)
        return compute_cluster_blocks(
            self.dataset, replace(self.request, w=raw_w, center=None), scale
        )


class ImplicitHessian(HessianApproximation):
    """Its block-diagonal preconditioner has a `HessianBlockFactor`, clusters, and scalars."""

    spec = IMPLICIT
    max_overestimate_factor = 1.0

    def __init__(self, loss: LossHessian, regularization: HessianRegularization) -> None:
        self.with_regularization = partial(ImplicitHessian, loss)
        self._loss, self._regularization = loss, regularization
        self._diagonal = DiagonalHessian(loss.intercept_row, loss.diagonal, regularization)
        self._ridge = np.maximum(regularization.ridge, regularization.floor**2 - loss.diagonal)
        self.scale = self._diagonal.scale

    @property
    def diagonal(self) -> DiagonalHessian:
        return self._diagonal

    def multiply(self, step: Floats) -> Floats:
        """Return ``H @ step``, with zeros for coefficients that are fixed or affect no score."""
        product = self._loss.multiply(step) + self._ridge.ravel() * step
        return self._enforce_zero_sum(np.where(self.scale.ravel(), product, 0))

    def remove_noise(self, gradient: Floats, ridge_gradient: Floats | float = 0.0) -> Floats:
        """Return the smooth part's gradient, without its rounding error along null directions."""
        gradient = self._loss.remove_noise(gradient - ridge_gradient) + ridge_gradient
        return self._enforce_zero_sum(np.where(self.scale.ravel(), gradient, 0))

    def measure_step(self, step: Floats) -> EvaluationResult:
        """Take a pass that gives the step's `max_score_change`."""
        request = self._loss.request
        return self._loss.dataset.evaluate_loss(replace(request, w=request.w + step, step=step))

    def estimate_value_error(self) -> float:
        """Estimate the objective's rounding error from cancellation within the scores."""
        loss = self._loss
        rows, center = loss.request.w.reshape(loss.diagonal.shape), loss.centering.center
        centered_error = np.linalg.norm(rows * np.sqrt(loss.diagonal))
        # Predictions are not centered, so the terms ``coef * center`` cancel too.
        offset_errors = 0 if center is None else np.linalg.norm(rows[:, :-1] * center, axis=1)
        offset_error = np.sum(loss.diagonal[:, -1] * offset_errors**2)
        return float(EPSILON / 2 * centered_error + (EPSILON / 2) ** 2 * offset_error)

    def is_negligible(self, gradient: Floats) -> bool:
        return is_rounding_error(gradient * self.scale.ravel(), self._loss.value)

    def _enforce_zero_sum(self, gradient: Floats) -> Floats:
        """Where a gradient must sum to zero over the classes, remove the rounding error of that."""
        if not self._regularization.sum_to_zero:
            return gradient
        rows = gradient.reshape(self.scale.shape)
        return (rows - self._class_fractions * rows.sum(axis=0)).ravel()

    @cached_property
    def _class_fractions(self) -> Floats:
        """Each class's fraction of a column's curvature. Using it leaves the step unchanged."""
        diagonal = np.where(self.scale, self.scale, np.inf) ** -2
        return diagonal * compute_inverse_sqrt(diagonal.sum(axis=0)) ** 2

    def iterate_solution(self, gradient: Floats, free: Array) -> Iterator[ConjugateGradientIterate]:
        """Run conjugate gradients on the coefficients in the mask `free`, from a zero step.

        It ends once the residual is within rounding error, or has only a null direction left.
        """
        precondition, scale = self._create_preconditioner(free), self.scale.ravel()
        step = product = direction = np.zeros_like(gradient)
        residual, previous_norm = gradient * free, np.inf
        preconditioned = precondition(residual)
        first_norm = norm = float(residual @ preconditioned)
        for _ in range(min(MAX_PRODUCTS, 10 * int(free.sum()) + 20)):
            if not norm > 0 or self.is_negligible(residual):
                return
            direction = norm / previous_norm * direction - preconditioned
            change = self.multiply(direction)
            curvature = float(direction @ change)
            length = np.linalg.norm(direction / np.where(scale, scale, np.inf))
            if not curvature > (MIN_SINGULAR_VALUE * length) ** 2:
                return
            step = step + norm / curvature * direction
            product = product + norm / curvature * change
            residual = (gradient + product) * free
            preconditioned = precondition(residual)
            previous_norm, norm = norm, float(residual @ preconditioned)
            yield ConjugateGradientIterate(step, product, norm / first_norm)

    def _create_preconditioner(self, free: Array) -> Callable[[Floats], Floats]:
        mean, root = self._diagonal.mean, self._loss.block_factor
        clustered, solve_clusters = factor_cluster_blocks(
            self._loss.cluster_blocks, self._loss.cluster_scale.ravel(), self.scale.ravel(), free
        )
        free = free.reshape(mean.shape)
        inverse = self._diagonal.inverse * free
        block = root.compute_inverse_factors(mean, self._ridge, free)

        def precondition(residual: Floats) -> Floats:
            rows = residual.reshape(mean.shape)
            centered = rows - mean * rows[:, -1:]
            step = centered * inverse
            step.ravel()[clustered] = solve_clusters(centered.ravel()[clustered])
            block_step = np.matvec(block, np.vecmat(centered[:, root.columns], block))
            step[:, root.columns] = np.where(root.is_resolved, block_step, step[:, root.columns])
            step[:, -1] -= np.vecdot(mean, step)
            return self._regularization.project_step(step)

        return precondition
