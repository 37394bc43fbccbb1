from itertools import pairwise

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import pds_fast as pds
from tests.problems import make_gaussian_problem

X, y = make_gaussian_problem(1500, 4)
VALIDATION = X[1000:], y[1000:]


@pytest.mark.parametrize(
    "conf", [None, pds.IterationConf(lam=0.5), pds.IterationConf(alpha=1, min_error=1e-5)]
)
def test_unshuffled_errors_match_fits_on_prefixes(convert_matrix, conf):
    curves = pds.learning_curves(
        convert_matrix(X[:1000]), y[:1000], *VALIDATION, 80, conf=conf, points=16, shuffle=False
    )
    assert_array_equal(curves.var, np.arange(50, 801, 50))
    for size, error_tr, error_cv in zip(curves.var, curves.error_tr, curves.error_cv, strict=True):
        w = pds.fitting_gradient_cross_entropy(X[:size], y[:size], conf=conf)
        expected = (
            pds.cost_cross_entropy(w, X[:size], y[:size]),
            pds.cost_cross_entropy(w, *VALIDATION),
        )
        assert_allclose((error_tr, error_cv), expected, rtol=1e-8)


def test_subsets_of_sorted_labels_are_nested_and_stratified():
    imbalanced_y, subsets = (np.arange(1000) >= 990).astype(int), []

    def fitter(X, y):
        subsets.append((set(X[:, 0]), y.sum()))
        return pds.fitting_gradient_cross_entropy(X, y)

    custom_curves = pds.learning_curves(X[:1000], imbalanced_y, *VALIDATION, fitter=fitter)
    assert all(smaller < larger for (smaller, _), (larger, _) in pairwise(subsets))
    assert [positive_count for _, positive_count in subsets] == [(k + 2) // 2 for k in range(20)]
    assert_allclose(
        custom_curves.error_cv, pds.learning_curves(X[:1000], imbalanced_y, *VALIDATION).error_cv
    )
    with pytest.raises(ValueError, match="shuffle=False, the first 50 rows"):
        pds.learning_curves(X[:1000], imbalanced_y, *VALIDATION, shuffle=False)


def test_plot_draws_training_and_validation_errors():
    curves = pds.learning_curves(X[:1000], y[:1000], *VALIDATION, points=3)
    training, validation = curves.plot(Figure().subplots()).lines
    assert_array_equal(training.get_xydata(), np.c_[curves.var, curves.error_tr])
    assert_array_equal(validation.get_ydata(), curves.error_cv)
