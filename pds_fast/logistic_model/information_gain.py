"""The fitters that maximize information gain."""

from typing import Any

import numpy as np

from pds_fast.logistic_model import iteration_config, split_search
from pds_fast.logistic_model.arguments import as_bias_first, as_bias_last, load_binary_dataset
from pds_fast.logistic_model.initialization import compute_mean_hyperplane
from pds_fast.logistic_model.iteration_config import IterationConf
from pds_fast.logistic_model.split_objective import SplitObjective
from pds_fast.parallel.blas import configure_numerics
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import require_count, require_positive


@set_public_module
def information_gain(X: Any, y: Any) -> Floats:
    """Return the information gain of each column's best split, as a score for ``SelectKBest``.

    Entry j is the maximum over thresholds t of ``H(y) - H(y | X[:, j] >= t)``, where H is the
    entropy in bits.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The labels, 0 or 1.

    Returns
    -------
    ndarray of shape (N,)
        The gains. A constant column has a gain of 0.
    """
    objective = SplitObjective(load_binary_dataset(X, y))
    splits = objective.find_column_splits(min_side_count=1)
    return np.array([objective.calculator.compute_from_impurity(s.impurity) for s in splits])


@set_public_module
def fitting_orthogonal_ig(X: Any, y: Any, min_id: int = 1) -> Floats:
    """Fit a decision stump: the single-column split with the exact maximum information gain.

    For the column j and threshold t, ``w[0] + X @ w[1:]`` is ``X[:, j] - t`` or its negative. The
    sign makes the non-negative side the one with the higher fraction of class 1. The threshold is
    the midpoint of two consecutive distinct values. Ties go to the lowest j, then the lowest t.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The labels, 0 or 1.
    min_id : int, default=1
        The minimum number of rows on each side of the split.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.

    Raises
    ------
    ValueError
        If no threshold leaves `min_id` rows on each side.
    """
    dataset = load_binary_dataset(X, y)
    min_side_count = min(require_count(min_id, "min_id"), dataset.X.n_rows)
    if (w := split_search.fit_stump(SplitObjective(dataset), min_side_count)) is None:
        raise ValueError(
            f"no split exists: no column of X has a threshold between distinct values that leaves "
            f"min_id={min_id} of its {dataset.X.n_rows} rows on each side"
        )
    return as_bias_first(w)


@set_public_module
def fitting_gradient_ig(
    X: Any, y: Any, w0: Any = None, *, conf: IterationConf | None = None, h: float | None = None
) -> Floats:
    """Fit an oblique split by finite-difference gradient ascent on `cost_information_gain`.

    By default the finite-difference step is annealed, in standardized coordinates. The result is
    the best iterate, whose gain is at least that of `w0`, with class 1 on its non-negative side.
    It is a local search.

    If ``conf.alpha`` is set, each step is ``w += alpha * gradient_cost_information_gain(w, X, y,
    h)``, and the result is the last iterate.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The labels, 0 or 1.
    w0 : array-like of shape (N + 1,), optional
        The initial coefficients, with the bias first. The default is ``get_w0_mean_method(X)``.
    conf : IterationConf, optional
        The settings. The fit stores its `last_iter` and `last_error` there.
    h : float, optional
        The finite-difference step, which is required if ``conf.alpha`` is set. Otherwise it is the
        initial step as a fraction of the norm of the standardized coefficients, and defaults to 1.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.
    """
    dataset, conf = load_binary_dataset(X, y), iteration_config.as_iteration_conf(conf)
    if h is None and conf.alpha is not None:
        raise ValueError(f"alpha={conf.alpha} needs h, the finite-difference step, but h is None")
    h = 1.0 if h is None else require_positive(h, "h")
    objective, X = SplitObjective(dataset), dataset.X
    with configure_numerics(X.n_rows, X.n_columns):
        w0 = compute_mean_hyperplane(X) if w0 is None else as_bias_last(w0, X, "w0")
        if conf.alpha is None:
            iterates = split_search.run_annealed_ascent(objective, w0, h, conf.max_iter)
        else:
            iterates = split_search.run_fixed_step_ascent(objective, w0, conf.alpha, h)
        for n_iter, (w, gain, change) in enumerate(iterates, 1):
            if not np.isfinite(w).all():
                raise ValueError(f"alpha={conf.alpha} overflows w after {n_iter} steps; lower it")
            iteration_config.print_progress(conf, n_iter, change, f"  gain {gain:.6f}")
            if n_iter == conf.max_iter or iteration_config.has_converged(conf, change):
                break
        if conf.alpha is None:
            w = split_search.select_oriented_split(objective, w, w0)
    iteration_config.report_convergence(conf, n_iter, change, "raise min_error")
    return as_bias_first(w)
