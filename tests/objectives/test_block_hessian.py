"""The block preconditioner for the frequent columns of sparse data."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import pds_fast as pds
from pds_fast.backends.base import RowData
from pds_fast.datasets.in_memory import create_dataset
from pds_fast.matrices.convert import as_matrix
from pds_fast.objectives.hessian import DIAGONAL, HessianSpec
from pds_fast.objectives.hessian_evaluation import evaluate_with_hessian
from pds_fast.objectives.losses import LogisticLoss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.solvers import hessian_policy


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_step_matches_dense_block_inverse(fit_intercept):
    rng = np.random.default_rng(0)
    X = rng.random((400, 12)) * (rng.random((400, 12)) < np.linspace(0.9, 0.05, 12))
    dataset = create_dataset(as_matrix(sparse.csr_array(X)), RowData(rng.random(400) < 0.4))
    objective = Objective.create(dataset, LogisticLoss(), PenaltySpec(0.5), fit_intercept)
    w, spec = np.zeros(13), HessianSpec(math.inf, is_joint=False, block_size=4)
    _, diagonal = evaluate_with_hessian(objective, w, DIAGONAL)
    iterate, hessian = evaluate_with_hessian(objective, w, spec, diagonal.scale)

    block = np.sort(np.argsort((X**2).sum(axis=0))[-4:])
    mean, gradient = X.mean(axis=0) * fit_intercept, iterate.gradient
    centered_gradient, centered = gradient[:-1] - mean * gradient[-1], (X - mean)[:, block]
    expected = diagonal.solve(gradient)
    matrix = centered.T @ centered / 4 + 0.5 * np.eye(4)
    expected[block] = np.linalg.solve(matrix, centered_gradient[block])
    expected[-1] = gradient[-1] / 100 - mean @ expected[:-1]
    assert_allclose(hessian.solve(gradient), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("storage", "loss"),
    [("csr", "logistic"), ("categorical", "logistic"), ("categorical", "squared_hinge")],
)
def test_one_hot_fields_take_fewer_steps(monkeypatch, storage, loss):
    rng = np.random.default_rng(0)
    codes = (np.geomspace(4, 8000, 8) ** rng.random((30_000, 8))).astype(int)
    y = np.sin(codes * np.arange(1, 9)).sum(axis=1) / 2 + rng.logistic(size=30_000) > 1
    X = pd.DataFrame(codes).astype("category")
    if storage == "csr":
        X = sparse.csr_array(pd.get_dummies(X, sparse=True, dtype=float).sparse.to_coo())
    model = pds.fit(X, y, loss)
    monkeypatch.setattr(hessian_policy, "MIN_BLOCK_SIZE", math.inf)
    expected = pds.fit(X, y, loss)
    assert model.converged
    assert model.objective == pytest.approx(expected.objective, 2e-7)
    assert model.n_iter < 0.75 * expected.n_iter
