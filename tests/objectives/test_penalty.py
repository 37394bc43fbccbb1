"""Objectives with a different L2 and L1 strength for each column, against SciPy's L-BFGS-B."""

import numpy as np
import pytest
from scipy import optimize, sparse

from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.matrices.convert import as_matrix
from pds_fast.objectives.losses import LogisticLoss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.solvers.base import SolverSettings
from pds_fast.solvers.selection import minimize
from tests import reference
from tests.problems import make_class_labels, make_gaussian_problem

PROBLEMS = {
    "small": lambda: make_gaussian_problem(300, 8, correlation=0.5)[0],
    "tall": lambda: make_gaussian_problem(9000, 12, correlation=0.5)[0],
    "wide": lambda: make_gaussian_problem(40, 600)[0],
    # This has too many non-empty columns for a Hessian matrix, so the penalty bounds the gap.
    "wide sparse": lambda: 3 * sparse.random_array((600, 5000), density=0.01, format="csr", rng=0),
    "mostly empty": lambda: 3 * sparse.random_array((200, 2000), density=2e-3, format="csr", rng=0),
}


def make_strengths(n_columns, penalty_type):
    """Return the arrays l2 and l1."""
    l2, l1 = np.random.default_rng(0).uniform(0.5, 3, (2, n_columns))
    if "first" in penalty_type:
        l2[0] = l1[0] = 1e4
    if "unpenalized" in penalty_type:
        l2[1] = l1[1] = 0
    return l2 * ("l2" in penalty_type), l1 * ("l1" in penalty_type)


def evaluate_objective(X, y, l2, l1, coef, intercept):
    """Return the objective, and the gradient of its smooth part in `coef` and in `intercept`."""
    loss, slope, _ = reference.compute_logistic_terms(X @ coef + intercept, y)
    return loss.sum() + l2 @ coef**2 / 2 + l1 @ np.abs(coef), slope @ X + l2 * coef, slope.sum()


def compute_minimum(X, y, l2, l1):
    """Split each coefficient into two non-negative variables, which makes the L1 term linear."""
    scale = 1 / np.sqrt(l2 + (X**2).sum(axis=0) / 4 + 1)

    def evaluate(variables):
        positive, negative = variables[:-1].reshape(2, -1) * scale
        value, gradient, intercept_slope = evaluate_objective(
            X, y, l2, 0 * l1, positive - negative, variables[-1]
        )
        gradient = np.r_[(l1 + gradient) * scale, (l1 - gradient) * scale, intercept_slope]
        return value + l1 @ (positive + negative), gradient

    start = np.zeros(2 * len(l2) + 1)
    bounds = optimize.Bounds(np.r_[start[:-1], -np.inf])
    options = {"ftol": 1e-15, "gtol": 1e-8}
    return optimize.minimize(
        evaluate, start, method="L-BFGS-B", jac=True, bounds=bounds, options=options
    ).fun


@pytest.mark.parametrize(
    "penalty_type",
    ["l2", "l1", "l2 l1", "l2, first large", "l1, first large", "l2, one unpenalized"],
)
@pytest.mark.parametrize("name", PROBLEMS)
def test_per_column_strengths_reach_minimum_with_valid_gap_bounds(name, penalty_type):
    X = PROBLEMS[name]()
    y, (l2, l1) = make_class_labels(X, 2), make_strengths(X.shape[1], penalty_type)
    dataset = create_dataset(as_matrix(X), RowData(y > 0))
    objective = Objective.create(dataset, LogisticLoss(), PenaltySpec(l2, l1), True)
    reports = []
    with np.errstate(all="ignore"):
        (result,) = minimize(objective, SolverSettings(1e-7, 1000, report=reports.append), [None])
    (w,) = objective.centering.uncenter_coefficients(result.w)
    actual = evaluate_objective(X, y, l2, l1, w[:-1], w[-1])[0]
    expected = compute_minimum(X, y, l2, l1)
    assert result.converged
    assert result.gap <= 1e-7
    assert actual == pytest.approx(expected, rel=1e-7)
    assert actual == pytest.approx(result.value, rel=1e-10)
    assert actual <= expected * (1 + result.gap + 1e-12)
    for report in reports:
        assert report.gap == 1 or report.objective <= expected * (1 + report.gap + 1e-12)
