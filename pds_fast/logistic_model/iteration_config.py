"""`IterationConf`, and the convergence test and reports that depend on its settings."""

import sys
from dataclasses import dataclass, field
from typing import Any

from pds_fast.exceptions import ConvergenceWarning, Option, warn_user
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.validation import require_count, require_positive


@set_public_module
@dataclass(slots=True)
class IterationConf:
    """Settings for the iterative fitters. Each value is validated when it is assigned.

    Parameters
    ----------
    alpha : float, optional
        A fixed learning rate, which selects the fitter's documented recurrence. By default the
        fitter selects its step sizes and optimizes the cost.
    lam : float, optional
        The strength of the penalty ``lam / (2 * N) * sum(w[1:]**2)``, for X of shape (L, N). The
        default, N / L, is equivalent to ``C=1`` in `fit`.
    gamma : float, default=1e-3
        The damping of the proximal iteration that solves singular least squares.
    min_error : float, default=1e-8
        A recurrence stops when the relative change of w over an epoch is at most this tolerance.
        With 0 it runs `max_iter` iterations and does not warn.
    max_iter : int, default=2000
        The maximum number of iterations.
    batch_size : int, optional
        The number of consecutive rows in each fixed cross-entropy or SVM step. By default each
        step uses all rows.
    show : bool, default=False
        Whether to print progress to standard error.

    Attributes
    ----------
    last_iter : int
        The number of iterations of the last fit.
    last_error : float
        The final relative change of w or, for a cross-entropy or SVM fit with ``alpha=None``, the
        final relative optimality gap.
    """

    alpha: float | None = None
    lam: float | None = None
    gamma: float = 1e-3
    min_error: float = 1e-8
    max_iter: int = 2000
    batch_size: int | None = None
    show: bool = False
    last_iter: int = field(default=0, init=False, compare=False)
    last_error: float = field(default=0.0, init=False, compare=False)

    def __setattr__(self, name: str, value: Any) -> None:
        if value is None and name in ("alpha", "lam", "batch_size"):
            pass
        elif name in ("alpha", "lam", "gamma", "min_error"):
            value = require_positive(value, name, allow_zero=name in ("lam", "min_error"))
        elif name in ("max_iter", "batch_size"):
            value = require_count(value, name)
        elif name == "show" and value not in (True, False):
            raise ValueError(f"show must be True or False, not {value!r}")
        object.__setattr__(self, name, value)


def as_iteration_conf(conf: Any) -> IterationConf:
    """Validate the `conf` argument, and substitute the default settings for None."""
    if conf is not None and not isinstance(conf, IterationConf):
        raise ValueError(f"conf must be an IterationConf, not {conf!r}")
    return conf or IterationConf()


def has_converged(conf: IterationConf, change: float) -> bool:
    """Return whether the relative change of w meets ``conf.min_error``, which 0 disables."""
    return conf.min_error > 0 and change <= conf.min_error


def print_progress(conf: IterationConf, n_iter: int, change: float, suffix: str = "") -> None:
    if conf.show:
        print(f"step {n_iter:<7} change {change:.1e}{suffix}", file=sys.stderr)


def report_convergence(conf: IterationConf, n_iter: int, change: float, advice: str) -> None:
    """Store a recurrence's final state in `conf`, and warn with `advice` if it did not converge."""
    conf.last_iter, conf.last_error = n_iter, change
    if conf.min_error and not has_converged(conf, change):
        warn_user(
            "After ",
            Option("max_iter", n_iter),
            f" steps the relative change of w is {change:.1e}, above "
            f"min_error={conf.min_error:g}. Raise ",
            Option("max_iter"),
            f", or {advice}.",
            category=ConvergenceWarning,
        )
