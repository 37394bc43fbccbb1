"""`Model.summary`, compared with published values and with statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import pds_fast as pds
from tests.problems import make_gaussian_problem, make_shop_table


def test_summary_matches_published_spector_table():
    data = sm.datasets.spector.load_pandas()
    summary = pds.fit(data.exog, data.endog, C=np.inf).summary(data.exog, data.endog)
    assert_allclose(summary.params, [-13.02135, 2.82611, 0.09516, 2.37869], atol=5e-6)
    assert_allclose(summary.std_errors, [4.93132, 1.26294, 0.14155, 1.06456], atol=5e-6)
    assert str(summary).splitlines()[-1].split()[:3] == ["PSI", "2.3787", "1.0646"]


@pytest.mark.parametrize("row_count", [300, 100_000])
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_summary_matches_statsmodels(row_count, class_count, fit_intercept):
    X, y = make_gaussian_problem(row_count, 4, correlation=0.6)
    y[::3] = np.where(X[::3, 0] > 0.3, class_count - 1, y[::3])
    X = (X + 3) * [1, 100, 0.01, 5]
    summary = pds.fit(X, y, C=np.inf, fit_intercept=fit_intercept, tol=1e-3).summary(X, y)
    expected = (sm.Logit if class_count == 2 else sm.MNLogit)(
        y, sm.add_constant(X) if fit_intercept else X
    ).fit(disp=0)
    assert_allclose(summary.params, expected.params.T, rtol=1e-6)
    assert_allclose(summary.std_errors, expected.bse.T, rtol=1e-6)
    assert_allclose(summary.p_values, expected.pvalues.T, atol=1e-6)
    assert_allclose(summary.conf_int(0.1), expected.conf_int(0.1), rtol=1e-5)
    assert_allclose(summary.log_likelihood, expected.llf, rtol=1e-10)
    assert_allclose(summary.aic, 2 * (expected.params.size - expected.llf), rtol=1e-10)


def test_summary_uses_frequency_weights_and_rejects_other_data():
    X, y = make_gaussian_problem(200, 3)
    counts = 1 + np.arange(200) % 4
    model = pds.fit(X, y, C=np.inf, sample_weight=counts)
    repeated = model.summary(X.repeat(counts, 0), y.repeat(counts))
    assert_allclose(model.summary(X, y, counts).std_errors, repeated.std_errors)
    with pytest.raises(ValueError, match="the rows that it was fitted on"):
        model.summary(X, y)


@pytest.mark.filterwarnings("ignore::pds_fast.SeparationWarning")
@pytest.mark.parametrize("reason", ["penalized", "separated", "rank-deficient"])
def test_invalid_inference_is_replaced_by_note(reason):
    X, y = make_gaussian_problem(500, 3)
    extra_columns = {
        "penalized": X[:, 0] ** 2,
        "separated": y * (X[:, 0] > 1),
        "rank-deficient": X[:, 1] * 2,
    }
    X = np.column_stack([X, extra_columns[reason]])
    summary = pds.fit(X, y, C=1 if reason == "penalized" else np.inf).summary(X, y)
    assert np.isnan([summary.std_errors, summary.p_values]).all()
    assert reason in str(summary)
    assert "std err" not in str(summary)
    assert "nan" not in str(summary)


def test_external_coefficients_must_maximize_likelihood():
    X, y = make_gaussian_problem(200, 3)
    params = pds.fit(X, y, C=np.inf).summary(X, y).params
    assert_allclose(pds.Model.from_weights(params.round(3)).summary(X, y).params, params)
    with pytest.raises(ValueError, match="not the maximum-likelihood"):
        pds.Model.from_weights(2 * params).summary(X, y)


def make_categorical_problem(class_count=2):
    frame, y = make_shop_table(900, class_count)
    size = np.array(["large", "medium", "small"])[np.arange(900) % 3]
    X = frame[["price", "city"]].assign(size=size)
    return X.astype({"city": "category", "size": "category"}), y


def get_names_printed_as(summary, text):
    return {line[: -len(text)].strip() for line in str(summary).splitlines() if line.endswith(text)}


@pytest.mark.filterwarnings("ignore::pds_fast.SeparationWarning")
@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("case", ["l2", "l1", "unpenalized", "separated", "rank-deficient"])
def test_levels_are_contrasts_against_reference(case, fit_intercept, class_count):
    X, y = make_categorical_problem(class_count)
    if case == "separated":
        X["flag"] = (y == "yes") & (np.arange(900) < 30)
    if case == "rank-deficient":
        X["doubled"] = 2 * X.price
    options = {"l2": {"C": 0.1}, "l1": {"C": 0.05, "l1_ratio": 1}}.get(case, {"C": np.inf})
    model = pds.fit(X, y, fit_intercept=fit_intercept, **options)
    summary = model.summary(X, y)

    references = {"size=large", "city=A, B"} if fit_intercept else {"size=large"}
    assert {summary.names[index] for index in summary.reference_indices} == references
    assert get_names_printed_as(summary, "reference") == references
    params = np.atleast_2d(summary.params)
    assert not params[:, summary.reference_indices].any()
    design = pd.get_dummies(X, prefix_sep="=").assign(intercept=1)[list(summary.names)]
    log_probabilities = model.predict_log_proba(X)
    log_odds = log_probabilities[:, 1:] - log_probabilities[:, :1]
    rows = slice(30, None)  # Refinement increases the scores of the separated rows.
    assert_allclose((design.to_numpy(float) @ params.T)[rows], log_odds[rows], atol=5e-3)


@pytest.mark.parametrize("C", [1, np.inf])
def test_level_with_only_zero_weights_is_not_reference(C):
    X, y = make_categorical_problem()
    is_included = (X["size"] != "large").to_numpy()
    summary = pds.fit(X, y, C=C, sample_weight=is_included).summary(X, y, is_included)
    X = X[is_included].astype({"size": str}).astype({"size": "category"})
    expected = pds.fit(X, y[is_included], C=C).summary(X, y[is_included])
    indices = [summary.names.index(name) for name in expected.names]
    assert_allclose(summary.params[indices], expected.params, atol=1e-9)
    assert_allclose(summary.std_errors[indices], expected.std_errors, atol=1e-9)
    assert_allclose(summary.aic, expected.aic)
    assert get_names_printed_as(summary, "no rows") == {"size=large"}
