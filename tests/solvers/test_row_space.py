"""Dense problems with far more columns than rows, solved in the span of the rows."""

import numpy as np
import pandas as pd
import pytest

import pds_fast as pds
from pds_fast.solvers.row_space import RowSpaceReduction
from tests import reference
from tests.problems import (
    assert_same_fit,
    disable_strategy,
    find_tolerance_violation,
    make_gaussian_problem,
)


@pytest.mark.parametrize("loss", ["logistic", "hinge", "squared_hinge"])
@pytest.mark.parametrize(("n_classes", "fit_intercept"), [(2, True), (2, False), (3, True)])
def test_fit_matches_unreduced_fit(monkeypatch, solver_results, loss, n_classes, fit_intercept):
    X, y = make_gaussian_problem(70, 900, correlation=0.3)
    X, y = X + 5 * fit_intercept, y + (n_classes > 2) * (X[:, 0] > 0.5)
    sample_weight = np.arange(70) % 4
    options = {"loss": loss, "C": 0.05, "fit_intercept": fit_intercept}
    model = pds.fit(pd.DataFrame(X), y, sample_weight=sample_weight, **options)
    assert solver_results[0].reductions == (RowSpaceReduction,)
    actual = reference.compute_model_objective(
        model, X, y, C=0.05, sample_weight=sample_weight, loss=loss
    )
    assert actual == pytest.approx(model.objective, rel=1e-9)

    disable_strategy(monkeypatch, RowSpaceReduction)
    expected = pds.fit(X, y, sample_weight=sample_weight, **options)
    assert solver_results[-1].reductions == ()
    assert_same_fit(model, expected, 2e-4 if loss == "hinge" else 2e-7)


@pytest.mark.parametrize("n_columns", [300, 6000, 60_000])
@pytest.mark.parametrize("is_unscaled", [False, True])
def test_wide_fit_reaches_minimum(n_columns, is_unscaled):
    X, y = make_gaussian_problem(200, n_columns, correlation=0.5)
    if is_unscaled:
        X = (X + 3) * np.geomspace(0.01, 100, n_columns)
    model = pds.fit(X, y)
    # The L2 penalty keeps the coefficients in the span of the rows, so the reference works there.
    expected = reference.compute_minimum(np.linalg.qr(X.T, mode="r").T, y)
    assert model.converged
    assert reference.compute_model_objective(model, X, y) == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("cause", ["duplicate row", "large column"])
def test_ill_conditioned_row_gram_is_not_used(solver_results, cause):
    X, y = make_gaussian_problem(30, 210)
    if cause == "duplicate row":
        X[1] = X[0]
    else:
        X[:, 0] *= 1e7
    model = pds.fit(X, y)
    assert solver_results[0].reductions == ()
    assert model.objective == pytest.approx(reference.compute_minimum(X, y), rel=1e-7)


@pytest.mark.parametrize(("scale", "offset", "C"), [(1e3, 0, 1e4), (1, 1.7e9, 100), (1, 0, 1e10)])
def test_hard_margin_fit_meets_tolerance_despite_rounding(monkeypatch, scale, offset, C):
    X, y = make_gaussian_problem(30, 240)[0] * scale + offset, np.arange(30) % 2
    model = pds.fit(X, y, "hinge", C)
    actual = reference.compute_model_objective(model, X, y, C=C, loss="hinge")
    assert actual == pytest.approx(model.objective, rel=1e-6)
    disable_strategy(monkeypatch, RowSpaceReduction)
    assert actual <= pds.fit(X, y, "hinge", C, tol=1e-6).objective * (1 + 1e-4)


@pytest.mark.parametrize("seed", range(100, 105))
def test_random_wide_problem_meets_tolerance(seed):
    assert find_tolerance_violation(seed, "wide") is None


def test_warm_start_is_projected(solver_results):
    X, y = make_gaussian_problem(60, 500)
    estimator = pds.LogisticRegression(warm_start=True).fit(X, y)
    cold_n_iter = estimator.n_iter_[0]
    assert estimator.fit(X, y).n_iter_[0] < cold_n_iter
    assert solver_results[-1].reductions == (RowSpaceReduction,)
    search = pds.LogisticRegressionCV(Cs=[1e-7, 1e-3, 1], cv=3, scoring="neg_log_loss").fit(X, y)
    assert_same_fit(search.model_, pds.fit(X, y, C=search.C_))


def test_nan_error_names_original_column():
    X, y = make_gaussian_problem(60, 500)
    X[7, 400] = np.nan
    with pytest.raises(ValueError, match="row 7, column 400"):
        pds.fit(X, y)
