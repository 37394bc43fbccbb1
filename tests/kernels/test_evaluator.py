import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

from pds_fast import kernels
from pds_fast.kernels.evaluation import (
    SUBSAMPLE_RUN_LENGTH,
    EvaluationRequest,
    GramRequest,
    LossType,
    Projection,
    RowSampling,
)
from tests import reference


@pytest.fixture
def evaluate(variant):
    return lambda *arguments: (
        kernels.import_variant(".evaluator", variant).BlockEvaluator(*arguments).evaluate()
    )


def make_logistic_problem(X, is_weighted):
    rng = np.random.default_rng(1)
    n_rows, n_columns = X.shape
    y = rng.random(n_rows) if is_weighted else rng.random(n_rows) < 0.4
    sample_weight = rng.random(n_rows) * (np.arange(n_rows) % 5 != 1) if is_weighted else None
    w = rng.normal(size=n_columns + 1) / np.sqrt(n_columns)
    return y, sample_weight, EvaluationRequest(LossType.LOGISTIC, w, rng.normal(1, 0.1, n_columns))


def compute_reference_terms(X, y, sample_weight, request):
    R = reference.append_ones(X - request.center)
    terms = reference.compute_logistic_terms(R @ request.w, y.astype(float))
    return R, *(term * (1 if sample_weight is None else sample_weight) for term in terms)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("has_step_and_diagonal", [False, True])
def test_loss_gradient_and_diagonal_match_reference(
    evaluate, matrices, is_weighted, has_step_and_diagonal
):
    for X in matrices:
        y, sample_weight, request = make_logistic_problem(X, is_weighted)
        if has_step_and_diagonal:
            request.step, request.needs_diagonal = request.w[::-1].copy(), True
        result = evaluate(X, y, sample_weight, request)
        R, loss, slope, curvature = compute_reference_terms(X, y, sample_weight, request)
        assert_allclose(
            [result.loss, result.total_curvature], [loss.sum(), curvature.sum()], rtol=1e-13
        )
        assert_allclose(result.gradient, slope @ R, atol=1e-11)
        if has_step_and_diagonal:
            assert_allclose(
                result.max_score_change, np.abs(R @ request.step)[curvature > 0].max(), rtol=1e-12
            )
            assert_allclose(result.hessian_intercept_row, curvature @ R, atol=1e-11)
            assert_allclose(result.hessian_diagonal, curvature @ R**2, rtol=1e-12)


@pytest.mark.parametrize(("is_float32", "tolerance"), [(False, 1e-14), (True, 1e-6)])
def test_exact_gram_matches_reference(evaluate, matrices, is_float32, tolerance):
    for X in matrices:
        y, sample_weight, request = make_logistic_problem(X, is_weighted=True)
        request.gram_request = GramRequest(
            np.linspace(0.5, 2, X.shape[1] + 1), is_float32=is_float32
        )
        R, _, _, curvature = compute_reference_terms(X, y, sample_weight, request)
        R *= request.gram_request.scale
        gram = R.T * curvature @ R
        actual = evaluate(X, y, sample_weight, request).gram[0]
        assert_allclose(np.tril(actual), np.tril(gram), rtol=0, atol=tolerance * gram.max())


@pytest.mark.parametrize("order", "CF")
def test_sampled_gram_approximates_and_bounds_hessian_with_rare_column(evaluate, order):
    X = np.random.default_rng(2).normal(size=(100_000, 6)).copy(order)
    X[:, 2] = np.arange(len(X)) % 30_011 == 17
    y, _, request = make_logistic_problem(X, is_weighted=False)
    request.center[:] = 0
    R, _, _, curvature = compute_reference_terms(X, y, None, request)
    scale = (curvature @ R**2) ** -0.5
    exact = (R * scale).T * curvature @ (R * scale)
    request.gram_request = GramRequest(
        scale, sampling=RowSampling(scale**2, np.array([5000 / 7]), min_probability=0.02)
    )
    sampled = evaluate(X, y, None, request).gram[0]
    assert 1e-4 < np.abs(np.tril(sampled - exact)).max() < 0.06
    assert sampled[2, 2] == pytest.approx(1)
    assert np.linalg.eigvalsh(exact - 0.02 * sampled, "L").min() > 0


def test_subsample_reads_one_run_per_period(evaluate, matrices):
    for X in matrices:
        y, sample_weight, request = make_logistic_problem(X, is_weighted=True)
        request.subsample_stride = 3
        is_sampled = np.arange(len(X)) // SUBSAMPLE_RUN_LENGTH % 3 == 0
        R, _, slope, _ = compute_reference_terms(X, y, sample_weight * is_sampled, request)
        assert_allclose(evaluate(X, y, sample_weight, request).gradient, slope @ R, atol=1e-11)


@pytest.mark.parametrize("z", [-2000, -50, -1e-9, 0, 30, 300])
@pytest.mark.parametrize("sample_weight", [None, np.ones(700)])
def test_logistic_terms_are_accurate_at_extreme_scores(evaluate, z, sample_weight):
    request = EvaluationRequest(LossType.LOGISTIC, np.array([z, 0.0]), np.zeros(1))
    result = evaluate(np.ones((700, 1)), np.ones(700, bool), sample_weight, request)
    terms = 700 * np.array(reference.compute_logistic_terms(float(z), 1.0))
    assert_allclose([result.loss, result.gradient[0], result.total_curvature], terms, rtol=1e-13)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("coefficient", [0.0, 1.0])
def test_loss_propagates_non_finite_values_at_zero_sample_weight(
    evaluate, matrices, value, coefficient
):
    for X in matrices:
        y, sample_weight, request = make_logistic_problem(X, is_weighted=True)
        X[-1, -1], sample_weight[-1], request.w[-2] = value, 0, coefficient
        assert not np.isfinite(evaluate(X, y, sample_weight, request).loss)


def test_evaluator_rejects_mismatched_arguments(evaluate):
    X = np.ones((5, 3))
    y, _, request = make_logistic_problem(X, is_weighted=False)
    for arguments in [(X, y[:4]), (X[:, :2], y), (X.astype(int), y), (X.astype(">f8"), y)]:
        with pytest.raises(ValueError, match="expected"):
            evaluate(*arguments, None, request)


@pytest.mark.parametrize("loss", sorted(set(LossType) - {LossType.MULTINOMIAL, LossType.LINEAR}))
def test_binary_loss_matches_reference(evaluate, as_block, sparse_matrices, loss):
    for X in sparse_matrices:
        rng = np.random.default_rng(3)
        y, sample_weight = rng.random(len(X)) < 0.5, rng.random(len(X))
        w = rng.integers(-2, 3, X.shape[1] + 1) / 2  # Many scores fall exactly on the margin.
        R, sign = reference.append_ones(X), 2.0 * y - 1
        z, violation = R @ w, 1 - sign * (R @ w)
        value, slope, curvature = {
            LossType.LOGISTIC: reference.compute_logistic_terms(z, 1.0 * y),
            LossType.SOFT_HINGE: reference.compute_logistic_terms(z - 3 * sign, 1.0 * y),
            LossType.HINGE: (violation.clip(0), -sign * (violation >= 0), 0),
            LossType.SQUARED_HINGE: (
                violation.clip(0) ** 2,
                -2 * sign * violation.clip(0),
                2 * (violation > 0),
            ),
            LossType.SQUARED: ((z - y) ** 2 / 2, z - y, 1),
            LossType.SQUARED_SIGMOID: ((expit(z) - y) ** 2, 0, 0),
        }[loss]
        result = evaluate(
            as_block(X),
            y,
            sample_weight,
            EvaluationRequest(loss, w, gram_request=GramRequest(np.ones(len(w))), margin=3),
        )
        assert_allclose(result.loss, sample_weight @ value, rtol=1e-13)
        assert_allclose(result.gradient, sample_weight * slope @ R, atol=1e-11)
        assert_allclose(
            np.tril(result.gram[0]), np.tril(R.T * (sample_weight * curvature) @ R), atol=1e-11
        )
        if loss == LossType.SOFT_HINGE:
            u = 3 - sign * z
            terms = u.clip(0), u.clip(0) - expit(u) * u, curvature * u**2
            assert_allclose(result.hinge_terms, np.array(terms) @ sample_weight, atol=1e-11)


@pytest.mark.parametrize("n_classes", [2, 3, 4, 10, 37])
@pytest.mark.parametrize("is_joint", [True, False])
def test_multinomial_loss_matches_reference(
    evaluate, as_block, sparse_matrices, n_classes, is_joint
):
    for X in sparse_matrices[: 7 if n_classes > 10 else None]:
        rng = np.random.default_rng(4)
        codes, sample_weight = (
            rng.integers(0, n_classes, len(X), dtype=np.int32),
            rng.random(len(X)),
        )
        R, Y = reference.append_ones(X), np.eye(n_classes)[codes]
        W, step = rng.normal(size=(2, n_classes, R.shape[1]))
        request = EvaluationRequest(
            LossType.MULTINOMIAL, W.ravel(), step=step.ravel(), needs_diagonal=True
        )
        request.gram_request = GramRequest(np.ones(W.size), is_joint=is_joint)
        result = evaluate(as_block(X), codes if is_joint else Y, sample_weight, request)

        loss, slope, p = reference.compute_multinomial_terms(R @ W.T, Y)
        row_hessians = (
            sample_weight[:, None, None] * p[:, :, None] * (np.eye(n_classes) - p[:, None])
        )
        hessian = np.einsum("iab,ij,ik->ajbk", row_hessians, R, R, optimize=True)
        gram = [hessian.reshape(W.size, -1)] if is_joint else np.einsum("ajak->ajk", hessian)
        assert_allclose(result.loss, sample_weight @ loss, rtol=1e-13)
        assert_allclose(result.gradient, (sample_weight * slope.T @ R).ravel(), atol=1e-11)
        assert_allclose(
            result.hessian_intercept_row, np.einsum("aja->aj", hessian[..., -1]).ravel(), atol=1e-11
        )
        assert_allclose(result.max_score_change, np.ptp(R @ step.T, axis=1).max(), rtol=1e-12)
        assert_allclose(np.tril(result.gram), np.tril(gram), atol=1e-11)


@pytest.mark.parametrize("n_scores", [1, 2, 5])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_linear_loss_matches_reference(evaluate, as_block, sparse_matrices, n_scores, is_weighted):
    for X in sparse_matrices:
        rng, R = np.random.default_rng(6), reference.append_ones(X)
        Y, W = rng.normal(size=(len(X), n_scores)), rng.normal(size=(n_scores, R.shape[1]))
        sample_weight = rng.random(len(X)) if is_weighted else None
        result = evaluate(
            as_block(X), Y, sample_weight, EvaluationRequest(LossType.LINEAR, W.ravel())
        )
        gradient = (Y.T * sample_weight if is_weighted else Y.T) @ R
        assert_allclose(result.gradient, gradient.ravel(), atol=1e-11)
        assert result.total_curvature == 0


@pytest.mark.parametrize("n_dense_columns", [0, 1, 3, 8, 13])
@pytest.mark.parametrize("use_sparse_gram", [False, True])
@pytest.mark.parametrize(("n_classes", "is_joint"), [(1, True), (4, True), (4, False)])
def test_one_hot_block_matches_dense_equivalent(
    evaluate, n_dense_columns, use_sparse_gram, n_classes, is_joint
):
    rng, n_rows, sizes = np.random.default_rng(5), 1031, [3, 1, 20]
    dense_columns = rng.normal(3, 1, (n_dense_columns, n_rows))
    levels = [rng.integers(-1, size, n_rows) for size in sizes]
    X = np.column_stack(
        [*dense_columns, *(k[:, None] == range(n) for k, n in zip(levels, sizes, strict=True))]
    )
    starts = n_dense_columns + np.cumsum([0, *sizes[:-1]])
    codes = [
        np.where(k < 0, -1, k + j).astype(np.int32) for k, j in zip(levels, starts, strict=True)
    ]
    y = (
        rng.integers(0, n_classes, n_rows, dtype=np.int32)
        if n_classes > 1
        else rng.random(n_rows) < 0.5
    )
    w, step, scale = rng.normal(size=(3, n_classes * (X.shape[1] + 1)))
    center = np.where(np.arange(X.shape[1]) < n_dense_columns, 3.0, 0)
    loss = LossType.MULTINOMIAL if n_classes > 1 else LossType.LOGISTIC
    request = EvaluationRequest(
        loss,
        w,
        center,
        step=step,
        needs_diagonal=True,
        gram_request=GramRequest(scale, is_joint=is_joint),
    )

    actual = evaluate((list(dense_columns), codes, X.shape[1], use_sparse_gram), y, None, request)
    expected = evaluate(X.astype(float), y, None, request)
    for name in (
        "loss",
        "max_score_change",
        "gradient",
        "hessian_intercept_row",
        "hessian_diagonal",
    ):
        assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-10)
    assert_allclose(np.tril(actual.gram), np.tril(expected.gram), atol=1e-10)


@pytest.mark.parametrize("max_length", [0, 3, 30, 70, 400])
def test_ragged_csr_rows_match_reference(evaluate, max_length):
    rng = np.random.default_rng(max_length)
    lengths = np.where(rng.random(700) < 0.1, max_length, rng.integers(0, 4, 700))
    X = rng.normal(size=(700, 400)) * (rng.random((700, 400)) * 400 < lengths[:, None])
    y, sample_weight, request = make_logistic_problem(X, is_weighted=True)
    request.center, request.needs_diagonal = 0, True
    R, loss, slope, curvature = compute_reference_terms(X, y, sample_weight, request)
    request.center, rows = None, sparse.csr_array(X)
    block = rows.data, rows.indices, rows.indptr, 400
    result = evaluate(block, y, sample_weight, request)
    assert_allclose(result.loss, loss.sum(), rtol=1e-13)
    assert_allclose(result.hessian_diagonal, curvature @ R**2, atol=1e-11)
    request.needs_diagonal = False
    assert_allclose(evaluate(block, y, sample_weight, request).gradient, slope @ R, atol=1e-11)


def compute_hessian(R, W, sample_weight):
    """Return the logistic Hessian if W has one row, and otherwise the multinomial Hessian."""
    Z = R @ W.T
    p = expit(Z) if len(W) == 1 else reference.compute_multinomial_terms(Z, np.zeros_like(Z))[2]
    curvature = p[:, :, None] * (np.eye(len(W)) - p[:, None]) * sample_weight[:, None, None]
    return np.einsum("ikl,ia,ib->kalb", curvature, R, R, optimize=True)


def make_weighted_problem(X, n_scores):
    rng = np.random.default_rng(4)
    W = rng.normal(size=(n_scores, X.shape[1] + 1)) / 3
    y = rng.integers(0, max(n_scores, 2), len(X)).astype(bool if n_scores == 1 else np.int32)
    loss = LossType.LOGISTIC if n_scores == 1 else LossType.MULTINOMIAL
    return y, rng.random(len(X)), W, EvaluationRequest(loss, W.ravel())


@pytest.mark.parametrize("n_scores", [1, 3])
def test_hessian_product_matches_reference(evaluate, as_block, sparse_matrices, n_scores):
    for X in sparse_matrices:
        y, sample_weight, W, request = make_weighted_problem(X, n_scores)
        request.step, request.hessian_product = np.cos(np.arange(W.size)), True
        hessian = compute_hessian(reference.append_ones(X), W, sample_weight).reshape(W.size, -1)
        actual = evaluate(as_block(X), y, sample_weight, request).gradient
        assert_allclose(actual, hessian @ request.step, atol=1e-10)


@pytest.mark.parametrize("n_scores", [1, 3])
@pytest.mark.parametrize("has_basis", [False, True])
def test_projected_gram_matches_reference(evaluate, as_block, sparse_matrices, n_scores, has_basis):
    for X in sparse_matrices:
        y, sample_weight, W, request = make_weighted_problem(X, n_scores)
        columns = np.arange(X.shape[1])[::-2]
        basis = np.random.default_rng(5).normal(size=(len(columns) + 1,) * 2)
        basis = basis if has_basis else np.eye(len(basis))
        scale = np.ones(n_scores * len(basis))
        request.gram_request = GramRequest(
            scale, is_joint=False, projection=Projection(columns, basis if has_basis else None)
        )
        hessian, selected = (
            compute_hessian(reference.append_ones(X), W, sample_weight),
            [*columns, -1],
        )
        for k, gram in enumerate(evaluate(as_block(X), y, sample_weight, request).gram):
            expected_gram = basis.T @ hessian[k, :, k][np.ix_(selected, selected)] @ basis
            assert_allclose(np.tril(gram), np.tril(expected_gram), atol=1e-9)
