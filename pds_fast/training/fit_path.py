"""The public `fit_path` function."""

from dataclasses import replace
from numbers import Integral
from operator import attrgetter
from typing import Any

import numpy as np

from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.input_types import is_scan, is_scan_or_dask
from pds_fast.datasets.loading import load_training_data
from pds_fast.datasets.row_order import collect_queries
from pds_fast.datasets.training_data import LoadOptions, TrainingData
from pds_fast.training.absent_classes import find_present_classes
from pds_fast.training.folds import Fold, convert_splits, create_stratified_folds, validate_cv
from pds_fast.training.grid import compute_default_cs, validate_cs
from pds_fast.training.memory_check import check_memory
from pds_fast.training.options import FitOptions
from pds_fast.training.path_progress import PathProgressCallback
from pds_fast.training.path_scores import compute_mean_losses
from pds_fast.training.path_tasks import PathTask, map_paths
from pds_fast.training.problem import FitResult, Problem
from pds_fast.training.regularization_path import RegularizationPath
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import as_array, as_column


@set_public_module
def fit_path(
    X: Any,
    y: Any = None,
    Cs: Any = 100,
    l1_ratio: float = 1.0,
    cv: Any = None,
    *,
    groups: Any = None,
    loss: str = "logistic",
    fit_intercept: bool = True,
    sample_weight: Any = None,
    class_weight: Any = None,
    categorical: Any = None,
    drop_missing: bool = False,
    tol: float | None = None,
    max_iter: int = FitOptions.max_iter,
    n_threads: int | None = None,
    progress: bool | PathProgressCallback = False,
) -> RegularizationPath:
    """Fit a model at each of a sequence of penalty strengths, and optionally cross-validate them.

    Every model minimizes the objective of `fit`, to the same accuracy.

    Parameters
    ----------
    X, y
        As in `fit`.
    Cs : int or array-like of shape (n_Cs,)
        The values of C, or a count of log-spaced values. With an L1 term, these run from the
        largest C at which all coefficients are zero to 100 times that, or further if the columns
        differ in scale. Without one, they run from a strong penalty to a weak one, relative to
        the variances of the columns.
    l1_ratio : float
        The L1 fraction of the penalty, from 0 (L2) to 1 (L1).
    cv : int, splitter or iterable of (train, test) pairs, optional
        A count gives stratified folds, shuffled with a fixed seed. A splitter has scikit-learn's
        method ``split(X, y, groups)``. A pair holds row indices or masks.
    groups : array-like of shape (n_rows,), optional
        The group labels, which are passed to the splitter.
    loss, fit_intercept, sample_weight, class_weight, categorical, drop_missing, tol, max_iter
        As in `fit`.
    n_threads : int, optional
        As in `fit`. If X is in memory, the folds run in parallel.
    progress : bool or callable
        True prints the count of completed fits to standard error. A callable receives a
        `PathProgress` when that count increases, from one thread at a time.

    Returns
    -------
    RegularizationPath

    Warns
    -----
    ConvergenceWarning, SeparationWarning
        As in `fit`, once for all fits, including those of the folds.
    """
    options, Cs = FitOptions(loss, 1.0, l1_ratio, fit_intercept, tol, max_iter), validate_cs(Cs)
    if cv is not None:
        validate_cv(cv)
    is_splitter = hasattr(cv, "split")
    if groups is not None and not is_splitter:
        raise ValueError(f"groups requires a splitter such as GroupKFold as cv, not {cv!r}")
    if is_splitter and not is_scan(X):  # The rows that it splits must be those that are loaded.
        arguments = {"X": X, "y": y, "sample_weight": sample_weight, "groups": groups}
        X, y, sample_weight, groups = align_arguments(arguments)
    data = load_training_data(
        X, y, sample_weight, LoadOptions(n_threads, categorical, drop_missing)
    )
    problem = Problem.from_data(data, class_weight)
    if groups is not None:
        groups = collect_aligned({"y": y, "groups": groups})[1]
    folds = [] if cv is None else create_folds(cv, data, problem, X, groups)
    return compute_path(problem, options, Cs, folds, progress)


def align_arguments(arguments: dict[str, Any]) -> list[Any]:
    """Run any lazy queries, so that each argument has one row order. A Dask X stays lazy."""
    if is_scan_or_dask(arguments["X"]):
        return list(collect_queries(arguments).values())
    return collect_aligned(arguments)


def collect_sample_weight(problem: Problem) -> Floats:
    """Return the weight of each row of a weighted problem, including its class weight."""
    weights = problem.dataset.collect_rows(attrgetter("row_data.sample_weight"))
    return problem.mean_sample_weight * weights


def create_folds(
    cv: Any, data: TrainingData, problem: Problem, X: Any = None, groups: Any = None
) -> list[Fold]:
    """Return the folds that a validated `cv` describes. `X` and `groups` are for a splitter."""
    n_rows = data.dataset.info.n_rows
    sample_weight = collect_sample_weight(problem) if problem.has_zero_weights else None
    if isinstance(cv, Integral):
        return create_stratified_folds(_collect_class_indices(data), sample_weight, int(cv))
    is_splitter = hasattr(cv, "split")
    if data.n_dropped and (groups is not None or not is_splitter):
        raise ValueError(
            f"drop_missing dropped {data.n_dropped:,} rows, so {'groups' if is_splitter else 'cv'} "
            "no longer matches the rows. Drop them beforehand, or pass a fold count as cv"
        )
    if is_splitter:
        if groups is not None:
            groups = as_column(as_array(groups, "groups"), "groups", n_rows)
        X = np.empty((n_rows, 0)) if data.n_dropped or is_scan_or_dask(X) else X
        cv = cv.split(X, _collect_class_indices(data).astype(np.intp), groups)
    return convert_splits(cv, n_rows, sample_weight)


def compute_path(
    problem: Problem,
    options: FitOptions,
    Cs: int | Floats,
    folds: list[Fold],
    progress: bool | PathProgressCallback,
) -> RegularizationPath:
    """Implement `fit_path` for validated arguments. `options.C` is ignored."""
    if isinstance(Cs, int):
        check_memory(problem.create_objective(options), Cs)
        Cs = compute_default_cs(problem, options, Cs)
    grid = [replace(options, C=C) for C in Cs.tolist()]
    loss = options.create_loss(len(problem.classes))

    def summarize_path(task: PathTask, training: Problem, results: list[FitResult]) -> Any:
        if task.fold is None:
            return tuple(map(problem.build_model_from_result, grid, results))
        # The loss of a class that the training set lacks is unbounded at every C, so it is omitted.
        path, is_present = np.array([r.w for r in results]), find_present_classes(training)
        return compute_mean_losses(problem.dataset, loss, path, task.fold.test_rows, is_present)

    tasks = [PathTask(grid, fold) for fold in (None, *folds)]
    models, *losses = map_paths(summarize_path, problem, tasks, len(grid), progress)
    if folds and np.isnan(losses).all():
        raise ValueError(
            "no fold of cv has a test row whose class is in its training set; use stratified folds"
        )
    return RegularizationPath(Cs, models, np.array(losses) if folds else None)


def _collect_class_indices(data: TrainingData) -> Array:
    return data.dataset.collect_rows(attrgetter("row_data.y"))
