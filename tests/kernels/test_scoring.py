from decimal import Decimal, localcontext

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit, log_softmax, softmax

from pds_fast import kernels
from pds_fast.kernels.scorer import Link
from tests import reference


@pytest.fixture
def scoring(variant):
    return kernels.import_variant(".scoring", variant)


def test_binary_links_match_scipy(scoring, matrices):
    for X in matrices:
        w = np.random.default_rng(1).normal(size=X.shape[1] + 1)
        z = reference.append_ones(X) @ w
        two_class_scores = np.column_stack([-z, z])
        for link, expected in [
            ("SCORE", z),
            ("PROBABILITIES", expit(two_class_scores)),
            ("LOG_PROBABILITIES", log_expit(two_class_scores)),
        ]:
            out = np.full(expected.size + 20, 7.0)
            assert scoring.score_block(X, w, Link[link], out[:-20])
            assert_allclose(out[:-20], expected.ravel(), rtol=1e-11)
            assert (out[-20:] == 7).all()


def test_sigmoid_and_softplus_are_within_4_ulp(scoring):
    rng = np.random.default_rng(0)
    z = np.concatenate([rng.uniform(-size, size, 1000) for size in (1e-8, 1, 40, 760)])
    with localcontext(prec=60):
        exponentials = [Decimal(-value).exp() for value in z]
        exact = {
            Link.PROBABILITIES: np.array([float(1 / (1 + e)) for e in exponentials]),
            Link.LOG_PROBABILITIES: np.array(
                [-float(e if e < 1e-25 else (1 + e).ln()) for e in exponentials]
            ),
        }
    for link, expected in exact.items():
        out = np.empty((len(z), 2))
        scoring.score_block(z[:, None], np.array([1.0, 0.0]), link, out)
        assert (np.abs(out[:, 1] - expected) <= 4 * np.spacing(np.abs(expected))).all()


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_score_reports_non_finite_values_at_zero_coefficient(scoring, matrices, value):
    for X in matrices:
        X[-1, 0] = value
        assert not scoring.score_block(X, np.zeros(X.shape[1] + 1), Link.SCORE, np.empty(len(X)))


@pytest.mark.parametrize("n_scores", [3, 10, 33])
def test_softmax_links_match_scipy(scoring, as_block, sparse_matrices, n_scores):
    for X in sparse_matrices:
        W = np.random.default_rng(1).normal(size=(n_scores, X.shape[1] + 1))
        Z = reference.append_ones(X) @ W.T
        links = {"SCORE": Z, "PROBABILITIES": softmax(Z, 1), "LOG_PROBABILITIES": log_softmax(Z, 1)}
        for link, expected in links.items():
            out = np.empty_like(Z)
            assert scoring.score_block(as_block(X), W, Link[link], out)
            assert_allclose(out, expected, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("shape", [(1,), (7,), (5, 2), (9, 13), (3, 24), (11, 25), (2, 1001)])
def test_sigmoid_and_softmax_match_scipy(scoring, shape):
    x = (
        np.random.default_rng(2).normal(-300, 5, shape)
        * np.arange(1, shape[0] + 1).reshape(-1, *[1] * (len(shape) - 1))
        / shape[0]
    )
    out = np.empty(shape)
    scoring.sigmoid(x, out)
    assert_allclose(out, expit(x), rtol=1e-14)
    scoring.softmax(x, out)
    assert_allclose(out, softmax(x, axis=-1), rtol=1e-13)


@pytest.mark.parametrize("n_scores", [1, 3, 11])
def test_class_link_returns_first_maximum(scoring, as_block, sparse_matrices, n_scores):
    for X in sparse_matrices:
        w = np.random.default_rng(0).integers(-1, 2, (n_scores, X.shape[1] + 1)) / 1
        Z, out = X @ w[:, :-1].T + w[:, -1], np.empty(len(X))
        assert scoring.score_block(as_block(X), w, Link.CLASS, out)
        expected = Z[:, 0] > 0 if n_scores == 1 else Z.argmax(1)
        assert out.view(np.int64).tolist() == expected.tolist()
