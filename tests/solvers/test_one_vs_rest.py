"""The hinge losses fit each class against the rest."""

import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_wine

import pds_fast as pds


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_multiclass_hinge_equals_binary_fits_and_has_no_probabilities(solver_results, loss):
    X, y = load_wine(return_X_y=True)
    model = pds.fit(X, y, loss)
    assert len(solver_results) == 3
    assert_array_equal(model.coef, [pds.fit(X, y == k, loss).coef[0] for k in range(3)])
    with pytest.raises(ValueError, match="no probabilities"):
        model.predict_proba(X)
