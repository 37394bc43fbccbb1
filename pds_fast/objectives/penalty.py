"""The elastic-net penalty ``sum(l2 * w**2) / 2 + sum(l1 * abs(w))``. Intercepts are not penalized.

`PenaltySpec` describes it. `Penalty`, in _penalty.pyx, holds one strength for each coefficient and
does the arithmetic; it is created on use, because those arrays can be large.
"""

import numpy as np

from pds_fast.objectives._penalty import Penalty
from pds_fast.utils.typing import Array, Floats


class PenaltySpec:
    """Each strength is a float, or an array with an entry for each column."""

    __slots__ = ("has_l1", "has_l2", "l1", "l2")

    def __init__(self, l2: float | Floats, l1: float | Floats = 0.0) -> None:
        self.l2, self.l1 = l2, l1
        self.has_l2, self.has_l1 = _is_any_positive(l2), _is_any_positive(l1)

    @property
    def uniform_l2(self) -> float:
        """The L2 strength if it is the same for every column and there is no L1 term; else 0."""
        return 0 if self.has_l1 or isinstance(self.l2, np.ndarray) else self.l2

    def divide(self, divisor: float) -> "PenaltySpec":
        return PenaltySpec(self.l2 / divisor, self.l1 / divisor)

    def select_columns(self, columns: Array) -> "PenaltySpec":
        return PenaltySpec(
            *(s[columns] if isinstance(s, np.ndarray) else s for s in (self.l2, self.l1))
        )

    def compute_value(self, w: Floats) -> float:
        """Return the penalty of w, which has a row for each score."""
        penalty = self.create_penalty(len(w), w.shape[1] - 1)
        return penalty.compute_value_and_add_gradient(w.ravel(), None)

    def create_penalty(self, n_scores: int, n_columns: int) -> Penalty:
        return Penalty(n_scores, n_columns, self.l2, self.l1)


def _is_any_positive(strength: float | Floats) -> bool:
    return bool(strength.any() if isinstance(strength, np.ndarray) else strength)
