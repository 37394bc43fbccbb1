"""A validated classification problem, which can be solved at any penalty strength."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pds_fast.datasets.base import Dataset
from pds_fast.datasets.training_data import TrainingData
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.labels import compute_class_factors, renumber_present_classes
from pds_fast.model import Model
from pds_fast.objectives.losses import Loss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.parallel.blas import configure_numerics
from pds_fast.solvers.base import DescentState, SolverResult, SolverSettings, WarmStart
from pds_fast.solvers.selection import minimize
from pds_fast.training.identifiability import minimize_norm
from pds_fast.training.level_structure import LevelStructure, analyze_levels
from pds_fast.training.memory_check import check_memory, describe_memory_shortage
from pds_fast.training.options import FitOptions
from pds_fast.training.reporting import create_reporter, warn_about_status
from pds_fast.utils.typing import Array, Floats

MIN_FLOAT32_TOL = 1e-6
"""The smallest default tolerance for float32 data."""
MIN_IDENTIFYING_L2 = 1e-3
"""A weaker L2 penalty changes the objective too little to determine dependent coefficients."""


@dataclass(frozen=True)
class FitResult:
    w: Floats
    """Of shape (n_scores, n_columns + 1), with the intercept last. It applies to the raw X."""
    objective: float
    """In the scale that `fit` documents."""
    penalty_spec: PenaltySpec
    """In the scale of the solvers' values."""
    solver_results: list[SolverResult]
    """One for each class of a one-vs-rest fit, and otherwise one."""


@dataclass(frozen=True)
class Problem:
    dataset: Dataset
    """Its non-zero sample weights have a mean of 1, which the solvers' thresholds assume."""
    classes: Array
    encoder: FeatureEncoder
    mean_sample_weight: float = 1.0
    """Of the weights as given, including class weights."""
    has_zero_weights: bool = False

    @classmethod
    def from_data(
        cls, data: TrainingData, class_weight: Any = None, *, allow_single_class: bool = False
    ) -> Self:
        """Normalize the weights. A class with no weight is dropped, as if its rows were absent.

        If only one class has weight, `allow_single_class` keeps every class instead of raising
        ValueError. `solve` does not support such a problem.
        """
        dataset, classes = data.dataset, data.classes
        if data.nonzero_weight_count is None and class_weight is None:
            return cls(dataset, classes, data.encoder)
        totals = dataset.get_class_totals(len(classes))
        factors = compute_class_factors(classes, totals, class_weight)
        if not factors.any():
            raise ValueError("class_weight is zero for every class")
        is_present = totals * factors > 0
        if allow_single_class and is_present.sum() == 1:
            is_present[:] = True
        if is_present.sum() < 2:
            label = classes.tolist()[is_present.argmin()]
            raise ValueError(f"the weights are zero for all of class {label!r}; a fit needs two")
        new_indices = None if is_present.all() else renumber_present_classes(is_present)
        row_count = data.nonzero_weight_count or dataset.info.n_rows
        mean_weight = float(totals @ factors) / row_count
        has_zero_weights = row_count < dataset.info.n_rows or not is_present.all()
        dataset = dataset.relabel_classes(new_indices, factors / mean_weight)
        return cls(dataset, classes[is_present], data.encoder, mean_weight, has_zero_weights)

    @cached_property
    def level_structure(self) -> LevelStructure:
        """Takes one pass, and requires a categorical column."""
        return analyze_levels(self.dataset, self.encoder.level_boundaries)

    def create_penalty_spec(self, options: FitOptions) -> PenaltySpec:
        strength = 1 / float(options.C) / self.mean_sample_weight
        if math.isinf(strength):
            raise ValueError(
                f"C={options.C} is too small: with a mean sample weight of "
                f"{self.mean_sample_weight:g}, the penalty overflows float64"
            )
        l1 = strength * float(options.l1_ratio)
        return PenaltySpec(strength - l1, l1)

    def create_objective(self, options: FitOptions, loss: Loss | None = None) -> Objective:
        """Return the objective that `fit` documents, divided by `get_objective_scale`."""
        spec, n_classes = self.create_penalty_spec(options), len(self.classes)
        loss = loss or options.create_loss(n_classes)
        n_subproblems = n_classes if n_classes > 2 and loss.n_scores == 1 else 1
        return Objective.create(
            self.dataset, loss, spec, bool(options.fit_intercept), n_subproblems
        )

    def get_objective_scale(self, options: FitOptions) -> float:
        return self.mean_sample_weight * (1 if math.isinf(options.C) else float(options.C))

    def solve(self, options: FitOptions, start: Floats | FitResult | None = None) -> FitResult:
        """Minimize the objective, from coefficients or from the result of a similar problem."""
        info, loss = self.dataset.info, options.create_loss(len(self.classes))
        with configure_numerics(info.n_rows, info.n_columns, loss.n_scores):
            objective, settings = (
                self.create_objective(options, loss),
                self.create_settings(options, loss),
            )
            check_memory(objective)
            try:
                results = minimize(objective, settings, _create_warm_starts(objective, start))
            except MemoryError as error:  # `check_memory` uses a lower bound.
                cause = "the solver could not allocate its working memory"
                raise ValueError(describe_memory_shortage(objective, cause)) from error
            return self.create_result(objective, options, objective.penalty_spec, results)

    def create_settings(self, options: FitOptions, loss: Loss) -> SolverSettings:
        default_tol = max(loss.default_tol, MIN_FLOAT32_TOL * self.dataset.info.is_float32)
        return SolverSettings(
            tol=float(options.tol or default_tol),
            max_iter=int(options.max_iter),
            min_gap_denominator=min(1, 1 / self.mean_sample_weight),
            report=create_reporter(options.progress, self.get_objective_scale(options)),
        )

    def create_result(
        self,
        objective: Objective,
        options: FitOptions,
        spec: PenaltySpec,
        results: list[SolverResult],
    ) -> FitResult:
        """Convert the solvers' results for `objective`, under the penalty `spec`, to raw X."""
        w = objective.centering.uncenter_coefficients(np.concatenate([r.w for r in results]))
        value = sum(result.value for result in results)
        if self.encoder.schema.levels and not spec.has_l1:
            old_w, w = w, self._minimize_norm(w, objective.fit_intercept, spec.uniform_l2)
            value += spec.compute_value(w) - spec.compute_value(old_w)
        if objective.loss.n_scores > 1:
            w[:, -1] -= w[:, -1].mean()
        return FitResult(w, self.get_objective_scale(options) * value, spec, results)

    def fit_model(self, options: FitOptions, start: Floats | None = None) -> Model:
        """Solve the problem, warn if it did not converge, and return the model."""
        result = self.solve(options, start)
        warn_about_status(result.solver_results, "lower C")
        return self.build_model_from_result(options, result)

    def build_model_from_result(self, options: FitOptions, result: FitResult) -> Model:
        """Return the model of a result that `solve` gave for `options`."""
        return self.build_model(
            result.w,
            converged=all(r.converged for r in result.solver_results),
            n_iter=max(r.n_iter for r in result.solver_results),
            objective=result.objective,
            loss=options.loss,
            C=float(options.C),
            l1_ratio=float(options.l1_ratio),
            fit_intercept=bool(options.fit_intercept),
        )

    def build_model(self, w: Floats, *, center_levels: bool = False, **fields: Any) -> Model:
        """Return a model with the coefficients w, laid out as in `FitResult`, and other `fields`.

        `center_levels` selects the minimum-norm coefficients, as `solve` already does.
        """
        if center_levels and self.encoder.schema.levels:
            with configure_numerics(self.dataset.info.n_rows, w.shape[1] - 1, len(w)):
                w = self._minimize_norm(w, fit_intercept=True, l2=0)
        return Model(w[:, :-1], w[:, -1], self.classes, **self.encoder.to_dict(), **fields)

    def build_model_from_bias_first(
        self, w: Floats, *, center_levels: bool = True, **fields: Any
    ) -> Model:
        """As `build_model`, for two classes and a flat w whose first entry is the intercept."""
        return self.build_model(np.roll(w, -1)[None], center_levels=center_levels, **fields)

    def _minimize_norm(self, w: Floats, fit_intercept: bool, l2: float) -> Floats:
        if l2 < MIN_IDENTIFYING_L2 or self.has_zero_weights:
            structure = self.level_structure
        else:
            structure = LevelStructure.assume_independent(self.encoder.level_boundaries)
        return minimize_norm(w, structure, fit_intercept)


def _create_warm_starts(
    objective: Objective, start: Floats | FitResult | None
) -> list[WarmStart | None]:
    count = objective.n_subproblems
    if start is None:
        return [None] * count
    states: list[DescentState | None] = [None] * count
    if isinstance(start, FitResult):
        states = [r.warm_start and r.warm_start.state for r in start.solver_results]
        start = start.w
    rows = map(objective.convert_raw_coefficients, start.reshape(count, -1))
    return list(map(WarmStart, rows, states))
