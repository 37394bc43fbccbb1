"""The loss functions and their derivatives with respect to the scores z, for one tile.

Each ``evaluate_*`` function fills `slope` and `curvature`, and returns a vector whose lanes sum to
the weighted loss. Throughout, y is the target and s = 2y - 1.
"""

from .exponentials cimport exp_negative, log1p, sigmoid_from_exp
from .simd cimport LANES, load, select_less, splat, store, vec, vec_abs, vec_max


cdef enum LossType:  # The formulas are in evaluation.py, which must list them in the same order.
    LOGISTIC
    SOFT_HINGE
    HINGE
    SQUARED_HINGE
    SQUARED
    SQUARED_SIGMOID
    MULTINOMIAL
    LINEAR


cdef struct RowBuffers:
    # The value for score k of row i is at index k * stride + i. The rows that pad the last vector
    # have zero sample weight.
    Py_ssize_t n_rows, n_scores, stride
    double cutoff  # exp(-x) is flushed to zero for x >= cutoff.
    double* score
    double* target
    double* sample_weight  # One value per row, shared by all scores.
    double* slope  # sample_weight * d loss / d score
    double* curvature  # sample_weight * d^2 loss / d score^2


cdef inline vec evaluate_logistic(RowBuffers rows, bint is_weighted) noexcept nogil:
    """Evaluate the binary cross-entropy ``softplus(z) - y z`` for y in [0, 1].

    With e = exp(-|z|), the loss is ``([z >= 0] - y) z + log1p(e)``, which cannot overflow. With p =
    sigmoid(z), the slope is p - y and the curvature is p (1 - p).
    """
    cdef vec z, y, weight, e, p_max, p_min, asymptote
    cdef vec total = splat(0), product = splat(0), zero = splat(0)
    cdef Py_ssize_t i = 0
    while i < rows.n_rows:
        z, y, weight = load(rows.score + i), load(rows.target + i), load(rows.sample_weight + i)
        e = exp_negative(vec_abs(z), rows.cutoff)
        p_max = splat(1) / (1.0 + e)
        p_min = e * p_max
        asymptote = select_less(z, zero, -y, 1.0 - y)  # The limit of the slope as |z| grows.
        store(rows.slope + i, weight * (asymptote + select_less(z, zero, p_min, -p_min)))
        store(rows.curvature + i, weight * p_min * p_max)

        total += weight * asymptote * z
        if is_weighted:
            total += weight * log1p(e)
        else:
            # sum(log(1 + e)) = log(prod(1 + e)), so a tile needs one logarithm. `product` holds
            # prod(1 + e) - 1, which preserves the relative accuracy of small losses.
            e *= weight
            product = product * (1.0 + e) + e
        i += LANES
    return total + log1p(product)


cdef inline void subtract_margin(RowBuffers rows, double margin) noexcept nogil:
    """Replace z by ``z - margin * s``, so that the logistic loss is ``softplus(margin - s z)``."""
    cdef Py_ssize_t i = 0
    while i < rows.n_rows:
        store(rows.score + i, load(rows.score + i) - margin * (2.0 * load(rows.target + i) - 1.0))
        i += LANES


cdef inline void add_hinge_terms(RowBuffers rows, vec* sums) noexcept nogil:
    """Add the fields of `HingeTerms` (evaluation.py) to `sums`, after evaluating a soft hinge."""
    cdef vec z, violation, hinge
    cdef Py_ssize_t i = 0
    while i < rows.n_rows:
        z = load(rows.score + i)
        violation = (1.0 - 2.0 * load(rows.target + i)) * z
        hinge = load(rows.sample_weight + i) * vec_max(violation, splat(0))
        sums[0] += hinge
        sums[1] += hinge - load(rows.slope + i) * z
        sums[2] += load(rows.curvature + i) * z * z
        i += LANES


cdef inline vec evaluate_elementary(RowBuffers rows, LossType loss) noexcept nogil:
    """Evaluate one of the losses that need no logarithm.

    HINGE is ``max(0, 1 - s z)``, SQUARED_HINGE is its square, SQUARED is ``(z - y)^2 / 2``, and
    SQUARED_SIGMOID is ``(sigmoid(z) - y)^2``, whose derivatives are not computed.
    """
    cdef vec z, y, weight, sign, residual, value, slope, curvature, zero = splat(0), total = zero
    cdef Py_ssize_t i = 0
    while i < rows.n_rows:
        z, y, weight = load(rows.score + i), load(rows.target + i), load(rows.sample_weight + i)
        sign = 2.0 * y - 1.0
        residual = 1.0 - sign * z
        if loss == HINGE:
            value, curvature = vec_max(residual, zero), zero
            slope = select_less(residual, zero, zero, -sign)
        elif loss == SQUARED_HINGE:
            # A row within rounding error of the margin gets zero slope and curvature, so that it
            # does not affect the next step.
            curvature = select_less(splat(1e-14), residual, splat(2), zero)
            residual = vec_max(residual, zero)
            value, slope = residual * residual, -curvature * sign * residual
        elif loss == SQUARED:
            value, slope, curvature = 0.5 * (z - y) * (z - y), z - y, splat(1)
        else:
            residual = sigmoid_from_exp(z, exp_negative(vec_abs(z), rows.cutoff)) - y
            value, slope, curvature = residual * residual, zero, zero
        total += weight * value
        store(rows.slope + i, weight * slope)
        store(rows.curvature + i, weight * curvature)
        i += LANES
    return total


cdef inline vec evaluate_linear(RowBuffers rows) noexcept nogil:
    """Set the slopes of ``y @ z``, which do not depend on z. The value is not computed."""
    cdef Py_ssize_t i = 0, k, ik
    while i < rows.n_rows:
        for k in range(rows.n_scores):
            ik = k * rows.stride + i
            store(rows.slope + ik, load(rows.sample_weight + i) * load(rows.target + ik))
        i += LANES
    return splat(0)


cdef inline vec compute_max_score(
    const double* scores, Py_ssize_t n_scores, Py_ssize_t stride
) noexcept nogil:
    cdef vec z_max = load(scores)
    cdef Py_ssize_t k
    for k in range(1, n_scores):
        z_max = vec_max(z_max, load(scores + k * stride))
    return z_max


cdef inline vec compute_shifted_exp(
    const double* scores, double* out, Py_ssize_t n_scores, Py_ssize_t stride, vec z_max,
    double cutoff,
) noexcept nogil:
    """Write ``exp(z - z_max)`` for each score, and return their sum minus 1.

    The terms that equal 1 are counted separately, so a tiny result keeps its relative accuracy.
    """
    cdef vec z, e, sum_below_max = splat(0), n_extra_maxima = splat(-1)
    cdef Py_ssize_t k
    for k in range(n_scores):
        z = load(scores + k * stride)
        e = exp_negative(z_max - z, cutoff)
        store(out + k * stride, e)
        sum_below_max += select_less(z, z_max, e, splat(0))
        n_extra_maxima += select_less(z, z_max, splat(0), splat(1))
    return sum_below_max + n_extra_maxima


cdef inline vec evaluate_multinomial(RowBuffers rows) noexcept nogil:
    """Evaluate the softmax cross-entropy ``logsumexp(z) - y @ z``.

    `rows.score` is overwritten by p = softmax(z). The slope is p - y, and `rows.curvature` receives
    the diagonal p (1 - p) of the Hessian. 1 - p is computed without cancellation.
    """
    cdef vec z_max, sum_minus_one, normalizer, weight, y, e, p, complement, loss, total = splat(0)
    cdef Py_ssize_t i = 0, k, ik
    while i < rows.n_rows:
        z_max = compute_max_score(rows.score + i, rows.n_scores, rows.stride)
        sum_minus_one = compute_shifted_exp(
            rows.score + i, rows.slope + i, rows.n_scores, rows.stride, z_max, rows.cutoff
        )
        normalizer, weight = splat(1) / (1.0 + sum_minus_one), load(rows.sample_weight + i)
        loss = log1p(sum_minus_one)
        for k in range(rows.n_scores):
            ik = k * rows.stride + i
            y, e = load(rows.target + ik), load(rows.slope + ik)
            p, complement = e * normalizer, (sum_minus_one + (1.0 - e)) * normalizer
            loss += y * (z_max - load(rows.score + ik))
            store(rows.score + ik, p)
            store(rows.slope + ik, weight * (p * (1.0 - y) - y * complement))
            store(rows.curvature + ik, weight * p * complement)
        total += weight * loss
        i += LANES
    return total


cdef inline void multiply_by_curvature(RowBuffers rows, const double* changes) noexcept nogil:
    """Replace each row's slopes by its Hessian times its score changes d, after evaluating a loss.

    For the softmax, the product is ``sample_weight * p * (d - p @ d)``. If a class has p > 1/2, its
    change is first subtracted from d, which avoids cancellation as p tends to 1.
    """
    cdef vec p, offset, mean
    cdef Py_ssize_t i = 0, k, ik
    while i < rows.n_rows:
        if rows.n_scores == 1:
            store(rows.slope + i, load(rows.curvature + i) * load(changes + i))
        else:
            offset = mean = splat(0)
            for k in range(rows.n_scores):
                ik = k * rows.stride + i
                offset = select_less(splat(0.5), load(rows.score + ik), load(changes + ik), offset)
            for k in range(rows.n_scores):
                ik = k * rows.stride + i
                mean += load(rows.score + ik) * (load(changes + ik) - offset)
            for k in range(rows.n_scores):
                ik = k * rows.stride + i
                p = load(rows.sample_weight + i) * load(rows.score + ik)
                store(rows.slope + ik, p * ((load(changes + ik) - offset) - mean))
        i += LANES


cdef inline vec find_max_change(RowBuffers rows, const double* changes) noexcept nogil:
    """Return the lane-wise maximum over the rows of ``max(d) - min(d)``, or of |d| for one score.

    d is the change in a row's scores. Scores that had zero curvature before the change are
    excluded, because they do not contribute to the Hessian.
    """
    cdef vec z_max, change, distance, high, minus_low
    cdef vec result = splat(0), zero = splat(0), cutoff = splat(rows.cutoff)
    cdef Py_ssize_t i = 0, k, ik
    while i < rows.n_rows:
        if rows.n_scores == 1:
            change = load(changes + i)
            distance = vec_abs(load(rows.score + i) - change)
            change = select_less(distance, cutoff, vec_abs(change), zero)
        else:
            z_max = high = minus_low = splat(-1e300)
            for k in range(rows.n_scores):
                ik = k * rows.stride + i
                z_max = vec_max(z_max, load(rows.score + ik) - load(changes + ik))
            for k in range(rows.n_scores):
                ik = k * rows.stride + i
                change = load(changes + ik)
                distance = z_max - (load(rows.score + ik) - change)
                high = select_less(distance, cutoff, vec_max(high, change), high)
                minus_low = select_less(distance, cutoff, vec_max(minus_low, -change), minus_low)
            change = high + minus_low
        result = vec_max(result, select_less(zero, load(rows.sample_weight + i), change, zero))
        i += LANES
    return result
