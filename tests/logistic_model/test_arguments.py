import numpy as np
import pytest

import pds_fast as pds
from tests.problems import make_gaussian_problem

X, y = make_gaussian_problem(30, 2)
w = np.zeros(3)
FIXED_STEP_CONF = pds.IterationConf(alpha=0.1, min_error=0, max_iter=2)

CALLS = {
    "classify": lambda X, y: pds.classify(w, X),
    "w0 mean": lambda X, y: pds.get_w0_mean_method(X),
    "w0 mean square": lambda X, y: pds.get_w0_mean_square_method(X),
    "cross entropy": lambda X, y: pds.cost_cross_entropy(w, X, y),
    "mean square": lambda X, y: pds.cost_mean_square(w, X, y),
    "gain": lambda X, y: pds.cost_information_gain(w, X, y),
    "gain gradient": lambda X, y: pds.gradient_cost_information_gain(w, X, y, 1),
    "least squares": pds.fitting_logit_mean_square,
    "weighted least squares": lambda X, y: pds.fitting_logit_weighted_mean_square(
        X, y, np.arange(30) != 20
    ),
    "logistic": pds.fitting_gradient_cross_entropy,
    "svm": pds.fitting_gradient_svm,
    "fixed-step svm": lambda X, y: pds.fitting_gradient_svm(X, y, conf=FIXED_STEP_CONF),
    "partial epoch": lambda X, y: pds.fitting_gradient_svm(
        X, y, conf=pds.IterationConf(0.1, max_iter=1, batch_size=2, min_error=0)
    ),
    "stump": pds.fitting_orthogonal_ig,
    "oblique": pds.fitting_gradient_ig,
    "column gains": pds.information_gain,
    "learning curves": lambda X, y: pds.learning_curves(X, y, X[:5], y[:5]),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(("value", "description"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_error_reports_row_and_column(convert_matrix, name, value, description):
    invalid_X = X.copy()
    invalid_X[20, 1] = value
    with pytest.raises(ValueError, match=f"has {description} at row 20, column 1"):
        CALLS[name](convert_matrix(invalid_X), y)


@pytest.mark.parametrize("name", list(CALLS)[3:])
def test_invalid_labels_raise(name):
    with pytest.raises(ValueError, match=r"must hold .* but has -1 at row"):
        CALLS[name](X, 2 * y - 1)
    with pytest.raises(ValueError, match="has 29 rows"):
        CALLS[name](X, y[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pds.classify(w[:2], X), "w must hold 3 coefficients"),
        (lambda: pds.classify([0, np.nan, 0], X), "w has NaN"),
        (lambda: pds.fitting_gradient_svm(X, y, [1]), "w0 must hold 3 coefficients"),
        (lambda: pds.fitting_gradient_svm(X, y / 2), "only 0 and 1"),
        (lambda: pds.fitting_gradient_svm(X, 0 * y), "only one class"),
        (lambda: pds.fitting_gradient_svm(X, y, conf={"alpha": 1}), "conf must be"),
        (lambda: pds.fitting_logit_mean_square(X, y, 0.5), "delta must be"),
        (lambda: pds.fitting_logit_mean_square(X, y, 0), "delta must be"),
        (lambda: pds.fitting_logit_weighted_mean_square(X, y, 0 * y), "d is zero"),
        (lambda: pds.fitting_logit_weighted_mean_square(X, y, [1]), "d has 1 rows"),
        (lambda: pds.get_w0_mean_square_method(X[:, [0, 1, 1]]), "linearly dependent"),
        (lambda: pds.fitting_orthogonal_ig(X, y, 16), "min_id=16"),
        (lambda: pds.fitting_orthogonal_ig(X, y, 0), "min_id must be"),
        (lambda: pds.fitting_gradient_ig(X, y, conf=FIXED_STEP_CONF), "needs h"),
        (lambda: pds.gradient_cost_information_gain(w, X, y, 0), "h must be"),
        (lambda: pds.learning_curves(X, y, X[:, :1], y), "Xcv has 1 columns"),
        (lambda: pds.learning_curves(X, y, X, y, 101), "percent must be"),
        (lambda: pds.IterationConf(alpha=0), "alpha must be"),
        (lambda: pds.IterationConf(lam=-1), "lam must be"),
        (lambda: pds.IterationConf(gamma=np.nan), "gamma must be"),
        (lambda: pds.IterationConf(batch_size=0.5), "batch_size must be"),
        (lambda: setattr(pds.IterationConf(), "max_iter", 0), "max_iter must be"),
    ],
)
def test_invalid_argument_error_names_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
