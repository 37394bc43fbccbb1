"""Type aliases for arrays."""

from typing import Any

import numpy as np

type Array = np.ndarray[Any, np.dtype[Any]]
type Floats = np.ndarray[Any, np.dtype[np.float64]]
type Block = Array | list[Array] | tuple[Any, ...]
"""A block of rows in a layout that the kernels read; see kernels/tile.pxd."""
