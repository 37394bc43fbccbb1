"""The interfaces of solvers and reductions, and the values that they exchange."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import NamedTuple, Protocol, Self

import numpy as np

from pds_fast.kernels.evaluation import HingeTerms
from pds_fast.objectives.hessian import HessianApproximation
from pds_fast.objectives.objective import Iterate, Objective, ProblemTraits
from pds_fast.solvers.proximal_model import ProximalModel
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Floats


class SolverStatus(Enum):
    """Why a solver stopped, from best to worst."""

    CONVERGED = auto()
    SEPARATED = auto()
    """The objective is within the tolerance of an infimum that no finite point attains."""
    MAX_ITER = auto()
    STALLED = auto()
    """Rounding error prevents further progress, or a bound on the gap."""
    FALLBACK = auto()
    """The solver does not suit the problem, which passes to the next solver."""


@set_public_module
@dataclass(frozen=True)
class Progress:
    """The state of a fit after one step.

    Attributes
    ----------
    iteration : int
    rows : int
        The number of rows in use, which is less than all while a subsample is being fitted.
    objective : float
    gap : float
        An upper bound on the relative gap to the minimum, or 1 if none is known.
    """

    iteration: int
    rows: int
    objective: float
    gap: float


@dataclass(slots=True)
class SolverSettings:
    tol: float
    """The relative gap at which to stop."""
    max_iter: int
    min_gap_denominator: float = 1.0
    """If an unattained infimum is below this, the absolute gap is held to `tol` times it."""
    report: Callable[[Progress], object] | None = None
    polish: bool = True
    """Whether to solve a small problem to machine precision."""


class DescentState(NamedTuple):
    """A solver's last evaluation and Hessian, which can save passes on a similar problem."""

    objective: Objective
    iterate: Iterate
    hessian: HessianApproximation
    newton_score_change_bound: float
    score_change_since_hessian: float
    steps_since_hessian_matrix: int
    proximal_model: ProximalModel | None = None


class WarmStart(NamedTuple):
    w: Floats
    state: DescentState | None = None


@dataclass(slots=True)
class SolverResult:
    w: Floats
    value: float
    n_iter: int
    status: SolverStatus
    gap: float
    """An upper bound on the relative gap, or 1 if none is known."""
    hinge_terms: HingeTerms | None = None
    warm_start: WarmStart | None = None
    """For a similar problem or, with the status FALLBACK, for the next solver."""
    solver: "Solver | None" = None
    reductions: "tuple[type[Reduction], ...]" = ()
    """The solver that gave the result, and the reductions that it went through."""

    @classmethod
    def create_fallback(cls, warm_start: WarmStart | None, n_iter: int = 0) -> Self:
        return cls(np.empty(0), np.inf, n_iter, SolverStatus.FALLBACK, 1, None, warm_start)

    @property
    def converged(self) -> bool:
        return self.status in (SolverStatus.CONVERGED, SolverStatus.SEPARATED)


class MemoryUse(NamedTuple):
    """Lower bounds on a solver's memory, in vectors of the coefficients' size."""

    resident: int = 0
    reserved: int = 0
    """Allocated at the start, but written only as steps are taken."""
    per_thread: int = 7
    """The kernels' packed coefficients, accumulators and output."""


class Solver(Protocol):
    memory_use: MemoryUse = MemoryUse()
    is_single_threaded: bool = False
    """If true, one-vs-rest problems are solved concurrently."""

    def supports_problem(self, traits: ProblemTraits) -> bool:
        """Return whether the solver is valid for the problem, and likely to be the fastest."""

    def solve_problem(
        self, objective: Objective, settings: SolverSettings, warm_start: WarmStart | None
    ) -> SolverResult:
        """Minimize `objective`, or return the status FALLBACK."""


class Reduction(Protocol):
    """An equivalent problem with fewer columns. One instance serves every one-vs-rest class."""

    reduced: Objective
    tol_fraction: float = 1.0
    """The fraction of the tolerance that the reduced problem may use."""

    @staticmethod
    def supports_problem(traits: ProblemTraits) -> bool:
        """Return whether the reduction is valid for the problem, and worth attempting."""

    @staticmethod
    def count_columns(objective: Objective) -> int:
        """Return the column count of the reduced problem, without building it."""

    @classmethod
    def reduce_problem(cls, objective: Objective) -> Self | None:
        """Build the reduced problem, or return None if the data rule it out."""

    def project_coefficients(self, w: Floats) -> Floats:
        """Map a starting point of the original problem to the reduced one."""

    def expand_solution(self, result: SolverResult, class_index: int, tol: float) -> SolverResult:
        """Map a result back. The status is FALLBACK if that loses more accuracy than `tol`."""


@dataclass(slots=True)
class SearchDirection:
    vector: Floats
    decrement: float
    """The decrease that a linear model predicts for a full step: about twice the gap."""
    decrement_bound: float
    """An upper bound on twice the quadratic model's gap, if the Hessian were current."""
    max_score_change: float | None = None
    """Of a full step, if that is known before it is taken."""
    value_error: float = 0.0
    """The objective's rounding error from cancellation within the scores."""


def run_solvers(
    solvers: Iterable[Solver],
    objective: Objective,
    settings: SolverSettings,
    warm_start: WarmStart | None,
) -> SolverResult:
    """Try the solvers that support the problem in order, until one does not fall back."""
    n_iter = 0
    for solver in solvers:
        if not solver.supports_problem(objective.traits):
            continue
        result = solver.solve_problem(objective, settings, warm_start)
        n_iter += result.n_iter
        if result.status != SolverStatus.FALLBACK:
            result.n_iter, result.solver = n_iter, solver
            return result
        warm_start = result.warm_start
        settings = replace(settings, max_iter=settings.max_iter - result.n_iter)
    raise AssertionError(f"no solver supports {objective.traits}")


def compute_relative_gap(value: float, gap: float) -> float:
    """Convert an upper bound on ``value - minimum`` to one relative to the minimum, at most 1."""
    return float(max(gap, 0) / (value - gap)) if 2 * gap < value else float(gap != 0)
