"""The folds of a cross-validation: their creation, validation and training problems."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.exceptions import Option, OptionError
from pds_fast.training.problem import Problem
from pds_fast.utils.typing import Array

FOLD_SEED = 0


class Fold(NamedTuple):
    train_counts: Array
    """How often each row is in the training set. The dtype is bool unless a row is repeated."""
    test_rows: Array
    """The indices of the test rows that have non-zero weight."""


def validate_cv(cv: Any) -> None:
    """Raise ValueError unless `cv` is a fold count, a splitter or an iterable."""
    if isinstance(cv, Integral):
        if int(cv) < 2:
            raise OptionError(Option("cv"), f" must be at least 2 folds, not {cv!r}")
    elif isinstance(cv, str | bytes | type) or not (
        hasattr(cv, "split") or isinstance(cv, Iterable)
    ):
        raise ValueError(
            f"cv must be a fold count, a splitter or (train, test) index pairs, not {cv!r}"
        )


def create_stratified_folds(y: Array, sample_weight: Array | None, fold_count: int) -> list[Fold]:
    """Divide the rows of non-zero weight at random, with each class spread evenly over the folds.

    y holds class indices. The seed is fixed.
    """
    rows = np.arange(len(y)) if sample_weight is None else np.flatnonzero(sample_weight)
    if fold_count > len(rows):
        message = f" exceeds the number of rows with non-zero weight, {len(rows)}"
        raise OptionError(Option("cv", fold_count), message)
    np.random.default_rng(FOLD_SEED).shuffle(rows)
    rows = rows[np.argsort(y[rows], kind="stable")]
    folds = []
    for index in range(fold_count):
        test_rows, is_train = np.sort(rows[index::fold_count]), np.ones(len(y), bool)
        is_train[test_rows] = False
        folds.append(Fold(is_train, test_rows))
    return folds


def convert_splits(splits: Iterable[Any], n_rows: int, sample_weight: Array | None) -> list[Fold]:
    """Validate (train, test) pairs, each a mask or row indices with any repeats."""
    folds = []
    for index, split in enumerate(splits):
        try:
            train, test = split
        except (TypeError, ValueError):
            raise ValueError(f"fold {index} of cv is not a (train, test) pair") from None
        train = _as_row_indices(train, f"the training set of fold {index}", n_rows, sample_weight)
        test = _as_row_indices(test, f"the test set of fold {index}", n_rows, sample_weight)
        folds.append(Fold(count_rows(train, n_rows), test))
    if not folds:
        raise ValueError("cv has no folds; a generator of folds can be used only once")
    return folds


def count_rows(rows: Array, n_rows: int) -> Array:
    """Return how often each row is in `rows`, as a mask if none is repeated."""
    counts = np.bincount(rows, minlength=n_rows)
    return counts if counts.max() > 1 else counts.astype(bool)


def restrict_dataset(dataset: Dataset, counts: Array) -> Dataset:
    """Return the rows that `count_rows` counted, without copying X."""
    if counts.dtype != bool:
        dataset, counts = dataset.repeat_rows(counts), counts > 0
    return dataset.select_rows(counts)


def create_training_problem(problem: Problem, fold: Fold) -> Problem:
    """Restrict `problem` to the training set of `fold`, in which a class may have no weight."""
    dataset = restrict_dataset(problem.dataset, fold.train_counts)
    return replace(problem, dataset=dataset, has_zero_weights=True)


def _as_row_indices(values: Any, name: str, n_rows: int, sample_weight: Array | None) -> Array:
    """Return the selected rows that have non-zero weight. A negative index counts from the end."""
    rows = np.asarray(values)
    if rows.ndim != 1 or (rows.size and rows.dtype.kind not in "biu"):
        raise ValueError(
            f"{name} of cv must be a 1-D array of row indices or a mask, but has dtype "
            f"{rows.dtype} and shape {rows.shape}"
        )
    if rows.dtype == bool:
        if len(rows) != n_rows:
            raise ValueError(f"{name} of cv is a mask of {len(rows)} rows, but X has {n_rows}")
        rows = np.flatnonzero(rows)
    if (is_invalid := (rows < -n_rows) | (rows >= n_rows)).any():
        index = rows[is_invalid.argmax()]
        raise ValueError(f"{name} of cv has the row index {index}, but X has {n_rows} rows")
    rows = rows.astype(np.intp) % n_rows
    if sample_weight is not None:
        rows = rows[sample_weight[rows] > 0]
    if not len(rows):
        raise ValueError(f"{name} of cv has no rows of non-zero weight")
    return rows
