"""Branch-free elementary functions on SIMD vectors. All of them propagate NaN."""

from .simd cimport bits_to_exponent, exponent_to_bits, select_less, splat, vec, vec_max


cdef enum:
    EXP_UNDERFLOW = 746  # exp(-746) rounds to zero.


cdef inline vec exp_negative(vec x, double cutoff) noexcept nogil:
    """Return exp(-x) for x >= 0 to within 1 ULP, or zero if x >= `cutoff`.

    Cody-Waite range reduction gives -x = k ln(2) + r with |r| <= ln(2) / 2, so the result is 2^k
    exp(r), where exp(r) is a polynomial.
    """
    # Adding 2^52 rounds to the integer k. The offset 1023 + 64 gives the exponent field of 2^(k +
    # 64), which is a normal number even if the result is subnormal.
    cdef double magic = 2.0 ** 52 + 1023 + 64
    cdef vec t = vec_max(-x, splat(-cutoff))
    cdef vec biased_k = t * 1.4426950408889634 + magic
    cdef vec k = biased_k - magic
    cdef vec r = (t - k * 0.6931471803691238) - k * 1.9082149292705877e-10  # ln(2) = high + low

    # A Chebyshev approximation of (exp(r) - 1 - r) / r^2. Its even and odd terms are evaluated by
    # separate Horner recurrences, which shortens the dependency chain.
    cdef vec r2 = r * r
    cdef vec even = 2.7620088445409746e-07 * r2 + 2.4801521295954376e-05
    even = even * r2 + 0.0013888888917213717
    even = (even * r2 + 0.04166666666662413) * r2 + 0.5000000000000001
    cdef vec odd = 2.510038549551032e-08 * r2 + 2.7557268459997064e-06
    odd = odd * r2 + 0.00019841269863053618
    odd = (odd * r2 + 0.008333333333330062) * r2 + 0.16666666666666669
    cdef vec mantissa = ((odd * r + even) * r2 + r) + 1.0
    cdef vec rescale = select_less(x, splat(cutoff), splat(2.0 ** -64), splat(0))
    return mantissa * bits_to_exponent(biased_k) * rescale


cdef inline vec log1p(vec x) noexcept nogil:
    """Return log(1 + x) for 0 <= x < 2^1000 to within 3 ULP."""
    # Range reduction: 1 + x = 2^k (1 + f), where 1 / sqrt(2) <= 1 + f < sqrt(2).
    cdef vec bits = exponent_to_bits((x + 1.0) * 1.4142135623730951)
    cdef vec power = bits_to_exponent(bits)
    cdef vec scaled_f = x - (power - 1.0)

    # log(1 + f) = 2 atanh(s) = 2 (s + s^3 / 3 + s^5 / 5 + ...), where s = f / (2 + f).
    cdef vec twice_s = scaled_f / (power + 0.5 * scaled_f)
    cdef vec s2 = 0.25 * twice_s * twice_s
    cdef vec series = splat(0)
    cdef int n
    for n in range(19, 1, -2):
        series = (series + 1.0 / n) * s2
    return (bits - (2.0 ** 52 + 1023)) * 0.6931471805599453 + (twice_s + twice_s * series)


cdef inline vec sigmoid_from_exp(vec z, vec e) noexcept nogil:
    """Return sigmoid(z) = 1 / (1 + exp(-z)) without overflow, given e = exp(-|z|)."""
    return select_less(z, splat(0), e, splat(1)) / (1.0 + e)


cdef inline vec softplus_from_exp(vec z, vec e) noexcept nogil:
    """Return softplus(z) = max(z, 0) + log(1 + e), given e = exp(-|z|)."""
    return vec_max(z, splat(0)) + log1p(e)
