"""Linear least squares by the normal equations, in standardized coordinates.

The coefficients v apply to ``(X - mean) * scale``, whose columns are orthogonal to the intercept's.
The system is therefore ``correlations @ v = covariances``, and the intercept is the target mean.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.exceptions import SingularMatrixError
from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult, GramRequest, LossType
from pds_fast.logistic_model._vector_operations import compute_gram_scale, standardize_gram
from pds_fast.logistic_model.moments import check_moment_overflow
from pds_fast.objectives.centering import ColumnCentering
from pds_fast.objectives.hessian import (
    MAX_HESSIAN_SIZE,
    MIN_FLOAT32_EIGENVALUE,
    HessianRegularization,
    factor_hessian,
)
from pds_fast.utils.typing import Floats

MIN_RCOND = 1e-9
"""A system whose reciprocal condition number is lower counts as singular."""
REFINEMENT_RCOND = 1e-4
"""The error grows as 1 / rcond. Below this, a step of iterative refinement restores accuracy."""

type AffineMap = tuple[float, float]
"""The intercept and the slope of a function of one variable."""


class Eigendecomposition:
    """The eigendecomposition of a correlation matrix, computed from its lower triangle."""

    def __init__(self, matrix: Floats) -> None:
        eigenvalues, self.eigenvectors = np.linalg.eigh(matrix, "L")
        self.eigenvalues = np.maximum(eigenvalues, 0)
        # The condition number includes the intercept, whose eigenvalue is 1.
        self.rcond = float(self.eigenvalues.min(initial=1) / self.eigenvalues.max(initial=1))

    def solve(self, rhs: Floats) -> Floats:
        return self.eigenvectors @ (rhs @ self.eigenvectors / self.eigenvalues)


class CholeskySolver(NamedTuple):
    """The Cholesky factorization of a well-conditioned correlation matrix."""

    solve: Callable[[Floats], Floats]
    rcond: float
    """A conservative estimate: it bounds the maximum eigenvalue by the trace."""


type Factorization = CholeskySolver | Eigendecomposition


def factor_correlations(matrix: Floats, n_threads: int) -> Factorization:
    """Factor by Cholesky, or by the slower eigendecomposition if rcond may be near `MIN_RCOND`."""
    return _factor_cholesky(matrix, n_threads, is_float32=False) or Eigendecomposition(matrix)


def _factor_cholesky(matrix: Floats, n_threads: int, is_float32: bool) -> CholeskySolver | None:
    """Return None unless the matrix is well conditioned for the precision of its entries."""
    if not (size := len(matrix)) or not matrix.diagonal().min() > 0:
        return None
    zeros = np.zeros(size)
    regularization = HessianRegularization(zeros[None], zeros, False, n_threads)
    factor = factor_hessian(matrix, zeros + 1, regularization, is_float32)
    min_eigenvalue = factor.estimate_min_eigenvalue()
    limit = MIN_FLOAT32_EIGENVALUE if is_float32 else 10 * MIN_RCOND * size
    return CholeskySolver(factor.solve, min_eigenvalue / size) if min_eigenvalue > limit else None


def require_nonsingular(factor: Factorization, advice: str) -> None:
    """Raise `SingularMatrixError`, with `advice` as an alternative, if rcond is too low."""
    if not factor.rcond >= MIN_RCOND:
        raise SingularMatrixError(
            f"X has constant or linearly dependent columns, or too few rows (rcond "
            f"{factor.rcond:.1e}, limit {MIN_RCOND:g}). Drop the redundant columns, or {advice}."
        )


class NormalEquations:
    """The standardized normal equations, formed in one pass over the rows.

    Parameters
    ----------
    dataset : Dataset
    target_map : tuple of float
        The regression targets are ``target_map[0] + target_map[1] * y``.
    is_float32 : bool
        Whether to form the Gram matrix from float32 products, which limits the accuracy of
        `matrix`, `centered_mean` and `scale`.

    Attributes
    ----------
    matrix : ndarray of shape (n_columns, n_columns)
        The correlations of the columns. Only the lower triangle is valid.
    rhs : ndarray of shape (n_columns,)
        The covariance of each standardized column with the targets.
    target_mean : float
    centered_mean : ndarray of shape (n_columns,)
        The column means minus ``centering.center``.
    scale : ndarray of shape (n_columns,)
        The inverse standard deviations, with 0 for a constant column.
    """

    def __init__(
        self, dataset: Dataset, target_map: AffineMap = (0, 1), is_float32: bool = False
    ) -> None:
        if (size := dataset.info.n_columns + 1) > MAX_HESSIAN_SIZE:
            raise ValueError(
                f"X has {size - 1:,} columns, but least squares forms their Gram matrix and "
                f"supports at most {MAX_HESSIAN_SIZE - 1:,}"
            )
        self._dataset, (self._target_offset, self._target_slope) = dataset, target_map
        self.centering = ColumnCentering.estimate(dataset, True)
        gram_request = GramRequest(compute_gram_scale(self.centering.robust_scale), is_float32)
        w, center = np.zeros(size), self.centering.center
        request = EvaluationRequest(LossType.SQUARED, w, center, gram_request=gram_request)
        result = dataset.evaluate_loss_checked(request)
        assert result.gram is not None
        gram, total_weight = result.gram[0], result.total_curvature
        self.centered_mean, self.scale = standardize_gram(gram, gram_request.scale, total_weight)
        if not is_float32:
            check_moment_overflow(self.scale)
        self.rhs, residual_mean = self._compute_residual_moments(result)
        self.matrix, self.target_mean = gram[:-1, :-1], self._target_offset + residual_mean

    def solve_direct(self, factor: Factorization) -> Floats:
        """Return the coefficients on ``[X, 1]``, given a nonsingular factorization of `matrix`."""
        v, intercept = factor.solve(self.rhs), self.target_mean
        if factor.rcond < REFINEMENT_RCOND:
            covariances, residual_mean = self._evaluate_residuals(v, intercept)
            v, intercept = v + factor.solve(covariances), intercept + residual_mean
        return self.unstandardize_coefficients(v, intercept)

    def solve_mixed_precision(self) -> Floats | None:
        """Solve a float32 system by iterative refinement against float64 residuals.

        Return the coefficients on ``[X, 1]``. Return None if the matrix is too ill-conditioned for
        float32, or if a correction is not below a tenth of the previous one.
        """
        factor = _factor_cholesky(self.matrix, self._dataset.n_threads, is_float32=True)
        if factor is None:
            return None
        v, intercept = factor.solve(self.rhs), self.target_mean
        previous_norm = solution_norm = float(np.linalg.norm(v))
        while True:
            covariances, residual_mean = self._evaluate_residuals(v, intercept)
            norm = float(np.linalg.norm(correction := factor.solve(covariances)))
            v, intercept = v + correction, intercept + residual_mean
            # Convergence is linear, so the next correction would be about norm**2 / previous_norm.
            if norm * norm <= 1e-13 * solution_norm * previous_norm:
                return self.unstandardize_coefficients(v, intercept)
            if not norm < previous_norm / 10:
                return None
            previous_norm = norm

    def solve_proximal(
        self, factor: Eigendecomposition, damping: float, tol: float, max_iter: int
    ) -> tuple[Floats, int, float]:
        """Solve a singular system ``A @ v = b`` by the proximal point method (iterated Tikhonov).

        From zero, each step is ``v += inverse(A + damping * I) @ (b - A @ v)``, which is diagonal
        in the eigenbasis. Return the coefficients on ``[X, 1]``, the number of iterations and the
        last relative change.
        """
        eigenvalues = np.append(factor.eigenvalues, 1)
        rhs = np.append(self.rhs @ factor.eigenvectors, self.target_mean)
        # The components of b in the numerical null space are rounding error.
        rhs[eigenvalues < 1e-15 * len(eigenvalues) * eigenvalues.max()] = 0
        u, n_iter, change = np.zeros(len(eigenvalues)), 0, np.inf
        while n_iter < max_iter and (change > tol or not tol):
            step = (rhs - eigenvalues * u) / (eigenvalues + damping)
            u += step
            n_iter, change = n_iter + 1, float(np.linalg.norm(step) / (np.linalg.norm(u) or 1))
        return self.unstandardize_coefficients(factor.eigenvectors @ u[:-1], u[-1]), n_iter, change

    def unstandardize_coefficients(self, v: Floats, intercept: float) -> Floats:
        """Convert standardized coefficients and the score at the mean to those on ``[X, 1]``."""
        return self.centering.uncenter_coefficients(self._as_centered(v, intercept))[0]

    def _as_centered(self, v: Floats, intercept: float) -> Floats:
        """Return the equivalent coefficients on ``[X - center, 1]``."""
        coefficients = v * self.scale
        return np.concatenate([coefficients, [intercept - coefficients.dot(self.centered_mean)]])

    def _evaluate_residuals(self, v: Floats, intercept: float) -> tuple[Floats, float]:
        """Return `rhs` and `target_mean` for the residuals of a solution, from one pass."""
        w = self._as_centered(v, intercept - self._target_offset) / self._target_slope
        request = EvaluationRequest(LossType.SQUARED, w, self.centering.center)
        return self._compute_residual_moments(self._dataset.evaluate_loss(request))

    def _compute_residual_moments(self, result: EvaluationResult) -> tuple[Floats, float]:
        """Return the residuals' covariances with the standardized columns, and their mean."""
        gradient, total_weight = self._target_slope * result.gradient, result.total_curvature
        mean = -float(gradient[-1]) / total_weight
        return (gradient[:-1] / -total_weight - self.centered_mean * mean) * self.scale, mean
