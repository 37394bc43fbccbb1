"""The solvers work through the `Backend` protocol alone, as a NumPy implementation of it shows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pds_fast as pds
from pds_fast.backends.base import RowData
from pds_fast.backends.subsample import take_subsample
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.kernels.evaluation import EvaluationResult, LossType
from pds_fast.matrices.convert import as_matrix
from pds_fast.objectives.losses import LogisticLoss
from pds_fast.objectives.objective import Objective
from pds_fast.objectives.penalty import PenaltySpec
from pds_fast.solvers.base import SolverSettings
from pds_fast.solvers.row_space import RowSpaceReduction
from pds_fast.solvers.selection import minimize
from pds_fast.solvers.subsampled_newton import SubsampledNewtonSolver
from pds_fast.solvers.working_set import WorkingSetSolver
from tests import reference
from tests.problems import make_gaussian_problem


def build_design(X, center=None):
    """Return ``[X - center, 1]`` for a dense `Matrix`."""
    return reference.append_ones(
        X.copy_dense_values(slice(None)) - (0 if center is None else center)
    )


class NumpyBackend:
    """The logistic loss on one dense partition. It returns exact Hessians, never sampled ones."""

    n_threads = 1

    def evaluate_loss(self, X, row_data, request, first_row=0, rows=None):
        assert (request.loss, first_row, rows) == (LossType.LOGISTIC, 0, None)
        indices = take_subsample(np.arange(X.n_rows), request.subsample_stride)
        design = build_design(X, request.center)[indices]
        selected = row_data.select_rows(indices)
        y, sample_weight = selected.y, selected.sample_weight
        terms = np.array(reference.compute_logistic_terms(design @ request.w, 1.0 * y))
        loss, slope, curvature = terms if sample_weight is None else terms * sample_weight
        result = EvaluationResult(float(loss.sum()), slope @ design, float(curvature.sum()), 1e-14)
        if request.step is not None:
            score_changes = design @ request.step
            result.max_score_change = float(np.abs(score_changes[curvature > 0]).max(initial=0))
            if request.hessian_product:
                result.gradient = (curvature * score_changes) @ design
        if request.needs_diagonal:
            result.hessian_intercept_row = curvature @ design
            result.hessian_diagonal = curvature @ design**2
        if request.gram_request is not None:
            assert request.gram_request.projection is None
            scaled = design * request.gram_request.scale
            result.gram = ((curvature * scaled.T) @ scaled)[None]
        return result

    def create_evaluator(self, X, row_data, request):
        return None

    def matmul(self, X, w):
        return build_design(X) @ (w[0] if len(w) == 1 else w.T)

    def transpose_matmul(self, X, row_values, center):
        return row_values.T @ build_design(X, center)

    def estimate_cost(self, info, request):
        return 8.0 * info.n_rows * len(request.w) / request.subsample_stride


@pytest.mark.parametrize(
    ("shape", "l1_ratio", "solver_type", "reductions"),
    [
        ((200, 5), 0, SubsampledNewtonSolver, ()),  # Exact Newton needs a compiled evaluator.
        ((20_000, 20), 0, SubsampledNewtonSolver, ()),
        ((20_000, 20), 0.5, SubsampledNewtonSolver, ()),
        ((40, 600), 0, SubsampledNewtonSolver, (RowSpaceReduction,)),
        ((40, 600), 1, WorkingSetSolver, ()),
    ],
)
def test_numpy_backend_reaches_same_minimum(shape, l1_ratio, solver_type, reductions):
    X, y = make_gaussian_problem(*shape, correlation=0.5)
    X, sample_weight = X + 3, 0.5 + np.arange(len(y)) % 2
    dataset = InMemoryDataset(as_matrix(X), RowData(y > 0, sample_weight), NumpyBackend())
    penalty_spec = PenaltySpec(1.0 - l1_ratio, 1.0 * l1_ratio)
    objective = Objective.create(dataset, LogisticLoss(), penalty_spec, True)
    with np.errstate(all="ignore"):
        (result,) = minimize(objective, SolverSettings(1e-10, 200), [None])
    expected = pds.fit(X, y, l1_ratio=l1_ratio, sample_weight=sample_weight, tol=1e-10)
    assert result.converged
    assert (type(result.solver), result.reductions) == (solver_type, reductions)
    assert result.value == pytest.approx(expected.objective, rel=1e-9)
    w = objective.centering.uncenter_coefficients(result.w)
    assert_allclose(w, np.c_[expected.coef, expected.intercept], atol=1e-3)
