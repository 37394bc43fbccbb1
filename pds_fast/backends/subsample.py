"""The rows of a subsample: one run of `SUBSAMPLE_RUN_LENGTH` rows in every `stride` runs."""

import numpy as np

from pds_fast.kernels.evaluation import SUBSAMPLE_RUN_LENGTH
from pds_fast.utils.typing import Array


def get_subsample_start(first_row: int, stride: int) -> int:
    """Return the index of the first sampled run, in a partition that starts at `first_row`."""
    return -first_row % (SUBSAMPLE_RUN_LENGTH * stride) if stride > 1 else 0


def take_subsample(values: Array, stride: int) -> Array:
    """Return the sampled entries of `values`, which starts at a sampled run."""
    if stride == 1:
        return values
    period = SUBSAMPLE_RUN_LENGTH * stride
    end = len(values) // period * period
    runs = values[:end].reshape(-1, period)[:, :SUBSAMPLE_RUN_LENGTH]
    return np.concatenate([runs.ravel(), values[end : end + SUBSAMPLE_RUN_LENGTH]])
