"""NumPy references for the documented LogisticModel formulas. w has the bias first."""

import numpy as np
from scipy.special import entr, expit, softmax


def add_intercept(X):
    """Return the design matrix ``R = [1, X]``."""
    return np.column_stack([np.ones(len(X)), X])


def compute_entropy(y):
    """Return the entropy of binary labels in bits, or 0 if there are none."""
    return (entr(y.mean()) + entr(1 - y.mean())) / np.log(2) if len(y) else 0.0


def compute_gain(is_positive, y):
    """Return the information gain of splitting the labels by the mask `is_positive`."""
    sides = is_positive, ~is_positive
    return compute_entropy(y) - sum(side.mean() * compute_entropy(y[side]) for side in sides)


def compute_gain_gradient(w, R, y, h):
    """Return the central differences, with the step h, of the gain of the split ``R @ w >= 0``."""
    differences = [
        compute_gain(R @ (w + step) >= 0, y) - compute_gain(R @ (w - step) >= 0, y)
        for step in h * np.eye(len(w))
    ]
    return np.array(differences) / (2 * h)


def compute_cross_entropy_derivative(z, y):
    return expit(z) - y


def compute_hinge_derivative(z, y):
    return np.where(z < -1, -y, np.where(z <= 1, 1 - 2 * y, 1 - y))


def take_gradient_step(w, R, y, derivative, alpha, lam):
    """Return w after one fixed step. `derivative` is that of the loss with respect to the score."""
    penalty_gradient = lam / (len(w) - 1) * np.append(0, w[1:])
    return w - alpha * (R.T @ derivative(R @ w, y) / len(y) + penalty_gradient)


def take_softmax_step(W, b, X, Y, lr, l2):
    """Return W and b after one step of `SoftmaxRegression.train`."""
    residuals = Y - softmax(X @ W + b, axis=1)
    return W + lr * X.T @ residuals - lr * l2 * W, b + lr * residuals.mean(axis=0)
