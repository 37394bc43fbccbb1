"""Validation and conversion of the arguments that the LogisticModel functions have in common."""

from typing import Any

from pds_fast.backends.base import RowData
from pds_fast.datasets.collect import collect_aligned
from pds_fast.datasets.in_memory import InMemoryDataset, create_dataset
from pds_fast.datasets.loading import load_training_matrix
from pds_fast.encoding.labels import as_binary_targets
from pds_fast.logistic_model._vector_operations import rotate_vector
from pds_fast.matrices.base import Matrix
from pds_fast.utils.typing import Floats
from pds_fast.utils.validation import as_float64_array, as_numeric_array, require_finite


def load_binary_dataset(
    X: Any, y: Any, *, allow_fractions: bool = False, suffix: str = ""
) -> InMemoryDataset:
    """Validate X and y, which error messages name with `suffix` appended, as in "Xtr"."""
    X, y = collect_aligned({"X" + suffix: X, "y" + suffix: y})
    matrix = load_training_matrix(X, "X" + suffix)
    targets = as_binary_targets(y, matrix.n_rows, "y" + suffix, allow_fractions=allow_fractions)
    return create_dataset(matrix, RowData(targets))


def as_bias_last(w: Any, X: Matrix, name: str = "w") -> Floats:
    """Validate the caller's coefficients for X, and return a copy with the bias moved last."""
    array, size = as_numeric_array(w, name), X.n_columns + 1
    if array.shape not in ((size,), (size, 1)):
        raise ValueError(
            f"{name} must hold {size} coefficients, the bias and one for each column of {X.name}, "
            f"but has shape {array.shape}"
        )
    coefficients, is_finite = rotate_vector(array, 1)
    if not is_finite:
        require_finite(as_float64_array(array.ravel()), name)
    return coefficients


def as_bias_first(w: Floats) -> Floats:
    """Return a copy of w with the bias moved from the last index to the first."""
    return rotate_vector(w, len(w) - 1)[0]
