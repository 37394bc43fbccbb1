"""Fits with nearly dependent columns, with and without a Hessian matrix."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import pds_fast
from tests import reference
from tests.problems import (
    DEPENDENCE_TYPES,
    diagnose_fit,
    forbid_hessian_matrices,
    make_dependent_columns,
    make_gaussian_problem,
    use_int32_indices,
)

LEVEL_COUNT = 4200


@pytest.fixture(scope="module")
def timestamp_data():
    """Return start and end timestamps beside too many levels for a Hessian matrix.

    The entry "conditioned" is an equivalent matrix for the reference solvers, with the scaled start
    time and duration.
    """
    rng = np.random.default_rng(0)
    shop = np.arange(8 * LEVEL_COUNT) % LEVEL_COUNT
    start = 1.7e9 + rng.uniform(0, 3e7, len(shop))
    end = start + rng.normal(15, 3, len(shop))
    y = (end - start - 15) / 3 + rng.logistic(size=len(shop)) > 0
    y[: 2 * LEVEL_COUNT] = np.arange(2 * LEVEL_COUNT) < LEVEL_COUNT  # No level is separated.
    levels = sparse.csr_array((np.ones(len(shop)), (np.arange(len(shop)), shop)))
    raw = sparse.hstack([np.c_[start, end], levels], format="csr")
    scaled = np.c_[(start - 1.7e9) / 3e7, (end - start - 15) / 3]
    conditioned = sparse.hstack([scaled, levels], format="csr")
    use_int32_indices(conditioned)
    frame = pd.DataFrame({"start": start, "end": end, "shop": pd.Categorical(shop)})
    return {"frame": frame, "sparse": raw, "conditioned": conditioned, "y": y.astype(int)}


@pytest.mark.parametrize("storage", ["frame", "sparse"])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_unpenalized_fit_reaches_minimum(timestamp_data, storage, loss):
    X, y, options = timestamp_data["conditioned"], timestamp_data["y"], {"C": np.inf, "loss": loss}
    if loss == "logistic":
        sklearn_model = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10).fit(X, y)
    else:
        sklearn_model = LinearSVC(C=1e9, dual=False, tol=1e-10).fit(X, y)
    expected = reference.compute_objective(
        sklearn_model.coef_, sklearn_model.intercept_, X, y, precision=float, **options
    )
    model = pds_fast.fit(timestamp_data[storage], y, **options)
    actual = reference.compute_objective(
        model.coef, model.intercept, timestamp_data["sparse"], y, **options
    )
    assert model.converged
    assert actual == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("storage", ["frame", "sparse"])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_penalized_objective_is_below_feasible_point(timestamp_data, storage, l1_ratio):
    X, y = timestamp_data["conditioned"], timestamp_data["y"]
    solver = "liblinear" if l1_ratio else "newton-cg"
    sklearn_model = LogisticRegression(
        l1_ratio=l1_ratio, solver=solver, tol=1e-8, random_state=0
    ).fit(X, y)
    start_slope, duration_slope = sklearn_model.coef_[0, :2] / [3e7, 3]
    coef = np.r_[start_slope - duration_slope, duration_slope, sklearn_model.coef_[0, 2:]]
    intercept = sklearn_model.intercept_ - 1.7e9 * start_slope - 15 * duration_slope
    upper_bound = reference.compute_objective(
        coef, intercept, timestamp_data["sparse"], y, l1_ratio=l1_ratio
    )
    model = pds_fast.fit(timestamp_data[storage], y, l1_ratio=l1_ratio)
    actual = reference.compute_objective(
        model.coef, model.intercept, timestamp_data["sparse"], y, l1_ratio=l1_ratio
    )
    assert model.converged
    assert upper_bound * (1 - 1e-4) < actual <= upper_bound * (1 + 1e-7)


def make_timestamp_columns(rng, n_rows):
    """Return start and end times about 1.5 s apart, and the standardized duration."""
    start, signal = 1.7e9 + rng.uniform(0, 3e7, n_rows), rng.normal(size=n_rows)
    return np.c_[start, start + 0.3 * (5 + signal)], signal


def make_quartic_columns(rng, n_rows):
    """Return the first four powers of a year, and its standardized quartic Legendre polynomial."""
    year = rng.integers(2000, 2021, n_rows).astype(float)
    signal = np.polynomial.Legendre.basis(4, domain=[2000, 2020])(year)
    return year[:, None] ** np.arange(1, 5), signal / signal.std()


def make_total_columns(rng, n_rows, fee_scale=0.02):
    """Return three amounts and their total plus a fee, and the standardized fee."""
    amounts, fee = rng.lognormal(12, 1, (n_rows, 3)).round(2), rng.normal(size=n_rows)
    return np.c_[amounts, amounts.sum(axis=1) + fee_scale * fee], fee


@dataclass(frozen=True)
class DependentCase:
    """A fit of nearly dependent columns, independent normal columns and a categorical column."""

    make_columns: Callable
    n_rows: int
    storage: str
    options: dict
    signal_strength: float = 1
    n_independent_columns: int = 0
    n_levels: int = 20
    zipf_exponent: float = 2
    class_quantiles: tuple[float, ...] = (0.6,)
    is_weighted: bool = False
    allows_hessian_matrix: bool = True
    seed: int = 0

    def make_data(self):
        """Return the numeric columns, the labels, the sample weights and the level codes."""
        rng, n_rows = np.random.default_rng(self.seed), self.n_rows
        dependent, signal = self.make_columns(rng, n_rows)
        independent = rng.normal(size=(n_rows, self.n_independent_columns))
        codes = rng.zipf(self.zipf_exponent, n_rows) % self.n_levels
        scores = self.signal_strength * signal + independent.sum(axis=1) / 2
        scores += rng.normal(size=self.n_levels)[codes] + rng.logistic(size=n_rows)
        y = np.digitize(scores, np.quantile(scores, self.class_quantiles))
        sample_weight = rng.lognormal(0, 1, n_rows) if self.is_weighted else None
        return np.c_[dependent, independent], y, sample_weight, codes


DEPENDENT_CASES = {
    "hinge_timestamps_implicit_hessian": DependentCase(
        make_timestamp_columns,
        n_rows=8000,
        storage="sparse",
        options={"loss": "hinge", "C": 0.1},
        signal_strength=3,
        n_independent_columns=4,
        n_levels=3,
        allows_hessian_matrix=False,
    ),
    "hinge_quartic_implicit_hessian": DependentCase(
        make_quartic_columns,
        n_rows=2000,
        storage="sparse",
        options={"loss": "hinge", "C": 0.1},
        signal_strength=0.1,
        n_independent_columns=1,
        zipf_exponent=1.1,
        allows_hessian_matrix=False,
    ),
    "unpenalized_hinge_timestamps": DependentCase(
        make_timestamp_columns,
        n_rows=2000,
        storage="array",
        options={"loss": "hinge", "C": np.inf},
        n_independent_columns=1,
    ),
    "unpenalized_hinge_total_implicit_hessian": DependentCase(
        partial(make_total_columns, fee_scale=1),
        n_rows=400,
        storage="frame",
        options={"loss": "hinge", "C": np.inf},
        n_independent_columns=4,
        allows_hessian_matrix=False,
    ),
    "l1_squared_hinge_weighted_total": DependentCase(
        make_total_columns,
        n_rows=2000,
        storage="sparse",
        options={"loss": "squared_hinge", "C": 1, "l1_ratio": 1},
        is_weighted=True,
    ),
    "l1_squared_hinge_timestamps": DependentCase(
        make_timestamp_columns,
        n_rows=400,
        storage="parquet",
        options={"loss": "squared_hinge", "C": 1, "l1_ratio": 1},
        signal_strength=3,
        zipf_exponent=1.1,
    ),
    "weak_l1_squared_hinge_total": DependentCase(
        partial(make_total_columns, fee_scale=1),
        n_rows=2000,
        storage="parquet",
        options={"loss": "squared_hinge", "C": 100, "l1_ratio": 1},
        n_levels=3,
        zipf_exponent=1.1,
    ),
    "unpenalized_squared_hinge_weighted_total_implicit_hessian": DependentCase(
        make_total_columns,
        n_rows=400,
        storage="strided",
        options={"loss": "squared_hinge", "C": np.inf},
        signal_strength=3,
        n_independent_columns=1,
        zipf_exponent=1.1,
        is_weighted=True,
        allows_hessian_matrix=False,
    ),
    "unpenalized_multinomial_total_rare_levels": DependentCase(
        make_total_columns,
        n_rows=2000,
        storage="dask",
        options={"loss": "logistic", "C": np.inf},
        signal_strength=3,
        class_quantiles=(0.3, 0.7),
    ),
}


@pytest.mark.parametrize("case", DEPENDENT_CASES.values(), ids=DEPENDENT_CASES)
def test_dependent_problem_meets_tolerance(case, monkeypatch):
    if not case.allows_hessian_matrix:
        forbid_hessian_matrices(monkeypatch)
    X, y, sample_weight, codes = case.make_data()
    assert diagnose_fit(X, y, sample_weight, case.storage, codes, **case.options) is None


@pytest.mark.parametrize("n_rows", [200, 30_000])
@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"l1_ratio": 1}], ids=str)
def test_columns_that_agree_to_eight_digits_are_resolved(n_rows, options):
    signal, y = make_gaussian_problem(n_rows, 1)
    shared = 1e8 * make_gaussian_problem(n_rows, 1, seed=1)[0]
    X = np.c_[shared, shared + signal]
    model = pds_fast.fit(X, y, **options)
    assert model.converged
    assert model.objective == pytest.approx(reference.compute_minimum(X, y, **options), rel=1e-7)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1}, {"loss": "squared_hinge"}], ids=str)
def test_progress_gap_bounds_true_gap_on_click_data(options):
    rng = np.random.default_rng(0)
    sizes = np.geomspace(4, 20_000, 10).astype(int)
    columns = (sizes ** rng.random((20_000, 10))).astype(int) + np.cumsum(sizes) - sizes
    row_starts = np.arange(0, columns.size + 1, 10)
    X = sparse.csr_array((np.ones(columns.size), columns.ravel(), row_starts))
    y = X @ rng.normal(0, 0.35, X.shape[1]) + rng.logistic(size=20_000) > 1
    reports = []
    model = pds_fast.fit(X, y, progress=reports.append, **options)
    bounded = [report for report in reports if report.gap < 1]
    assert len(bounded) > 3
    assert reports[-1].gap <= 1e-7
    assert all(report.objective <= model.objective * (1 + report.gap) for report in bounded)


def test_lasso_near_separation_satisfies_optimality_conditions():
    rng = np.random.default_rng(0)
    words = (20_000 ** rng.random((6000, 8))).astype(int)
    X = sparse.csr_array((np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 8)))
    y = X @ rng.normal(0, 2, X.shape[1]) + rng.logistic(size=6000) > 0
    model = pds_fast.fit(X, y, C=30, l1_ratio=1)
    gradient = 30 * X.T @ (model.predict_proba(X)[:, 1] - y)
    assert model.converged
    assert np.abs(gradient).max() < 1.05
    assert_allclose(gradient[model.coef[0] != 0], -np.sign(model.coef[model.coef != 0]), atol=0.05)


@pytest.mark.parametrize("dependence_type", DEPENDENCE_TYPES)
@pytest.mark.parametrize("seed", range(3))
def test_summary_of_ill_conditioned_design_has_full_rank(dependence_type, seed):
    rng = np.random.default_rng(seed)
    X, signal = make_dependent_columns(rng, 3000, dependence_type)
    y = signal / 2 + rng.logistic(size=3000) > 0
    with warnings.catch_warnings(action="error"):
        summary = pds_fast.fit(X, y, C=np.inf).summary(X, y)
    # The last z value is the same, up to its sign, in any basis that keeps the other columns' span.
    orthonormal = np.linalg.qr(sm.add_constant(X - X.mean(axis=0))).Q
    expected = sm.Logit(y, orthonormal).fit(disp=0).tvalues[-1]
    assert summary.note is None
    assert abs(summary.z_values[-1]) == pytest.approx(abs(expected), rel=1e-3)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_summary_detects_dependence_up_to_rounding(offset):
    X, y = make_gaussian_problem(3000, 2)
    X = np.c_[X + offset, 0.1 * (X + offset).sum(axis=1)]
    assert "rank-deficient" in pds_fast.fit(X, y, C=np.inf).summary(X, y).note


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"loss": "squared_hinge"}], ids=str)
def test_large_offset_does_not_mask_dependence_of_other_columns(options):
    rng = np.random.default_rng(0)
    shared, signal = np.round(rng.normal(size=(2, 300)) * [[1e9], [3]])
    y = signal + rng.logistic(size=300) > 0
    X = np.c_[shared, shared + signal, 1.7e12 + rng.integers(0, 3600, 300)]
    model = pds_fast.fit(X, y, **options)
    assert model.converged
    assert model.objective == pytest.approx(reference.compute_minimum(X, y, **options), rel=1e-7)


@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"l1_ratio": 1}], ids=str)
@pytest.mark.parametrize("n_rows", [300, 50_000])
def test_columns_that_differ_by_rounding_count_as_identical(n_rows, options):
    X, y = make_gaussian_problem(n_rows, 2)
    X = np.c_[X, X[:, 0] + 1e6]
    model = pds_fast.fit(X, y, **options)
    assert model.converged
    assert_allclose(
        model.predict_proba(X)[:, 1],
        pds_fast.fit(X[:, :2], y, **options).predict_proba(X[:, :2])[:, 1],
        atol=0.01,
    )


@pytest.mark.parametrize("n_rows", [200, 100_000])
@pytest.mark.parametrize("options", [{}, {"C": np.inf}, {"l1_ratio": 1}], ids=str)
def test_signal_near_rounding_error_of_scores_warns(n_rows, options):
    signal, y = make_gaussian_problem(n_rows, 1)
    shared = 1e12 * make_gaussian_problem(n_rows, 1, seed=1)[0]
    with pytest.warns(pds_fast.ConvergenceWarning, match="nearly identical columns"):
        model = pds_fast.fit(np.c_[shared, shared + signal], y, **options)
    assert not model.converged
    assert pds_fast.fit(np.c_[shared, 3 * shared, signal], y, **options).converged


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_cross_validation_continues_after_implicit_hessian(l1_ratio):
    rng = np.random.default_rng(0)
    start, signal = 1.7e9 + rng.uniform(0, 3e7, 600), rng.normal(size=600)
    X, y = np.c_[start, start + 1 + signal / 5], signal + rng.logistic(size=600) > 0
    model = pds_fast.LogisticRegressionCV(cv=2, l1_ratios=[l1_ratio]).fit(X, y).model_
    expected = reference.compute_minimum(X, y, model.C, l1_ratio=l1_ratio, start_model=model)
    assert model.objective == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_timestamp_pair_is_resolved_despite_float32_hessian(loss, seed):
    rng = np.random.default_rng(seed)
    start, duration = 1.7e12 + rng.integers(0, 3e10, 20_000), rng.integers(0, 200, 20_000)
    noise, y = rng.normal(size=(20_000, 30)), duration / 50 + rng.logistic(size=20_000) > 2
    model = pds_fast.fit(np.c_[start, start + duration, noise], y, loss, C=np.inf)
    expected = reference.compute_minimum(np.c_[start, duration, noise], y, np.inf, loss=loss)
    assert model.objective == pytest.approx(expected, rel=1e-7)


def test_lasso_resolves_forty_sparse_pairs_of_timestamps(timestamp_data):
    rng, levels = np.random.default_rng(0), timestamp_data["sparse"][:, 2:]
    is_set = rng.random((levels.shape[0], 40)) < 0.01
    start, duration = (
        is_set * rng.integers(*span, is_set.shape) for span in [(1.7e9, 1.73e9), (0, 60)]
    )
    y = (duration / 20 - 1.5 * is_set).sum(axis=1) + rng.logistic(size=len(start)) > 0
    X, conditioned = (
        sparse.hstack([1.0 * np.c_[start, second], levels], format="csr")
        for second in (start + duration, duration)
    )
    feasible = pds_fast.fit(conditioned, y, l1_ratio=1)
    coef = feasible.coef[0].copy()
    coef[:40] -= coef[40:80]
    model = pds_fast.fit(X, y, l1_ratio=1)
    assert model.converged
    assert model.objective <= reference.compute_objective(
        coef, feasible.intercept, X, 1 * y, l1_ratio=1
    )
