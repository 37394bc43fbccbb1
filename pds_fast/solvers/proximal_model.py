"""The quadratic model B of the proximal Newton method: a Hessian matrix with BFGS updates."""

import math

import numpy as np

from pds_fast.objectives.hessian import CholeskyHessian
from pds_fast.solvers._active_set import ActiveSetSolver
from pds_fast.utils.typing import Floats


class ProximalModel:
    def __init__(self, hessian: CholeskyHessian) -> None:
        self.hessian = hessian
        self.solver = ActiveSetSolver(hessian.factor.get_matrix(), hessian.factor.scale)
        self.max_overestimate_factor = hessian.max_overestimate_factor
        """B is at most this many times the exact Hessian where `hessian` was formed."""

    def apply_bfgs_update(self, step: Floats, change: Floats, product: float) -> None:
        """``B += y y' / (s' y) - B s s' B / (s' B s)``, for s = `step` and y = `change`."""
        hessian, scale = self.hessian, self.solver.scale
        growth = hessian.compute_squared_norm(change) / product
        self.max_overestimate_factor += hessian.max_overestimate_factor * growth
        step, change = step / np.where(scale, scale, np.inf), change * scale
        predicted_change = self.solver.matrix @ step
        directional_curvature = step @ predicted_change
        if directional_curvature > 1e-9 * (step @ step):  # Below this it is rounding error.
            removed = predicted_change / math.sqrt(directional_curvature)
            self.solver.update_matrix(change / math.sqrt(product), removed)
