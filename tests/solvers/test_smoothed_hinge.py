"""Continuation on the smoothed hinge loss, against LIBSVM."""

import numpy as np
import pytest
from scipy import sparse

from pds_fast.solvers.smoothed_hinge import SmoothedHingeSolver
from tests.problems import make_gaussian_problem, make_word_count_problem
from tests.solvers.libsvm import assert_hinge_matches_libsvm


@pytest.mark.parametrize("has_duplicate_rows", [False, True])
def test_dense_objective_matches_libsvm(solver_results, has_duplicate_rows):
    X, y = make_gaussian_problem(1500, 4)
    assert_hinge_matches_libsvm(np.round(X) if has_duplicate_rows else X, y)
    assert isinstance(solver_results[0].solver, SmoothedHingeSolver)


def test_unscaled_sparse_objective_matches_libsvm_after_dual_fallback(solver_results):
    X, y = make_word_count_problem(1500, 3000)
    unscaled_column = sparse.csr_array(30 + make_gaussian_problem(1500, 1)[0])
    assert_hinge_matches_libsvm(sparse.hstack([X, unscaled_column], format="csr"), y)
    assert isinstance(solver_results[0].solver, SmoothedHingeSolver)
