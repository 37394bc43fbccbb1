"""The values of C on a regularization path."""

from numbers import Integral
from typing import Any

import numpy as np

from pds_fast.objectives.losses import SquaredHingeLoss
from pds_fast.parallel.blas import configure_numerics
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import Problem
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import require_count, require_positive

L1_C_RATIO = 100
"""The last C of a path with an L1 term, divided by the first, for columns of similar scale."""
MAX_SCALE_RATIO = 1e4
L1_START_FACTOR = 1 - 1e-9
"""Keeps rounding error from making a coefficient non-zero at the first C."""
L2_START_FACTOR = 10
"""The first strength of an L2 penalty, divided by the total curvature of the columns."""
L2_END_FACTOR = 1e-3
"""The last strength of an L2 penalty, divided by the median curvature of the columns."""
MIN_RELATIVE_VARIANCE = 1e-10
"""A column whose variance is below this fraction of its mean square counts as constant."""


def validate_cs(Cs: Any, name: str = "Cs") -> int | Floats:
    """Return the parameter called `name` as a count, or as an array of shape (n_Cs,)."""
    if isinstance(Cs, Integral) and not isinstance(Cs, bool):
        return require_count(Cs, name)
    if (values := np.array(Cs, object)).ndim != 1 or not len(values):
        raise ValueError(f"{name} must be an integer or a non-empty list, not {Cs!r}")
    return np.array(
        [require_positive(C, f"{name}[{i}]", allow_inf=True) for i, C in enumerate(values)]
    )


def compute_default_cs(problem: Problem, options: FitOptions, count: int) -> Floats:
    """Return `count` increasing, log-spaced values of C, from one pass at the model without X."""
    info, loss = problem.dataset.info, options.create_loss(len(problem.classes))
    loss = loss if loss.is_differentiable else SquaredHingeLoss()
    with configure_numerics(info.n_rows, info.n_columns, loss.n_scores):
        objective, evaluations = problem.create_objective(options, loss), []
        for class_index in range(objective.n_subproblems):
            subproblem = objective.select_subproblem(class_index)
            request = subproblem.create_request(subproblem.fit_null_model()[0])
            request.needs_diagonal = True
            evaluations.append(subproblem.dataset.evaluate_loss_checked(request))

        def stack_rows(field_name: str) -> Floats:
            vectors = [getattr(evaluation, field_name) for evaluation in evaluations]
            return np.reshape(vectors, (-1, info.n_columns + 1))

        diagonal, intercept_row = map(stack_rows, ("hessian_diagonal", "hessian_intercept_row"))
        curvature = _compute_column_curvature(diagonal, intercept_row * bool(options.fit_intercept))
        positive = curvature[curvature > 0] if curvature.any() else np.ones(1)
        if options.l1_ratio:
            # Zero coefficients are optimal while no partial derivative exceeds the L1 strength.
            slopes = np.abs(stack_rows("gradient")[:, :-1]).max(axis=0)
            first = L1_START_FACTOR * options.l1_ratio / (slopes.max() or 1.0)
            # A column's derivative is proportional to its scale, so small columns enter later.
            scale_ratio = np.sqrt(curvature[slopes.argmax()] / np.median(positive)) / 2
            bounds = first * np.array([1, L1_C_RATIO * np.clip(scale_ratio, 1, MAX_SCALE_RATIO)])
        else:
            bounds = 1 / np.array(
                [L2_START_FACTOR * positive.sum(), L2_END_FACTOR * np.median(positive)]
            )
        bounds /= problem.mean_sample_weight
    if not (np.isfinite(bounds).all() and bounds.all()):
        raise ValueError(
            "the range of Cs that suits X overflows float64; scale X, or pass Cs as a list"
        )
    return np.geomspace(bounds[0], bounds[1], count)


def _compute_column_curvature(diagonal: Floats, intercept_row: Floats) -> Floats:
    """Return the curvature along each centered column, which is zero for a constant one.

    The arguments are parts of the Hessian, of shape (n_scores, n_columns + 1).
    """
    curvature = (diagonal - intercept_row * (intercept_row / diagonal[:, -1:]))[:, :-1]
    curvature = curvature.mean(axis=0)
    is_constant = curvature <= MIN_RELATIVE_VARIANCE * diagonal[:, :-1].mean(axis=0)
    return np.where(is_constant, 0, curvature)
