"""scikit-learn's conventions: layouts, dtypes, warnings, callbacks and metadata routing."""

import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context, exceptions, linear_model
from sklearn.callback import FitCallback
from sklearn.ensemble import BaggingClassifier
from sklearn.metrics import accuracy_score, f1_score, get_scorer, make_scorer
from sklearn.model_selection import GroupKFold, KFold

import pds_fast as pds
from tests.problems import make_gaussian_problem


class RecordingCallback(FitCallback):
    """Records its calls, and stops the fit after `stop_count` iterations."""

    def __init__(self, stop_count=None):
        self.stop_count, self.events, self.estimators, self.row_tags = stop_count, [], [], []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context, *, row_tags=None):
        self.events.append(f"begin {context.task_name}")
        self.row_tags.append(row_tags)

    def on_fit_task_end(self, estimator, context, *, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.estimators.append(fitted_estimator)
        return len(self.estimators) == self.stop_count


def test_legacy_layout_has_no_ratio_axis_if_l1_ratios_is_none():
    X, y = make_gaussian_problem(60, 2)
    options = {"Cs": 4, "cv": 3, "l1_ratios": None, "use_legacy_attributes": True}
    estimator = pds.LogisticRegressionCV(**options).fit(X, y)
    assert (estimator.scores_[1].shape, estimator.coefs_paths_[1].shape) == ((3, 4), (3, 4, 3))
    assert (estimator.C_.shape, estimator.n_iter_.shape) == ((1,), (1, 3, 4))


def test_cross_validation_accepts_default_parameters_of_scikit_learn():
    X, y = make_gaussian_problem(60, 2)
    estimator = pds.LogisticRegressionCV(**linear_model.LogisticRegressionCV().get_params())
    assert estimator.fit(X, y).scores_.shape == (5, 1, 10)
    assert estimator.score(X, y) == accuracy_score(y, estimator.predict(X))


@pytest.mark.parametrize("class_count", [2, 3, 4])
@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_training_fold_without_class_matches_scikit_learn(class_count, l1_ratio, fit_intercept):
    X, _ = make_gaussian_problem(90, 3)
    y = np.digitize(
        X[:, 0] + np.random.default_rng(1).normal(size=90), [-0.5, 0.5][: class_count - 2]
    )
    y[:3] = class_count - 1  # The first training fold lacks this class.
    options = {"alphas": [2.0], "l1_ratios": [l1_ratio], "fit_intercept": fit_intercept}
    options |= {"cv": KFold(2), "scoring": "neg_brier_score"}
    actual = pds.LogisticRegressionCV(**options).fit(X, y)
    with warnings.catch_warnings(action="ignore"):
        expected = linear_model.LogisticRegressionCV(tol=1e-7, max_iter=300, **options).fit(X, y)
    assert_allclose(actual.scores_, expected.scores_, atol=1e-4)


@pytest.mark.parametrize("scorer", [get_scorer("neg_log_loss"), make_scorer(f1_score)], ids=str)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.UndefinedMetricWarning")
def test_scorer_object_accepts_text_labels_and_test_fold_without_class(scorer):
    X, y = make_gaussian_problem(90, 3)
    y = np.where(y * (np.arange(90) >= 30), "yes", "no")
    options = {"alphas": [1.0], "cv": KFold(3), "scoring": scorer, "tol": 1e-10}
    expected = linear_model.LogisticRegressionCV(**options).fit(X, y).scores_
    assert_allclose(pds.LogisticRegressionCV(**options).fit(X, y).scores_, expected, atol=1e-6)


@pytest.mark.parametrize("estimator_class", [pds.LogisticRegression, pds.LinearSVC])
def test_only_class_with_weight_is_always_predicted(estimator_class):
    X, y = make_gaussian_problem(200, 3)
    for label in (0, 1):
        estimator = estimator_class().fit(X, y, y == label)
        assert (estimator.classes_.tolist(), set(estimator.predict(X))) == ([0, 1], {label})
    bagging = BaggingClassifier(estimator_class(), 5, max_samples=0.1, random_state=0)
    assert bagging.fit(X, np.arange(200) < 2).predict(X).sum() == 0


@pytest.mark.parametrize("estimator", [pds.LogisticRegression(), pds.LogisticRegressionCV(Cs=1)])
def test_float32_data_gives_float32_coef_and_unrounded_model(estimator):
    X, y = make_gaussian_problem(100, 3)
    model = estimator.fit(X.astype(np.float32), y).model_
    assert_array_equal(estimator.coef_, model.coef.astype(np.float32), strict=True)
    assert estimator.intercept_.dtype == np.float32
    assert (model.coef != estimator.coef_).any()
    estimator.coef_[0, 0] = 0
    assert estimator.model_.coef[0, 0] == 0


@pytest.mark.parametrize("estimator", [pds.LogisticRegression(warm_start=True), pds.LinearSVC()])
def test_sparsify_and_densify_keep_predictions(estimator):
    X, y = make_gaussian_problem(100, 3)
    with pytest.raises(exceptions.NotFittedError):
        estimator.sparsify()
    expected = estimator.fit(X, y).decision_function(X)
    assert sparse.issparse(estimator.sparsify().coef_)
    assert_array_equal(estimator.decision_function(X), expected)
    assert type(estimator.densify().coef_) is np.ndarray
    assert_allclose(estimator.sparsify().fit(X, y).decision_function(X), expected)


def test_zero_max_iter_returns_start_and_zero_tol_converges():
    X, y = make_gaussian_problem(100, 3)
    estimator = pds.LogisticRegression(max_iter=0, tol=0, warm_start=True)
    with pytest.warns(pds.ConvergenceWarning, match="max_iter=0"):
        assert_array_equal(estimator.fit(X, y).predict_proba(X), 0.5)
    coef = estimator.set_params(max_iter=100).fit(X, y).coef_
    with pytest.warns(pds.ConvergenceWarning):
        assert_array_equal(estimator.set_params(max_iter=0).fit(X, y).coef_, coef)


def test_convergence_warning_matches_scikit_learn_filter_and_pickles():
    with pytest.warns(exceptions.ConvergenceWarning) as records:
        pds.LogisticRegression(max_iter=1).fit(*make_gaussian_problem(100, 3))
    restored = pickle.loads(pickle.dumps(records[0].message))
    assert isinstance(restored, pds.ConvergenceWarning)
    assert (type(restored), str(restored)) == (records[0].category, str(records[0].message))


@pytest.mark.parametrize("shape", [(100, 3), (20_000, 40)])
@pytest.mark.filterwarnings("ignore::pds_fast.ConvergenceWarning")
def test_callbacks_receive_each_iteration_and_do_not_change_fit(shape):
    X, y = make_gaussian_problem(*shape)
    estimator = pds.LogisticRegression().set_callbacks(callback := RecordingCallback()).fit(X, y)
    assert_array_equal(estimator.coef_, pds.fit(X, y).coef)
    iterations = ["begin iteration", "end iteration"] * (estimator.n_iter_[0] + 1)
    assert callback.events == ["setup", "begin fit", *iterations, "end fit", "teardown"]
    assert_array_equal(callback.estimators[0].predict(X), pds.fit(X, y, max_iter=1).predict(X))
    assert_array_equal(callback.estimators[-1].coef_, estimator.coef_)


def test_callback_stops_fit_without_warning():
    callback = RecordingCallback(stop_count=2)
    estimator = pds.LogisticRegression().set_callbacks(callback).fit(*make_gaussian_problem(100, 3))
    assert (estimator.n_iter_[0], estimator.model_.converged) == (2, False)
    assert_array_equal(estimator.coef_, callback.estimators[1].coef_)
    assert callback.events[-3:] == ["end iteration", "end fit", "teardown"]


def test_metadata_is_routed_to_splitter_scorer_and_callback():
    X, y = make_gaussian_problem(90, 3)
    metadata = {"groups": np.arange(90) % 3, "test_weight": np.arange(90.0)}
    with config_context(enable_metadata_routing=True):
        scorer = get_scorer("neg_log_loss").set_score_request(sample_weight="test_weight")
        options = {"alphas": 2, "cv": GroupKFold(3), "scoring": scorer, "tol": 1e-10}
        actual = pds.LogisticRegressionCV(**options).fit(X, y, **metadata)
        expected = linear_model.LogisticRegressionCV(**options).fit(X, y, **metadata)
        assert_allclose(actual.scores_, expected.scores_, 1e-4)
        score = actual.score(X, y, test_weight=metadata["test_weight"])
        assert score == scorer(actual, X, y, sample_weight=metadata["test_weight"])
        pds.LogisticRegressionCV(Cs=1, scoring="roc_auc").fit(X, y, metadata["test_weight"])
        callback = RecordingCallback().set_on_fit_task_begin_request(row_tags=True)
        pds.LogisticRegression().set_callbacks(callback).fit(X, y, row_tags="tags")
        assert set(callback.row_tags) == {"tags"}
    with pytest.raises(ValueError, match=r"\['test_weight'\] .* enable_metadata_routing=True"):
        actual.fit(X, y, **metadata)
