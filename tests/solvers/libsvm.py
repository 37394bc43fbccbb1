"""LIBSVM as the reference for both solvers of the hinge loss."""

import pytest
from scipy import sparse
from sklearn.svm import SVC

import pds_fast as pds
from tests import reference


def assert_hinge_matches_libsvm(X, y):
    """Fit the hinge loss, and assert that its objective is within 1e-4 of LIBSVM's."""
    model, gram = pds.fit(X, y, "hinge"), X @ X.T
    libsvm = SVC(kernel="precomputed", tol=1e-7)
    libsvm.fit(gram.toarray() if sparse.issparse(gram) else gram, y)
    coef = libsvm.dual_coef_ @ X[libsvm.support_]
    expected = reference.compute_objective(
        coef, libsvm.intercept_, X, y, loss="hinge", precision=float
    )
    actual = reference.compute_model_objective(model, X, y, loss="hinge", precision=float)
    assert actual <= expected * (1 + 1e-4)
    assert actual == pytest.approx(model.objective, rel=1e-10)
