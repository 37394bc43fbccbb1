"""Levenberg-Marquardt damping: ``(H + strength * D) d = -g``, with D the initial diagonal of H."""

import numpy as np

from pds_fast.objectives.hessian import HessianApproximation
from pds_fast.solvers.base import SearchDirection
from pds_fast.utils.typing import Floats

MIN_UNDAMPED_STEP_LENGTH = 0.1
"""Damping starts after the line search has shortened a step below this."""


class LevenbergMarquardtDamping:
    """Near separation, most rows are on the loss's flat tail, where the Hessian is tiny.

    A Newton step is then very long in the coefficients that depend only on those rows, and the line
    search would shorten it in all the others too.
    """

    def __init__(self, hessian: HessianApproximation) -> None:
        self.strength = 0.0
        self._initial_scale = hessian.scale

    def update_strength(self, direction: SearchDirection, length: float, is_enabled: bool) -> None:
        """Adapt `strength` after a step of `length` along `direction`."""
        if not is_enabled or not (self.strength or length < MIN_UNDAMPED_STEP_LENGTH):
            self.strength = 0.0
            return
        directional_curvature = float(self._get_initial_diagonal().ravel() @ direction.vector**2)
        if not 0 < directional_curvature < np.inf:
            self.strength = 0.0
        elif length < 1:  # With this increase, a full step would have had that length.
            self.strength += direction.decrement * (1 / length - 1) / directional_curvature
        elif self.strength * directional_curvature > 0.003 * direction.decrement:
            self.strength *= 0.2
        else:
            self.strength = 0.0

    def compute_diagonal(self) -> Floats | None:
        """Return ``strength * D``, or None if there is no damping."""
        return self.strength * self._get_initial_diagonal() if self.strength else None

    def _get_initial_diagonal(self) -> Floats:
        return np.where(self._initial_scale, self._initial_scale, np.inf) ** -2
