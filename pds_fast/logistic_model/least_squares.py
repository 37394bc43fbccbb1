"""Least squares on the logit of the smoothed labels."""

from dataclasses import replace
from typing import Any

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.datasets.input_types import is_scan, is_scan_or_dask
from pds_fast.datasets.loading import load_training_data
from pds_fast.datasets.training_data import LoadOptions
from pds_fast.encoding.labels import as_binary_targets
from pds_fast.logistic_model import iteration_config, normal_equations
from pds_fast.logistic_model.arguments import as_bias_first, load_binary_dataset
from pds_fast.logistic_model.iteration_config import IterationConf
from pds_fast.logistic_model.normal_equations import AffineMap, NormalEquations
from pds_fast.parallel.blas import configure_numerics
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import (
    as_column,
    as_numeric_array,
    as_sample_weight,
    require_positive,
)

DEFAULT_DELTA = 1e-4
"""The default label smoothing."""
MIN_MIXED_PRECISION_COLUMNS = 600
"""Float32 halves the cost of the Gram matrix, which from here outweighs three refinement passes."""


@set_public_module
def fitting_logit_mean_square(
    X: Any, y: Any, delta: float = DEFAULT_DELTA, *, conf: IterationConf | None = None
) -> Floats:
    """Fit the logit of the smoothed labels by least squares.

    Minimize ``sum((w[0] + X @ w[1:] - t)**2)``, where ``t = logit(delta + (1 - 2 * delta) * y)``.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame, Scan} of shape (L, N)
        The features. N is at most 4,095.
    y : array-like of shape (L,) or (L, 1)
        The targets, from 0 to 1.
    delta : float, default=1e-4
        The label smoothing, strictly between 0 and 0.5.
    conf : IterationConf, optional
        With it, a singular system is solved by a proximal iteration that ``conf.gamma`` damps.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.

    Raises
    ------
    SingularMatrixError
        If `conf` is None and the reciprocal condition number of the standardized normal equations
        is below 1e-9.
    """
    return fit_logit_targets(_load_weighted_dataset(X, y, None), delta, conf)


@set_public_module
def fitting_logit_weighted_mean_square(
    X: Any, y: Any, d: Any, delta: float = DEFAULT_DELTA, *, conf: IterationConf | None = None
) -> Floats:
    """Fit the logit of the smoothed labels by weighted least squares.

    Minimize ``sum((d * (w[0] + X @ w[1:] - t))**2)``, where
    ``t = logit(delta + (1 - 2 * delta) * y)``.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features. N is at most 4,095.
    y : array-like of shape (L,) or (L, 1)
        The targets, from 0 to 1.
    d : array-like of shape (L,) or (L, 1)
        The multiplier of each residual, so ``d**2`` is the sample weight.
    delta : float, default=1e-4
        The label smoothing, strictly between 0 and 0.5.
    conf : IterationConf, optional
        With it, a singular system is solved by a proximal iteration that ``conf.gamma`` damps.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.

    Raises
    ------
    SingularMatrixError
        If `conf` is None and the reciprocal condition number of the standardized normal equations
        is below 1e-9.
    """
    return fit_logit_targets(_load_weighted_dataset(X, y, d), delta, conf)


def _load_weighted_dataset(X: Any, y: Any, d: Any) -> Dataset:
    """Validate the arguments, and return a dataset with sample weights proportional to ``d**2``."""
    if is_scan_or_dask(X):
        # A scan takes no d. It is passed on unchanged, so that the loader reports the error.
        sample_weight = d if d is None or is_scan(X) else np.square(d)
        data = load_training_data(X, y, sample_weight, LoadOptions())
        as_binary_targets(data.classes, len(data.classes), "the set of labels")
        return data.dataset
    X, y, d = collect_aligned({"X": X, "y": y, "d": d})
    dataset = load_binary_dataset(X, y, allow_fractions=True)
    if d is None:
        return dataset
    d = np.abs(as_column(as_numeric_array(d, "d"), "d", dataset.X.n_rows), dtype=np.float64)
    d = as_sample_weight(d, "d", len(d))
    d /= d.max()  # The squares then cannot overflow.
    return replace(dataset, row_data=replace(dataset.row_data, sample_weight=np.square(d, out=d)))


def fit_logit_targets(dataset: Dataset, delta: float, conf: IterationConf | None) -> Floats:
    """Return `fitting_logit_mean_square` for a loaded dataset, with its sample weights."""
    if not require_positive(delta, "delta") < 0.5:
        raise ValueError(f"delta must be between 0 and 0.5, not {delta!r}")
    conf = None if conf is None else iteration_config.as_iteration_conf(conf)

    def compute_logit(y: Any) -> Any:
        return np.log((delta + (1 - 2 * delta) * y) / (delta + (1 - 2 * delta) * (1 - y)))

    with configure_numerics(dataset.info.n_rows, dataset.info.n_columns):
        # On labels of 0 and 1 the logit is affine, so only fractional targets need a new array.
        target_map = (logit_of_zero := compute_logit(0), -2 * logit_of_zero)
        if isinstance(dataset, InMemoryDataset) and dataset.row_data.y.dtype != bool:
            row_data = replace(dataset.row_data, y=compute_logit(dataset.row_data.y))
            dataset, target_map = replace(dataset, row_data=row_data), (0, 1)
        w, n_iter, change = _solve_least_squares(dataset, target_map, conf)
    if conf is not None:
        iteration_config.print_progress(conf, n_iter, change)
        iteration_config.report_convergence(conf, n_iter, change, "lower gamma")
    return as_bias_first(w)


def _solve_least_squares(
    dataset: Dataset, target_map: AffineMap, conf: IterationConf | None
) -> tuple[Floats, int, float]:
    """Return the coefficients, the number of proximal iterations and the last relative change."""
    info = dataset.info
    has_costly_gram = MIN_MIXED_PRECISION_COLUMNS <= info.n_dense_columns < info.n_rows
    if has_costly_gram and isinstance(dataset, InMemoryDataset):
        w = NormalEquations(dataset, target_map, is_float32=True).solve_mixed_precision()
        if w is not None:
            return w, 0, 0.0
    equations = NormalEquations(dataset, target_map)
    factor = normal_equations.factor_correlations(equations.matrix, dataset.n_threads)
    if conf is None or factor.rcond >= normal_equations.MIN_RCOND:
        normal_equations.require_nonsingular(factor, "pass conf=IterationConf()")
        return equations.solve_direct(factor), 0, 0.0
    assert isinstance(factor, normal_equations.Eigendecomposition)
    damping = conf.gamma / info.n_columns
    return equations.solve_proximal(factor, damping, conf.min_error, conf.max_iter)
