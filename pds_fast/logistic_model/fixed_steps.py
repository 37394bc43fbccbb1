"""Connects a dataset to the compiled fixed-step gradient descent."""

from dataclasses import replace

import numpy as np

from pds_fast.backends.cost_model import split_evaluation
from pds_fast.datasets.in_memory import InMemoryDataset
from pds_fast.kernels.evaluation import EvaluationRequest, LossType
from pds_fast.kernels.fixed_steps import CallbackGradient, FixedStepDescent, GradientFunction
from pds_fast.utils.typing import Floats


def create_fixed_step_descent(
    dataset: InMemoryDataset, loss: LossType, w: Floats, batch_size: int
) -> FixedStepDescent:
    """Return a descent that updates w in place.

    A batch that is one block, and needs no conversion, is evaluated without calling into Python.
    """
    X, row_data, request = dataset.X, dataset.row_data, EvaluationRequest(loss, w)

    def compute_gradient(w: Floats, rows: slice) -> Floats:
        result = dataset.backend.evaluate_loss(X, row_data, replace(request, w=w), rows=rows)
        return result.gradient * np.nan if np.isnan(result.loss) else result.gradient

    gradient: GradientFunction | None = None
    if not X.conversion_bytes_per_row and len(split_evaluation(X, request, batch_size)) == 1:
        gradient = dataset.create_evaluator(request)
    if gradient is None:
        n_scores = len(w) // (X.n_columns + 1)
        gradient = CallbackGradient(compute_gradient, X.n_rows, X.n_columns, n_scores)
    return FixedStepDescent(gradient, w, batch_size)
