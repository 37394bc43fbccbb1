"""The function that the solvers minimize: ``sum(sample_weight * loss(scores)) + penalty(w)``."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Self, cast

import numpy as np

from pds_fast.backends.cost_model import (
    SMALL_STEP_COST,
    SOLVER_COEFFICIENT_COST,
    SOLVER_STEP_COST,
    estimate_cholesky_cost,
    estimate_gram_cost,
    estimate_read_cost,
    estimate_row_cost,
)
from pds_fast.datasets.base import ColumnSelectable, Dataset
from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult, GramRequest, HingeTerms
from pds_fast.objectives._penalty import Penalty
from pds_fast.objectives.centering import ColumnCentering
from pds_fast.objectives.hessian import EXACT, MAX_HESSIAN_SIZE, HessianSpec
from pds_fast.objectives.losses import Loss
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.utils.typing import Array, Floats

MIN_COLUMN_SCALE = 1e-140
"""The squares of smaller values underflow."""


@dataclass(slots=True)
class Iterate:
    """The objective's value and derivatives at `w`."""

    w: Floats
    value: float
    gradient: Floats
    """Of the smooth part, which excludes the L1 penalty."""
    max_score_change: float
    """Over the step that led here, normalized by the loss; 0 if it was not measured."""
    total_curvature: float
    rounding_error: float
    """A bound on the relative rounding error of `value`."""
    hinge_terms: HingeTerms | None = None


@dataclass(slots=True)
class ProblemTraits:
    """The properties of a problem on which solvers and reductions are selected."""

    n_rows: int
    n_columns: int
    n_dense_columns: int
    is_sparse: bool
    is_float32: bool
    row_read_cost: float
    loss: Loss
    penalty: PenaltySpec
    capabilities: frozenset[type]
    """The optional protocols of the dataset."""
    allows_csr_copy: bool
    has_cheap_hessian: bool
    """Whether a Newton step with an exact Hessian is cheap."""


@dataclass
class Objective:
    """Its argument w is flat: for each score, the coefficients and then the intercept.

    The scores are ``[X - centering.center, 1] @ w``.
    """

    dataset: Dataset
    loss: Loss
    centering: ColumnCentering
    penalty_spec: PenaltySpec
    fit_intercept: bool
    subsample_stride: int = 1
    n_subproblems: int = 1
    """If above 1, the class count of a one-vs-rest problem; see `select_subproblem`."""
    allows_csr_copy: bool = False
    """Whether X is a small intermediate result, which a solver may copy to CSR format."""

    def __post_init__(self) -> None:
        self.shape = self.loss.n_scores, self.dataset.info.n_columns + 1
        """Of w, with a row for each score."""
        self.size = self.shape[0] * self.shape[1]
        self.n_rows = self.dataset.info.n_rows / self.subsample_stride
        self.has_l1, self.has_l2 = self.penalty_spec.has_l1, self.penalty_spec.has_l2
        self.is_penalized = self.has_l1 or self.has_l2
        self.can_diverge = not (self.is_penalized or self.loss.attains_zero)
        """Whether separable classes would send coefficients to infinity."""
        self.traits = self._compute_traits()

    @classmethod
    def create(
        cls,
        dataset: Dataset,
        loss: Loss,
        penalty_spec: PenaltySpec,
        fit_intercept: bool,
        n_subproblems: int = 1,
    ) -> Self:
        """Estimate the centering from a few rows of `dataset`, and return the objective."""
        centering = ColumnCentering.estimate(dataset, fit_intercept)
        if not penalty_spec.uniform_l2 >= MIN_COLUMN_SCALE**2:
            is_tiny = (centering.robust_scale > 0) & (centering.robust_scale < MIN_COLUMN_SCALE)
            if (is_tiny := is_tiny & (penalty_spec.l2 < MIN_COLUMN_SCALE**2)).any():
                raise ValueError(
                    f"column {is_tiny.argmax()} of X is too small to square: its scale is below "
                    f"{MIN_COLUMN_SCALE:g}. Multiply it by a constant"
                )
        return cls(dataset, loss, centering, penalty_spec, fit_intercept, 1, n_subproblems)

    @cached_property
    def penalty(self) -> Penalty:
        spec = self.penalty_spec
        if self.subsample_stride > 1:
            # A subsample can be separable when the dataset is not, so it gets an additional ridge
            # term: a prior of one unit of score per robust scale of each column.
            spec, scale = spec.divide(self.subsample_stride), self.centering.robust_scale
            spec = PenaltySpec(spec.l2 + np.where(scale, np.minimum(scale, 1e150), 1) ** 2, spec.l1)
        return spec.create_penalty(self.shape[0], self.shape[1] - 1)

    def _compute_traits(self) -> ProblemTraits:
        info = self.dataset.info
        rows_cost = self.n_rows * estimate_row_cost(info, self.loss.n_scores)
        return ProblemTraits(
            info.n_rows,
            info.n_columns,
            info.n_dense_columns,
            info.is_sparse,
            info.is_float32,
            estimate_read_cost(info),
            self.loss,
            self.penalty_spec,
            self.dataset.capabilities,
            self.allows_csr_copy,
            self.size <= MAX_HESSIAN_SIZE
            and self.estimate_hessian_cost(EXACT) + rows_cost < SMALL_STEP_COST,
        )

    @property
    def exact_gram_request(self) -> GramRequest:
        """The request for the unscaled Hessian of the loss on all rows."""
        return _create_exact_gram_request(self.shape, self.fit_intercept)

    @property
    def class_totals(self) -> Floats:
        return self.dataset.get_class_totals(self.loss.n_scores, self.subsample_stride)

    def select_subproblem(self, class_index: int) -> Self:
        """Return the binary problem of one class against the rest."""
        if self.n_subproblems == 1:
            return self
        dataset = self.dataset.relabel_classes(np.arange(self.n_subproblems) == class_index)
        return replace(self, dataset=dataset, n_subproblems=1)

    def select_columns(self, mask: Array) -> Self:
        """Restrict a `ColumnSelectable` problem to `mask`, whose last entry is the intercept's."""
        columns = np.flatnonzero(mask[:-1])
        return replace(
            self,
            dataset=cast(ColumnSelectable, self.dataset).select_columns(columns),
            centering=self.centering.select_columns(columns),
            penalty_spec=self.penalty_spec.select_columns(columns),
        )

    def restrict_coefficients(self, w: Floats, mask: Array) -> Floats:
        """Return the entries of w that ``select_columns(mask)`` keeps."""
        return w.reshape(self.shape)[:, mask].ravel()

    def expand_coefficients(self, w: Floats, mask: Array) -> Floats:
        """Invert `restrict_coefficients`, with zeros for the other columns."""
        rows = np.zeros(self.shape)
        rows[:, mask] = w.reshape(len(rows), -1)
        return rows.ravel()

    def fit_null_model(self) -> tuple[Floats, float]:
        """Return a w whose only non-zero entries are intercepts, and its objective."""
        w = np.zeros(self.shape)
        w[:, -1], value = self.loss.fit_null_model(self.class_totals, self.fit_intercept)
        return w.ravel(), value

    def convert_raw_coefficients(self, raw_w: Floats) -> Floats:
        """Return a feasible w near coefficients that apply to the uncentered ``[X, 1]``."""
        w = self.centering.center_coefficients(raw_w).reshape(self.shape)
        w[:, -1] *= self.fit_intercept
        if len(w) > 1 and not self.has_l1:
            w -= w.mean(axis=0)
        return w.ravel()

    def estimate_hessian_cost(self, spec: HessianSpec) -> float:
        """Return the cost of forming and factoring a Hessian matrix."""
        n_scores, row_size = self.shape
        size, count = (self.size, 1) if spec.is_joint else (row_size, n_scores)
        n_terms = min(spec.n_rows * count, self.n_rows * n_scores)
        gram_cost = estimate_gram_cost(self.dataset.info, n_terms, size, spec.is_float32)
        return gram_cost + count * estimate_cholesky_cost(spec.block_size or size)

    @cached_property
    def pass_cost(self) -> float:
        """The cost of one solver step without a Hessian."""
        evaluation_cost = self.dataset.estimate_cost(self.create_request(np.empty(self.size)))
        return evaluation_cost + SOLVER_STEP_COST + SOLVER_COEFFICIENT_COST * self.size

    def create_request(self, w: Floats, step: Floats | None = None) -> EvaluationRequest:
        loss, center = self.loss, self.centering.center
        return EvaluationRequest(
            loss.kernel_type, w, center, self.subsample_stride, step, margin=loss.margin
        )

    def evaluate(self, w: Floats, step: Floats | None = None) -> Iterate:
        """Take one pass. If the `step` that led to w is given, measure its score change."""
        return self.create_iterate(w, self.dataset.evaluate_loss(self.create_request(w, step)))

    def create_iterate(self, w: Floats, evaluation: EvaluationResult) -> Iterate:
        """Add the penalty to the loss at w. This overwrites `evaluation.gradient`."""
        gradient, error = evaluation.gradient, evaluation.rounding_error
        value = evaluation.loss + self.penalty.compute_value_and_add_gradient(w, gradient)
        if not self.fit_intercept:
            gradient.reshape(self.shape)[:, -1] = 0
        if not math.isfinite(value):
            return Iterate(w, math.inf, gradient, math.inf, 0, error)
        score_change, curvature = (
            self.loss.normalize_score_change(evaluation),
            evaluation.total_curvature,
        )
        return Iterate(w, value, gradient, score_change, curvature, error, evaluation.hinge_terms)

    def compute_gradients(self, restricted: "Objective", points: Floats) -> Floats:
        """Return the loss's gradient at each row of `points`, from one product with X.

        `points` are coefficients of `restricted`, which is a result of `select_columns`.
        """
        raw_points = restricted.centering.uncenter_coefficients(points)
        scores = restricted.dataset.matmul(raw_points).reshape(-1, len(points), self.shape[0])
        dataset = cast(ColumnSelectable, self.dataset)
        request = self.create_request(np.empty(0))
        slopes = [dataset.compute_row_derivatives(request, z)[0] for z in scores.swapaxes(0, 1)]
        return dataset.transpose_matmul(np.concatenate(slopes).T, self.centering.center)

    def bound_curvature_norms(self) -> Floats:
        """Bound the square root of the loss Hessian's diagonal, for each column and at any w."""
        request = replace(self.create_request(np.zeros(self.size)), needs_diagonal=True)
        diagonal = self.dataset.evaluate_loss_checked(request).hessian_diagonal
        assert diagonal is not None
        # A binary loss has its largest curvature at zero. There, a class's softmax curvature is
        # (K - 1) / K**2, so the sum over the classes exceeds the largest possible one, 1/4.
        return np.sqrt(diagonal.reshape(self.shape).sum(axis=0))

    def require_finite_data(self) -> None:
        """Raise ValueError, with the location, if X has NaN or infinity. This is slow."""
        self.dataset.info.require_finite()

    def has_same_loss(self, other: "Objective") -> bool:
        """Return whether the objectives differ only in the strength of the same type of penalty."""
        first, second = (
            (o.loss, o.subsample_stride, o.fit_intercept, o.has_l1, o.has_l2) for o in (self, other)
        )
        return self.dataset is other.dataset and first == second

    def replace_penalty(self, iterate: Iterate, old_penalty: Penalty) -> Iterate:
        """Convert an iterate under `old_penalty` to this objective's penalty, without a pass."""
        gradient = iterate.gradient.copy()
        # The penalty is even, so evaluating it at -w subtracts its gradient.
        old_value = old_penalty.compute_value_and_add_gradient(-iterate.w, gradient)
        new_value = self.penalty.compute_value_and_add_gradient(iterate.w, gradient)
        return replace(iterate, value=iterate.value - old_value + new_value, gradient=gradient)


@lru_cache(16)
def _create_exact_gram_request(shape: tuple[int, int], fit_intercept: bool) -> GramRequest:
    scale = np.ones(shape)
    scale[:, -1] = fit_intercept
    return GramRequest(scale.ravel())
