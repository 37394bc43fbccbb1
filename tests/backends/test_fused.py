"""The matrix products of the fused backend, against NumPy."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pds_fast.backends.fused import FusedBackend
from pds_fast.matrices.convert import as_matrix
from tests import reference

CONVERTERS = {
    "C order": np.ascontiguousarray,
    "Fortran order": np.asfortranarray,
    "float32": lambda X: X.astype(np.float32),
    "int16": lambda X: X.astype(np.int16),
    "frame": lambda X: pd.DataFrame(X).astype({0: np.int64}),
    "CSR": sparse.csr_array,
}

pytestmark = [
    pytest.mark.parametrize("storage", CONVERTERS),
    pytest.mark.parametrize("n_scores", [1, 3]),
    pytest.mark.parametrize("n_rows", [1, 20_001]),
]


def make_integer_matrix(n_rows):
    """Return values that every storage type holds exactly."""
    return np.random.default_rng(0).integers(-2, 3, (n_rows, 13)).astype(float)


def test_matmul_matches_numpy(storage, n_scores, n_rows):
    X, w = make_integer_matrix(n_rows), np.random.default_rng(1).normal(size=(n_scores, 14))
    actual = FusedBackend(2).matmul(as_matrix(CONVERTERS[storage](X)), w)
    expected = reference.append_ones(X) @ (w[0] if n_scores == 1 else w.T)
    assert_allclose(actual, expected, atol=1e-12, strict=True)


@pytest.mark.parametrize("is_centered", [False, True])
def test_transpose_matmul_matches_numpy(storage, n_scores, n_rows, is_centered):
    X, rng = make_integer_matrix(n_rows), np.random.default_rng(1)
    row_values, center = rng.normal(size=(n_rows, n_scores)), rng.normal(size=13) * is_centered
    matrix = as_matrix(CONVERTERS[storage](X))
    actual = FusedBackend(2).transpose_matmul(matrix, row_values, center if is_centered else None)
    assert_allclose(
        actual, row_values.T @ reference.append_ones(X - center), atol=1e-9, strict=True
    )
