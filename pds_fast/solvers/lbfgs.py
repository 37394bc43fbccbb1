"""Limited-memory BFGS, with a Hessian approximation as its initial matrix.

The two-loop recursion is computed in the compact form of Byrd, Nocedal and Schnabel: four
matrix-vector products with the history, and two small triangular solves.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg.blas import ddot, dgemv, dtrsv

from pds_fast.backends.cost_model import LBFGS_PAIR_COST
from pds_fast.objectives.hessian import ExplicitHessian, HessianApproximation
from pds_fast.objectives.objective import Iterate, Objective
from pds_fast.solvers.base import SearchDirection
from pds_fast.utils.typing import Array, Floats

MIN_HISTORY_LENGTH = 5


@dataclass(slots=True)
class LbfgsHistory:
    """The correction pairs (s, y): recent steps, and the gradient change over each."""

    steps: Floats
    gradient_changes: Floats
    products: Floats
    """Entry (i, j) is ``s_i @ y_j``, wherever pair i is not newer than pair j."""
    order: list[int]
    """The rows of the pairs with ``s @ y > 0``, oldest first."""
    n_written: int = 0

    @classmethod
    def allocate(cls, capacity: int, size: int) -> Self:
        steps, gradient_changes = np.empty((2, capacity, size))
        return cls(steps, gradient_changes, np.empty((capacity, capacity)), [])

    @classmethod
    def create(cls, objective: Objective, max_length: int) -> Self:
        """Allocate as many pairs as can be applied in a fraction of the time of a pass."""
        length = int(objective.pass_cost / (LBFGS_PAIR_COST * objective.size))
        return cls.allocate(min(max(length, MIN_HISTORY_LENGTH), max_length), objective.size)

    def __len__(self) -> int:
        return len(self.order)

    def clear(self) -> None:
        self.order, self.n_written = [], 0

    def add_pair(self, previous: Iterate, current: Iterate) -> None:
        if self.n_written < len(self.steps):
            row, self.n_written = self.n_written, self.n_written + 1
        elif unused_rows := set(range(self.n_written)).difference(self.order):
            row = min(unused_rows)
        else:
            row = self.order.pop(0)
        np.subtract(current.w, previous.w, self.steps[row])
        change = np.subtract(current.gradient, previous.gradient, self.gradient_changes[row])
        self.products[: self.n_written, row] = self.steps[: self.n_written] @ change
        if self.products[row, row] > 0:
            self.order.append(row)

    def get_newest_pair(self) -> tuple[Floats, Floats, float]:
        """Return s, y and ``s @ y``."""
        row = self.order[-1]
        return self.steps[row], self.gradient_changes[row], float(self.products[row, row])

    def select_coefficients(self, indices: Array) -> "LbfgsHistory":
        """Return the history restricted to the coefficients at `indices`."""
        steps = self.steps[: self.n_written].take(indices, 1)
        changes = self.gradient_changes[: self.n_written].take(indices, 1)
        products = steps @ changes.T
        order = [row for row in self.order if products[row, row] > 0]
        return LbfgsHistory(steps, changes, products, order, self.n_written)

    def compute_step(
        self,
        gradient: Floats,
        solve: Callable[[Floats], Floats],
        compute_squared_norm: Callable[[Floats], float],
    ) -> Floats:
        """Return the quasi-Newton step.

        `solve` applies the initial inverse Hessian, and ``compute_squared_norm(v)`` is
        ``v @ solve(v)``.
        """
        if not self.order:
            return solve(-gradient)
        _, change, product = self.get_newest_pair()
        gamma = product / max(compute_squared_norm(change), 1e-12 * product)
        order, multipliers = np.array(self.order), np.zeros(self.n_written)
        steps, changes = self.steps[: self.n_written], self.gradient_changes[: self.n_written]
        upper = self.products[order[:, None], order]

        multipliers[order] = alphas = dtrsv(upper, (steps @ gradient)[order])
        step = solve(dgemv(gamma, changes.T, multipliers, -gamma, gradient))
        residual = -upper.diagonal() * alphas - (changes @ step)[order]
        multipliers[order] = dtrsv(upper, residual, trans=1)
        return dgemv(1, steps.T, multipliers, 1, step, overwrite_y=True)


class LbfgsDirectionMethod:
    """Directions for a smooth objective."""

    MAX_HISTORY_LENGTH = 40
    product_count = 0

    def __init__(self, objective: Objective, history: LbfgsHistory) -> None:
        self._objective, self._history = objective, history

    def compute_direction(self, iterate: Iterate, hessian: HessianApproximation) -> SearchDirection:
        assert isinstance(hessian, ExplicitHessian)
        gradient = iterate.gradient
        step = self._history.compute_step(gradient, hessian.solve, hessian.compute_squared_norm)
        if self._objective.penalty.sum_to_zero:  # The history amplifies rounding error in the sum.
            rows = step.reshape(self._objective.shape)
            rows -= np.add.reduce(rows) / len(rows)
        decrement = max(-ddot(gradient, step), 0.0)
        if hessian.spec.is_full_matrix and not self._history:
            return SearchDirection(step, decrement, decrement * hessian.max_overestimate_factor)
        return SearchDirection(step, decrement, hessian.bound_decrement(gradient))
