"""The scikit-learn estimators, compared with `fit` and with scikit-learn's own."""

import copy
import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model, svm
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import pds_fast as pds
from tests import reference
from tests.problems import make_gaussian_problem

ESTIMATORS = [
    pds.LogisticRegression(),
    pds.LogisticRegression(l1_ratio=0.5),
    pds.LogisticRegressionCV(Cs=3, cv=2),
    pds.LinearSVC(),
    pds.LogitLeastSquares(),
    pds.InformationGainClassifier(),
    pds.InformationGainClassifier("oblique"),
]


@parametrize_with_checks(ESTIMATORS)
@pytest.mark.filterwarnings("ignore")
def test_estimator_passes_scikit_learn_checks(estimator, check):
    check(estimator)


def test_estimators_support_pipelines_grid_search_calibration_and_pickling():
    X, y = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), pds.LogisticRegression(solver="saga"))
    search = GridSearchCV(pipeline, {"logisticregression__C": [1e-4, 1]}, n_jobs=2).fit(X, y)
    assert search.best_params_ == {"logisticregression__C": 1}
    calibrated = CalibratedClassifierCV(pds.LinearSVC(loss="hinge")).fit(X, y)
    assert calibrated.score(X, y) > 0.95
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize(
    ("parameters", "arguments"),
    [
        ({"penalty": None}, {"C": np.inf}),
        ({"penalty": None, "C": np.inf, "l1_ratio": 0}, {"C": np.inf}),
        ({"penalty": "none", "alpha": 0}, {"C": np.inf}),
        ({"penalty": None, "C": 1.0}, {"C": np.inf}),
        ({"penalty": "l1", "l1_ratio": 0.0}, {"l1_ratio": 1}),
        ({"penalty": "l1", "l1_ratio": 1}, {"l1_ratio": 1}),
        ({"penalty": "elasticnet", "l1_ratio": 0.0}, {}),
        ({"alpha": 1.0, "C": 1.0}, {}),
        (linear_model.LogisticRegression(alpha=4, tol=1e-7).get_params(), {"C": 0.25}),
        ({"penalty": "l1", "C": 0.1}, {"l1_ratio": 1, "C": 0.1}),
        ({"penalty": "l2", "l1_ratio": None}, {}),
        ({"penalty": "elasticnet", "l1_ratio": 0.3, "n_jobs": -1}, {"l1_ratio": 0.3}),
    ],
)
def test_penalty_parameters_map_to_fit_arguments(parameters, arguments):
    X, y = make_gaussian_problem(200, 4)
    assert_array_equal(
        pds.LogisticRegression(**parameters).fit(X, y).coef_, pds.fit(X, y, **arguments).coef
    )


@pytest.mark.parametrize("penalty", ["l2", "l1"])
def test_linear_svc_matches_liblinear_without_intercept(penalty):
    X, y = load_wine(return_X_y=True)
    options = {"penalty": penalty, "C": 0.1, "fit_intercept": False}
    sklearn_estimator = svm.LinearSVC(tol=1e-10, max_iter=10**5, random_state=0, **options).fit(
        scale(X), y
    )
    assert_allclose(
        pds.LinearSVC(**options).fit(scale(X), y).coef_, sklearn_estimator.coef_, atol=1e-6
    )


def test_warm_start_saves_iterations_and_modified_coef_takes_effect():
    X, y = make_gaussian_problem(300, 4)
    estimator = pds.LogisticRegression(warm_start=True).fit(X, y)
    cold_start_n_iter = estimator.n_iter_[0]
    assert estimator.fit(X, y).n_iter_[0] < cold_start_n_iter
    assert_allclose(estimator.fit(X[:, :2], y).coef_, pds.fit(X[:, :2], y).coef)
    estimator.coef_[:] = 0
    assert_array_equal(estimator.decision_function(X[:2, :2]), [estimator.intercept_[0]] * 2)


@pytest.mark.parametrize("create_frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
def test_frames_are_matched_by_name(create_frame, estimator):
    X, y = make_gaussian_problem(200, 3)
    table = create_frame({"a": X[:, 0], "b": X[:, 1] > 0, "c": (X[:, 2] * 9).astype(int)})
    estimator.fit(table, y)
    assert list(estimator.feature_names_in_) == ["a", "b", "c"]
    assert_array_equal(
        estimator.predict(table[["c", "a", "b"]]), estimator.predict(table.to_numpy())
    )
    with pytest.raises(ValueError, match="lacks"):
        estimator.predict(table[["a", "b"]])


@pytest.mark.parametrize("class_count", [2, 3])
@pytest.mark.parametrize("use_legacy_attributes", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_log_loss"},
        {"scoring": lambda model, X, y, **_: model.coef_.flat[0], "class_weight": "balanced"},
        {
            "scoring": lambda model, X, y, **_: -abs(model.coef_.flat[0] - X[:, 0].std()),
            "refit": False,
        },
    ],
)
def test_cross_validation_matches_scikit_learn(class_count, use_legacy_attributes, options):
    X, y = make_gaussian_problem(400, 5, strength=1)
    y = np.array(["a", "b", "c"])[np.where(X[:, 1] + X[:, 2] > 1, class_count - 1, y)]
    weights = np.random.default_rng(0).random(400) + 0.5
    options = {
        "Cs": [1, 0.01, 30],
        "cv": 3,
        "use_legacy_attributes": use_legacy_attributes,
        **options,
    }
    estimator = pds.LogisticRegressionCV(**options).fit(X, y, weights)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        sklearn_estimator = linear_model.LogisticRegressionCV(
            solver="newton-cg", tol=1e-12, **options
        )
        sklearn_estimator.fit(X, y, weights)
    assert estimator.n_iter_.shape == sklearn_estimator.n_iter_.shape
    for name in ("C_", "Cs_", "coef_", "intercept_", "scores_", "coefs_paths_"):
        actual, expected = getattr(estimator, name), getattr(sklearn_estimator, name)
        if isinstance(expected, dict):
            assert actual.keys() == expected.keys()
            actual, expected = list(actual.values()), list(expected.values())
        assert_allclose(actual, expected, atol=1e-6, strict=True)


def test_alpha_is_inverse_of_c():
    X, y = make_gaussian_problem(400, 5)
    for alpha, C in ((4, 0.25), (0, np.inf)):
        assert_allclose(
            pds.LogisticRegression(alpha=alpha).fit(X, y).coef_, pds.fit(X, y, C=C).coef
        )
    search = pds.LogisticRegressionCV(alphas=[1e6, 2]).fit(X, y)
    assert (search.alpha_, search.model_.C, search.alphas_.tolist()) == (2, 0.5, [1e6, 2])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (pds.LogisticRegression("elasticnet"), "requires l1_ratio"),
        (pds.LogisticRegression(alpha=2, C=2), "either alpha or C"),
        (pds.LogisticRegression(alpha=2, C=1.0), "either alpha or C"),
        (pds.LogisticRegression(alpha=1.0, C=2), "either alpha or C"),
        (pds.LogisticRegressionCV(alphas=3, Cs=10), "either alphas or Cs"),
        (pds.LogisticRegressionCV(alphas=10, Cs=np.ones(2)), "either alphas or Cs"),
        (pds.LogisticRegressionCV(penalty="elasticnet"), "requires l1_ratios"),
        (pds.LinearSVC("elasticnet"), "penalty must be"),
        (pds.LinearSVC(None), "penalty must be"),
        (pds.LinearSVC("l1", "hinge"), "takes no L1 penalty"),
    ],
    ids=str,
)
def test_conflicting_penalty_parameters_are_rejected(estimator, message):
    X, y = make_gaussian_problem(60, 2)
    for duplicate in (
        clone(estimator),
        copy.copy(estimator),
        pickle.loads(pickle.dumps(estimator)),
    ):
        with pytest.raises(ValueError, match=message):
            duplicate.fit(X, y)


@pytest.mark.parametrize("parameters", [{}, {"penalty": "l1", "C": 0.05}])
def test_select_from_model_accepts_unset_l1_ratio(parameters):
    X, y = make_gaussian_problem(200, 6)
    selector = SelectFromModel(pds.LogisticRegression(**parameters)).fit(X, y)
    importances = np.abs(selector.estimator_.coef_[0])
    threshold = 1e-5 if parameters else importances.mean()
    assert_array_equal(selector.get_support(), importances >= threshold)


def test_grid_search_can_set_either_alpha_or_c():
    X, y = make_gaussian_problem(100, 2)
    grid = [{"alpha": [4.0]}, {"C": [0.25]}]
    search = GridSearchCV(pds.LogisticRegression(), grid, scoring="neg_log_loss", cv=2).fit(X, y)
    alpha_score, c_score = search.cv_results_["mean_test_score"]
    assert alpha_score == c_score


def test_warm_start_matches_columns_and_levels_by_name():
    X, y = make_gaussian_problem(600, 3)
    levels = np.array(["b", "c", "d"])[np.digitize(X[:, 2], [-0.5, 0.5])]
    frame = pd.DataFrame({"u": X[:, 0], "v": -X[:, 1], "group": pd.Categorical(levels)})
    expected = pds.fit(frame, y).decision_function(frame)
    estimator = pds.LogisticRegression(warm_start=True).fit(frame, y)
    # A row of zero weight adds a first level and leaves the optimum unchanged.
    extended = pd.concat([frame, frame[:1].assign(group="a")], ignore_index=True)
    extended = extended.astype({"group": "category"})[["group", "v", "u"]]
    estimator.set_params(max_iter=1).fit(extended, np.append(y, 0), np.arange(601) < 600)
    assert_allclose(estimator.decision_function(frame), expected, atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "options"),
    [
        ([0, 1], {"class_weight": "balanced"}),
        ([0, 1], {"class_weight": {0: 1, 1: 5}, "scoring": "neg_log_loss"}),
        ([1, 2], {"scoring": "f1"}),
        (["no", "yes"], {"scoring": "average_precision"}),
        (["no", "yes"], {"scoring": "neg_brier_score"}),
        ([0, 1, 2], {"scoring": "neg_log_loss", "cv": KFold(3)}),
        ([0, 1, 2], {"scoring": "recall_macro", "cv": KFold(3)}),
        ([0, 1], {"scoring": "neg_log_loss", "refit": False, "cv": 8}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_cross_validation_scores_and_alpha_match_scikit_learn(labels, options):
    X, y = make_gaussian_problem(240, 8, strength=1)
    y = y * (X[:, 0] > -0.3)
    y[:160:7] = len(labels) - 1  # The last unshuffled fold lacks any third class.
    y = np.array(labels)[y]
    options = {"alphas": [100, 10, 0.1], "cv": 3, "scoring": "accuracy", **options}
    actual = pds.LogisticRegressionCV(**options).fit(X, y)
    expected = linear_model.LogisticRegressionCV(solver="newton-cg", tol=1e-10, **options).fit(X, y)
    assert_allclose(actual.scores_, expected.scores_, atol=1e-6)
    assert actual.alpha_ == pytest.approx(expected.alpha_)
    assert_allclose(actual.coef_, expected.coef_, atol=1e-6)


def test_regularization_path_is_optimal_at_every_grid_point():
    X, y = make_gaussian_problem(30_000, 30, correlation=0.8)
    groups, ratios = np.arange(len(y)) % 2, [0, 1]
    search = pds.LogisticRegressionCV(
        Cs=4, l1_ratios=ratios, cv=GroupKFold(2), use_legacy_attributes=False
    )
    paths = search.fit(X, y, groups=groups).coefs_paths_
    train = next(search.cv.split(X, y, groups))[0]
    for ratio, path in zip(ratios, paths[0], strict=True):
        for C, (w,) in zip(search.Cs_, path, strict=True):
            actual = reference.compute_objective(
                w[:-1], w[-1], X[train], y[train], C, l1_ratio=ratio
            )
            assert actual == pytest.approx(
                pds.fit(X[train], y[train], C=C, l1_ratio=ratio, tol=1e-11).objective, 1e-7
            )


def test_information_gain_classifier_predicts_class_frequencies():
    X, y = np.arange(10.0)[:, None], np.array(list("nnnnnnynyy"))
    model = pds.InformationGainClassifier().fit(X, y)
    assert_array_equal(model.predict_proba([[5.4], [5.6]]), [[1, 0], [0.25, 0.75]])
    assert list(model.predict([[0], [7]])) == ["n", "y"]
    X, _ = make_gaussian_problem(2000, 3)
    assert (
        pds.InformationGainClassifier("oblique").fit(X, X.sum(1) > 0).score(X, X.sum(1) > 0) > 0.99
    )


def test_cross_validation_accepts_mask_folds_and_rejects_invalid_input():
    X, y = make_gaussian_problem(200, 3)
    is_train = np.arange(200) < 150
    search = pds.LogisticRegressionCV(Cs=[1.0], cv=[(is_train, ~is_train)]).fit(X, y)
    assert_allclose(search.coefs_paths_[0, 0, 0, 0, :-1], pds.fit(X[is_train], y[is_train]).coef[0])
    with pytest.raises(ValueError, match="test set of fold 0 of cv has no rows"):
        pds.LogisticRegressionCV(cv=[(is_train, [])]).fit(X, y)
    with pytest.raises(ValueError, match="NaN at row 170"):
        pds.LogisticRegressionCV().fit(np.where(np.arange(200)[:, None] == 170, np.nan, X), y)
    with pytest.raises(ValueError, match="no C to choose"):
        pds.LogisticRegressionCV(penalty=None).fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"Cs": []}, r"Cs must be an integer or a non-empty list, not \[\]"),
        ({"Cs": 0.5}, "Cs must be an integer or a non-empty list, not 0.5"),
        ({"alphas": []}, "alphas must be an integer or a non-empty list"),
        ({"l1_ratios": 0.5}, "l1_ratios must be a non-empty list or None, not 0.5"),
    ],
)
def test_cross_validation_rejects_invalid_grid(parameters, message):
    with pytest.raises(ValueError, match=message):
        pds.LogisticRegressionCV(**parameters).fit(*make_gaussian_problem(60, 2))


def score_log_likelihood(estimator, X, y):
    return estimator.predict_log_proba(X)[np.arange(len(y)), np.ravel(y)].mean()


@pytest.mark.parametrize("library", ["dask", "polars"])
@pytest.mark.parametrize("scoring", ["neg_log_loss", score_log_likelihood])
def test_cross_validation_keeps_lazy_join_rows_aligned(library, scoring):
    X, y = make_gaussian_problem(600, 2)
    keys = np.arange(600)
    left = pd.DataFrame({"key": keys, "u": X[:, 0], "v": X[:, 1]})
    right = pd.DataFrame({"key": keys, "y": y.astype(int), "group": keys % 2})[::-1]
    if library == "dask":
        left, right = (dd.from_pandas(frame, npartitions=3) for frame in (left, right))
        joined = left.merge(right, on="key", broadcast=False)
        features, labels, groups = joined[["u", "v"]], joined.y, joined.group
    else:
        joined = pl.from_pandas(left).lazy().join(pl.from_pandas(right).lazy(), on="key")
        features, labels, groups = map(joined.select, (["u", "v"], "y", "group"))
    estimator = pds.LogisticRegressionCV(Cs=[1.0], cv=GroupKFold(2), scoring=scoring)
    expected = clone(estimator).fit(X, y.astype(int), groups=keys % 2)
    estimator.fit(features, labels, groups=groups)
    assert_allclose(estimator.scores_, expected.scores_, atol=1e-6)
    assert_allclose(estimator.score(features, labels), expected.score(X, y.astype(int)), atol=1e-6)


@pytest.mark.parametrize("name", ["y", "sample_weight", "groups"])
def test_cross_validation_rejects_permuted_index(name):
    X, y = make_gaussian_problem(60, 2)
    X = pd.DataFrame(X)
    arguments = {"y": y, "sample_weight": np.ones(60), "groups": np.arange(60) % 2}
    estimator = pds.LogisticRegressionCV(Cs=1, cv=GroupKFold(2), scoring="roc_auc")
    estimator.fit(X, **arguments)
    arguments[name] = pd.Series(arguments[name])[::-1]
    with pytest.raises(ValueError, match=f"indexes of X and {name}"):
        estimator.fit(X, **arguments)
    if name != "groups":
        with pytest.raises(ValueError, match=f"indexes of X and {name}"):
            estimator.score(X, arguments["y"], arguments["sample_weight"])
