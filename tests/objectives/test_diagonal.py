import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from pds_fast import kernels


@pytest.mark.parametrize("shape", [(1, 2), (1, 17), (3, 8), (4, 11)])
def test_centered_diagonal_matches_explicit_matrix(variant, shape):
    rng = np.random.default_rng(0)
    mean, inverse, g = rng.normal(size=shape), rng.random(shape), rng.normal(size=shape).ravel()
    mean[:, -1] = 0
    centering = block_diag(*(np.eye(shape[1]) - np.outer(m, np.eye(shape[1])[-1]) for m in mean))
    expected = centering.T @ (inverse.ravel() * (centering @ g))
    diagonal = kernels.import_variant("pds_fast.objectives._diagonal", variant)
    assert_allclose(diagonal.solve(g, mean, inverse).ravel(), expected)
    assert_allclose(diagonal.compute_squared_norm(g, mean, inverse), g @ expected)
