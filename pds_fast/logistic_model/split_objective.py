"""The information gain of a hyperplane, and the best split of each column. The bias is last."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from pds_fast import kernels
from pds_fast.backends.cost_model import MIN_BLOCK_COST, estimate_read_cost
from pds_fast.backends.scoring import raise_for_non_finite_scores, split_rows_for_scoring
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.parallel.pool import map_parallel, map_reduce
from pds_fast.utils.typing import Array, Floats

MAX_COLUMNS_PER_TASK = 8
"""The number of float64 values in a cache line."""


class ColumnSplit(NamedTuple):
    """The best split of one column."""

    impurity: float
    """The conditional entropy in nats, summed over the rows. It is infinite if no split exists."""
    value_below: float
    value_above: float
    """The threshold lies between these two consecutive values of the column."""
    counts_below: list[int]
    """The number of rows of each class below the threshold."""


class SplitEvaluation(NamedTuple):
    """The result of one pass for a hyperplane w."""

    gain: float
    counts: Floats
    """The number of rows of each class on the positive side, where the score is at least 0."""
    differences: Floats
    """Entry j is ``(gain(w + h[j] * e_j) - gain(w - h[j] * e_j)) / 2``. It is empty without h."""


class SplitObjective:
    """The information gain, in bits, of splits of a dataset with boolean labels."""

    def __init__(self, dataset: InMemoryDataset) -> None:
        self.dataset = dataset
        self.class_totals = [int(total) for total in dataset.get_class_totals(2).tolist()]
        self.calculator = kernels.split_histogram.GainCalculator(*self.class_totals)

    def evaluate_split(
        self, w: Floats, h: Floats | None = None, center: Floats | None = None
    ) -> SplitEvaluation:
        """Evaluate the split ``[X - center, 1] @ w >= 0``, and its differences over the steps h.

        Adding h[j] to w[j] adds ``h[j] * x[j]`` to a row's score, so one pass gives every
        difference. The kernel returns the resulting changes of the counts as [class, sign, j].
        """
        X, y = self.dataset.X, self.dataset.row_data.y
        count_positive_side = kernels.split_counts.count_positive_side

        def count_block(rows: slice) -> tuple[Any, ...]:
            block = X.get_block(rows)
            counts, changes, nan_count, is_finite = count_positive_side(
                block, y[rows], w, center, h
            )
            return np.array(counts, dtype=np.float64), changes, nan_count, not is_finite

        counts, changes, nan_count, non_finite_block_count = map_reduce(
            count_block, split_rows_for_scoring(X, w), _add_tuples, self.dataset.n_threads
        )
        if non_finite_block_count:
            raise_for_non_finite_scores(X, nan_count > 0)
        differences = np.zeros(0)
        if h is not None:
            gains = self.calculator.compute_from_count_arrays(*counts[:, None, None] + changes)
            differences = (gains[0] - gains[1]) / 2
        gain = self.calculator.compute_from_counts(*map(int, counts.tolist()))
        return SplitEvaluation(gain, counts, differences)

    def find_column_splits(self, min_side_count: int, only_best: bool = False) -> list[ColumnSplit]:
        """Return the best split of each column that leaves `min_side_count` rows on each side.

        The search is branch and bound: the splits between histogram bins bound the impurity from
        above. With `only_best` the columns have a common bound, so only the splits that tie for the
        minimum impurity are exact.
        """
        X, y, n_threads = self.dataset.X, self.dataset.row_data.y, self.dataset.n_threads
        kernel, totals = kernels.split_histogram, self.class_totals
        common_bound = math.inf  # A race between threads affects the pruning but not the result.

        def search_columns(columns: range) -> list[ColumnSplit]:
            nonlocal common_bound
            histograms = [
                kernel.SplitHistogram(
                    values, y if rows is None else y[rows], totals, min_side_count
                )
                for values, rows in map(X.get_column, columns)
            ]
            if not kernel.fill_histograms(histograms):
                raise_for_non_finite_scores(X, has_nan=True)
            bounds = [histogram.compute_coarse_impurity() for histogram in histograms]
            common_bound = min(common_bound, *bounds)
            return [
                ColumnSplit(*histogram.find_best_split(common_bound if only_best else bound))
                for histogram, bound in zip(histograms, bounds, strict=True)
            ]

        n_threads = n_threads if X.n_rows * estimate_read_cost(X) > MIN_BLOCK_COST / 2 else 1
        max_task_size = 1 if X.conversion_bytes_per_row else MAX_COLUMNS_PER_TASK
        n_tasks = math.ceil(X.n_columns / (max_task_size * n_threads)) * n_threads
        edges = np.unique(np.linspace(0, X.n_columns, n_tasks + 1).round().astype(int))
        results = map_parallel(search_columns, list(map(range, edges[:-1], edges[1:])), n_threads)
        return [split for splits in results for split in splits]

    def is_positive_side(self, counts: Array) -> bool:
        """Return whether a side with these class counts has the higher fraction of class 1.

        If both sides have the same fraction, return True.
        """
        return int(counts[1]) * self.class_totals[0] >= int(counts[0]) * self.class_totals[1]


def _add_tuples(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(operator.add, first, second))
