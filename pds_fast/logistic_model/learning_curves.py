"""Learning curves: training and validation error against the number of training rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pds_fast.datasets.collect import collect_aligned
from pds_fast.kernels.evaluation import LossType
from pds_fast.logistic_model.arguments import as_bias_first, load_binary_dataset
from pds_fast.logistic_model.costs import compute_cross_entropy
from pds_fast.logistic_model.gradient import fitting_gradient_cross_entropy, minimize_cost
from pds_fast.logistic_model.iteration_config import IterationConf, as_iteration_conf
from pds_fast.matrices.convert import take_rows
from pds_fast.matrices.dataframe import get_column_names, select_named_columns
from pds_fast.utils.optional_imports import import_optional
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import require_count, require_positive

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@set_public_module
@dataclass(frozen=True, eq=False)
class DiagnosticCurves:
    """The result of `learning_curves`.

    Attributes
    ----------
    var : ndarray of shape (n_subsets,)
        The number of rows in each training subset, in increasing order.
    error_tr : ndarray of shape (n_subsets,)
        The mean cross entropy of each fit on its training subset, in bits.
    error_cv : ndarray of shape (n_subsets,)
        The mean cross entropy of each fit on the validation rows, in bits.
    """

    var: Array
    error_tr: Floats
    error_cv: Floats

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Plot both errors against the subset size. This requires the ``plot`` extra.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is created.

        Returns
        -------
        matplotlib.axes.Axes
        """
        if ax is None:
            ax = import_optional("matplotlib.pyplot", "plot").subplots()[1]
        ax.plot(self.var, self.error_tr, marker=".", label="training")
        ax.plot(self.var, self.error_cv, marker=".", label="validation")
        ax.set(xlabel="training rows", ylabel="cross entropy (bits)")
        ax.legend()
        return ax


@set_public_module
def learning_curves(
    Xtr: Any,
    ytr: Any,
    Xcv: Any,
    ycv: Any,
    percent: float = 100,
    *,
    conf: IterationConf | None = None,
    points: int = 20,
    shuffle: bool = True,
    fitter: Callable[..., Floats] = fitting_gradient_cross_entropy,
) -> DiagnosticCurves:
    """Fit nested subsets of the training rows, and return their training and validation errors.

    Subset k, from 1 to `points`, has about ``k / points * percent / 100 * L`` rows, and at least 2.
    Each error is a `cost_cross_entropy`, so it is in bits and includes no penalty.

    Parameters
    ----------
    Xtr : {array-like, sparse matrix, data frame} of shape (L, N)
        The training features.
    ytr : array-like of shape (L,) or (L, 1)
        The training targets, from 0 to 1.
    Xcv : {array-like, sparse matrix, data frame} of shape (M, N)
        The validation features. If it and `Xtr` have column names, columns are matched by name.
    ycv : array-like of shape (M,) or (M, 1)
        The validation targets, from 0 to 1.
    percent : float, default=100
        The size of the largest subset, as a percentage of L.
    conf : IterationConf, optional
        The settings of `fitter`.
    points : int, default=20
        The number of subsets. Duplicate sizes are dropped.
    shuffle : bool, default=True
        Whether to order the rows by a seeded, stratified shuffle, so that every subset has both
        classes. Otherwise the subsets are prefixes of `Xtr`.
    fitter : callable, default=fitting_gradient_cross_entropy
        A function that returns w. It is called as ``fitter(X, y)``, or as
        ``fitter(X, y, conf=conf)`` if `conf` is not None.

    Returns
    -------
    DiagnosticCurves
    """
    Xtr, ytr = collect_aligned({"Xtr": Xtr, "ytr": ytr})
    training = load_binary_dataset(Xtr, ytr, allow_fractions=True, suffix="tr")
    Xcv = select_named_columns(Xcv, get_column_names(Xtr))
    validation = load_binary_dataset(Xcv, ycv, allow_fractions=True, suffix="cv")
    y, n_rows, n_columns = training.row_data.y, training.X.n_rows, training.X.n_columns
    if validation.X.n_columns != n_columns:
        raise ValueError(f"Xcv has {validation.X.n_columns} columns, but Xtr has {n_columns}")
    sizes = _compute_subset_sizes(n_rows, percent, points)
    order = compute_stratified_order(y) if shuffle else np.arange(n_rows)
    conf, fitter_kwargs = as_iteration_conf(conf), {} if conf is None else {"conf": conf}
    # Check all of Xtr first, so that an error gives a row's index in Xtr and not in a subset.
    compute_cross_entropy(np.zeros(n_columns + 1), training)

    errors, result, mask = [], None, np.zeros(n_rows, bool)
    for previous_size, size in zip([0, *sizes], sizes, strict=False):
        mask[order[previous_size:size]] = True
        subset = training.select_rows(mask)
        if not subset.get_class_totals(2).all():
            prefix = f"with shuffle=False, the first {size} rows of ytr have"
            raise ValueError(
                f"{'ytr has' if shuffle else prefix} only one class; a fit requires two"
            )
        if fitter is fitting_gradient_cross_entropy and conf.alpha is None:
            # Warm-start from the previous subset, and reuse the loss from the solver's last pass.
            result = minimize_cost(subset, LossType.LOGISTIC, result, conf)
            loss = result.solver_results[0].value - result.penalty_spec.compute_value(result.w)
            w, training_error = as_bias_first(result.w[0]), loss / size / math.log(2)
        else:
            rows = np.flatnonzero(mask)
            try:
                w = fitter(take_rows(Xtr, rows), y[rows].astype(np.float64), **fitter_kwargs)
            except ValueError as error:
                error.add_note(f"The fitter raised this on the training subset of {size} rows.")
                raise
            # `subset` may still hold the other rows, with zero weight.
            training_error = compute_cross_entropy(w, subset) * subset.X.n_rows / size
        errors.append([training_error, compute_cross_entropy(w, validation)])
    return DiagnosticCurves(sizes, *np.array(errors).T.copy())


def _compute_subset_sizes(n_rows: int, percent: float, points: int) -> Array:
    if require_positive(percent, "percent") > 100:
        raise ValueError(f"percent must be at most 100, not {percent!r}")
    if (max_size := round(n_rows * percent / 100)) < 2:
        raise ValueError(f"percent={percent} of {n_rows} rows leaves fewer than 2 training rows")
    n_subsets = min(require_count(points, "points"), max_size)
    sizes = np.round(np.arange(1, n_subsets + 1) * max_size / n_subsets).astype(int)
    return np.unique(np.maximum(sizes, 2))


def compute_stratified_order(y: Array) -> Array:
    """Return a seeded permutation of the rows whose every prefix has the class proportions of y.

    It starts with a row of the minority class, so each prefix of two or more rows has both classes.
    """
    rng, mean = np.random.default_rng(0), y.mean()
    minority, majority = sorted((np.flatnonzero(y > mean), np.flatnonzero(y <= mean)), key=len)
    is_minority, order = np.zeros(len(y), bool), np.empty(len(y), np.intp)
    is_minority[np.arange(len(minority)) * len(y) // max(len(minority), 1)] = True
    order[is_minority], order[~is_minority] = rng.permutation(minority), rng.permutation(majority)
    return order
