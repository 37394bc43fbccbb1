"""NumPy implementations of the losses and their minimization. They share no code with pds_fast."""

import numpy as np
from scipy.special import expit


def append_ones(X):
    """Return ``[X, 1]`` in float64."""
    return np.column_stack([np.asarray(X, dtype=float), np.ones(len(X))])


def compute_logistic_terms(z, y):
    """Return the logistic loss of each score in z, and its first and second derivatives."""
    loss = y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)
    return loss, (1 - y) * expit(z) - y * expit(-z), expit(z) * expit(-z)


def compute_multinomial_terms(Z, Y):
    """Return each row's loss, its gradient in the scores Z, and the probabilities. Y is one-hot."""
    shifted = Z - Z.max(axis=1, keepdims=True)
    is_max = np.arange(Z.shape[1]) == Z.argmax(axis=1)[:, None]
    log_p = shifted - np.log1p(np.sum(np.exp(shifted) * ~is_max, axis=1, keepdims=True))
    return -(Y * log_p).sum(axis=1), np.exp(log_p) * (1 - Y) + Y * np.expm1(log_p), np.exp(log_p)


def compute_row_losses(Z, y, loss):
    """Return each row's loss. Z has a column for each class, or one column for two classes."""
    if Z.shape[1] > 1 and loss == "logistic":
        return compute_multinomial_terms(Z, np.eye(Z.shape[1])[y])[0]
    Y = np.asarray(y, dtype=float)[:, None] if Z.shape[1] == 1 else np.eye(Z.shape[1])[y]
    if loss == "logistic":
        return compute_logistic_terms(Z, Y)[0][:, 0]
    return np.sum(np.maximum(1 - (2 * Y - 1) * Z, 0) ** (1 if loss == "hinge" else 2), axis=1)


def compute_objective(
    coef,
    intercept,
    X,
    y,
    C=1.0,
    sample_weight=1.0,
    loss="logistic",
    l1_ratio=0.0,
    precision=np.longdouble,
):
    """Return the objective that `fit` documents, with the scores computed in `precision`."""
    coef = np.atleast_2d(coef).astype(precision)
    scores = (X @ coef.T + intercept).astype(float)
    total_loss = np.sum(sample_weight * compute_row_losses(scores, y, loss))
    penalty = (1 - l1_ratio) / 2 * np.sum(coef**2) + l1_ratio * np.abs(coef).sum()
    return float(total_loss if np.isinf(C) else C * total_loss + penalty)


def compute_model_objective(model, X, y, **options):
    """Return the objective at the coefficients of a `Model` or of a fitted estimator."""
    if hasattr(model, "coef_"):
        return compute_objective(model.coef_, model.intercept_, X, y, **options)
    return compute_objective(model.coef, model.intercept, X, y, **options)


def _compute_smoothed_terms(Z, y, loss, smoothing):
    """Return each row's loss, its gradient in the scores, and a square root of its Hessian."""
    if Z.shape[1] > 1:
        value, slope, p = compute_multinomial_terms(Z, np.eye(Z.shape[1])[y])
        return value, slope, np.sqrt(p)[:, :, None] * (np.eye(Z.shape[1]) - p[:, None])
    z, sign = Z[:, 0], 2.0 * y - 1
    if loss == "squared_hinge":
        slack = np.maximum(1 - sign * z, 0)
        value, slope, curvature = slack**2, -2 * sign * slack, 2.0 * (slack > 0)
    elif loss == "hinge":
        value, slope, curvature = compute_logistic_terms((z - sign) / smoothing, 1.0 * y)
        value, curvature = value * smoothing, curvature / smoothing
    else:
        value, slope, curvature = compute_logistic_terms(z, 1.0 * y)
    return value, slope[:, None], np.sqrt(curvature)[:, None, None]


def compute_minimum(
    X,
    y,
    C=1.0,
    sample_weight=1.0,
    fit_intercept=True,
    loss="logistic",
    l1_ratio=0.0,
    start_model=None,
):
    """Return the lowest objective that damped Newton steps reach from zero or `start_model`.

    The hinge and the L1 penalty are smoothed, with a smoothing width that falls tenfold per stage.
    """
    X, y = np.asarray(X, dtype=float), np.asarray(y).astype(int)
    sample_weight = np.broadcast_to(sample_weight, len(y))
    center = np.median(X, axis=0) * fit_intercept
    design = append_ones(X - center)
    design[:, -1] = fit_intercept
    W = np.zeros((y.max() + 1 if y.max() > 1 else 1, design.shape[1]))
    if start_model is not None:
        W = np.column_stack([start_model.coef, start_model.intercept + start_model.coef @ center])
    strength = np.append(np.full(X.shape[1], 1 / C), 0)
    coef_scale = 1 / np.maximum(np.abs(design).max(axis=0), 1e-9)

    def evaluate_smoothed(W, smoothing):
        value, slope, roots = _compute_smoothed_terms(design @ W.T, y, loss, smoothing)
        abs_w = np.hypot(W, smoothing * coef_scale)
        return (
            sample_weight @ value
            + np.sum(strength * ((1 - l1_ratio) / 2 * W**2 + l1_ratio * abs_w)),
            (sample_weight * slope.T) @ design + strength * W * (1 - l1_ratio + l1_ratio / abs_w),
            roots * np.sqrt(sample_weight)[:, None, None],
            strength * (1 - l1_ratio + l1_ratio * (smoothing * coef_scale) ** 2 / abs_w**3),
        )

    min_value = np.inf
    for smoothing in 0.1 ** np.arange(2, 10) if l1_ratio or loss == "hinge" else [1.0]:
        W = _run_newton(lambda W, smoothing=smoothing: evaluate_smoothed(W, smoothing), design, W)
        coef, intercept = W[:, :-1], W[:, -1] * fit_intercept
        value = compute_objective(
            coef, intercept, design[:, :-1], y, C, sample_weight, loss, l1_ratio
        )
        min_value = min(min_value, value)
    return min_value


def _run_newton(evaluate, design, W):
    """Solve each step by an SVD of the Hessian's square root, to resolve ill-conditioned X."""
    stalled_steps = 0
    for _ in range(200):
        value, gradient, roots, ridge = evaluate(W)
        rows = np.einsum("ick,ij->ickj", roots, design).reshape(-1, W.size)
        root = np.vstack([rows, np.diag(np.sqrt(ridge.ravel()))])
        norms = np.linalg.norm(root, axis=0)
        norms[norms < 1e-100] = 1
        _, singular, basis = np.linalg.svd(np.linalg.qr(root / norms, mode="r"))
        basis, singular = basis[singular > 1e-11], singular[singular > 1e-11]
        step = -basis.T @ (basis @ (gradient.ravel() / norms) / singular**2) / norms
        step = step.reshape(W.shape)
        for _ in range(100):
            if (new_value := evaluate(W + step)[0]) <= value * (1 + 1e-15):
                break
            step /= 4
        else:
            break
        W = W + step
        is_short = np.abs(design @ step.T)[roots.any(axis=(1, 2))].max(initial=0) < 1e-3
        stalled_steps = stalled_steps + 1 if is_short and new_value > value * (1 - 1e-11) else 0
        if stalled_steps == 2 or new_value < 1e-13:
            break
    return W
