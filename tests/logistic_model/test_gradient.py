from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer

import pds_fast as pds
from tests import reference
from tests.problems import make_gaussian_problem
from tests.reference_formulas import (
    add_intercept,
    compute_cross_entropy_derivative,
    compute_hinge_derivative,
    take_gradient_step,
)

FITTERS = [
    (pds.fitting_gradient_cross_entropy, compute_cross_entropy_derivative, "logistic"),
    (pds.fitting_gradient_svm, compute_hinge_derivative, "hinge"),
]


@pytest.mark.parametrize(("fitter", "derivative", "loss"), FITTERS)
@pytest.mark.parametrize(
    ("n_rows", "batch_size"), [(103, None), (103, 1), (103, 25), (70_000, None), (70_000, 40_000)]
)
def test_fixed_steps_match_recurrence(convert_matrix, fitter, derivative, loss, n_rows, batch_size):
    X, y = make_gaussian_problem(n_rows, 5)
    w = w0 = np.linspace(-1, 1, 6)
    R, starts = add_intercept(X), range(0, n_rows, batch_size or n_rows)
    for step in range(12):
        batch = slice(start := starts[step % len(starts)], start + (batch_size or n_rows))
        w = take_gradient_step(w, R[batch], y[batch], derivative, 0.3, 0.2)
    conf = pds.IterationConf(alpha=0.3, lam=0.2, min_error=0, max_iter=12, batch_size=batch_size)
    original_conf = replace(conf)
    assert_allclose(fitter(convert_matrix(X), y, w0, conf=conf), w, atol=1e-13)
    assert (conf, conf.last_iter, w0[0]) == (original_conf, 12, -1)


def test_fixed_steps_stop_on_relative_change_per_epoch():
    X, y = make_gaussian_problem(200, 3)
    R, w, n_steps, change = add_intercept(X), np.zeros(4), 0, 1
    lam = 3 / 200  # The default, N / L.
    while change > 1e-5:
        previous_w = w
        for batch in (slice(0, 150), slice(150, 200)):
            w = take_gradient_step(w, R[batch], y[batch], compute_cross_entropy_derivative, 1, lam)
            n_steps += 1
        change = np.linalg.norm(w - previous_w) / np.linalg.norm(w)
    conf = pds.IterationConf(alpha=1, min_error=1e-5, batch_size=150)
    assert_allclose(pds.fitting_gradient_cross_entropy(X, y, conf=conf), w)
    assert (conf.last_iter, conf.last_error) == (n_steps, pytest.approx(change))


@pytest.mark.parametrize(("fitter", "derivative", "loss"), FITTERS)
@pytest.mark.parametrize("initializer", [None, pds.get_w0_mean_method, lambda X: np.full(31, -1e6)])
@pytest.mark.parametrize("lam", [None, 0.02])
def test_default_fit_converges_on_unscaled_data_from_any_w0(
    fitter, derivative, loss, initializer, lam
):
    X, y = load_breast_cancer(return_X_y=True)
    C = 1 if lam is None else 30 / (lam * len(y))
    w = fitter(X, y, initializer and initializer(X), conf=pds.IterationConf(lam=lam))
    objective = reference.compute_objective(w[1:], w[0], X, y, C, loss=loss)
    optimum = reference.compute_minimum(X, y, C, loss=loss, start_model=pds.Model.from_weights(w))
    assert objective == pytest.approx(optimum, 1e-4 if loss == "hinge" else 1e-7)


def test_fractional_targets_recover_true_coefficients():
    X, _ = make_gaussian_problem(100, 3)
    w = np.array([0.5, 1, -2, 0.3])
    assert_allclose(
        pds.fitting_gradient_cross_entropy(X, pds.classify(w, X), conf=pds.IterationConf(lam=0)), w
    )


@pytest.mark.parametrize("strength", [2, 1000])
def test_unpenalized_hinge_matches_linear_program(strength):
    X, y = make_gaussian_problem(300, 4, strength=strength)
    margins = add_intercept(X) * (2 * y - 1)[:, None]
    bounds = [(None, None)] * 5 + [(0, None)] * 300
    optimum = linprog(
        np.r_[np.zeros(5), np.ones(300)], -np.c_[margins, np.eye(300)], -np.ones(300), bounds=bounds
    )
    w = pds.fitting_gradient_svm(X, y, conf=pds.IterationConf(lam=0))
    assert (1 - margins @ w).clip(0).sum() == pytest.approx(optimum.fun, rel=1e-4, abs=1e-9)


def test_divergence_error_names_alpha():
    X, y = load_breast_cancer(return_X_y=True)
    with pytest.raises(ValueError, match=r"alpha=0\.1 raised the cost"):
        pds.fitting_gradient_cross_entropy(X, y, conf=pds.IterationConf(alpha=0.1, lam=0.02))
    with pytest.raises(ValueError, match="alpha=1000 overflows"):
        pds.fitting_gradient_svm(X, y, conf=pds.IterationConf(alpha=1000, lam=5, min_error=0))


def test_fixed_steps_print_progress_and_warn_at_max_iter(capsys):
    with pytest.warns(pds.ConvergenceWarning, match="max_iter=5 steps"):
        pds.fitting_gradient_svm(
            *make_gaussian_problem(50, 2), conf=pds.IterationConf(alpha=0.1, max_iter=5, show=True)
        )
    assert "step 5" in capsys.readouterr().err
