"""The objects in tests/pickles-0.2.1/, and the values that are compared after unpickling each.

To add a fixture, add a case and run this file with release 0.2.1 installed. It writes only the
pickles that are missing, and records their values in expected.json.
"""

import contextlib
import json
import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_selection import SelectKBest

import pds_fast as pds

DIRECTORY = Path(__file__).parent / "pickles-0.2.1"

# The data avoids random generators, whose streams can change between NumPy releases.
INDEX = np.arange(48)
X = np.round(np.sin(np.outer(INDEX + 1, [1.3, 2.9, 0.7]) ** 1.5), 3)
SCORE = X[:, 0] - X[:, 1] + 1.5 * np.cos(INDEX**2)
BINARY = (SCORE > 0).astype(int)
MULTICLASS = np.array(["low", "medium", "high"])[np.digitize(SCORE, [-0.6, 0.6])]
CITY = np.array(["Oslo", "Rome", "Lima", "Rome", "Oslo"])[INDEX % 5]
FRAME = pd.DataFrame({"age": X[:, 0], "city": pd.Categorical(CITY), "income": X[:, 1]})
CSV_TEXT = "age;city;count;note;label\n" + "".join(
    f"{'-' if i == 7 else X[i, 0]};{CITY[i]};{1 + i % 3};n{i};{BINARY[i]}\n" for i in INDEX
)


def get_attributes(instance, names):
    return {name: getattr(instance, name) for name in names.split()}


def build_model(features, labels, *, use_predict_one=False, **options):
    model = pds.fit(features, labels, **options)
    if use_predict_one:
        model.predict_one(get_first_row(features))
    return model


def get_first_row(features):
    return features.iloc[0].to_dict() if isinstance(features, pd.DataFrame) else features[0]


def observe_model(model, features=X):
    names = "coef intercept classes feature_names converged n_iter objective loss C l1_ratio"
    values = get_attributes(model, f"{names} fit_intercept first_index coef_names")
    values["levels"] = dict(model.levels)
    values["predict"] = model.predict(features[:6])
    values["decision_function"] = model.decision_function(features[:6])
    values["predict_one"] = model.predict_one(get_first_row(features))
    if model.loss == "logistic":
        values["predict_proba"] = model.predict_proba(features[:6])
    return values


def observe_estimator(estimator, features, labels):
    names = "coef_ intercept_ classes_ n_features_in_ feature_names_in_ n_iter_ frequencies_"
    names += " C_ Cs_ alpha_ alphas_ l1_ratio_ l1_ratios_ scores_ coefs_paths_"
    values = {name: getattr(estimator, name) for name in names.split() if hasattr(estimator, name)}
    for method in ("predict", "predict_proba", "decision_function"):
        if hasattr(estimator, method):
            values[method] = getattr(estimator, method)(features[:6])
    values["score"] = estimator.score(features, labels)
    values["model_"] = observe_model(estimator.model_, features)
    values["clone_coef"] = clone(estimator).fit(features, labels).coef_
    values["refit_coef"] = estimator.fit(features, labels).coef_
    return values


def create_model_case(features, labels, **options):
    build = partial(build_model, features, labels, **options)
    return build, partial(observe_model, features=features)


def create_estimator_case(class_name, features=X, labels=BINARY, **parameters):
    def build_estimator():
        return getattr(pds, class_name)(**parameters).fit(features, labels)

    return build_estimator, partial(observe_estimator, features=features, labels=labels)


def build_softmax_regression():
    regression = pds.SoftmaxRegression(X, np.eye(3)[INDEX % 3], 3, 3)
    regression.train(lr=0.05)
    return regression


def observe_softmax_regression(regression):
    values = {name: np.array(getattr(regression, name)[:6]) for name in ("W", "b", "x", "y")}
    values["predict"] = regression.predict(X[:6])
    regression.train(lr=0.05)
    return values | {"cost_after_train": regression.negative_log_likelihood()}


def build_iteration_conf():
    conf = pds.IterationConf(alpha=0.1, lam=0.2, min_error=0, max_iter=7, batch_size=8)
    pds.fitting_gradient_cross_entropy(X, BINARY, conf=conf)
    return conf


def observe_iteration_conf(conf):
    names = "alpha lam gamma min_error max_iter batch_size show last_iter last_error"
    values = get_attributes(conf, names)
    return values | {"w": pds.fitting_gradient_cross_entropy(X, BINARY, conf=conf)}


def create_summary_case(features, labels, C):
    return lambda: pds.fit(features, labels, C=C).summary(features, labels), observe_summary


def observe_summary(summary):
    names = "params std_errors z_values p_values odds_ratios names classes n_rows log_likelihood"
    values = get_attributes(summary, f"{names} aic note")
    return values | {"conf_int": summary.conf_int(), "text": repr(summary)}


def build_progress():
    reports = []
    pds.fit(X, BINARY, progress=reports.append)
    return reports[0]


def build_scan():
    options = {"weight": "count", "ignore": ["note"], "categorical": ["city"], "separator": ";"}
    return pds.scan("rows.csv", "label", drop_missing=True, missing=["-"], **options)


def observe_scan(scan):
    return get_attributes(scan, "paths target") | {"refit_coef": pds.fit(scan).coef}


def observe_selector(selector):
    values = {"scores_": selector.scores_, "transform": selector.transform(X[:6])}
    return values | {"refit_scores": selector.fit(X[:30], BINARY[:30]).scores_}


def capture_exception(function, *arguments, **options):
    with warnings.catch_warnings(action="error"):
        try:
            function(*arguments, **options)
        except (UserWarning, np.linalg.LinAlgError) as exception:
            return exception
    raise AssertionError(f"{function.__name__} raised no exception")


def create_exception_case(class_name, function, *arguments, **options):
    def observe_exception(exception):
        return {"is_instance": type(exception) is getattr(pds, class_name), "text": str(exception)}

    return partial(capture_exception, function, *arguments, **options), observe_exception


CASES = {
    "model_binary": create_model_case(X, BINARY),
    "model_multiclass": create_model_case(X, MULTICLASS, C=3.0, l1_ratio=0.5),
    "model_hinge": create_model_case(X, BINARY > 0, loss="hinge", fit_intercept=False),
    "model_categorical": create_model_case(FRAME, BINARY, C=np.inf),
    "model_binary_after_predict_one": create_model_case(X, BINARY, use_predict_one=True),
    "model_categorical_after_predict_one": create_model_case(
        FRAME, MULTICLASS, use_predict_one=True
    ),
    "logistic_regression": create_estimator_case("LogisticRegression", FRAME, MULTICLASS),
    "logistic_regression_alpha": create_estimator_case("LogisticRegression", alpha=4.0),
    "logistic_regression_l1": create_estimator_case("LogisticRegression", penalty="l1", C=0.5),
    "logistic_regression_elasticnet": create_estimator_case(
        "LogisticRegression", penalty="elasticnet"
    ),
    "logistic_regression_l2_with_l1_ratio": create_estimator_case(
        "LogisticRegression", penalty="l2", l1_ratio=0.5
    ),
    "logistic_regression_unpenalised": create_estimator_case(
        "LogisticRegression", penalty=None, C=5.0
    ),
    "logistic_regression_cv": create_estimator_case(
        "LogisticRegressionCV", Cs=[0.01, 1.0], cv=2, scoring="neg_log_loss"
    ),
    "logistic_regression_cv_alphas": create_estimator_case(
        "LogisticRegressionCV", alphas=[50.0, 2.0], cv=2, penalty="l1", l1_ratios=[0.5]
    ),
    "linear_svc": create_estimator_case("LinearSVC", X, MULTICLASS, C=0.5),
    "logit_least_squares": create_estimator_case("LogitLeastSquares", delta=0.01),
    "information_gain_classifier": create_estimator_case("InformationGainClassifier", min_id=3),
    "softmax_regression": (build_softmax_regression, observe_softmax_regression),
    "iteration_conf": (build_iteration_conf, observe_iteration_conf),
    "diagnostic_curves": (
        lambda: pds.learning_curves(X[:32], BINARY[:32], X[32:], BINARY[32:], points=3),
        partial(get_attributes, names="var error_tr error_cv"),
    ),
    "summary_categorical": create_summary_case(FRAME, MULTICLASS, np.inf),
    "summary_penalised": create_summary_case(FRAME, BINARY, 1.0),
    "progress": (build_progress, partial(get_attributes, names="iteration rows objective gap")),
    "scan": (build_scan, observe_scan),
    "select_k_best": (
        lambda: SelectKBest(pds.information_gain, k=2).fit(X, BINARY),
        observe_selector,
    ),
    "separation_warning": create_exception_case(
        "SeparationWarning", pds.fit, X, X[:, 0] > 0, C=np.inf
    ),
    "convergence_warning": create_exception_case(
        "ConvergenceWarning", pds.fit, X, BINARY, C=100.0, max_iter=1
    ),
    "singular_matrix_error": create_exception_case(
        "SingularMatrixError", pds.fitting_logit_mean_square, X[:, [0, 0]], BINARY
    ),
}


def convert_to_json(value):
    if isinstance(value, dict):
        return {str(key): convert_to_json(item) for key, item in value.items()}
    return np.asarray(value).tolist()


def write_missing_fixtures():
    assert not hasattr(pds.Model, "missing_tokens"), "run this file with release 0.2.1"
    Path("rows.csv").write_text(CSV_TEXT)
    expected_path = Path("expected.json")
    expected = json.loads(expected_path.read_text()) if expected_path.exists() else {}
    for name, (build, observe) in CASES.items():
        if not (path := Path(f"{name}.pkl")).exists():
            instance = build()
            path.write_bytes(pickle.dumps(instance))
            expected[name] = convert_to_json(observe(instance))
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    expected_path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with contextlib.chdir(DIRECTORY):
        write_missing_fixtures()
