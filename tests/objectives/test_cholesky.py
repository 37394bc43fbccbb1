import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.hessians import create_factor, make_hessian_and_gradient


@pytest.mark.parametrize("size", [1, 7, 512, 513, 768, 900])
def test_solve_is_accurate_and_independent_of_thread_count(size):
    H, g = make_hessian_and_gradient(size, 2 * size + 3)
    regularized, factor = H + 0.1 * np.eye(size), create_factor(H, 0.1)
    assert_allclose(regularized @ factor.solve(g), g, atol=1e-9 * np.abs(g).max())
    assert_array_equal(create_factor(H, 0.1, 3).solve(g), factor.solve(g))
    scaled = regularized * factor.scale * factor.scale[:, None]
    assert_allclose(factor.get_matrix(), scaled, atol=1e-12)
    assert 1 / size <= factor.estimate_min_eigenvalue() / np.linalg.eigvalsh(scaled)[0] < 1.5


@pytest.mark.parametrize("size", [20, 700])
def test_solve_is_bounded_for_singular_matrix(size):
    H, g = make_hessian_and_gradient(size, size // 2)
    factor = create_factor(H)
    assert factor.estimate_min_eigenvalue() < 1e-9
    assert_allclose(H @ factor.solve(g), g, atol=1e-6 * np.abs(g).max())
    assert np.abs(factor.solve(g) / factor.scale).max() < 100
