"""`fit_path`, compared with the optimality conditions, with `fit` and with NumPy formulas."""

import pickle
import threading

import dask.array as da
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn.model_selection import GroupKFold, KFold

import pds_fast as pds
from pds_fast.training import memory_check, path_tasks
from pds_fast.training.folds import create_stratified_folds
from pds_fast.utils.memory_limits import MemoryLimit
from tests.serialization.test_pickles import STABLE_MODULES, find_pickled_modules
from tests.subprocesses import run_python


def make_problem(n_rows=240, n_columns=6, n_classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    y = (1.5 * X[:, :n_classes] + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    return X * rng.uniform(0.5, 2, n_columns) + 3, y


def compute_row_losses(model, X, y):
    scores = X @ model.coef.T + model.intercept
    is_target = y[:, None] == model.classes[-scores.shape[1] :]
    if model.loss == "logistic" and len(model.classes) > 2:
        return special.logsumexp(scores, axis=1) - scores[is_target]
    margins = np.where(is_target, scores, -scores)
    if model.loss == "logistic":
        return np.logaddexp(0, -margins[:, 0])
    return np.sum(np.maximum(1 - margins, 0) ** (1 + (model.loss == "squared_hinge")), axis=1)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize(
    "options",
    [
        {"l1_ratio": 1},
        {"l1_ratio": 0.3, "class_weight": {0: 3}, "sample_weight": np.arange(240) % 4},
        {"l1_ratio": 1, "fit_intercept": False},
    ],
    ids=["l1", "weighted elastic net", "no intercept"],
)
def test_path_starts_at_largest_c_with_zero_coefficients(n_classes, loss, options):
    X, y = make_problem(n_classes=n_classes)
    path = pds.fit_path(X, y, 5, loss=loss, **options)
    assert_allclose(path.Cs, path.Cs[0] * np.logspace(0, 2, 5))
    assert not path.models[0].coef.any()
    assert pds.fit(X, y, loss, 1.001 * path.Cs[0], **options).coef.any()
    for C, model in zip(path.Cs, path.models, strict=True):
        assert (model.C, model.loss, model.converged) == (C, loss, True)
        assert model.objective == pytest.approx(pds.fit(X, y, loss, C, **options).objective, 2e-7)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
def test_l2_grid_spans_shrinkage_at_any_scale(loss):
    X, y = make_problem()
    path = pds.fit_path(X, y, 3, 0, loss=loss)
    unpenalized_norm = np.linalg.norm(pds.fit(X, y, loss, np.inf).coef)
    assert np.linalg.norm(path.models[0].coef) < 0.05 * unpenalized_norm
    assert np.linalg.norm(path.models[-1].coef) > 0.95 * unpenalized_norm
    rescaled = sparse.csr_array(np.column_stack([1000 * X, np.ones(len(X))]))
    assert_allclose(pds.fit_path(rescaled, y, 3, 0, loss=loss).Cs, path.Cs / 1e6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_constant_columns_give_zero_coefficients(l1_ratio):
    path = pds.fit_path(np.full((20, 2), 7.0), np.arange(20) % 2, 3, l1_ratio, cv=2)
    assert not path.best_model.coef.any()


@pytest.mark.parametrize(
    ("n_classes", "n_columns", "loss", "l1_ratio"),
    [
        (2, 6, "logistic", 0),
        (2, 200, "logistic", 1),
        (3, 6, "logistic", 0.5),
        (3, 6, "squared_hinge", 1),
        (2, 6, "hinge", 0),
    ],
)
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_cv_losses_match_fits_on_copied_folds(n_classes, n_columns, loss, l1_ratio, convert):
    X, y = make_problem(240, n_columns, n_classes)
    rng, Cs = np.random.default_rng(1), [0.04, 0.01, 0.02]
    weights, is_even = rng.integers(0, 3, 240), np.arange(240) % 2 == 0
    splits = [(is_even, ~is_even), (rng.integers(0, 160, 160), rng.integers(-80, 0, 50))]
    path = pds.fit_path(convert(X), y, Cs, l1_ratio, splits, loss=loss, sample_weight=weights)
    assert [model.C for model in path.models] == Cs
    for (train, test), losses in zip(splits, path.cv_losses, strict=True):
        for C, actual in zip(Cs, losses, strict=True):
            model = pds.fit(X[train], y[train], loss, C, l1_ratio, sample_weight=weights[train])
            expected = np.average(compute_row_losses(model, X[test], y[test]), 0, weights[test])
            assert actual == pytest.approx(expected, 2e-2 if loss == "hinge" else 1e-3)


def test_selected_models_follow_their_definitions():
    Cs, models = np.array([8.0, 1, 4, 2]), tuple("abcd")
    losses = np.array([[2.0, 4.1, 2, 3.9], [4, 4.1, 4, 3.9]])  # The standard error is 1.
    path = pds.RegularizationPath(Cs, models, losses)
    assert (path.best_model, path.one_standard_error_model) == ("c", "d")
    assert pds.RegularizationPath(Cs, models, losses[:1]).one_standard_error_model == "c"
    with pytest.raises(AttributeError, match="pass cv to fit_path"):
        pds.RegularizationPath(Cs, models).best_model  # noqa: B018


def test_stratified_folds_partition_each_class_evenly():
    y = np.repeat([0, 1, 2], [50, 11, 3])
    folds = create_stratified_folds(y, None, 4)
    assert sorted(np.concatenate([fold.test_rows for fold in folds])) == list(range(64))
    counts = [np.bincount(y[fold.test_rows], minlength=3) for fold in folds]
    assert np.ptp(counts, axis=0).max() == 1
    for fold in folds:
        assert_array_equal(np.flatnonzero(~fold.train_counts), fold.test_rows)


def test_zero_weight_and_missing_rows_are_equivalent_to_dropped_rows():
    X, y = make_problem()
    is_kept = np.arange(240) % 5 > 0
    expected = pds.fit_path(X[is_kept], y[is_kept], 4, cv=3).cv_losses
    assert_allclose(pds.fit_path(X, y, 4, cv=3, sample_weight=is_kept).cv_losses, expected, 1e-4)
    X[~is_kept, 0] = np.nan
    assert_allclose(pds.fit_path(X, y, 4, cv=3, drop_missing=True).cv_losses, expected, 1e-4)
    with pytest.raises(ValueError, match="dropped 48 rows, so cv no longer matches"):
        pds.fit_path(X, y, 4, cv=[([0, 1], [2])], drop_missing=True)


@pytest.mark.parametrize("loss", ["logistic", "squared_hinge"])
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_with_one_row_does_not_change_selection(loss, fit_intercept, n_classes):
    X, y = make_problem(n_classes=n_classes)
    y[0] = n_classes
    path = pds.fit_path(X, y, 4, cv=3, loss=loss, fit_intercept=fit_intercept)
    assert len(path.best_model.classes) == n_classes + 1
    assert path.cv_losses[:, -1].max() < 1.4 * path.cv_losses[:, -1].min()
    assert path.one_standard_error_model.coef.any()


def test_splitter_receives_groups():
    X, y = make_problem()
    groups = np.arange(240) // 30
    actual = pds.fit_path(pd.DataFrame(X), y, 3, cv=GroupKFold(2), groups=pd.Series(groups))
    expected = pds.fit_path(X, y, 3, cv=GroupKFold(2).split(X, y, groups))
    assert_allclose(actual.cv_losses, expected.cv_losses, 1e-4)


@pytest.mark.parametrize("source", ["files", "dask"])
@pytest.mark.parametrize("cv", [2, KFold(2)], ids=["count", "splitter"])
def test_out_of_core_path_matches_in_memory(source, cv, tmp_path, small_streaming_buffers):
    X, y = make_problem(3000, 3)
    if source == "files":
        X = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "level": pd.Categorical(X[:, 2] > 3)})
        X.assign(y=y).to_parquet(tmp_path / "rows.parquet", row_group_size=500)
        arguments = pds.scan(tmp_path / "rows.parquet", target="y", categorical=["level"]), None
    else:
        arguments = da.from_array(X, (1000, 3)), da.from_array(y, 1000)
    actual, expected = pds.fit_path(*arguments, 3, cv=cv), pds.fit_path(X, y, 3, cv=cv)
    assert_allclose(actual.Cs, expected.Cs)
    assert_allclose(actual.cv_losses, expected.cv_losses, 1e-3)
    assert actual.best_model.objective == pytest.approx(expected.best_model.objective, 2e-7)


@pytest.fixture
def parallel_small_paths(monkeypatch):
    monkeypatch.setattr(path_tasks, "MIN_BLOCK_COST", 0)


def test_small_paths_run_on_calling_thread():
    threads = set()
    options = {"n_threads": 4, "progress": lambda _: threads.add(threading.current_thread())}
    pds.fit_path(*make_problem(), 20, cv=4, **options)
    assert threads == {threading.main_thread()}


@pytest.mark.usefixtures("parallel_small_paths")
@pytest.mark.parametrize("shape", [(240, 6, 3), (60, 300, 2), (8000, 40, 2)])
def test_results_are_identical_at_any_thread_count(shape):
    X, y = make_problem(*shape)
    first, second = (pds.fit_path(X, y, 5, cv=3, n_threads=count) for count in (1, 3))
    assert_array_equal(first.cv_losses, second.cv_losses)
    assert_array_equal([m.coef for m in first.models], [m.coef for m in second.models])


@pytest.mark.usefixtures("parallel_small_paths")
@pytest.mark.parametrize("seed", range(3))
def test_weighted_results_are_identical_at_any_thread_count(seed):
    X, y = make_problem(n_classes=3)
    sample_weight = np.random.default_rng(seed).lognormal(0, 2, len(y))
    first, second = (
        pds.fit_path(X, y, 20, cv=2, sample_weight=sample_weight, n_threads=count)
        for count in (1, 3)
    )
    assert_array_equal([m.coef for m in first.models], [m.coef for m in second.models])


@pytest.mark.usefixtures("parallel_small_paths")
def test_interrupt_stops_other_folds(monkeypatch):
    is_started, is_stopped = threading.Event(), threading.Event()

    def solve_until_canceled(_, grid):
        if threading.current_thread() is threading.main_thread():
            assert is_started.wait(10)
            raise KeyboardInterrupt
        is_started.set()
        try:
            while not is_stopped.wait(0.001):
                grid[0].progress(None)
        finally:
            is_stopped.set()

    monkeypatch.setattr(path_tasks, "solve_path_with_absent_classes", solve_until_canceled)
    with pytest.raises(KeyboardInterrupt):
        pds.fit_path(*make_problem(), 3, cv=3, n_threads=2)
    assert is_stopped.wait(10)


def test_progress_counts_fits_of_all_folds(capsys):
    states = []
    pds.fit_path(*make_problem(), 4, cv=2, progress=states.append)
    counts = [state.completed_fits for state in states]
    assert counts == sorted(set(counts))
    assert (states[0], states[-1]) == (pds.PathProgress(0, 12), pds.PathProgress(12, 12))
    pds.fit_path(*make_problem(), 4, progress=True)
    assert capsys.readouterr().err.endswith("100%  4 of 4 fits\n")


def test_unconverged_fits_give_one_warning():
    with pytest.warns(pds.ConvergenceWarning, match="max_iter=1 .* values of Cs") as records:
        path = pds.fit_path(*make_problem(), [1, 100], 0, cv=2, max_iter=1)
    assert [record.filename for record in records] == [__file__]
    assert not path.models[0].converged


def test_warning_reports_largest_gap():
    X, y = make_problem(n_classes=3)
    with pytest.warns(pds.ConvergenceWarning, match=r"as large as 1e\+00"):
        path = pds.fit_path(X, y, [1e-4, 100], 0, max_iter=1, tol=1e-14)
    assert not any(model.converged for model in path.models)


def test_plot_draws_coefficients_and_losses():
    plt.switch_backend("agg")
    X, y = make_problem()
    path = pds.fit_path(pd.DataFrame(X, columns=list("abcdef")), y, [1, 0.1, np.inf], cv=2)
    coefficient_axes, loss_axes = path.plot()
    curves = {line.get_label(): line.get_ydata() for line in coefficient_axes.lines}
    assert_array_equal(curves["b"], [path.models[1].coef[0, 1], path.models[0].coef[0, 1]])
    assert_allclose(loss_axes.lines[0].get_ydata(), path.cv_losses.mean(axis=0)[[1, 0]])
    assert pds.fit_path(X, y, 1).plot(coefficient_axes) == [coefficient_axes]
    with pytest.raises(ValueError, match="one Axes for a path without cv, not 2"):
        pds.fit_path(X, y, 1).plot([coefficient_axes, loss_axes])
    plt.close("all")


def test_path_pickles_with_public_names():
    path = pds.fit_path(*make_problem(), 3, cv=2)
    assert find_pickled_modules(path) <= STABLE_MODULES
    restored = pickle.loads(pickle.dumps(path))
    assert repr(restored) == repr(path)
    assert_array_equal(restored.best_model.coef, path.best_model.coef)
    assert not restored.cv_losses.flags.writeable


def test_path_does_not_import_scikit_learn():
    run_python("""
        import sys, warnings, numpy as np, pds_fast
        warnings.simplefilter("ignore")
        X = np.random.default_rng(0).normal(size=(40, 2))
        assert not pds_fast.fit_path(X, X[:, 0] > 0, [9], 0, cv=2, max_iter=1).best_model.converged
        assert "sklearn" not in sys.modules
    """)


def test_path_that_exceeds_memory_is_rejected(monkeypatch):
    limits = [MemoryLimit("RLIMIT_AS", 10**8, is_virtual=True)]
    monkeypatch.setattr(memory_check, "get_memory_limits", lambda: limits)
    with pytest.raises(ValueError, match="keeps 1,000,000,000 copies"):
        pds.fit_path(*make_problem(), 10**9)


def test_paths_run_one_at_a_time_if_memory_is_short(monkeypatch):
    limits, threads = [MemoryLimit("RLIMIT_AS", 3 * 10**6, is_virtual=True)], set()
    monkeypatch.setattr(memory_check, "get_memory_limits", lambda: limits)
    options = {"n_threads": 4, "progress": lambda _: threads.add(threading.current_thread())}
    pds.fit_path(*make_problem(20, 5000), 3, cv=4, **options)
    assert threads == {threading.main_thread()}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"Cs": 0}, "Cs must be an integer of at least 1"),
        ({"Cs": 0.5}, "Cs must be an integer or a non-empty list, not 0.5"),
        ({"Cs": []}, "Cs must be an integer or a non-empty list"),
        ({"Cs": [1, np.nan]}, r"Cs\[1\] must be a positive number, not nan"),
        ({"Cs": [1, "2"]}, r"Cs\[1\] must be a positive number"),
        ({"loss": "hinge"}, "takes no L1 penalty"),
        ({"cv": 1}, "cv must be at least 2 folds"),
        ({"cv": 241}, "cv=241 exceeds the number of rows"),
        ({"cv": "5"}, "cv must be a fold count, a splitter or"),
        ({"cv": KFold}, "cv must be a fold count, a splitter or"),
        ({"cv": []}, "cv has no folds"),
        ({"cv": [0, 1]}, r"fold 0 of cv is not a \(train, test\) pair"),
        ({"cv": [([0, 1], [])]}, "test set of fold 0 of cv has no rows"),
        ({"cv": [([0, 240], [2])]}, "row index 240, but X has 240 rows"),
        ({"cv": [([0.5], [2])]}, "row indices or a mask, but has dtype float64"),
        ({"cv": [([True], [2])]}, "mask of 1 rows, but X has 240"),
        ({"cv": KFold(2), "y": np.arange(240) < 120}, "no fold of cv has a test row whose class"),
        ({"cv": 2, "groups": np.ones(240)}, "groups requires a splitter"),
        ({"cv": GroupKFold(2), "groups": [1, 2]}, "groups has 2 rows, but X has 240"),
        ({"X": np.diag([1, np.nan]), "y": [0, 1]}, "NaN at row 1, column 1"),
    ],
)
def test_invalid_input_names_its_cause(arguments, message):
    X, y = make_problem()
    with pytest.raises(ValueError, match=message):
        pds.fit_path(**{"X": X, "y": y, "Cs": 2} | arguments)
