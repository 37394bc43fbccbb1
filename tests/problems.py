"""Generators of seeded test problems, and checks of a fit against the reference minimum."""

import warnings
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit

import pds_fast
from pds_fast.datasets import streaming
from pds_fast.io import columnar, svmlight
from pds_fast.objectives import diagnostics, objective
from pds_fast.solvers import hessian_policy
from tests import reference

PROBLEM_TYPES = ["binary", "multinomial", "squared_hinge", "hinge", "lasso", "sparse", "dependent"]
DEPENDENCE_TYPES = ["timestamps", "polynomial", "total"]
STORAGE_TYPES = [*["array"] * 5, "strided", "frame", "categories", "dask", "parquet"]
WARNING_PREFIX = "warned: "
"""Starts the description of a fit that missed the tolerance but issued a warning."""


def make_gaussian_problem(n_rows, n_columns, seed=0, correlation=0.0, strength=2.0):
    """Return equicorrelated normal X, and binary y from scores of standard deviation `strength`."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n_rows, n_columns))
    X = X * np.sqrt(1 - correlation) + rng.standard_normal((n_rows, 1)) * np.sqrt(correlation)
    z = X @ rng.standard_normal(n_columns)
    return X, (rng.random(n_rows) < expit(strength * z / z.std())).astype(int)


def make_class_labels(X, n_classes):
    """Return class indices drawn from a multinomial model of X."""
    rng = np.random.default_rng(0)
    scores = X @ rng.normal(size=(X.shape[1], n_classes))
    return np.argmax(2 * scores / scores.std() + rng.gumbel(size=scores.shape), axis=1)


def make_word_count_problem(n_rows, n_columns, n_classes=2):
    """Return CSR counts of 12 words per row, whose frequencies follow Zipf's law, and labels."""
    words = (n_columns ** np.random.default_rng(0).random((n_rows, 12))).astype(int) - 1
    indptr = np.arange(n_rows + 1) * 12
    X = sparse.csr_array((np.ones(words.size), words.ravel(), indptr), (n_rows, n_columns))
    return X, make_class_labels(X, n_classes)


def make_uniform_sparse_problem(n_classes):
    """Return a 900 by 2,000 CSR matrix with a density of 1% in every column, and labels."""
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((900, 2000)) * (rng.random((900, 2000)) < 0.01))
    scores = X @ rng.normal(size=(2000, n_classes)) + rng.gumbel(size=(900, n_classes))
    return X, scores.argmax(axis=1)


def make_shop_table(n_rows, n_classes=2, seed=0):
    """Return a data frame with two unscaled numeric and two string columns, and string labels."""
    rng = np.random.default_rng(seed)
    city, shop = rng.integers(0, 4, n_rows), rng.integers(0, 60, n_rows)
    frame = pd.DataFrame(
        {
            "city": np.array(["Oslo", "Lima", "São Paulo", "A, B"])[city],
            "price": rng.lognormal(3, 1, n_rows).round(2),
            "shop": [f"{index:03}" for index in shop],
            "time": 1.7e9 + rng.integers(0, 1000, n_rows),
        }
    )
    signals = np.c_[np.log(frame.price) - 3, (frame.time - 1.7e9) / 500 - 1, city == 1, shop % 2]
    scores = signals @ rng.normal(size=(4, n_classes)) + rng.gumbel(size=(n_rows, n_classes))
    return frame, np.array(["no", "yes", "maybe", "never"])[scores.argmax(axis=1)]


def encode_with_pandas(frame):
    """One-hot encode a frame from `make_shop_table`, with the column names that `fit` gives."""
    return pd.get_dummies(frame, columns=["city", "shop"], prefix_sep="=", dtype=float)


def make_ill_conditioned_problem(seed, problem_type="binary"):
    """Return X, y, sample weights and options of `fit`, with random numerical difficulties.

    These are correlated, duplicated, rare and heavy-tailed columns, outliers, offsets, unequal
    scales, sorted rows, class imbalance and separation.
    """
    rng = np.random.default_rng(seed)
    n_rows = int(rng.choice([5, 40, 300, 3000, 20_000, 70_000]) * rng.uniform(1, 1.5))
    n_columns = int(rng.choice([1, 2, 5, 17, 33, 70] if n_rows < 20_000 else [1, 3, 9, 30]))
    if problem_type not in ("binary", "sparse"):  # The reference is slower on the other types.
        n_rows, n_columns = min(n_rows, 20_000), min(n_columns, 3 if n_rows > 5000 else 17)
    if problem_type == "wide":
        n_rows, n_columns = int(rng.choice([4, 20, 60])), 200 + n_columns
    X, _ = make_gaussian_problem(n_rows, n_columns, seed + 1, rng.choice([0, 0.5, 0.99, 0.9999]))
    for column in X.T:
        match rng.integers(12):
            case 0:
                column[:] = rng.random(n_rows) < rng.choice([0.5, 0.01, 5 / n_rows])
            case 1:
                column[:] = rng.standard_cauchy(n_rows)
            case 2:
                column[:] = X[:, rng.integers(n_columns)]
            case 3:
                column[:] = np.exp(2 * column)
    z = np.clip(X, -10, 10) @ rng.standard_normal(n_columns)
    z = rng.choice([0.1, 2, 8, 100]) * (z - z.mean()) / (z.std() or 1) + rng.choice([0, 0, -6])
    y = rng.random(n_rows) < expit(z)
    y[:2] = False, True
    if problem_type == "multinomial" or (problem_type == "lasso" and seed % 3 == 0):
        y = np.where(rng.random(n_rows) < expit(np.clip(X[:, -1], -10, 10) - 1), 2, y)
        y[:3] = 0, 1, 2

    if rng.random() < 0.2:
        X[rng.integers(n_rows), rng.integers(n_columns)] = 10.0 ** rng.integers(3, 12)
    fit_intercept = rng.random() < 0.85
    if rng.random() < 0.5:
        X += rng.choice([0, 0, 3, 1e4 if fit_intercept else 30], n_columns)
        X *= 10.0 ** rng.uniform(-3, 5, n_columns)
    if rng.random() < 0.3:
        order = np.argsort(y if rng.random() < 0.5 else X[:, 0], kind="stable")
        X, y = X[order], y[order]
    sample_weight = None
    if rng.random() < 0.3:
        sample_weight = rng.lognormal(0, rng.choice([0.3, 3]), n_rows) * (rng.random(n_rows) < 0.8)
        sample_weight[np.unique(y, return_index=True)[1]] = 1
    C = rng.choice([1e-6, 0.01, 1, 1, 1, 1e4, np.inf])
    # Rounding to float32 makes duplicated columns differ by less than a Hessian can resolve.
    dtype = np.float32 if rng.random() < 0.2 and C <= 1 else np.float64
    X = np.asarray(X, dtype, order=rng.choice(["C", "F"]))

    loss = problem_type if "hinge" in problem_type else "logistic"
    if problem_type == "lasso" and seed % 3 == 1:
        loss = "squared_hinge"
    if problem_type == "wide":
        loss = ["logistic", "squared_hinge", "logistic", "hinge"][seed % 4]
    l1_ratio = rng.choice([0.3, 1]) if problem_type == "lasso" else 0
    options = {"C": C, "loss": loss, "l1_ratio": l1_ratio, "fit_intercept": fit_intercept}
    return X, y, sample_weight, options


def make_dependent_columns(rng, n_rows, dependence_type):
    """Return nearly dependent columns, and a unit-variance signal in their differences."""
    if dependence_type == "timestamps":
        start, signal = 1.7e9 + rng.uniform(0, 3e7, n_rows), rng.normal(size=n_rows)
        return np.c_[start, start + rng.choice([0.3, 3, 30]) * (5 + signal)], signal
    if dependence_type == "polynomial":
        year, degree = rng.integers(2000, 2021, n_rows).astype(float), rng.choice([3, 3, 4])
        signal = np.polynomial.legendre.legval((year - 2010) / 10, np.eye(degree + 1)[degree])
        return year[:, None] ** np.arange(1, degree + 1), signal / signal.std()
    amounts, fee = rng.lognormal(12, 1, (n_rows, 3)).round(2), rng.normal(size=n_rows)
    return np.c_[amounts, amounts.sum(axis=1) + rng.choice([0.02, 1]) * fee], fee


def make_dependent_problem(seed):
    """Return X, y, sample weights, options of `fit` and the codes of a categorical column.

    X has nearly dependent columns, and most problems have no L2 penalty.
    """
    rng = np.random.default_rng(seed)
    n_rows, n_levels = rng.choice([400, 2000, 8000]), rng.choice([3, 20])
    X, signal = make_dependent_columns(rng, n_rows, rng.choice(DEPENDENCE_TYPES))
    other_columns = rng.normal(size=(n_rows, rng.choice([0, 1, 4, 30], p=[0.3, 0.3, 0.25, 0.15])))
    codes = rng.zipf(rng.choice([1.1, 2]), n_rows) % n_levels
    scores = rng.choice([0.1, 1, 3]) * signal + other_columns[:, :4].sum(axis=1) / 2
    scores += rng.normal(size=n_levels)[codes] + rng.logistic(size=n_rows)
    loss = rng.choice(["logistic", "logistic", "multinomial", "squared_hinge", "hinge"])
    y = np.digitize(scores, np.quantile(scores, [0.3, 0.7] if loss == "multinomial" else [0.6]))
    C, l1_ratio = [(np.inf, 0), (np.inf, 0), (1, 1), (0.1, 1), (100, 1), (1, 0)][rng.integers(6)]
    options = {
        "C": C,
        "loss": "logistic" if loss == "multinomial" else str(loss),
        "l1_ratio": 0 if loss == "hinge" else l1_ratio,
    }
    sample_weight = rng.lognormal(0, 1, n_rows) if rng.random() < 0.3 else None
    return np.c_[X, other_columns], y, sample_weight, options, codes


@contextmanager
def store_data(X, y, sample_weight, storage, codes=None):
    """Yield the data arguments of `fit` in that `storage`, with `codes` as a categorical column."""
    frame = pd.DataFrame(X).rename(columns=str)
    if codes is not None:
        frame, X = frame.assign(group=pd.Categorical(codes)), append_one_hot(X, codes)
    if storage == "parquet":
        weight_column = None if sample_weight is None else "w"
        frame = frame.assign(y=y, **{"w": sample_weight} if weight_column else {})
        with TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
            shrink_streaming_buffers(patch)
            frame.to_parquet(f"{directory}/t")
            yield {"X": pds_fast.scan(directory, "y", weight=weight_column)}
        return
    converters = {
        "array": lambda: X,
        "sparse": lambda: sparse.csr_array(X),
        "strided": lambda: X.repeat(2, axis=0).repeat(2, axis=1)[::2, ::2],
        "frame": lambda: frame,
        "categories": lambda: frame,
        "dask": lambda: da.from_array(X, (len(y) // 3 + 1, -1), name=False),
    }
    yield {"X": converters[storage](), "y": y, "sample_weight": sample_weight}


def append_one_hot(X, codes):
    return np.column_stack([X, codes[:, None] == np.unique(codes)]).astype(X.dtype)


def use_int32_indices(X):
    """Convert a CSR matrix in place to the index type that LIBLINEAR requires."""
    X.sum_duplicates()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)


def shrink_streaming_buffers(patch):
    """Make files of a few thousand rows stream in batches, as files larger than memory do."""
    patch.setattr(streaming, "MAX_IN_MEMORY_BYTES", 2**14)
    patch.setattr(streaming, "SAMPLE_BYTES", 2**17)
    patch.setattr(columnar, "BATCH_BYTES", 2**18)
    patch.setattr(svmlight, "BLOCK_BYTES", 2**18)


def disable_strategy(patch, strategy_type):
    """Make a solver or a reduction support no problem."""
    patch.setattr(strategy_type, "supports_problem", lambda *_: False)


def forbid_hessian_matrices(patch):
    """Make the solver treat any problem as having too many coefficients for a Hessian matrix."""
    for module in (diagnostics, hessian_policy, objective):
        patch.setattr(module, "MAX_HESSIAN_SIZE", 1)


def assert_same_fit(model, expected, tol=2e-7):
    """Assert that `model` converged to the objective of `expected`, within the relative `tol`."""
    assert model.converged
    assert model.classes.tolist() == expected.classes.tolist()
    assert abs(model.objective - expected.objective) <= tol * expected.objective
    scale = np.abs(expected.coef).max()
    np.testing.assert_allclose(model.coef, expected.coef, atol=50 * tol**0.5 * scale)


def find_tolerance_violation(seed, problem_type="binary"):
    """Generate a random problem of that type, and return the result of `diagnose_fit` on it."""
    rng, codes = np.random.default_rng(seed), None
    if problem_type == "dependent":
        X, y, sample_weight, options, codes = make_dependent_problem(seed)
        storage = rng.permutation([*STORAGE_TYPES[4:], "sparse", "sparse"])[0]
    else:
        X, y, sample_weight, options = make_ill_conditioned_problem(seed, problem_type)
        storage = "sparse" if problem_type == "sparse" else rng.choice(STORAGE_TYPES)
        if storage == "categories":
            codes = np.random.default_rng(0).zipf(1.5, len(y)) % 12
    with pytest.MonkeyPatch.context() as patch:
        if problem_type == "dependent" and seed % 2:
            forbid_hessian_matrices(patch)
        starts_at_fit = problem_type != "binary"
        return diagnose_fit(X, y, sample_weight, storage, codes, starts_at_fit, **options)


def diagnose_fit(
    X,
    y,
    sample_weight=None,
    storage="array",
    codes=None,
    starts_at_fit=True,
    fit_intercept=True,
    **options,
):
    """Fit the data, and describe any violation of the default tolerance; otherwise return None.

    A violation is a warning, an objective too far above the reference minimum, or a reported gap
    below the true one. The reference starts at the fitted model if `starts_at_fit`, else at zero.
    """
    reports = []
    with (
        store_data(X, y, sample_weight, storage, codes) as data,
        warnings.catch_warnings(record=True, action="always") as caught,
    ):
        model = pds_fast.fit(
            **data, fit_intercept=fit_intercept, progress=reports.append, **options
        )
    X, y = X if codes is None else append_one_hot(X, codes), y.astype(int)
    sample_weight = 1.0 if sample_weight is None else sample_weight
    start = model if starts_at_fit else None
    with np.errstate(all="ignore"):
        expected = reference.compute_minimum(
            X,
            y,
            sample_weight=sample_weight,
            fit_intercept=fit_intercept,
            start_model=start,
            **options,
        )
    actual = reference.compute_model_objective(model, X, y, sample_weight=sample_weight, **options)
    is_separated = [warning.category for warning in caught] == [pds_fast.SeparationWarning]
    tol = 1e-4 if model.loss == "hinge" else 1e-6 if X.dtype == np.float32 else 1e-7
    max_gap = tol * (max(expected, 1) if is_separated or expected < 1e-12 else expected)
    label = f"{X.shape} {storage}, {model.loss}, C={model.C}, {model.n_iter} steps"
    if not model.converged or (caught and not is_separated):
        return (
            f"{WARNING_PREFIX}{label}: {caught[0].message} (objective {actual}, minimum {expected})"
        )
    if actual - expected > max_gap or abs(model.objective - actual) > max_gap:
        return f"{label}: objective {actual}, reported {model.objective}, minimum {expected}"
    for report in reports:
        # Near a condition number of 1e14, rounding changes the bound by up to a factor of 1.25.
        bound = 1.25 * report.gap * expected + max_gap / 10
        if report.gap < 1 and report.objective - expected > bound:
            return f"{label}: {report} understates the gap to the minimum {expected}"
    return None
