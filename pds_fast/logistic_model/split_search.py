"""Searches for the hyperplane with the maximum information gain. The bias is last."""

import math
from collections.abc import Iterator

import numpy as np

from pds_fast import kernels
from pds_fast.backends.scoring import compute_scores
from pds_fast.logistic_model.moments import compute_mean_and_std
from pds_fast.logistic_model.split_objective import SplitObjective
from pds_fast.utils.typing import Floats

MIN_ANNEALING_STEPS, MAX_ANNEALING_STEPS = 70, 400
"""The bounds on the length of a round of annealing, unless `max_iter` requires a shorter one."""
FINAL_H = 0.02
"""The finite-difference step that the first round ends with, for coefficients of unit norm."""
MOMENTUM = 0.8
MAX_CONSECUTIVE_REJECTIONS = 8

type SplitIterate = tuple[Floats, float, float]
"""The coefficients to return if the search stops, their gain, and the last relative step length."""


def fit_stump(objective: SplitObjective, min_side_count: int) -> Floats | None:
    """Return the coefficients of the best single-column split, or None if no split exists."""
    splits = objective.find_column_splits(min_side_count, only_best=True)
    if math.isinf(min_impurity := min(split.impurity for split in splits)):
        return None
    limit = min_impurity + kernels.split_histogram.get_tie_tolerance(objective.dataset.X.n_rows)
    column = next(j for j, split in enumerate(splits) if split.impurity <= limit)
    _, value_below, value_above, counts_below = splits[column]

    is_increasing = objective.is_positive_side(np.subtract(objective.class_totals, counts_below))
    threshold = value_below / 2 + value_above / 2
    if not value_below < threshold < value_above:  # The two values are adjacent floats.
        threshold = value_above if is_increasing else value_below
    w = np.zeros(len(splits) + 1)
    w[[column, -1]] = (1, -threshold) if is_increasing else (-1, threshold)
    return w


def run_fixed_step_ascent(
    objective: SplitObjective, w: Floats, alpha: float, h: float
) -> Iterator[SplitIterate]:
    """Yield the iterates of ``w += alpha * gradient``, each with the gain before its step."""
    finite_difference_steps = np.full(len(w), h)
    while True:
        split = objective.evaluate_split(w, finite_difference_steps)
        step = alpha * (split.differences / h)
        w = w + step
        yield w, split.gain, float(np.linalg.norm(step) / (np.linalg.norm(w) or 1))


def run_annealed_ascent(
    objective: SplitObjective, w0: Floats, initial_h: float, max_iter: int
) -> Iterator[SplitIterate]:
    """Yield the best coefficients after each step of a graduated optimization of the gain.

    The gain is piecewise constant, and central differences over a step h smooth it at that scale.
    The iterate v is a unit vector in standardized coordinates, and each step has length h / 2. Two
    rounds of normalized gradient ascent with momentum decrease h geometrically. A final hill climb
    accepts only the steps that increase the gain.
    """
    mean, std = compute_mean_and_std(objective.dataset)
    scale = np.append(1 / np.where(std, std, np.inf), 1)
    # Centering makes a sparse column dense, so it applies only if the column's mean is large.
    is_dense = np.arange(len(mean)) < objective.dataset.X.n_dense_columns
    center = np.where(is_dense | (np.abs(mean) > std / 2), mean, 0)

    # The term of a constant column moves into the bias, which leaves the scores unchanged.
    centered_bias = w0[-1] + w0[:-1] @ np.where(std, center, mean)
    best_v = _normalize_vector(np.append(w0[:-1] * std, centered_bias))
    if not best_v[:-1].any():  # It defines no hyperplane, and all its differences are zero.
        best_v = _normalize_vector(np.append(std > 0, 0.0))
    best_w, best_gain = w0, objective.evaluate_split(w0).gain

    def evaluate_iterate(v: Floats, h: float) -> tuple[float, Floats]:
        """Return the gain and the ascent direction at v, and record v if it is the best so far."""
        nonlocal best_v, best_w, best_gain
        split = objective.evaluate_split(w := v * scale, h * scale, center)
        if split.gain > best_gain:
            w[-1] -= w[:-1] @ center
            best_v, best_w, best_gain = v, w, split.gain
        return split.gain, _normalize_vector(split.differences)

    n_steps = min(max(MIN_ANNEALING_STEPS, 4 * len(w0)), MAX_ANNEALING_STEPS)
    final_h = min(initial_h, FINAL_H)
    schedule = np.geomspace(initial_h, final_h, min(n_steps, max(max_iter * 3 // 8, 1)))
    h: float
    for h_factor in (1, 1 / 5):  # The second round restarts from the best iterate of the first.
        v, velocity = best_v, np.zeros(len(w0))
        for h in h_factor * schedule:
            # Momentum damps the oscillation across a ridge of the gain.
            velocity = MOMENTUM * velocity + evaluate_iterate(v, h)[1]
            yield best_w, best_gain, h / 2
            v = _normalize_vector(v + h / 2 * _normalize_vector(velocity))

    v, h, n_rejections = best_v, final_h, 0
    gain, direction = evaluate_iterate(v, h)
    while n_rejections < MAX_CONSECUTIVE_REJECTIONS:
        trial = _normalize_vector(v + h / 2 * direction)
        trial_gain, trial_direction = evaluate_iterate(trial, h)
        if trial_gain > gain:
            v, gain, direction, n_rejections = trial, trial_gain, trial_direction, 0
        else:
            h, n_rejections = h * 0.6, n_rejections + 1
        yield best_w, best_gain, h / 2 if n_rejections < MAX_CONSECUTIVE_REJECTIONS else 0.0


def _normalize_vector(v: Floats) -> Floats:
    """Return v scaled to unit norm without overflow, or zeros if v is zero."""
    v = v / (np.abs(v).max() or 1)
    return v / (np.linalg.norm(v) or 1)


def select_oriented_split(objective: SplitObjective, w: Floats, w0: Floats) -> Floats:
    """Return the better of w and w0, negated if necessary to put class 1 on the positive side.

    Both are evaluated on the uncentered X, where rounding can give a different gain.
    """
    split, initial_split = objective.evaluate_split(w), objective.evaluate_split(w0)
    if split.gain < initial_split.gain:
        w, split = w0, initial_split
    if objective.is_positive_side(split.counts):
        return w
    scores, negated = compute_scores(objective.dataset.X, w), -w
    # Without this shift, rows with a score of exactly 0 would stay on the positive side.
    negated[-1] += scores.max(where=scores < 0, initial=-np.finfo(np.float64).max) / 2
    return negated
