"""The L-BFGS history, against the dense BFGS update."""

from itertools import pairwise

import numpy as np
from numpy.testing import assert_allclose

from pds_fast.objectives.objective import Iterate
from pds_fast.solvers.lbfgs import LbfgsHistory


def test_step_matches_dense_bfgs_after_history_wraps_around():
    rng = np.random.default_rng(0)
    root, diagonal = rng.normal(size=(30, 9)), rng.random(9)
    iterates = [Iterate(w, 0, root.T @ root @ w, 0, 0, 0) for w in rng.normal(size=(9, 9))]
    history = LbfgsHistory.allocate(4, 9)
    history.add_pair(iterates[0], iterates[0])  # A pair without curvature must be skipped.
    for previous, current in pairwise(iterates):
        history.add_pair(previous, current)

    steps = np.diff([iterate.w for iterate in iterates], axis=0)[-4:]
    changes = steps @ root.T @ root
    inverse = np.diag(diagonal) * (steps[-1] @ changes[-1]) / (changes[-1] ** 2 @ diagonal)
    for step, change in zip(steps, changes, strict=True):
        V = np.eye(9) - np.outer(step, change) / (step @ change)
        inverse = V @ inverse @ V.T + np.outer(step, step) / (step @ change)
    gradient = iterates[-1].gradient
    actual = history.compute_step(gradient, lambda v: diagonal * v, lambda v: v**2 @ diagonal)
    assert_allclose(actual, -inverse @ gradient)
