"""The coefficient table of a logistic model, and its computation from the training data."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from pds_fast.datasets.loading import load_training_data
from pds_fast.datasets.training_data import LoadOptions
from pds_fast.inference.covariance import compute_standard_errors, convert_to_contrasts
from pds_fast.model import Model
from pds_fast.objectives.hessian import MAX_HESSIAN_SIZE
from pds_fast.objectives.objective import Objective
from pds_fast.parallel.blas import configure_numerics
from pds_fast.solvers.base import SolverStatus
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import Problem
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Array, Floats

NOTE_PREFIX = "No standard errors or p-values are reported, because "
PENALIZED = "the fit is penalized. Fit with an infinite C to get them."
SEPARATED = "the classes are completely or quasi-completely separated: no finite optimum exists."
RANK_DEFICIENT = "X is rank-deficient. Drop its constant or linearly dependent columns."
NOT_CONVERGED = "the fit does not converge."


@set_public_module
@dataclass(frozen=True, eq=False)
class Summary:
    """The coefficients of a logistic model and their Wald statistics, from `Model.summary`.

    Print it for a table. The intercept comes first, if one was fitted. With three or more classes,
    each array has a row for each class after the first, which is the base class.

    Attributes
    ----------
    params : ndarray of shape (n_params,) or (n_classes - 1, n_params)
    std_errors, z_values, p_values, odds_ratios : ndarray with the shape of `params`
        All except `odds_ratios` are NaN if `note` is set.
    names : tuple of str
        The name of each parameter.
    classes : ndarray of shape (n_classes,)
    n_rows : float
        The number of rows, or the sum of the sample weights.
    log_likelihood, aic : float
    note : str or None
        The reason that Wald inference is invalid for this fit, or None if it is valid.
    reference_indices : tuple of int
        The indices in `names` of the reference levels. The other levels of a categorical column
        are contrasts against its reference. A level with no row of non-zero weight is NaN.
    """

    params: Floats
    std_errors: Floats
    names: tuple[str, ...]
    classes: Array
    n_rows: float
    log_likelihood: float
    aic: float
    note: str | None
    reference_indices: tuple[int, ...] = ()

    @property
    def z_values(self) -> Floats:
        """The Wald statistics, ``params / std_errors``."""
        with np.errstate(invalid="ignore"):  # A reference level gives 0 / 0.
            return self.params / self.std_errors

    @property
    def p_values(self) -> Floats:
        """The two-sided p-values of `z_values` under the standard normal distribution."""
        return 2 * ndtr(-np.abs(self.z_values))

    @property
    def odds_ratios(self) -> Floats:
        """The odds ratios, ``exp(params)``."""
        with np.errstate(over="ignore"):
            return np.exp(self.params)

    def conf_int(self, alpha: float = 0.05) -> Floats:
        """Return the Wald confidence intervals.

        Parameters
        ----------
        alpha : float
            The significance level. The intervals have coverage ``1 - alpha``.

        Returns
        -------
        ndarray of shape ``(*params.shape, 2)``
            The lower and upper bounds.
        """
        if not 0 < alpha < 1:
            raise ValueError(f"alpha must be between 0 and 1, not {alpha!r}")
        half_width = -ndtri(alpha / 2) * self.std_errors
        return np.stack([self.params - half_width, self.params + half_width], axis=-1)

    def __repr__(self) -> str:
        columns = {"coef": self.params}
        if self.note is None:
            lower, upper = np.moveaxis(self.conf_int(), -1, 0)
            columns |= {"std err": self.std_errors, "z": self.z_values, "p": self.p_values}
            columns |= {"[2.5%": lower, "97.5%]": upper}
        columns["odds ratio"] = self.odds_ratios
        width, (base_class, *other_classes) = max(map(len, self.names)), self.classes.tolist()
        statistics = f"{self.n_rows:,.10g} rows, log-likelihood {self.log_likelihood:.8g}"
        aic_text = "" if np.isnan(self.aic) else f", AIC {self.aic:.8g}"
        lines = [f"Logistic regression: {statistics}{aic_text}"]
        header = " " * width + "".join(f"{title:>13}" for title in columns)
        tables = np.stack([np.atleast_2d(values) for values in columns.values()], axis=-1)
        placeholders = dict.fromkeys(np.flatnonzero(np.isnan(tables[0, :, 0])).tolist(), "no rows")
        # A summary pickled by 0.2.1 marks its reference levels only by a zero standard error.
        zero_errors = np.flatnonzero(np.atleast_2d(self.std_errors)[0] == 0).tolist()
        placeholders |= dict.fromkeys(self.reference_indices or zero_errors, "reference")
        for label, table in zip(other_classes, tables, strict=True):
            lines += ["", f"{label!r} against {base_class!r}", header]
            for index, (name, row) in enumerate(zip(self.names, table, strict=True)):
                cells = "".join(f"{value:>#13.5g}" for value in row)
                lines.append(f"{name:<{width}}{placeholders.get(index, cells):>13}")
        return "\n".join(lines if self.note is None else [*lines, "", self.note])


class _Estimate(NamedTuple):
    w: Floats
    """The coefficients of the raw X, of shape (n_scores, n_columns + 1), intercept last."""
    loss: float
    """The negative log-likelihood."""
    invalid_reason: str | None
    """The reason that `std_errors` is None."""
    rank: float = math.nan
    std_errors: Floats | None = None


def compute_summary(
    model: Model, X: Any, y: Any, sample_weight: Any, drop_missing: bool
) -> Summary:
    """Implement `Model.summary`."""
    if model.loss != "logistic":
        raise ValueError(f"loss={model.loss!r} has no likelihood; fit with loss='logistic'")
    load_options = LoadOptions(None, None, drop_missing, model.encoder.schema, model.classes)
    problem = Problem.from_data(load_training_data(X, y, sample_weight, load_options))
    info, (n_scores, n_columns) = problem.dataset.info, model.coef.shape
    if info.n_columns != n_columns or not np.array_equal(problem.classes, model.classes):
        raise ValueError(
            f"X and y have {info.n_columns} columns and the classes {problem.classes}, but the "
            f"model was fitted on {n_columns} columns and the classes {model.classes}"
        )
    options = FitOptions(C=math.inf, fit_intercept=model.fit_intercept, tol=1e-12)
    with configure_numerics(info.n_rows, n_columns, n_scores):
        objective = problem.create_objective(options)
        estimate = _compute_estimate(model, problem, objective, options)
    params, is_free = convert_to_contrasts(estimate.w, problem, model.fit_intercept)
    if n_scores > 1:
        params = params[1:] - params[0]
    errors = np.full_like(params, np.nan) if estimate.std_errors is None else estimate.std_errors
    errors, is_reference = errors / math.sqrt(problem.mean_sample_weight), ~is_free
    if problem.encoder.schema.levels:
        unobserved = np.flatnonzero(~problem.level_structure.is_observed)
        params[:, unobserved] = errors[:, unobserved] = np.nan
        is_reference[unobserved] = False

    # A summary has the intercept first, if any, and no class axis for two classes.
    rows = 0 if n_scores == 1 else slice(None)
    columns = np.arange(-1 if model.fit_intercept else 0, n_columns)
    names = (model.encoder if model.feature_names else problem.encoder).output_names
    return Summary(
        params[rows].take(columns, axis=-1),
        errors[rows].take(columns, axis=-1),
        ("intercept",) * model.fit_intercept + names,
        model.classes,
        problem.mean_sample_weight * float(objective.class_totals.sum()),
        log_likelihood=-estimate.loss,
        aic=2 * (estimate.loss + estimate.rank),
        note=estimate.invalid_reason and NOTE_PREFIX + estimate.invalid_reason,
        reference_indices=tuple(np.flatnonzero(is_reference[columns]).tolist()),
    )


def _compute_estimate(
    model: Model, problem: Problem, objective: Objective, options: FitOptions
) -> _Estimate:
    """Refine the coefficients of an unpenalized `model`, and compute their standard errors."""
    w = np.column_stack([model.coef, model.intercept])
    request = objective.create_request(objective.centering.center_coefficients(w))
    loss = problem.mean_sample_weight * problem.dataset.evaluate_loss_checked(request).loss
    _check_training_data(model, problem, w, loss)
    if math.isfinite(model.C):
        return _Estimate(w, loss, PENALIZED)
    if (size := objective.size) > MAX_HESSIAN_SIZE:
        raise ValueError(f"summary takes at most {MAX_HESSIAN_SIZE:,} coefficients, not {size:,}")

    result = problem.solve(options, w)
    if math.isnan(model.objective) and loss - result.objective > 1e-4 * max(loss, 1):
        raise ValueError("coef is not the maximum-likelihood estimate for X and y; fit with C=inf")
    solution = result.solver_results[0]
    if solution.status == SolverStatus.SEPARATED:
        return _Estimate(result.w, result.objective, SEPARATED)
    if solution.gap > 1e-7:
        return _Estimate(result.w, result.objective, NOT_CONVERGED)
    rank, refined = compute_standard_errors(objective, solution.w, problem)
    if refined is None:  # Among the equivalent coefficients, `result.w` has the minimum norm.
        return _Estimate(result.w, result.objective, RANK_DEFICIENT, rank)
    w, std_errors = refined
    return _Estimate(w, result.objective, None, rank, std_errors)


def _check_training_data(model: Model, problem: Problem, w: Floats, loss: float) -> None:
    """Check that the data reproduces `model.objective`, as other data gives another estimate."""
    value = loss
    if math.isfinite(model.C):
        options = FitOptions(C=model.C, l1_ratio=model.l1_ratio)
        penalty = problem.create_penalty_spec(options).compute_value(w)
        value = model.C * loss + problem.get_objective_scale(options) * penalty
    if abs(value - model.objective) > 1e-5 * max(model.objective, 1):
        raise ValueError(
            f"the model's objective was {model.objective:.8g}, but on this data it is {value:.8g}; "
            "pass the rows that it was fitted on, with the product of any sample and class weights "
            "as sample_weight"
        )
