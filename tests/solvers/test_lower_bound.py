"""The lower bound on the minimum is valid, and stops a fit earlier."""

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import pds_fast as pds
from pds_fast.solvers import descent


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_l2_lower_bound_is_below_minimum_and_saves_steps(monkeypatch, solver_results, loss):
    rng = np.random.default_rng(0)
    codes = rng.integers(0, [2, 5, 12, 900, 2500], (40_000, 5)) + np.array([0, 2, 7, 19, 919])
    X = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 5)))
    y = rng.random(len(codes)) < expit(X @ rng.normal(0, 0.5, X.shape[1]))
    model = pds.fit(X, y, loss=loss)
    gap = solver_results[0].gap

    monkeypatch.setattr(descent, "MIN_LOWER_BOUND_PAIRS", 1000)  # This disables the bound.
    assert pds.fit(X, y, loss=loss).n_iter > model.n_iter
    min_value = pds.fit(X, y, loss=loss, tol=1e-12).objective
    assert min_value <= model.objective <= min_value * (1 + gap)
    assert gap <= 1e-7
