"""The interface between the objectives and the code that computes on X."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from pds_fast.kernels.evaluation import EvaluationRequest, EvaluationResult
from pds_fast.matrices.base import Matrix, MatrixInfo
from pds_fast.utils.typing import Array, Floats

if TYPE_CHECKING:
    from pds_fast.kernels.evaluator import BlockEvaluator


@dataclass(slots=True)
class RowData:
    """Everything except X that has a value for each row."""

    y: Array
    """Booleans, int32 class indices, or one float64 target per score."""
    sample_weight: Floats | None = None

    def select_rows(self, rows: slice | Array) -> "RowData":
        weight = self.sample_weight
        return RowData(self.y[rows], None if weight is None else weight[rows])


class Backend(Protocol):
    """Computes on one in-memory matrix, on one device. Results are float64 NumPy arrays."""

    n_threads: int

    def evaluate_loss(
        self,
        X: Matrix,
        row_data: RowData,
        request: EvaluationRequest,
        first_row: int = 0,
        rows: slice | None = None,
    ) -> EvaluationResult:
        """Return the loss, gradient and any Gram matrices of `request`, summed over `rows`.

        `first_row` is the index of X's first row in the whole dataset. It makes subsampling
        independent of the partitioning.
        """

    def create_evaluator(
        self, X: Matrix, row_data: RowData, request: EvaluationRequest
    ) -> "BlockEvaluator | None":
        """Return an evaluator of all rows that compiled solvers can call, if there is one."""

    def matmul(self, X: Matrix, w: Floats) -> Floats:
        """Return ``[X, 1] @ w.T``, of shape (n_rows,) for one score or else (n_rows, n_scores)."""

    def transpose_matmul(self, X: Matrix, row_values: Floats, center: Floats | None) -> Floats:
        """Return ``row_values.T @ [X - center, 1]``, for `row_values` of shape (n_rows, k)."""

    def estimate_cost(self, info: MatrixInfo, request: EvaluationRequest) -> float:
        """Return the cost of `evaluate_loss`, in the unit of `cost_model`."""
