"""Declarations of the SIMD primitives in simd.h, and helpers that are built on them.

Cython treats `vec` as a double. In C it is a vector of LANES doubles with elementwise operators.
"""

from libc.stdint cimport int32_t, uint8_t


cdef extern from "simd.h" nogil:
    ctypedef double vec

    enum:
        LANES  # The number of doubles in a vec.
        UNROLL  # The number of accumulators that hides FMA latency; a multiple of LANES.

    vec splat(double x)
    double get_lane(vec v, int k)
    void prefetch(const void* p)

    # Loads and stores do not require alignment.
    vec load(const double* p)
    vec load_floats(const float* p)
    vec load_masked(const double* p, int n)  # Load n values, 0 < n <= LANES, and zero the rest.
    vec load_masked_floats(const float* p, int n)
    # The next five access min(n, LANES) values. The loads zero the remaining lanes.
    vec load_bools(const uint8_t* p, Py_ssize_t n)  # Each lane is 0.0 or 1.0.
    vec load_int32(const int32_t* p, Py_ssize_t n)
    vec load_strided(const double* p, Py_ssize_t stride, Py_ssize_t n)  # Lane k is p[k * stride].
    # Lane k is lines[k][i].
    vec gather_at(const char** lines, Py_ssize_t i, Py_ssize_t n, int item_size)
    void store_strided(double* p, Py_ssize_t stride, vec v, Py_ssize_t n)
    void store(double* p, vec v)
    void store_floats(float* p, vec v)

    vec select_less(vec a, vec b, vec if_true, vec if_false)  # a < b ? if_true : if_false
    vec vec_max(vec a, vec b)  # Returns a in the lanes where either is NaN.
    vec vec_abs(vec v)
    vec vec_sqrt(vec v)
    vec bits_to_exponent(vec v)  # Maps 2^52 + 1023 + k to 2^k.
    vec exponent_to_bits(vec v)  # Maps v in [2^k, 2^(k + 1)) to 2^52 + 1023 + k.
    vec to_int64_bits(vec v)  # Maps integers in [0, 2^52) to their int64 bit patterns.
    vec lane_indices()  # 0, 1, 2, ...
    void interleave(vec* out, vec a, vec b)  # Writes two vectors: a[0], b[0], a[1], b[1], ...
    void transpose(vec* v)  # Transposes LANES vectors in place.
    vec reduce_each(const vec* v)  # Lane k is the sum of the lanes of v[k].

    ctypedef float vec_floats  # A vector of 2 * LANES floats.
    vec_floats zero_floats()
    vec widen_half(vec_floats v, int half)  # Converts the low (0) or high (1) half to doubles.


ctypedef fused real:
    float
    double


cdef inline vec load_partial(const real* p, Py_ssize_t n) noexcept nogil:
    """Load min(n, LANES) values from `p`, and zero the remaining lanes."""
    if real is float:
        return load_floats(p) if n >= LANES else load_masked_floats(p, n)
    else:
        return load(p) if n >= LANES else load_masked(p, n)


cdef inline void add_to(double* p, vec v) noexcept nogil:
    store(p, load(p) + v)


cdef inline void store_partial(real* p, vec v, Py_ssize_t n) noexcept nogil:
    """Store the first min(n, LANES) lanes of `v`."""
    cdef int k
    if n < LANES:
        for k in range(n):
            p[k] = <real>get_lane(v, k)
    elif real is float:
        store_floats(p, v)
    else:
        store(p, v)


cdef inline void store_interleaved(double* p, vec a, vec b, Py_ssize_t n) noexcept nogil:
    """Store a[0], b[0], a[1], b[1], ... for the first min(n, LANES) lanes."""
    cdef vec interleaved[2]
    interleave(interleaved, a, b)
    store_partial(p, interleaved[0], 2 * n)
    store_partial(p + LANES, interleaved[1], 2 * n - LANES)


cdef inline vec prefix_mask(Py_ssize_t n) noexcept nogil:
    """Return 1.0 in the first `n` lanes and 0.0 in the others."""
    return select_less(lane_indices(), splat(n), splat(1), splat(0))


cdef inline vec lane_mask(Py_ssize_t k) noexcept nogil:
    """Return 1.0 in lane `k` and 0.0 in the others."""
    return prefix_mask(k + 1) - prefix_mask(k)


cdef inline double reduce_sum(vec v) noexcept nogil:
    cdef double total = 0
    cdef int k
    for k in range(LANES):
        total += get_lane(v, k)
    return total


cdef inline double reduce_max(vec v) noexcept nogil:
    cdef double maximum = get_lane(v, 0)
    cdef int k
    for k in range(1, LANES):
        maximum = max(maximum, get_lane(v, k))
    return maximum


cdef inline Py_ssize_t round_up(Py_ssize_t n, Py_ssize_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple
