"""Approximations of the Hessian. Each preconditions steps and gives a lower bound on the Hessian.

The lower bound is what the convergence test needs. Every row adds a positive semidefinite term to
the Hessian, so the terms of any subset of the rows, or of the penalty alone, are below it.

The multinomial loss is invariant to adding one vector to every class's coefficients. Without an L1
penalty the minimizer sums to zero over the classes, so steps are projected to do the same.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from pds_fast.kernels import import_variant
from pds_fast.objectives._cholesky import CholeskyFactor
from pds_fast.objectives.rounding import EPSILON
from pds_fast.parallel.pool import map_parallel
from pds_fast.utils.typing import Array, Floats

if TYPE_CHECKING:
    from pds_fast.objectives import _diagonal
else:
    _diagonal = import_variant("pds_fast.objectives._diagonal")

MAX_HESSIAN_SIZE = 4096
"""The most coefficients for which a full matrix is formed; it then takes 128 MiB."""
MIN_FLOAT32_EIGENVALUE = 1e-5
"""At a unit diagonal, the smallest eigenvalue that float32 products give to a few percent."""
MIN_THREADED_BLOCK_SIZE = 129


@dataclass(frozen=True)
class HessianSpec:
    """Specifies the approximation to form during a pass."""

    n_rows: float = 0
    """The expected number of rows in a matrix: infinite for all, and 0 for only the diagonal."""
    is_float32: bool = False
    is_joint: bool = True
    """Whether there is one matrix for all classes, instead of one per class."""
    is_implicit: bool = False
    """Whether Hessian-vector products replace the matrix."""
    block_size: int = 0
    """If set, each class's matrix has only this many columns, and the others have a diagonal."""

    @property
    def is_full_matrix(self) -> bool:
        """Whether it couples every pair of coefficients, and so gives Newton steps."""
        return self.n_rows > 0 and self.is_joint


DIAGONAL = HessianSpec()
EXACT = HessianSpec(math.inf)
IMPLICIT = HessianSpec(math.inf, is_implicit=True)


@dataclass(slots=True)
class HessianRegularization:
    """The terms that are added to the loss's Hessian. The arrays have a row for each score."""

    ridge: Floats
    floor: Floats
    """A lower bound on the square root of the diagonal."""
    sum_to_zero: bool
    """Whether steps must sum to zero over the classes."""
    n_threads: int = 1
    """For the factorization."""

    def compute_inverse_sqrt(self, loss_diagonal: Floats) -> Floats:
        return compute_inverse_sqrt(loss_diagonal + self.ridge, self.floor)

    def project_step(self, step: Floats) -> Floats:
        """Apply any sum-to-zero constraint in place, and return the step flattened."""
        if self.sum_to_zero:
            step -= step.mean(axis=0)
        return step.ravel()


def compute_inverse_sqrt(diagonal: Floats, floor: Floats | float = 0.0) -> Floats:
    """Return ``1 / max(sqrt(diagonal), floor)``, or 0 for a coefficient that affects nothing."""
    root = np.maximum(np.sqrt(diagonal), floor)
    root[root < 1e-300] = np.inf
    return 1 / root


def factor_hessian(
    gram: Floats, gram_scale: Floats, regularization: HessianRegularization, is_float32: bool
) -> CholeskyFactor:
    """Regularize and factor `gram`, the loss's Hessian with respect to ``w / gram_scale``."""
    terms = regularization.ridge, regularization.floor, regularization.sum_to_zero
    map_tiles = partial(map_parallel, n_threads=regularization.n_threads)
    return CholeskyFactor(gram, gram_scale, *terms, is_float32, map_tiles)


class HessianApproximation(ABC):
    spec: HessianSpec
    scale: Floats
    """The inverse square root of the diagonal, with a row for each score."""
    max_overestimate_factor: float
    """The approximation is at most this many times the Hessian, in the Loewner order."""
    with_regularization: Callable[[HessianRegularization], "HessianApproximation"]
    """Rebuilds the approximation from the same loss terms, without a pass."""
    factor: CholeskyFactor | None = None
    """The factorization of the full matrix, if there is one."""

    @property
    def diagonal(self) -> "DiagonalHessian | None":
        """The diagonal that gives the gap bounds, unless a full matrix does."""
        return None


class ExplicitHessian(HessianApproximation):
    """An approximation M that is inverted without a pass over X."""

    @abstractmethod
    def solve(self, gradient: Floats) -> Floats:
        """Return ``inverse(M) @ gradient``."""

    def compute_squared_norm(self, gradient: Floats) -> float:
        """Return ``gradient @ inverse(M) @ gradient``."""
        return float(gradient @ self.solve(gradient))

    @abstractmethod
    def bound_decrement(self, gradient: Floats) -> float:
        """Bound ``gradient @ inverse(H) @ gradient`` from above, for the Hessian H of all rows."""


class DiagonalHessian(ExplicitHessian):
    """The Jacobi preconditioner, after centering each column at its curvature-weighted mean."""

    spec = DIAGONAL
    max_overestimate_factor = math.inf

    EXTRA_RIDGE_FACTOR = 5
    """This multiple of the ridge term is added again, which shortens the steps of rare columns."""

    def __init__(
        self, intercept_row: Floats, diagonal: Floats, regularization: HessianRegularization
    ) -> None:
        self._regularization = regularization
        self.with_regularization = partial(DiagonalHessian, intercept_row, diagonal)
        total_curvature = intercept_row[:, -1:]
        self.mean = intercept_row / np.where(total_curvature, total_curvature, np.inf)
        self.mean[:, -1] = 0
        self.scale = regularization.compute_inverse_sqrt(diagonal)
        centered = np.maximum(diagonal - self.mean * intercept_row, EPSILON * diagonal)
        extra_ridge = self.EXTRA_RIDGE_FACTOR * regularization.ridge
        self.inverse = regularization.compute_inverse_sqrt(centered + extra_ridge) ** 2

    @property
    def diagonal(self) -> "DiagonalHessian":
        return self

    def solve(self, gradient: Floats) -> Floats:
        return self._regularization.project_step(_diagonal.solve(gradient, self.mean, self.inverse))

    def compute_squared_norm(self, gradient: Floats) -> float:
        return _diagonal.compute_squared_norm(gradient, self.mean, self.inverse)

    def create_restricted_solver(
        self, indices: Array, max_inverse: Floats
    ) -> Callable[[Floats], Floats]:
        """Return `solve` for the coefficients at `indices`, which include every intercept.

        The inverse of their diagonal is capped at `max_inverse`.
        """
        n_scores, row_size = self.mean.shape
        class_indices = indices // row_size
        intercepts = np.flatnonzero(indices % row_size == row_size - 1)
        mean = self.mean.ravel()[indices]
        inverse = np.minimum(self.inverse.ravel()[indices], max_inverse)

        def solve(gradient: Floats) -> Floats:
            step = (gradient - mean * gradient[intercepts][class_indices]) * inverse
            step[intercepts] -= np.bincount(class_indices, mean * step, n_scores)
            return step

        return solve

    def whiten_gradients(self, gradients: Floats) -> Floats:
        """Transform each row in place, so that its squared norm is its `bound_decrement`."""
        assert self._inverse_bound is not None
        rows = gradients.reshape(-1, *self.mean.shape)
        rows -= self.mean * rows[..., -1:]
        rows *= np.sqrt(self._inverse_bound)
        return gradients

    @cached_property
    def _inverse_bound(self) -> Floats | None:
        """The inverse of a diagonal below the Hessian; None unless the ridge is all positive."""
        ridge = self._regularization.ridge
        if not ridge[:, :-1].min() > 0:
            return None
        inverse = np.empty_like(ridge)
        inverse[:, :-1] = 1 / ridge[:, :-1]
        inverse[:, -1] = len(inverse) * self.inverse[:, -1]
        return inverse

    def bound_decrement(self, gradient: Floats) -> float:
        if self._inverse_bound is None:
            return math.inf
        decrement = _diagonal.compute_squared_norm(gradient, self.mean, self._inverse_bound)
        if len(self.mean) == 1:
            return decrement
        # With several classes, an intercept's step also shifts the other classes' gradients.
        intercept_slopes = gradient.reshape(self.mean.shape)[:, -1]
        shift = self._max_mean_norm * math.sqrt(intercept_slopes @ intercept_slopes)
        return (math.sqrt(decrement) + shift) ** 2

    @cached_property
    def _max_mean_norm(self) -> float:
        assert self._inverse_bound is not None
        return math.sqrt(np.vecdot(self.mean, self.mean * self._inverse_bound).max())

    def bound_gap(self, subgradient: Floats, w: Floats, value: float, min_l1: float) -> float:
        """Bound the gap at `w` from the penalty alone. Without a penalty the bound is infinite.

        An L2 penalty makes the objective f strongly convex. An L1 penalty limits the 1-norm of the
        minimizer v to ``f(w) / min_l1``, so for a subgradient s, convexity gives
        ``f(w) - f(v) <= s @ w + max|s| * f(w) / min_l1``: the duality gap of the rescaled dual
        point. Both hold after a Newton step on the intercepts, which shifts s by ``mean * s[-1]``.
        """
        gap = self.bound_decrement(subgradient) / 2
        if not min_l1:
            return gap
        slopes, coefficients = (v.reshape(self.mean.shape)[:, :-1] for v in (subgradient, w))
        intercept_slopes = subgradient.reshape(self.mean.shape)[:, -1]
        max_slope = self.bound_slope(subgradient)
        intercept_gap = len(slopes) * intercept_slopes**2 @ self.inverse[:, -1] / 2
        l1_gap = np.vecdot(slopes, coefficients).sum() + max_slope * value / min_l1 + intercept_gap
        return min(gap, float(l1_gap))

    def bound_slope(self, subgradient: Floats) -> float:
        """Bound ``max|s|`` over the coefficients, after a Newton step on the intercepts."""
        rows = subgradient.reshape(self.mean.shape)
        shift = self._max_abs_mean @ np.abs(rows[:, -1])  # Doubled, as it also changes ``s @ w``.
        return float(max(rows[:, :-1].max(), -rows[:, :-1].min()) + 2 * shift)

    @cached_property
    def _max_abs_mean(self) -> Floats:
        return np.abs(self.mean).max(axis=1)


class CholeskyHessian(ExplicitHessian):
    """A full matrix, scaled to a unit diagonal and factored."""

    factor: CholeskyFactor

    def __init__(
        self,
        gram: Floats,
        gram_scale: Floats,
        regularization: HessianRegularization,
        spec: HessianSpec,
        max_overestimate_factor: float,
    ) -> None:
        self.spec, self.max_overestimate_factor = spec, max_overestimate_factor
        self.with_regularization = partial(
            CholeskyHessian,
            gram,
            gram_scale,
            spec=spec,
            max_overestimate_factor=max_overestimate_factor,
        )
        self.factor = factor_hessian(gram, gram_scale, regularization, spec.is_float32)
        self.scale = self.factor.scale.reshape(regularization.ridge.shape)

    def needs_float64(self) -> bool:
        if not self.spec.is_float32:
            return False
        threshold = MIN_FLOAT32_EIGENVALUE + 2 * self.factor.get_shift()
        return self.factor.estimate_min_eigenvalue() < threshold

    def solve(self, gradient: Floats) -> Floats:
        return self.factor.solve(gradient)

    def bound_decrement(self, gradient: Floats) -> float:
        return self.max_overestimate_factor * self.compute_squared_norm(gradient)


class BlockHessian(ExplicitHessian):
    """A block Jacobi preconditioner: for each class, a matrix on some columns, and a diagonal.

    The columns are all of them or, for sparse data, those of largest curvature. Those are the
    frequent ones, which are strongly correlated with each other and with the intercept. Like the
    diagonal, the blocks apply to columns that are centered at their curvature-weighted means.
    """

    max_overestimate_factor = math.inf

    def __init__(
        self,
        grams: Floats,
        gram_scale: Floats,
        indices: Array | slice,
        diagonal_terms: tuple[Floats, Floats],
        regularization: HessianRegularization,
        spec: HessianSpec,
    ) -> None:
        """`indices` selects the columns of `grams` and the intercept from a row of coefficients."""
        self.spec, self._indices, self._regularization = spec, indices, regularization
        self.with_regularization = partial(
            BlockHessian, grams, gram_scale, indices, diagonal_terms, spec=spec
        )
        self._diagonal = DiagonalHessian(*diagonal_terms, regularization)
        self.scale = self._diagonal.scale
        scales = gram_scale.reshape(len(grams), -1)
        ridge = np.ascontiguousarray(regularization.ridge[:, indices])
        floor = np.ascontiguousarray(regularization.floor[:, indices])
        is_per_class = len(grams) > 1 and len(scales[0]) >= MIN_THREADED_BLOCK_SIZE
        n_threads = regularization.n_threads

        def factor_block(k: int) -> CholeskyFactor:
            terms = HessianRegularization(
                ridge[k, None], floor[k], False, 1 if is_per_class else n_threads
            )
            return factor_hessian(grams[k], scales[k], terms, spec.is_float32)

        self._factors = map_parallel(
            factor_block, range(len(grams)), n_threads if is_per_class else 1
        )

    @property
    def diagonal(self) -> DiagonalHessian:
        return self._diagonal

    def solve(self, gradient: Floats) -> Floats:
        rows = gradient.reshape(self.scale.shape)
        if isinstance(indices := self._indices, slice):
            step = self._solve_blocks(rows)
        else:
            step = _diagonal.solve(gradient, self._diagonal.mean, self._diagonal.inverse)
            step[:, indices] += self._correct_step(rows[:, indices], step[:, indices])
        return self._regularization.project_step(step)

    def _solve_blocks(self, rows: Floats) -> Floats:
        return np.array(list(map(CholeskyFactor.solve, self._factors, rows)))

    def _correct_step(self, gradient: Floats, step: Floats) -> Floats:
        """Return the change from the diagonal's `step` to the blocks', on the blocks' columns."""
        mean = self._diagonal.mean[:, self._indices]
        centered = np.ascontiguousarray(gradient - mean * gradient[:, -1:])
        centered[:, -1] = 0  # The factor then inverts the Schur complement of the intercept.
        change = self._solve_blocks(centered) - step
        change[:, -1] = -np.vecdot(mean, change)
        return change

    def bound_decrement(self, gradient: Floats) -> float:
        return self._diagonal.bound_decrement(gradient)
