import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logit

import pds_fast as pds
from tests.problems import make_gaussian_problem
from tests.reference_formulas import add_intercept


def solve_with_lstsq(X, y, d=1.0, delta=1e-4):
    scale = np.broadcast_to(d, len(y))
    return np.linalg.lstsq(
        add_intercept(X) * scale[:, None], logit(delta + (1 - 2 * delta) * y) * scale
    )[0]


@pytest.mark.parametrize("n_rows", [40, 60_000])
@pytest.mark.parametrize("is_fractional", [False, True])
def test_unweighted_and_weighted_fits_match_lstsq(convert_matrix, n_rows, is_fractional):
    X, y = make_gaussian_problem(n_rows, 7, correlation=0.9)
    rng = np.random.default_rng(0)
    y, d = y * rng.random(n_rows) if is_fractional else y, rng.normal(size=n_rows)
    conf = pds.IterationConf()
    assert_allclose(
        pds.fitting_logit_mean_square(convert_matrix(X), y), solve_with_lstsq(X, y), atol=1e-10
    )
    w = pds.fitting_logit_weighted_mean_square(convert_matrix(X), y, d, 0.1, conf=conf)
    assert_allclose(w, solve_with_lstsq(X, y, d, 0.1), atol=1e-10)
    assert conf.last_iter == 0


def test_column_scale_and_offset_do_not_cause_singularity():
    X, y = make_gaussian_problem(500, 4)
    unscaled_X = X * [1e-200, 0.01, 1e150, 1e5] + [0, 1000, 0, 1.7e9]
    w = pds.fitting_logit_mean_square(unscaled_X, y)
    assert_allclose(
        add_intercept(unscaled_X) @ w, add_intercept(X) @ solve_with_lstsq(X, y), atol=1e-8
    )


def test_fit_is_accurate_on_nearly_collinear_columns():
    X, y = make_gaussian_problem(2000, 5, correlation=1 - 1e-7)
    assert_allclose(pds.fitting_logit_mean_square(X, y), solve_with_lstsq(X, y), rtol=1e-9)


@pytest.mark.parametrize("dependency", ["collinear", "constant", "one-hot", "wide"])
def test_singular_system_raises_without_conf_and_converges_with_conf(convert_matrix, dependency):
    X, y = make_gaussian_problem(60, 4)
    extra_columns = {
        "collinear": 3 * X[:, 0],
        "constant": np.full(60, 0.1),
        "one-hot": np.eye(3)[np.arange(60) % 3],
        "wide": make_gaussian_problem(60, 80, 1)[0],
    }
    X, d = np.column_stack([X, extra_columns[dependency]]), np.linspace(0.5, 3, 60)
    with pytest.raises(pds.SingularMatrixError, match="linearly dependent"):
        pds.fitting_logit_mean_square(convert_matrix(X), y)
    conf = pds.IterationConf()
    w = pds.fitting_logit_weighted_mean_square(convert_matrix(X), y, d, conf=conf)
    assert_allclose(add_intercept(X) @ w, add_intercept(X) @ solve_with_lstsq(X, y, d), atol=1e-7)
    assert np.abs(w).max() < 50
    assert conf.last_iter > 1
    assert conf.last_error <= conf.min_error


def test_proximal_iteration_matches_recurrence():
    X, y = make_gaussian_problem(50, 3)
    X = np.column_stack([X, X[:, 0]])
    R = add_intercept((X - X.mean(axis=0)) / X.std(axis=0))
    target, v = logit(1e-4 + (1 - 2e-4) * y), np.zeros(5)
    for _ in range(3):
        v += np.linalg.solve(R.T @ R + 2 * 50 / 4 * np.eye(5), R.T @ target - R.T @ R @ v)
    w = pds.fitting_logit_mean_square(
        X, y, conf=pds.IterationConf(gamma=2, max_iter=3, min_error=0)
    )
    assert_allclose(add_intercept(X) @ w, R @ v, atol=1e-12)


@pytest.mark.parametrize("n_rows", [5, 700])
def test_wide_singular_systems_raise(n_rows):
    X = make_gaussian_problem(5, 620)[0][np.arange(n_rows) % 5]
    with pytest.raises(pds.SingularMatrixError):
        pds.fitting_logit_mean_square(X, np.arange(n_rows) % 2)


def test_column_count_above_limit_raises():
    with pytest.raises(ValueError, match="at most 4,095"):
        pds.fitting_logit_mean_square(sparse.eye_array(200, 60_000), np.arange(200) % 2)


@pytest.mark.parametrize("perturbation", ["none", "correlation", "outlier", "tiny"])
def test_mixed_precision_fit_is_accurate_on_many_columns(perturbation):
    X, y = make_gaussian_problem(
        1500, 700, correlation=1 - 1e-5 if perturbation == "correlation" else 0.5
    )
    X[7, 3] *= 1e25 if perturbation == "outlier" else 1
    X[:, 3] *= 1e-30 * (np.arange(1500) % 99 == 1) if perturbation == "tiny" else 1
    R = add_intercept(X / np.abs(X).max(axis=0))
    w = pds.fitting_logit_mean_square(X, y)
    assert_allclose(add_intercept(X) @ w, R @ solve_with_lstsq(R[:, 1:], y), atol=1e-9)


def test_column_name_as_d_with_scan_raises_value_error(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,d,y\n1,1,0\n2,3,1\n4,2,0\n")
    with pytest.raises(ValueError, match="scan"):
        pds.fitting_logit_weighted_mean_square(pds.scan(path, target="y"), None, "d")
