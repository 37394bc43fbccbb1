import numpy as np
import pytest
from scipy import sparse

LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided rows": lambda X: np.pad(X, [(0, 0), (3, 2)], constant_values=np.nan)[:, 3:-2],
    "strided columns": lambda X: np.asfortranarray(
        np.pad(X, [(1, 4), (0, 0)], constant_values=np.nan)
    )[1:-4],
    "unaligned": lambda X: np.frombuffer(bytearray(1) + X.tobytes(), X.dtype, offset=1).reshape(
        X.shape
    ),
    "unaligned columns": lambda X: LAYOUTS["unaligned"](X.T).T,
    "reversed rows": lambda X: X[::-1].copy()[::-1],
}
SHAPES = [(1, 1), (1, 9), (2, 3), (7, 1), (9, 8), (65, 17), (513, 5), (1031, 33), (130, 300)]


@pytest.fixture(params=[(layout, dtype) for layout in LAYOUTS for dtype in ("f4", "f8")], ids=str)
def matrices(request):
    """Return matrices of edge-case shapes in one layout. NaN padding exposes stray reads."""
    layout, dtype = request.param
    rng = np.random.default_rng(0)
    return [LAYOUTS[layout](rng.normal(1, 1, shape).astype(dtype)) for shape in SHAPES]


def as_row_subset_block(X):
    """Interleave X with rows of NaN. One column is column-major, so it takes no row indices."""
    padded = np.full((2 * len(X), X.shape[1]), np.nan)
    padded[1::2] = X
    return (padded, np.arange(1, len(padded), 2)) if X.shape[1] > 1 else X


def as_csr_block(X, index_dtype):
    """Return a CSR block with unsorted indices, and every entry split into two duplicates."""
    rows = sparse.csr_array(X[:, ::-1])
    indices = (X.shape[1] - 1 - rows.indices).astype(index_dtype)
    return (
        rows.data.repeat(2) / 2,
        indices.repeat(2),
        2 * rows.indptr.astype(index_dtype),
        X.shape[1],
    )


@pytest.fixture(params=["C", "F", "row subset", "columns", "csr32", "csr64"])
def as_block(request):
    """Return a function that converts a matrix to one of the block formats of tile.pxd."""
    return {
        "C": np.ascontiguousarray,
        "F": np.asfortranarray,
        "row subset": as_row_subset_block,
        "columns": lambda X: [column.copy() for column in X.T],
        "csr32": lambda X: as_csr_block(X, np.int32),
        "csr64": lambda X: as_csr_block(X.astype(np.float32), np.int64),
    }[request.param]


@pytest.fixture
def sparse_matrices():
    """Return dense arrays with many zeros, whose values are exact in float32."""
    rng = np.random.default_rng(0)
    return [rng.integers(-8, 9, shape) / 4 * (rng.random(shape) < 0.6) for shape in SHAPES[:-1]]
