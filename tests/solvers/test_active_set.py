import numpy as np
import pytest
from numpy.testing import assert_allclose

from pds_fast.solvers._active_set import ActiveSetSolver
from tests.hessians import create_factor, make_hessian_and_gradient


def assert_kkt_conditions(matrix, scale, w, gradient, l1, step):
    slope, target = gradient * scale + matrix @ (step / scale), w + step
    violation = np.where(
        target, slope + np.sign(target) * l1 * scale, (np.abs(slope) - l1 * scale).clip(0)
    )
    assert_allclose(violation, 0, atol=1e-8)


@pytest.mark.parametrize(("size", "n_rows"), [(10, 300), (70, 300), (70, 25)])
def test_steps_stay_optimal_as_support_and_matrix_change(size, n_rows):
    """The shapes cover the small, the regular and the singular case."""
    H, gradient = make_hessian_and_gradient(size, n_rows)
    factor, rng = create_factor(H), np.random.default_rng(0)
    matrix, scale = factor.get_matrix(), factor.scale
    solver = ActiveSetSolver(matrix.copy(), scale)
    for strength in [3, 0.01, 1, 0.1, 10, 0.3]:
        w = rng.normal(size=size) * scale * (rng.random(size) < 0.3)
        l1 = strength / scale * (np.arange(size) < size - 1)
        step, is_exact = solver.compute_step(w, gradient, l1)
        assert is_exact
        assert_kkt_conditions(matrix, scale, w, gradient, l1, step)

        vector = rng.normal(size=size)
        removed = matrix @ vector / np.sqrt(2 * vector @ matrix @ vector)
        added = matrix @ rng.normal(size=size) / size
        solver.update_matrix(added, removed)
        matrix += np.outer(added, added) - np.outer(removed, removed)
        assert_allclose(solver.matrix, matrix, atol=1e-13)
