"""Rounding errors, below which a slope or a decrease is no evidence of a gap."""

import math

import numpy as np

from pds_fast.utils.typing import Floats

EPSILON = float(np.finfo(np.float64).eps)
SUMMATION_ERROR = 100 * EPSILON
"""A gradient's error, relative to the root of the objective, at a unit Hessian diagonal."""
CENTERING_ERROR = 8 * EPSILON
"""A centered value's error relative to the center, which dominates in a column far from zero."""


def is_rounding_error(scaled_gradient: Floats, value: float) -> bool:
    """Return whether a gradient, at a unit Hessian diagonal, is zero up to its summation error.

    If so, it is exactly zero for some X that differs only in its last digits.
    """
    slopes = np.abs(scaled_gradient)
    return bool(slopes @ slopes <= SUMMATION_ERROR * math.sqrt(value) * slopes.sum())
