"""`fit` rejects invalid arguments with a ValueError that names the cause."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import pds_fast
from tests.problems import make_gaussian_problem

X, y = make_gaussian_problem(50, 3)


def replace_entry(array, index, value, dtype=float):
    array = array.astype(dtype)
    array[index] = value
    return array


def make_corrupt_sparse(sparse_format, attribute, value):
    matrix = sparse.coo_array(X).asformat(sparse_format)
    getattr(matrix, attribute)[2] = value
    return matrix


CASES = [
    ({"X": replace_entry(X, (7, 2), np.nan)}, "X has NaN at row 7, column 2"),
    ({"X": replace_entry(X, (0, 1), -np.inf)}, "X has infinity at row 0, column 1"),
    (
        {"X": replace_entry(X, np.s_[:, 1], np.nan)},
        "row 0, column 1, the first of 50 missing.*drop_missing",
    ),
    (
        {"X": replace_entry(X, (7, 2), np.nan), "sample_weight": replace_entry(np.ones(50), 7, 0)},
        "X has NaN at row 7, column 2",
    ),
    ({"X": np.ma.masked_equal(X, X[4, 1])}, "X has a masked value at row 4, column 1"),
    ({"X": replace_entry(X, (3, 0), "n/a", object)}, "'n/a' at row 3, column 0"),
    ({"X": replace_entry(X, (3, 0), None, object)}, "at row 3, column 0"),
    ({"X": X + 1j}, "X holds complex"),
    ({"X": X[:, 0]}, "reshape"),
    ({"X": X[None]}, "X must have rows and columns"),
    ({"X": None}, "X must"),
    ({"X": [[1, 2], [3]]}, "X is not a rectangular array"),
    ({"X": X[:0], "y": y[:0]}, "X has no rows"),
    ({"X": X[:, :0]}, "X has no columns"),
    ({"X": X * 1e200}, "too large"),
    ({"X": X * 1e-200, "C": np.inf}, "too small"),
    ({"y": y[:-1]}, "y has 49 rows, but X has 50"),
    ({"y": np.ones(50, int)}, "only one class, 1"),
    ({"y": replace_entry(y, 9, np.nan)}, "y has NaN at row 9"),
    ({"y": np.where(y, 1, np.inf)}, "y has infinity"),
    ({"y": replace_entry(y, 9, None, object)}, "y has a missing value .* at row 9"),
    ({"y": pd.Series(replace_entry(y.astype(str), 9, None, object), dtype="string")}, "at row 9"),
    ({"y": replace_entry(y, 9, "1", object)}, "y mixes labels"),
    ({"y": np.ma.masked_equal(y, 0)}, "y has a masked value"),
    ({"y": y + 1j}, "y holds complex"),
    ({"y": np.c_[y, y]}, "y must be flat"),
    (
        {"sample_weight": replace_entry(np.ones(50), 5, -1)},
        "sample_weight has a negative value at row 5",
    ),
    ({"sample_weight": replace_entry(np.ones(50), 5, np.nan)}, "sample_weight has NaN at row 5"),
    ({"sample_weight": np.ones(3)}, "sample_weight has 3 rows"),
    ({"sample_weight": np.zeros(50)}, "zero for every row"),
    ({"sample_weight": y}, "zero for all of class 0"),
    ({"class_weight": {"yes": 2}}, "class_weight names 'yes'"),
    ({"class_weight": {0: -1}}, r"class_weight\[0\] must be"),
    ({"class_weight": "even"}, "class_weight must be"),
    ({"C": 0}, "C must be a positive"),
    ({"C": np.nan}, "C must be a positive"),
    ({"C": "1"}, "C must be a positive"),
    ({"tol": -1}, "tol must be"),
    ({"max_iter": 0.5}, "max_iter must be"),
    ({"n_threads": 0}, "n_threads must be"),
    ({"loss": "huber"}, "loss must be one of"),
    ({"l1_ratio": 1.5}, "l1_ratio must be"),
    ({"loss": "hinge", "l1_ratio": 0.5}, "plain hinge takes no L1"),
    ({"y": ["a", "b"] * 24 + ["a", np.nan]}, "y has a missing value .* at row 49"),
    ({"X": pd.DataFrame(X).assign(zip="02134")}, "column 'zip' of X .* '02134' at row 0"),
    ({"X": pd.DataFrame(X).assign(n=["1"] * 49 + ["many"])}, "'many' at row 49.*categorical"),
    ({"categorical": ["shop"]}, "categorical has 'shop', which is no column"),
    ({"categorical": 0, "X": sparse.csr_array(X)}, "sparse matrix cannot have categorical"),
    ({"drop_missing": True, "X": X * np.nan}, "no rows without missing values"),
    ({"drop_missing": True, "X": replace_entry(X, (2, 1), np.inf)}, "infinity at row 2, column 1"),
    ({"y": None}, "y is required"),
    ({"y": X[:, 0]}, "y looks continuous"),
    ({"X": pd.DataFrame(X).assign(city="Oslo")}, "column 'city' of X .* 'Oslo' at row 0"),
    (
        {"X": sparse.csr_array(replace_entry(X, (7, 2), np.inf))},
        "X has infinity at row 7, column 2",
    ),
    ({"X": sparse.csr_array(X + 1j)}, "X holds complex"),
    ({"X": make_corrupt_sparse("csr", "indices", 3)}, "index out of range"),
    ({"X": make_corrupt_sparse("csr", "indices", -1)}, "index out of range"),
    ({"X": make_corrupt_sparse("csc", "indices", 50)}, "index out of range"),
    ({"X": make_corrupt_sparse("coo", "col", 3)}, "index out of range"),
    ({"X": make_corrupt_sparse("csr", "indptr", 10**6)}, "X is damaged"),
]


@pytest.mark.parametrize(("arguments", "message"), CASES)
def test_error_message_names_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        pds_fast.fit(**{"X": X, "y": y, **arguments})


@pytest.mark.parametrize("dtype", ["f8", "f4", ">f8"])
def test_single_nan_is_located_among_many_rows(dtype):
    X, y = make_gaussian_problem(200_000, 8)
    with pytest.raises(ValueError, match="NaN at row 199999, column 5"):
        pds_fast.fit(replace_entry(X, (-1, 5), np.nan, dtype), y)
