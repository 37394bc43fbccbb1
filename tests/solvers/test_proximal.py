import numpy as np
import pytest
from numpy.testing import assert_allclose

from pds_fast.objectives._penalty import Penalty
from pds_fast.solvers._proximal import compute_proximal_step
from tests.hessians import create_factor, make_hessian_and_gradient


@pytest.mark.parametrize("strength", [0.01, 1, 30])
@pytest.mark.parametrize("n_rows", [25, 300])
def test_proximal_step_satisfies_kkt_conditions(strength, n_rows):
    H, g = make_hessian_and_gradient(40, n_rows)
    penalty, factor = Penalty(1, 39, 0, strength), create_factor(H)
    w = np.random.default_rng(0).normal(size=40) * factor.scale * (np.arange(40) % 3 > 0)
    step, is_exact = compute_proximal_step(factor.get_matrix(), factor.scale, w, g, penalty.l1)
    assert is_exact
    slope, target = g + H @ step, w + step
    kkt_violation = np.where(
        target, slope + np.sign(target) * penalty.l1, (np.abs(slope) - penalty.l1).clip(0)
    )
    assert_allclose(kkt_violation * factor.scale, 0, atol=1e-8)
    assert_allclose(
        penalty.compute_min_norm_subgradient(target, slope)[0] * factor.scale, 0, atol=1e-8
    )
