"""The public `fit` function."""

from typing import Any

from pds_fast.datasets.loading import load_training_data
from pds_fast.datasets.training_data import LoadOptions
from pds_fast.model import Model
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import Problem
from pds_fast.training.reporting import ProgressCallback
from pds_fast.utils.public_api import set_public_module


@set_public_module
def fit(
    X: Any,
    y: Any = None,
    loss: str = "logistic",
    C: float = 1.0,
    l1_ratio: float = 0.0,
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    *,
    categorical: Any = None,
    drop_missing: bool = False,
    tol: float | None = None,
    max_iter: int = FitOptions.max_iter,
    n_threads: int | None = None,
    progress: bool | ProgressCallback = False,
) -> Model:
    """Fit a linear classifier. The solver is selected automatically, and X needs no scaling.

    The objective is
    ``C * sum(sample_weight * loss) + (1 - l1_ratio) / 2 * |coef|^2 + l1_ratio * |coef|_1``.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_rows, n_features)
        A Dask array or frame, or a `scan` of files, is also accepted.
    y : array-like of shape (n_rows,)
        The class labels, all of one type. Omit it if X is a scan, which reads them from its files.
    loss : {"logistic", "hinge", "squared_hinge"}
        With three or more classes, "logistic" is multinomial and the hinge losses are one-vs-rest.
    C : float
        The inverse strength of the penalty. ``np.inf`` disables the penalty.
    l1_ratio : float
        The L1 fraction of the penalty, from 0 (L2) to 1 (L1). It must be 0 for ``loss="hinge"``.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalized.
    sample_weight : array-like of shape (n_rows,), optional
        The non-negative weight of each row.
    class_weight : "balanced" or dict from label to weight, optional
        The factor by which to multiply the sample weights of each class.
    categorical : list of column names or indices, optional
        The columns to one-hot encode, in addition to those with a category dtype.
    drop_missing : bool
        Whether to drop the rows with a missing value, label or weight instead of raising an error.
    tol : float, optional
        The relative optimality gap at which to stop. The default is 1e-4 for ``loss="hinge"``, and
        otherwise 1e-6 for float32 data and 1e-7 for other data.
    max_iter : int
        The maximum number of iterations on the full dataset.
    n_threads : int, optional
        The default is PDS_FAST_THREADS, or else the number of CPUs available to the process. The
        result is bitwise identical at any thread count.
    progress : bool or callable
        True prints each iteration to standard error. A callable receives a `Progress` for each.

    Returns
    -------
    Model

    Warns
    -----
    ConvergenceWarning
        If the gap could not be proved to be within `tol`. `Model.converged` is then False.
    SeparationWarning
        If there is no penalty and no finite optimum.
    """
    options = FitOptions(loss, C, l1_ratio, fit_intercept, tol, max_iter, progress)
    load_options = LoadOptions(n_threads, categorical, drop_missing)
    data = load_training_data(X, y, sample_weight, load_options)
    return Problem.from_data(data, class_weight).fit_model(options)
