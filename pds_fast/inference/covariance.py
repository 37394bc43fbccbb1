"""Standard errors of a logistic model, from the inverse Hessian at the maximum likelihood."""

import math
from dataclasses import replace

import numpy as np

from pds_fast.objectives.hessian import compute_inverse_sqrt
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.rounding import CENTERING_ERROR
from pds_fast.training.problem import Problem
from pds_fast.utils.typing import Array, Floats

MIN_MATRIX_EIGENVALUE = 1e-9
"""The smallest eigenvalue that an explicit Hessian with a unit diagonal gives accurately."""
MIN_INDEPENDENT_SINGULAR_VALUE = 1e-11
"""The rank threshold, on the square root of an eigenvalue of that Hessian."""
MAX_REFINED_DIRECTIONS = 64
"""The maximum number of small eigenvalues to refine, at one pass each. A larger number indicates
exact dependence, as between nested categorical columns."""


def convert_to_contrasts(w: Floats, problem: Problem, fit_intercept: bool) -> tuple[Floats, Array]:
    """Return equivalent coefficients that are 0 at the reference levels, and the free columns.

    w has shape (n_scores, n_columns + 1), and the mask of free columns (n_columns + 1,). The
    reference is a column's first level with a row of non-zero weight. With no intercept, the first
    categorical column absorbs the offsets of the others, and has no reference.
    """
    w, is_free = w.copy(), np.ones(w.shape[1], bool)
    is_free[-1] = fit_intercept
    if problem.encoder.schema.levels:
        is_free[:-1] = problem.level_structure.is_observed
        groups = list(problem.level_structure.observed_columns)
        absorbing_columns = np.array([-1]) if fit_intercept else groups.pop(0)
        for columns in groups:
            reference = w[:, columns[:1]]
            w[:, columns] -= reference
            w[:, absorbing_columns] += reference
            is_free[columns[0]] = False
    return w, is_free


def compute_standard_errors(
    objective: Objective, w: Floats, problem: Problem
) -> tuple[int, tuple[Floats, Floats] | None]:
    """Return the rank of the Hessian H at the centered optimum w and, at full rank, an estimate.

    The estimate is the coefficients of the raw X after one exact Newton step, and their standard
    errors ``sqrt(diag(inv(H)))``. H excludes the fixed coefficients: the reference levels, the
    unobserved levels and the first class of a multinomial model, whose errors are therefore those
    of the differences from that class.
    """
    centering = objective.centering
    w, is_free = convert_to_contrasts(w.reshape(objective.shape), problem, objective.fit_intercept)
    is_free = np.tile(is_free, (len(w), 1))
    is_free[0] &= len(w) == 1
    w, is_free = w.ravel(), is_free.ravel()
    request = replace(objective.create_request(w), gram_request=objective.exact_gram_request)
    evaluation = objective.dataset.evaluate_loss(request)
    assert evaluation.gram is not None
    hessian = evaluation.gram[0][np.ix_(is_free, is_free)]
    scale = compute_inverse_sqrt(hessian.diagonal())
    eigenvalues, eigenvectors = np.linalg.eigh(hessian * scale * scale[:, None], "L")
    directions = np.zeros((len(eigenvalues), len(w)))
    directions[:, is_free] = eigenvectors.T * scale
    has_cheap_hessian = eigenvalues < MIN_MATRIX_EIGENVALUE
    if 0 < np.count_nonzero(has_cheap_hessian) <= MAX_REFINED_DIRECTIONS:
        refined = _refine_eigenpairs(objective, w, directions[has_cheap_hessian])
        eigenvalues[has_cheap_hessian], directions[has_cheap_hessian] = refined
        offsets = np.zeros(objective.shape)
        if centering.center is not None:
            offsets[:, :-1] = np.abs(centering.center) * math.sqrt(evaluation.total_curvature)
        threshold = (
            MIN_INDEPENDENT_SINGULAR_VALUE + CENTERING_ERROR * np.abs(directions) @ offsets.ravel()
        )
        has_cheap_hessian &= eigenvalues < threshold**2
    rank = int(np.count_nonzero(~has_cheap_hessian))
    if has_cheap_hessian.any():
        return rank, None

    factor = directions / np.sqrt(eigenvalues)[:, None]  # The covariance is factor.T @ factor.
    w = centering.uncenter_coefficients(w - factor @ evaluation.gradient @ factor)
    errors = np.linalg.norm(centering.uncenter_coefficients(factor).reshape(rank, *w.shape), axis=0)
    return rank, (w, errors if len(errors) == 1 else errors[1:])


def _refine_eigenpairs(objective: Objective, w: Floats, basis: Floats) -> tuple[Floats, Floats]:
    """Apply the Rayleigh-Ritz method to the rows of `basis`, with Hessian-vector products at w.

    The products keep the precision that an explicit Hessian loses by squaring the condition number
    of X. Return the Ritz values, and the Ritz vectors as rows.
    """
    requests = (replace(objective.create_request(w, row), hessian_product=True) for row in basis)
    products = np.array([objective.dataset.evaluate_loss(request).gradient for request in requests])
    eigenvalues, rotation = np.linalg.eigh(basis @ products.T)
    return eigenvalues, rotation.T @ basis
