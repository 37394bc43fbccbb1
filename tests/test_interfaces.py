"""Unusual and invalid inputs, passed to every public function that takes X."""

import gc
import re
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import log_softmax

import pds_fast as pds
from tests.problems import make_gaussian_problem
from tests.subprocesses import run_python

W = np.array([0.1, -0.2, 0.3, 0.05, -0.15])
W.flags.writeable = False
FIXED_STEP_CONFIG = pds.IterationConf(alpha=0.01, max_iter=5, min_error=0)


def stack_coefficients(model):
    return np.c_[model.coef, model.intercept]


def train_softmax_and_predict(X, y):
    regression = pds.SoftmaxRegression(X, np.eye(2)[y], 4, 2)
    regression.train(1e-6)
    return regression.predict(X)


FIT_OPTIONS = {
    "logistic": {},
    "hinge": {"loss": "hinge", "tol": 1e-7},
    "squared hinge": {"loss": "squared_hinge"},
    "L1": {"l1_ratio": 1, "C": 0.01},
}
CALLS = {
    **{
        name: lambda X, y, options=options: stack_coefficients(pds.fit(X, y, **options))
        for name, options in FIT_OPTIONS.items()
    },
    "multinomial": lambda X, y: stack_coefficients(pds.fit(X, y + (np.arange(len(y)) % 3 == 0))),
    "predict": lambda X, y: pds.Model.from_weights(W + 1e-3 * np.pi).predict(X),
    "predict_proba": lambda X, y: pds.Model.from_weights(W).predict_proba(X),
    "summary": lambda X, y: pds.fit(X, y, C=np.inf).summary(X, y).std_errors,
    "classify": lambda X, y: pds.classify(W, X),
    "cost": lambda X, y: pds.cost_cross_entropy(W, X, y),
    "gain gradient": lambda X, y: pds.gradient_cost_information_gain(W * np.pi, X, y, 0.1),
    "stump": pds.fitting_orthogonal_ig,
    "least squares": pds.fitting_logit_mean_square,
    "fixed steps": lambda X, y: pds.fitting_gradient_svm(X, y, W * np.pi, conf=FIXED_STEP_CONFIG),
    "initialization": lambda X, y: pds.get_w0_mean_square_method(X),
    "softmax": train_softmax_and_predict,
}


def make_integer_valued_problem(n_rows):
    X, y = make_gaussian_problem(n_rows, 4)
    return np.round(2 * X), y


def as_noncanonical_csr(X):
    """Return X with unsorted 64-bit indices, and each entry split into two duplicates."""
    rows = sparse.csr_array(X[:, ::-1])
    indices = (X.shape[1] - 1 - rows.indices).astype(np.int64).repeat(2)
    return sparse.csr_array((rows.data.repeat(2) / 2, indices, 2 * rows.indptr), X.shape)


CONVERTERS = {
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "integers": lambda X: X.astype(np.int16),
    "big-endian": lambda X: X.astype(">f8"),
    "unaligned": lambda X: np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(X.shape),
    "list": np.ndarray.tolist,
    "frame": lambda X: pd.DataFrame(X).astype({0: int}),
    "CSC": sparse.csc_array,
    "non-canonical CSR": as_noncanonical_csr,
}


@pytest.mark.parametrize("call", CALLS)
def test_read_only_input_in_any_format_gives_same_result(call):
    X, y = make_integer_valued_problem(400)
    X.flags.writeable = y.flags.writeable = False
    expected = CALLS[call](X, y)
    for name, convert in CONVERTERS.items():
        converted = convert(X)
        for attribute in ("data", "indices", "indptr") if sparse.issparse(converted) else ():
            getattr(converted, attribute).flags.writeable = False
        tol = 1e-3 if call == "hinge" else 1e-7
        assert_allclose(CALLS[call](converted, y), expected, tol, tol, err_msg=name)


@pytest.mark.parametrize("call", CALLS)
def test_invalid_value_error_names_type_and_location(call):
    X, y = make_integer_valued_problem(50)
    mask = np.arange(X.size).reshape(X.shape) == 7 * 4 + 2
    for invalid_X, message in [
        (np.where(mask, np.nan, X), "NaN at row 7, column 2"),
        (np.where(mask, np.inf, X), "infinity at row 7, column 2"),
        (np.ma.array(X, mask=mask), "masked value at row 7, column 2"),
        (X + 1j, "complex"),
    ]:
        with pytest.raises(ValueError, match=message):
            CALLS[call](invalid_X, y)


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("factor", [1e-200, 1e150])
def test_extreme_scale_gives_finite_result_or_error(call, factor):
    X, y = make_integer_valued_problem(200)
    with warnings.catch_warnings(action="ignore", category=pds.ConvergenceWarning):
        try:
            result = CALLS[call](X * factor, y)
        except ValueError as error:
            assert re.search("too (small|large)|overflow", str(error))  # noqa: PT017
        else:
            assert np.isfinite(result).all()


@pytest.mark.parametrize("call", CALLS)
def test_results_are_bitwise_equal_across_thread_counts(call, monkeypatch):
    X, y = make_integer_valued_problem(150_000)
    results = []
    for n_threads in "14":
        monkeypatch.setenv("PDS_FAST_THREADS", n_threads)
        results.append(CALLS[call](X, y))
    assert_array_equal(*results)


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1, "C": 0.05}], ids=str)
def test_wide_fit_is_bitwise_equal_across_thread_counts(options):
    X, y = make_gaussian_problem(200, 4000)
    assert_array_equal(*(pds.fit(X, y, n_threads=n, **options).coef for n in (1, 4)))


@pytest.mark.parametrize("fit_name", FIT_OPTIONS)
def test_integer_sample_weights_equal_repeated_rows(fit_name):
    (X, y), counts = make_gaussian_problem(300, 4), np.arange(300) % 4
    weighted = pds.fit(X, y, sample_weight=counts, **FIT_OPTIONS[fit_name])
    repeated = pds.fit(X.repeat(counts, axis=0), y.repeat(counts), **FIT_OPTIONS[fit_name])
    assert weighted.objective == pytest.approx(repeated.objective, 2e-7)
    assert_allclose(weighted.coef, repeated.coef, atol=1e-3)


@pytest.mark.parametrize("call", ["predict_proba", "cost", "stump", "least squares"])
def test_calls_read_offsets_beyond_32_bits(call, tmp_path):
    X, y = make_integer_valued_problem(300)
    padded = np.memmap(tmp_path / "sparse", np.float32, "w+", shape=(300, 2**23))
    padded[:, :4] = X
    assert_allclose(CALLS[call](padded[:, :4], y), CALLS[call](X, y))


@pytest.mark.parametrize("call", CALLS)
def test_repeated_calls_do_not_leak_memory(call):
    X, y = make_integer_valued_problem(40)
    CALLS[call](X, y)
    tracemalloc.start()
    traced_bytes = []
    for _ in range(2):
        for _ in range(200):
            CALLS[call](X, y)
        gc.collect()
        traced_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert traced_bytes[1] - traced_bytes[0] < 200 * 100  # A leaked array takes over 100 bytes.


def test_duplicate_csr_entries_add_no_dual_iterations():
    rng = np.random.default_rng(0)
    X, y = (rng.random((60, 700)) < 0.03) * 1.0, np.arange(60) % 2
    expected, actual = (
        pds.fit(convert(X), y, "hinge") for convert in (sparse.csr_array, as_noncanonical_csr)
    )
    assert (actual.n_iter, actual.objective) == (expected.n_iter, pytest.approx(expected.objective))


def test_ten_million_columns_are_accepted_unless_gram_matrix_is_required():
    X = sparse.csr_array((np.ones(4), ([0, 1, 2, 3], [0, 5, 10**7 - 1, 0])), (4, 10**7))
    y = np.array([0, 1, 1, 0])
    assert_array_equal(pds.fit(X, y, "hinge", C=10).predict(X), y)
    with pytest.raises(ValueError, match="at most 4,095"):
        pds.fitting_logit_mean_square(X, y)
    unpenalized = pds.Model(np.zeros((1, 10**7)), [0], [0, 1], C=np.inf)
    with pytest.raises(ValueError, match="at most 4,096"):
        unpenalized.summary(X, y)


def test_too_many_classes_are_rejected():
    with pytest.raises(ValueError, match="more than 65,536"):
        pds.fit(np.zeros((70_000, 1)), np.arange(70_000))


def test_log_probabilities_are_accurate_for_scores_near_minus_2000():
    model = pds.Model([[1.0], [2], [3]], [-2000, -2001, -2003], [0, 1, 2])
    assert_allclose(model.predict_log_proba([[1.0]])[0], log_softmax([1, 1, 0]))


def test_validation_columns_are_matched_by_name():
    X, y = make_gaussian_problem(200, 3)
    frame = pd.DataFrame(X, columns=list("abc"))
    curves = [pds.learning_curves(frame, y, frame[list(n)], y, points=2) for n in ("abc", "cab")]
    assert_array_equal(curves[0].error_cv, curves[1].error_cv)


def test_gradient_fitter_warns_of_separation():
    X = np.arange(6.0)[:, None]
    with pytest.warns(pds.SeparationWarning, match="raise lam"):
        w = pds.fitting_gradient_cross_entropy(X, X[:, 0] > 2, conf=pds.IterationConf(lam=0))
    assert np.isfinite(w).all()


def test_sigint_stops_every_worker_thread():
    run_python("""
        import os, signal, threading, time, numpy as np, pds_fast as pds
        from scipy import sparse
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sparse_X = sparse.random_array((3000, 700), density=0.03, random_state=0, format="csr")
        X, y = sparse_X.toarray(), np.arange(3000) % 3
        unlimited_config = pds.IterationConf(alpha=1e-3, min_error=0, max_iter=10**12)
        def is_process_idle():
            start = time.process_time()
            time.sleep(0.1)
            return time.process_time() - start < 0.002
        for call in (
            lambda: pds.fit(sparse_X * 1e6, y, "hinge", n_threads=3),
            lambda: pds.fitting_gradient_svm(X, y > 0, conf=unlimited_config),
            lambda: pds.fitting_gradient_ig(X, y > 0, conf=unlimited_config, h=0.1),
        ):
            threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                while True:
                    call()
            except KeyboardInterrupt:
                while not is_process_idle():  # A thread that never stops causes a timeout.
                    pass
    """)
