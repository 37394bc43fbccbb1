"""Ill-conditioned Hessians for the tests of the linear algebra kernels."""

from functools import partial

import numpy as np

from pds_fast.objectives._cholesky import CholeskyFactor
from pds_fast.parallel import pool


def make_hessian_and_gradient(size, n_rows):
    rng = np.random.default_rng(size)
    R = (rng.normal(size=(n_rows, size)) + rng.normal(size=(n_rows, 1))) * rng.lognormal(0, 2, size)
    return R.T @ R, R.T @ rng.normal(size=n_rows)


def create_factor(H, ridge=0.0, n_threads=1):
    size, map_tiles = len(H), partial(pool.map_parallel, n_threads=n_threads)
    scale = np.linspace(0.5, 2, size)
    gram = np.where(np.tri(size), H * scale * scale[:, None], np.nan)
    return CholeskyFactor(
        gram, scale, np.full((1, size), ridge), np.zeros(size), False, False, map_tiles
    )
