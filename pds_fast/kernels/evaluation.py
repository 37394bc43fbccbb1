"""The request and result types of one pass over the rows of X.

Throughout, r is a row of ``[X - center, 1]``, z = r @ w is its score, y its target and s = 2y - 1.
A coefficient vector has one entry per column of X and then one for the intercept; with several
scores per row, that layout repeats for each score.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np

from pds_fast.utils.typing import Array, Floats

SUBSAMPLE_RUN_LENGTH = 64
"""A subsampled pass reads runs of this many consecutive rows: `RUN_LENGTH` in tile.pxd."""


class LossType(IntEnum):
    """The per-row losses that the kernels implement, numbered as in losses.pxd."""

    LOGISTIC = 0
    """softplus(z) - y z"""
    SOFT_HINGE = 1
    """softplus(margin - s z)"""
    HINGE = 2
    """max(0, 1 - s z), with the subgradient -s at s z = 1"""
    SQUARED_HINGE = 3
    """max(0, 1 - s z)^2"""
    SQUARED = 4
    """(z - y)^2 / 2"""
    SQUARED_SIGMOID = 5
    """(sigmoid(z) - y)^2, without derivatives"""
    MULTINOMIAL = 6
    """logsumexp(z) - y @ z, with one score per class"""
    LINEAR = 7
    """y @ z, with any number of scores. Only its gradient, the product of y with X, is computed."""


@dataclass(slots=True)
class RowSampling:
    """Importance sampling of the rows in a Gram matrix, by their contribution to its trace.

    For class k, row r is included with probability
    ``class_rates[k] * curvature * importance @ r**2``, clipped to ``[min_probability, 1]``, and is
    weighted by the inverse of that. The random numbers depend only on the row index.
    """

    importance: Floats
    class_rates: Floats
    min_probability: float


class Projection(NamedTuple):
    """Replaces each row r of a Gram matrix by ``[r[columns], 1] @ basis``."""

    columns: Array
    basis: Floats | None = None
    """A square matrix. None is the identity, for which sparse rows stay sparse."""


@dataclass(slots=True)
class GramRequest:
    """Requests the Hessian with respect to ``w / scale``, exact or estimated by `sampling`."""

    scale: Floats
    is_float32: bool = False
    """Whether to multiply in float32, which is twice as fast."""
    is_joint: bool = True
    """Whether to form one matrix for all classes, instead of one diagonal block per class."""
    sampling: RowSampling | None = None
    projection: Projection | None = None
    """If set, `scale` and the matrix have one entry per basis vector."""


@dataclass(slots=True)
class EvaluationRequest:
    """Requests the loss and its gradient at `w`, and optionally second-order terms."""

    loss: LossType
    w: Floats
    center: Floats | None = None
    subsample_stride: int = 1
    """The pass reads one run of rows in this many."""
    step: Floats | None = None
    """The change that led to `w`. If set, the result has `max_score_change`."""
    needs_diagonal: bool = False
    """If true, the result has `hessian_intercept_row` and `hessian_diagonal`."""
    gram_request: GramRequest | None = None
    """If set, the result has `gram`."""
    margin: float = 0.0
    """The margin of `LossType.SOFT_HINGE`."""
    loss_only: bool = False
    """If true, the gradient is left at zero."""
    cutoff: float = 600.0
    """exp(-x) is flushed to zero for x above this, because subnormal arithmetic is slow."""
    hessian_product: bool = False
    """If true, the result's `gradient` is the Hessian times `step`."""
    row_derivatives: Floats | None = None
    """If set, an output of shape (2, n_scores, n_rows) for each row's weighted first and second
    derivatives with respect to its scores."""


class HingeTerms(NamedTuple):
    """Weighted sums that bound the hinge's duality gap; u = margin - s z and a = sigmoid(u)."""

    hinge_loss: float
    """The sum of max(0, u)."""
    duality_gap: float
    """The sum of max(0, u) - a u."""
    second_moment: float
    """The sum of a (1 - a) u^2."""


@dataclass(slots=True)
class EvaluationResult:
    """Float64 sums over the rows. Each row's terms are multiplied by its sample weight."""

    loss: float
    """Not finite if any score is not finite."""
    gradient: Floats
    total_curvature: float
    """The sum of the loss's second derivatives with respect to the scores."""
    rounding_error: float
    """A bound on the relative rounding error of `loss`."""
    max_score_change: float = 0.0
    """The largest change that the request's `step` made to a score with non-zero curvature."""
    hessian_intercept_row: Floats | None = None
    """The sum of ``curvature * r``."""
    hessian_diagonal: Floats | None = None
    """The sum of ``curvature * r**2``."""
    gram: Floats | None = None
    """Matrices stacked along the first axis. Only their lower triangles are valid."""
    hinge_terms: HingeTerms | None = None

    def __iadd__(self, other: Self) -> Self:
        self.loss += other.loss
        self.total_curvature += other.total_curvature
        self.rounding_error = max(self.rounding_error, other.rounding_error)
        self.max_score_change = max(self.max_score_change, other.max_score_change)
        if self.hinge_terms and other.hinge_terms:
            self.hinge_terms = HingeTerms(*map(float.__add__, self.hinge_terms, other.hinge_terms))
        with np.errstate(all="ignore"):
            for name in ("gradient", "hessian_intercept_row", "hessian_diagonal", "gram"):
                if (total := getattr(self, name)) is not None:
                    total += getattr(other, name)
        return self
