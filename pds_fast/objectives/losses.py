"""The losses of `fit`, with the properties that solvers rely on.

Solvers read these properties and never test a loss's class. docs/architecture.md lists the
steps to add a loss.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult, LossType
from pds_fast.utils.typing import Floats


@dataclass(frozen=True)
class Loss:
    """A convex function of one row's scores z. Below, s = 2y - 1."""

    n_scores: int = 1
    margin: float = 0.0

    kernel_type = LossType.LOGISTIC
    default_tol = 1e-7
    is_differentiable = True
    has_continuous_curvature = True
    has_bounded_slope = True
    """Whether the derivative with respect to each score is within [-1, 1]."""
    attains_zero = False
    """Whether finite scores can give zero loss. If not, separable data has no minimizer."""
    hinge_power = 0
    """p, if the loss is ``max(0, 1 - s z)**p``; otherwise 0."""

    def fit_null_model(self, totals: Floats, fit_intercept: bool) -> tuple[Floats | float, float]:
        """Return intercepts for a model without X, and their loss, from each class's weight."""
        raise NotImplementedError

    def create_smooth_approximation(self, sharpness: float) -> "Loss":
        """Return a smooth loss L such that ``L(sharpness * z) / sharpness`` tends to this one."""
        raise NotImplementedError

    def normalize_score_change(self, evaluation: EvaluationResult) -> float:
        """Return `max_score_change` in units over which the curvature changes by a factor of e."""
        return evaluation.max_score_change

    def bound_gap_ratio(self, score_change: float) -> float:
        """Bound the gap over its quadratic model's, if a Newton step has this `score_change`."""
        return 1 + score_change**2

    def bound_conjugate_error(
        self,
        evaluate: Callable[[EvaluationRequest], EvaluationResult],
        request: EvaluationRequest,
        shrinkage: float,
    ) -> float:
        """Bound the Fenchel-Young gap of the slopes at `request.w`, scaled by ``1 - shrinkage``.

        The bound excludes a term of ``shrinkage**2`` times the objective. It may take a pass, and
        is infinite if the loss has no such bound.
        """
        return math.inf


class SoftHingeLoss(Loss):
    """softplus(margin - s z)"""

    kernel_type = LossType.SOFT_HINGE

    def fit_null_model(self, totals: Floats, fit_intercept: bool) -> tuple[float, float]:
        negative, positive = totals.tolist()
        has_intercept = fit_intercept and negative and positive
        intercept = math.log(positive) - math.log(negative) if has_intercept else 0.0
        negative_loss = negative * _softplus(self.margin + intercept)
        return intercept, negative_loss + positive * _softplus(self.margin - intercept)


class LogisticLoss(SoftHingeLoss):
    """softplus(-s z), the soft hinge with no margin. Targets may be fractions."""

    kernel_type = LossType.LOGISTIC

    def bound_conjugate_error(
        self,
        evaluate: Callable[[EvaluationRequest], EvaluationResult],
        request: EvaluationRequest,
        shrinkage: float,
    ) -> float:
        """Each row contributes at most ``log(1 + shrinkage**2 * exp(-s z))``."""
        margin = 2 * math.log(shrinkage)
        return evaluate(
            replace(request, loss=LossType.SOFT_HINGE, margin=margin, loss_only=True)
        ).loss


class MultinomialLoss(Loss):
    """logsumexp(z) - z[y]"""

    kernel_type = LossType.MULTINOMIAL

    def fit_null_model(self, totals: Floats, fit_intercept: bool) -> tuple[Floats, float]:
        logs = np.log(totals if fit_intercept else np.ones_like(totals))
        return logs - logs.mean(), float(totals @ (np.logaddexp.reduce(logs) - logs))


class HingeLoss(Loss):
    """max(0, 1 - s z)"""

    kernel_type = LossType.HINGE
    default_tol = 1e-4
    is_differentiable = has_continuous_curvature = False
    attains_zero = True
    hinge_power = 1

    def create_smooth_approximation(self, sharpness: float) -> Loss:
        return SoftHingeLoss(margin=sharpness)


class SquaredHingeLoss(Loss):
    """max(0, 1 - s z)^2"""

    kernel_type = LossType.SQUARED_HINGE
    has_continuous_curvature = has_bounded_slope = False
    attains_zero = True
    hinge_power = 2

    def fit_null_model(self, totals: Floats, fit_intercept: bool) -> tuple[float, float]:
        negative, positive = totals.tolist()
        intercept = (positive - negative) / (positive + negative) * fit_intercept
        return intercept, negative * (1 + intercept) ** 2 + positive * (1 - intercept) ** 2

    def normalize_score_change(self, evaluation: EvaluationResult) -> float:
        # A row's curvature jumps at s z = 1, so the unit is the RMS distance from there.
        curvature = evaluation.total_curvature
        rms_distance = math.sqrt(2 * evaluation.loss / curvature) if curvature else 0
        return 3 * evaluation.max_score_change / max(rms_distance, 1e-13)

    def bound_gap_ratio(self, score_change: float) -> float:
        return 1 + 10 * score_change  # Rows that cross s z = 1 lose all their curvature.

    def bound_conjugate_error(
        self,
        evaluate: Callable[[EvaluationRequest], EvaluationResult],
        request: EvaluationRequest,
        shrinkage: float,
    ) -> float:
        return 0.0


def _softplus(z: float) -> float:
    return max(z, 0) + math.log1p(math.exp(-abs(z)))
