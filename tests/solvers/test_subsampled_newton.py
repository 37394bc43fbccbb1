"""The general solver for smooth losses, against the NumPy reference and other libraries."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import pds_fast as pds
from pds_fast.solvers.exact_newton import ExactNewtonSolver
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from tests import reference
from tests.problems import (
    disable_strategy,
    find_tolerance_violation,
    forbid_hessian_matrices,
    make_class_labels,
    make_gaussian_problem,
    make_word_count_problem,
)


def make_ten_class_problem(n_rows, n_columns, correlation):
    X, _ = make_gaussian_problem(n_rows, n_columns, correlation=correlation)
    return X, make_class_labels(X, 10)


MULTINOMIAL_PROBLEMS = {
    "correlation 0.99": lambda: make_ten_class_problem(20_000, 12, 0.99),
    "digits": lambda: load_digits(return_X_y=True),
    "per-class Hessian": lambda: make_ten_class_problem(3000, 160, 0.9),
    "sparse": lambda: make_word_count_problem(3000, 5000, n_classes=9),
}


@pytest.mark.parametrize("problem_type", ["binary", "multinomial", "lasso", "hinge"])
@pytest.mark.parametrize("seed", range(8))
def test_fit_meets_tolerance_with_exact_newton_disabled(monkeypatch, problem_type, seed):
    disable_strategy(monkeypatch, ExactNewtonSolver)
    assert find_tolerance_violation(seed, problem_type) is None


@pytest.mark.parametrize("name", MULTINOMIAL_PROBLEMS)
def test_multinomial_objective_matches_scikit_learn(solver_results, name):
    X, y = MULTINOMIAL_PROBLEMS[name]()
    sklearn_model = LogisticRegression(solver="newton-cg", tol=1e-10, max_iter=1000).fit(X, y)
    actual, expected = (
        reference.compute_model_objective(model, X, y, precision=float)
        for model in (pds.fit(X, y), sklearn_model)
    )
    assert isinstance(solver_results[0].solver, SubsampledNewtonSolver)
    assert actual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("C", [1.0, np.inf])
def test_fit_without_hessian_matrix_reaches_minimum(monkeypatch, C):
    forbid_hessian_matrices(monkeypatch)
    X, y = make_gaussian_problem(20_000, 40, correlation=0.95)
    X = (X + 5) * np.geomspace(1e-3, 1e3, 40)
    model = pds.fit(X, y, C=C)
    actual = reference.compute_model_objective(model, X, y, C=C)
    assert model.converged
    assert actual == pytest.approx(reference.compute_minimum(X, y, C), rel=1e-7)
