"""A square root of the Hessian on a few columns, as accurate as a QR factor of those columns.

A Gram matrix squares the condition number, so it loses columns that agree to eight digits. As in
shifted CholeskyQR2, a second pass forms it in the basis that the first whitens.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult, GramRequest, Projection
from pds_fast.objectives.hessian import compute_inverse_sqrt
from pds_fast.objectives.rounding import CENTERING_ERROR
from pds_fast.utils.typing import Array, Floats

BLOCK_COLUMNS, MAX_BLOCK_COLUMNS = 63, 255
"""With few classes, the block grows up to the maximum to hold every large-valued column."""
LARGE_MEAN_SQUARE, FEW_CLASSES = 1e4, 16
MIN_GRAM_EIGENVALUE = 1e-8
"""Above this, at a unit diagonal, one pass is accurate enough."""
GRAM_SHIFT = 1e-14
MIN_CLASS_FRACTION = 1e-10
"""The classes share a basis, which resolves this fraction of a column's total curvature."""
MIN_SINGULAR_VALUE = 1e-13
"""At a unit diagonal, a direction that X shrinks more than this counts as null."""


@dataclass(frozen=True)
class HessianBlockFactor:
    columns: Array
    center: Floats
    """The centers of those columns."""
    is_resolved: Array
    """For each class, a mask of the columns in its factor; the others are zero there."""
    factors: Floats
    """For each class, F such that ``F.T @ F`` is its Hessian on `columns` and the intercept."""

    @classmethod
    def from_hessian(
        cls,
        evaluate: Callable[[EvaluationRequest], EvaluationResult],
        request: EvaluationRequest,
        diagonal: Floats,
    ) -> Self:
        """Take the columns with the largest Hessian `diagonal`, which has a row for each class.

        Those are the frequent and the large-valued ones, which a penalty regularizes least.
        """
        totals = diagonal.sum(axis=0)
        center = np.zeros(len(totals) - 1) if request.center is None else request.center
        sizes = totals[:-1] + totals[-1] * center**2 * (totals[:-1] > 0)
        large_count = int(np.sum(sizes > LARGE_MEAN_SQUARE * totals[-1]))
        count = min(large_count, MAX_BLOCK_COLUMNS) if len(diagonal) <= FEW_CLASSES else 0
        columns = np.sort(np.argsort(-sizes, kind="stable")[: max(count, BLOCK_COLUMNS)])
        norms = np.sqrt(totals[np.append(columns, -1)])

        def compute_grams(basis: Floats) -> Floats:
            projection = Projection(columns, np.ascontiguousarray(basis))
            gram_request = GramRequest(
                np.ones(len(diagonal) * len(basis)), is_joint=False, projection=projection
            )
            grams = evaluate(replace(request, gram_request=gram_request)).gram
            assert grams is not None
            return grams

        scale = compute_inverse_sqrt(norms**2)
        grams, inverse_basis = compute_grams(np.diag(scale)), np.diag(norms)
        values, vectors = np.linalg.eigh(grams.sum(axis=0), "L")
        if values[0] < MIN_GRAM_EIGENVALUE:
            roots = np.sqrt(np.abs(values) + GRAM_SHIFT)
            grams = compute_grams(scale[:, None] * vectors / roots)
            inverse_basis = (vectors * roots).T * norms
        # The basis leaves no weak direction, so an eigenvalue at rounding level is a null one.
        diagonals = grams.diagonal(0, 1, 2)
        scale = compute_inverse_sqrt(diagonals)[:, None]
        values, vectors = np.linalg.eigh(grams * scale * scale.mT, "L")
        roots = np.sqrt(np.where(values > GRAM_SHIFT * values[:, -1:], values, 0))
        factors = (vectors * roots[:, None]).mT * np.sqrt(diagonals)[:, None] @ inverse_basis
        is_resolved = diagonal[:, columns] > MIN_CLASS_FRACTION * totals[columns]
        factors[..., :-1] *= is_resolved[:, None]
        return cls(columns, center[columns], is_resolved, factors)

    def remove_null_components(self, gradient: Floats, value: float) -> Floats:
        """Subtract a gradient's components along the null space, up to their rounding error.

        `gradient` is of the loss, has a row for each class, and ends with the intercept.
        """
        scale, vectors, noise = self._null_space
        indices = np.append(self.columns, -1)
        limits = noise * math.sqrt(value)
        components = np.clip(np.matvec(vectors, gradient[:, indices] * scale), -limits, limits)
        result = gradient.copy()
        result[:, indices] -= np.vecmat(components, vectors) / np.where(scale, scale, np.inf)
        return result

    def compute_inverse_factors(self, mean: Floats, ridge: Floats, free: Array) -> Floats:
        """Return each class's G such that ``G @ G.T`` inverts the centered Hessian plus `ridge`.

        The arrays have a row for each class, and G is zero outside the mask `free`. Null
        directions get a unit eigenvalue, so that they are not amplified.
        """
        mean, ridge, free = (array[:, None, self.columns] for array in (mean, ridge, free))
        centered = self.factors[..., :-1] - self.factors[..., -1:] * mean
        stacked = np.concatenate([centered, np.sqrt(ridge) * np.eye(len(self.columns))], axis=1)
        uncentered_squares = np.sum(self.factors[..., :-1] ** 2, axis=1, keepdims=True)
        scale = free * self.is_resolved[:, None] * compute_inverse_sqrt(uncentered_squares + ridge)
        _, singular_values, vectors = np.linalg.svd(stacked * scale, full_matrices=False)
        singular_values[singular_values < self._estimate_noise(vectors * scale)] = 1
        return (vectors * scale / singular_values[..., None]).mT

    @cached_property
    def _null_space(self) -> tuple[Floats, Floats, Floats]:
        """The column scales, the right singular vectors, and the noise of those that are null."""
        scale = compute_inverse_sqrt(np.sum(self.factors**2, axis=1))
        _, singular_values, vectors = np.linalg.svd(self.factors * scale[:, None])
        noise = self._estimate_noise((vectors * scale[:, None])[..., :-1])
        return scale, vectors, noise * (singular_values < noise)

    def _estimate_noise(self, directions: Floats) -> Floats:
        """Return the singular value that the rounding of X alone could give each direction."""
        intercept_norms = np.linalg.norm(self.factors[..., -1], axis=1, keepdims=True)
        offsets = np.abs(directions) @ np.abs(self.center)
        return MIN_SINGULAR_VALUE + CENTERING_ERROR * intercept_norms * offsets
