"""The CPU backend: fused Cython kernels, run on blocks of rows by the thread pool."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from pds_fast import kernels
from pds_fast.backends.base import RowData
from pds_fast.backends.cost_model import estimate_evaluation_cost, split_evaluation
from pds_fast.backends.scoring import compute_scores
from pds_fast.backends.subsample import get_subsample_start, take_subsample
from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult, LossType
from pds_fast.matrices.base import Matrix, MatrixInfo
from pds_fast.parallel.cpu_count import get_thread_count
from pds_fast.parallel.pool import map_reduce
from pds_fast.utils.public_api import set_public_module
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import as_float64_array
from pds_fast.utils.version import PACKAGE_VERSION


@dataclass(slots=True)
class FusedBackend:
    """A `Backend` that computes scores, loss, gradient and Hessian from one read of X."""

    n_threads: int

    def evaluate_loss(
        self,
        X: Matrix,
        row_data: RowData,
        request: EvaluationRequest,
        first_row: int = 0,
        rows: slice | None = None,
    ) -> EvaluationResult:
        rows = rows or slice(get_subsample_start(first_row, request.subsample_stride), None)
        start, stop, _ = rows.indices(X.n_rows)
        blocks = split_evaluation(X, request, stop - start)
        if start:
            blocks = [slice(start + block.start, start + block.stop) for block in blocks]
        X, request = _apply_center(X, request)
        return map_reduce(
            lambda block: _create_evaluator(X, row_data, request, block, first_row).evaluate(),
            blocks,
            operator.iadd,
            self.n_threads,
        )

    def create_evaluator(
        self, X: Matrix, row_data: RowData, request: EvaluationRequest
    ) -> "kernels.evaluator.BlockEvaluator":
        X, request = _apply_center(X, request)
        return _create_evaluator(X, row_data, request, slice(0, X.n_rows), 0)

    def matmul(self, X: Matrix, w: Floats) -> Floats:
        return compute_scores(X, w, n_threads=self.n_threads)

    def transpose_matmul(self, X: Matrix, row_values: Floats, center: Floats | None) -> Floats:
        w = np.zeros((row_values.shape[1], X.n_columns + 1))
        request = EvaluationRequest(LossType.LINEAR, w.ravel(), center)
        result = self.evaluate_loss(X, RowData(as_float64_array(row_values)), request)
        return result.gradient.reshape(w.shape)

    def estimate_cost(self, info: MatrixInfo, request: EvaluationRequest) -> float:
        return estimate_evaluation_cost(info, request, info.n_rows)


def _apply_center(X: Matrix, request: EvaluationRequest) -> tuple[Matrix, EvaluationRequest]:
    """Move the centering into a copy of X, if the kernels cannot center its storage format."""
    if request.center is None or (centered := X.subtract_center(request.center)) is None:
        return X, request
    return centered, replace(request, center=None)


def _create_evaluator(
    X: Matrix, row_data: RowData, request: EvaluationRequest, block: slice, first_row: int
) -> "kernels.evaluator.BlockEvaluator":
    rows: slice | Array = block
    if request.subsample_stride > 1 and X.conversion_bytes_per_row:  # Convert only the subsample.
        rows = take_subsample(np.arange(block.start, block.stop), request.subsample_stride)
        request = replace(request, subsample_stride=1)
    row_data, offset = row_data.select_rows(rows), first_row + block.start
    return kernels.evaluator.BlockEvaluator(
        X.get_block(rows), row_data.y, row_data.sample_weight, request, offset
    )


@set_public_module
def show_config() -> None:
    """Print the version, the instruction set of the kernels and the default number of threads."""
    supported = ", ".join(kernels.get_supported_variants())
    print(f"pds_fast {PACKAGE_VERSION}")
    print(f"kernels: {kernels.VARIANT} (this processor supports {supported})")
    print(f"threads: {get_thread_count()}")
