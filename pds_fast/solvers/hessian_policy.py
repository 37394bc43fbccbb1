"""Decides when a new Hessian saves more passes than it costs, and which type to form."""

import math
from dataclasses import dataclass

from pds_fast.objectives.hessian import DIAGONAL, EXACT, IMPLICIT, MAX_HESSIAN_SIZE, HessianSpec
from pds_fast.objectives.objective import Objective

MIN_ROWS_PER_COEFFICIENT = 12
"""A Hessian that is sampled from fewer rows is too noisy to be worth factoring."""
MAX_FLOAT64_SIZE = 24
"""Up to this size float32 saves nothing, because packing the rows costs more than the products."""
MIN_BLOCK_SIZE, MAX_BLOCK_CLASSES = 100, 4
"""With more classes, a pass is vectorized over them and costs far less than their blocks."""
MAX_JOINT_SIZE = 1500
"""Above this size, one matrix per class gains more for its cost than one for all classes."""


@dataclass(slots=True)
class ConvergenceState:
    """How the descent is progressing with its current Hessian."""

    spec: HessianSpec
    steps_since_hessian: int
    steps_since_hessian_matrix: int
    """Unlike `steps_since_hessian`, this is not reset by a new diagonal."""
    score_change_since_hessian: float
    next_score_change: float
    """The typical score change of the next step."""
    rate: float
    """The factor by which recent steps reduced the decrement."""
    log_gap_ratio: float
    """The logarithm of the gap over the target gap, if the Hessian were current."""


class HessianUpdatePolicy:
    def __init__(self, objective: Objective) -> None:
        self._objective, traits = objective, objective.traits
        n_scores, row_size = objective.shape
        allows_blocks = n_scores > 1 and objective.has_l2 and not objective.has_l1
        self._is_joint = not (allows_blocks and objective.size > MAX_JOINT_SIZE)
        size = objective.size if self._is_joint else row_size
        self._fits_in_memory = size * objective.size <= MAX_HESSIAN_SIZE**2
        self._is_float32 = size > MAX_FLOAT64_SIZE and not traits.is_sparse
        # This fraction costs 1/3 to 2 passes. A pass over float32 data takes half as long.
        fraction = min(1 / 8, 50 / size) / (2 if traits.is_float32 else 1)
        self._sample_size = max(MIN_ROWS_PER_COEFFICIENT * size, fraction * objective.n_rows, 2000)
        if traits.is_sparse and n_scores == 1:
            self._sample_size = math.inf  # The factorization costs more than all the rows do.
        # Orthant-wise steps need a preconditioner that can be restricted to the active set.
        allows_block = traits.is_sparse and not objective.has_l1 and n_scores <= MAX_BLOCK_CLASSES
        self._block_spec = self._create_block_spec() if allows_block else None

    def select_initial(
        self, previous: HessianSpec | None = None, previous_n_iter: int = 0
    ) -> HessianSpec:
        """Select for the starting point, given how a previous, similar problem ended."""
        if self._objective.traits.has_cheap_hessian:
            return EXACT
        if previous is None:
            return DIAGONAL
        if previous.block_size:
            return self._block_spec or DIAGONAL
        if previous == DIAGONAL and self._estimate_cost_in_passes() > max(2, previous_n_iter / 3):
            return DIAGONAL
        self._is_float32 &= previous.is_float32 or previous in (DIAGONAL, EXACT)
        return self._create_matrix_spec()

    def select_next(self, state: ConvergenceState) -> HessianSpec | None:
        """Select for the next iterate of a large problem; None keeps the current Hessian."""
        spec, age = state.spec, state.steps_since_hessian
        if spec.n_rows and not spec.is_float32:  # float32 proved too inaccurate.
            self._is_float32 = False
        if self._fits_in_memory and self._is_matrix_worthwhile(state):
            if spec.is_full_matrix and age >= 2 and state.score_change_since_hessian < 1:
                self._sample_size *= 3  # It is not stale, so its sample must be too small.
            return self._create_matrix_spec()
        if self._block_spec and self._is_block_worthwhile(self._block_spec, state):
            return self._block_spec
        if spec == DIAGONAL and state.score_change_since_hessian > 2 and age >= 3:
            return DIAGONAL
        return None

    def select_best_matrix(self) -> HessianSpec:
        return EXACT if self._objective.size <= MAX_HESSIAN_SIZE else self._create_matrix_spec()

    def select_more_accurate(self, spec: HessianSpec) -> HessianSpec | None:
        """Select after `spec` has stalled. Return None if it was the most accurate type."""
        if spec.is_implicit:
            return None
        if spec.is_full_matrix or self._objective.size > MAX_HESSIAN_SIZE:
            return IMPLICIT
        matrix_spec = self._create_matrix_spec()
        return matrix_spec if matrix_spec.is_full_matrix else EXACT

    def _create_block_spec(self) -> HessianSpec | None:
        """Return a block of frequent columns that costs about half a pass to factor."""
        n_scores, row_size = self._objective.shape
        size = int((1.5 * self._objective.pass_cost / n_scores) ** (1 / 3))
        size = min(size, row_size // 2, int(MAX_HESSIAN_SIZE / math.sqrt(n_scores)))
        return (
            HessianSpec(math.inf, is_joint=False, block_size=size)
            if size >= MIN_BLOCK_SIZE
            else None
        )

    def _is_block_worthwhile(self, block_spec: HessianSpec, state: ConvergenceState) -> bool:
        """The cost estimate counts every entry, so it is several times that of the block's."""
        cost = self._objective.estimate_hessian_cost(block_spec) / self._objective.pass_cost
        if state.spec == DIAGONAL:
            return state.steps_since_hessian_matrix >= max(2, cost / 5)
        is_stale = state.spec.block_size > 0 and state.score_change_since_hessian > 4
        return is_stale and state.steps_since_hessian >= max(3, cost / 2)

    def _create_matrix_spec(self) -> HessianSpec:
        if not self._fits_in_memory:
            return DIAGONAL
        n_terms = self._objective.n_rows * (self._objective.shape[0] if self._is_joint else 1)
        n_rows = self._sample_size if 2 * self._sample_size < n_terms else math.inf
        return HessianSpec(n_rows, self._is_float32, self._is_joint)

    def _estimate_cost_in_passes(self) -> float:
        objective = self._objective
        return objective.estimate_hessian_cost(self._create_matrix_spec()) / objective.pass_cost

    def _is_matrix_worthwhile(self, state: ConvergenceState) -> bool:
        """Compare the predicted number of remaining passes with and without a new matrix."""
        cost, spec = self._estimate_cost_in_passes(), state.spec
        if spec == DIAGONAL and cost < 2:
            return True
        # Far from the minimum a Hessian soon becomes stale. Spending no more on Hessians than on
        # passes keeps the total within a small factor of the optimal schedule.
        if state.steps_since_hessian_matrix + 1 < 0.7 * cost:
            return False
        if self._is_joint:
            n_rows = self._create_matrix_spec().n_rows
            new_rate = min(0.3, 1e-3 + 2 * self._objective.size / n_rows)
        elif spec == DIAGONAL or state.score_change_since_hessian > 2:
            new_rate = 0.6
        else:
            return False
        is_fresh_newton = spec.is_full_matrix and not state.steps_since_hessian
        rate = new_rate + state.next_score_change**2 / 4 if is_fresh_newton else state.rate
        log_rate = -math.log(min(max(rate, 1e-9), 0.99))
        staleness = state.score_change_since_hessian * spec.is_full_matrix
        passes_without = (state.log_gap_ratio + staleness) / log_rate
        passes_with = 1 + max(state.log_gap_ratio - log_rate, 0) / -math.log(new_rate)
        return passes_without > passes_with + cost
