"""The gradient fitters for the cross entropy and the hinge loss."""

import math
from typing import Any

import numpy as np

from pds_fast.backends.cost_model import MAX_UNINTERRUPTED_COST, SCORE_COST, estimate_read_cost
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.encoding.encoder import FeatureEncoder
from pds_fast.encoding.schema import Schema
from pds_fast.kernels.evaluation import EvaluationRequest, LossType
from pds_fast.logistic_model.arguments import as_bias_first, as_bias_last, load_binary_dataset
from pds_fast.logistic_model.fixed_steps import create_fixed_step_descent
from pds_fast.logistic_model.iteration_config import (
    IterationConf,
    as_iteration_conf,
    has_converged,
    print_progress,
    report_convergence,
)
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.training.options import FitOptions
from pds_fast.training.problem import FitResult, Problem
from pds_fast.training.reporting import warn_about_status
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats


@set_public_module
def fitting_gradient_cross_entropy(
    X: Any, y: Any, w0: Any = None, *, conf: IterationConf | None = None
) -> Floats:
    """Fit logistic regression.

    Minimize the mean cross entropy in nats plus ``lam / (2 * N) * sum(w[1:]**2)``. If
    ``conf.alpha`` is set, run gradient descent with that learning rate. With ``R = [1, X]``, each
    step is ``w -= alpha * (R.T @ (sigmoid(R @ w) - y) / L + lam / N * [0, w[1:]])``.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The targets, from 0 to 1.
    w0 : array-like of shape (N + 1,), optional
        The initial coefficients, with the bias first. The default is zeros.
    conf : IterationConf, optional
        The settings. The fit stores its `last_iter` and `last_error` there.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.

    Raises
    ------
    ValueError
        If a fixed ``conf.alpha`` makes w overflow or, unless ``conf.min_error`` is 0, increases the
        cost by more than 10%.
    """
    return _fit_dataset(
        load_binary_dataset(X, y, allow_fractions=True), LossType.LOGISTIC, w0, conf
    )


@set_public_module
def fitting_gradient_svm(
    X: Any, y: Any, w0: Any = None, *, conf: IterationConf | None = None
) -> Floats:
    """Fit a linear support vector machine.

    With ``R = [1, X]`` and ``s = 2 * y - 1``, minimize the mean of ``max(0, 1 - s * (R @ w))`` plus
    ``lam / (2 * N) * sum(w[1:]**2)``. If ``conf.alpha`` is set, run subgradient descent with that
    learning rate: ``w -= alpha * (R.T @ (-s * (s * (R @ w) <= 1)) / L + lam / N * [0, w[1:]])``.

    Parameters
    ----------
    X : {array-like, sparse matrix, data frame} of shape (L, N)
        The features.
    y : array-like of shape (L,) or (L, 1)
        The labels, 0 or 1.
    w0 : array-like of shape (N + 1,), optional
        The initial coefficients, with the bias first. The default is zeros.
    conf : IterationConf, optional
        The settings. The fit stores its `last_iter` and `last_error` there.

    Returns
    -------
    ndarray of shape (N + 1,)
        The coefficients w, with the bias first.

    Raises
    ------
    ValueError
        If a fixed ``conf.alpha`` makes w overflow or, unless ``conf.min_error`` is 0, increases the
        cost by more than 10%.
    """
    return _fit_dataset(load_binary_dataset(X, y), LossType.HINGE, w0, conf)


def _fit_dataset(dataset: InMemoryDataset, loss: LossType, w0: Any, conf: Any) -> Floats:
    conf = as_iteration_conf(conf)
    w = None if w0 is None else as_bias_last(w0, dataset.X, "w0")
    if conf.alpha is None:
        return as_bias_first(minimize_cost(dataset, loss, w, conf).w[0])
    w = np.zeros(dataset.X.n_columns + 1) if w is None else w
    _run_gradient_descent(dataset, loss, w, conf, conf.alpha)
    return as_bias_first(w)


def _compute_l2(dataset: InMemoryDataset, conf: IterationConf) -> float:
    """Return ``1 / C = lam * L / N``, the L2 strength relative to a loss summed over the rows."""
    if conf.lam is None:
        return 1.0
    return conf.lam * float(dataset.get_class_totals(2).sum()) / dataset.X.n_columns


def minimize_cost(
    dataset: InMemoryDataset, loss: LossType, start: Floats | FitResult | None, conf: IterationConf
) -> FitResult:
    """Minimize the penalized loss with the solvers of `fit`. `start` has the bias last."""
    if not (totals := dataset.get_class_totals(2)).all():
        raise ValueError(f"y has only one class, {totals.argmax()}; a fit requires two")
    if math.isinf(l2 := _compute_l2(dataset, conf)):
        raise ValueError(f"lam={conf.lam} is too large: lam * L / N overflows float64")
    loss_name, C = "hinge" if loss == LossType.HINGE else "logistic", 1 / l2 if l2 else math.inf
    problem = Problem(dataset, np.array([0, 1]), FeatureEncoder(Schema(dataset.X.n_columns)))
    options = FitOptions(loss_name, C, max_iter=conf.max_iter, progress=conf.show)
    result = problem.solve(options, start)
    conf.last_iter, conf.last_error = result.solver_results[0].n_iter, result.solver_results[0].gap
    warn_about_status(result.solver_results, "raise lam")
    return result


def _run_gradient_descent(
    dataset: InMemoryDataset, loss: LossType, w: Floats, conf: IterationConf, alpha: float
) -> None:
    """Update w in place by (mini-batch) gradient descent with the learning rate `alpha`."""
    n_rows, l2 = dataset.X.n_rows, _compute_l2(dataset, conf)
    batch_size = min(conf.batch_size or n_rows, n_rows)

    def compute_cost() -> float:
        with np.errstate(all="ignore"):
            penalty = PenaltySpec(l2).compute_value(w[None])
            return (dataset.evaluate_loss(EvaluationRequest(loss, w)).loss + penalty) / n_rows

    # The initial cost also detects non-finite values in X. Steps that visit every row do so too.
    needs_initial_cost = conf.min_error or batch_size * conf.max_iter < n_rows
    initial_cost = compute_cost() if needs_initial_cost else 0
    stepper = create_fixed_step_descent(dataset, loss, w, batch_size)
    # The compiled loop returns at intervals, so that Python can handle signals and print progress.
    step_cost = batch_size * estimate_read_cost(dataset.X) + SCORE_COST * (len(w) + batch_size)
    report_interval = conf.max_iter // 20 if conf.show else conf.max_iter
    steps_per_call = max(min(int(MAX_UNINTERRUPTED_COST // step_cost), report_interval), 1)

    is_finite = math.isfinite(initial_cost)
    while (
        is_finite
        and stepper.n_steps < conf.max_iter
        and not has_converged(conf, stepper.relative_change)
    ):
        n_steps = min(steps_per_call, conf.max_iter - stepper.n_steps)
        is_finite = stepper.take_steps(
            n_steps, alpha, alpha, alpha * l2 / n_rows, conf.min_error or -1
        )
        print_progress(conf, stepper.n_steps, stepper.relative_change)

    conf.last_iter, conf.last_error = stepper.n_steps, stepper.relative_change
    advice = "set alpha=None for automatic step sizes"
    remedy = f"Lower alpha, standardize the columns of X, or {advice}."
    if not is_finite:
        dataset.X.require_finite()
        raise ValueError(f"alpha={alpha:g} overflows w after {stepper.n_steps} steps. {remedy}")
    if conf.min_error and not (cost := compute_cost()) <= 1.1 * initial_cost + 1e-3:
        message = f"alpha={alpha:g} raised the cost from {initial_cost:.4g} to {cost:.4g}"
        raise ValueError(f"{message}. {remedy}")
    report_convergence(conf, stepper.n_steps, stepper.relative_change, advice)
