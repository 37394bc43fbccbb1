"""The exact best threshold split of a column, by branch and bound on a histogram.

The *impurity* of a split is the sum over its two sides of ``n log n - n0 log n0 - n1 log n1``,
which is the side's entropy in nats times its row count n = n0 + n1.

One pass counts each class in ordered bins. Impurity is concave in the counts, so its minimum within
a bin is bounded below by the splits that send one of the bin's classes left and the other right.
Only the bins that this bound does not exclude are gathered, sorted and scanned.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport INFINITY, fabs, isfinite, log
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from .memory cimport allocate, get_data, get_doubles
from .simd cimport LANES, load_strided, prefetch, store

import numpy as np

cnp.import_array()

cdef enum:
    # Bin widths double with each octave of distance from the center, which resolves heavy tails.
    N_OCTAVES = 12
    CHUNK_SIZE = 256


cdef struct Bin:
    double low, high  # The minimum and maximum of the bin's values.
    int64_t count[2]


cdef struct Split:
    double impurity
    double below, above  # The values on either side of the threshold.
    int64_t left[2]


cdef struct ScanState:
    # The state of a scan over groups of rows in ascending order of value. `best` is the split
    # between two groups with the lowest impurity; the first one wins ties.
    Split best
    int64_t left[2]
    int64_t total[2]
    int64_t min_side_count
    double tie_tolerance, last_value


cdef inline double _n_log_n(int64_t n) noexcept nogil:
    return n * log(n) if n > 1 else 0


cdef inline double _compute_side_impurity(int64_t n_zeros, int64_t n_ones) noexcept nogil:
    return _n_log_n(n_zeros + n_ones) - (_n_log_n(n_zeros) + _n_log_n(n_ones))


cdef double _compute_impurity(const int64_t* total, int64_t n_zeros, int64_t n_ones) noexcept nogil:
    """Return the impurity of the split with these class counts on one side."""
    cdef int64_t other_zeros = total[0] - n_zeros, other_ones = total[1] - n_ones
    return _compute_side_impurity(n_zeros, n_ones) + _compute_side_impurity(other_zeros, other_ones)


cdef void _scan_group(
    ScanState* state, double low, double high, int64_t n_zeros, int64_t n_ones
) noexcept nogil:
    """Evaluate the split before a group with values in [low, high], and move the group left."""
    cdef int64_t n_left = state.left[0] + state.left[1]
    cdef int64_t n_right = state.total[0] + state.total[1] - n_left
    cdef double impurity
    if low > state.last_value and min(n_left, n_right) >= state.min_side_count:
        impurity = _compute_impurity(state.total, state.left[0], state.left[1])
        if impurity < state.best.impurity - state.tie_tolerance:
            state.best = Split(impurity, state.last_value, low, [state.left[0], state.left[1]])
    state.left[0] += n_zeros
    state.left[1] += n_ones
    state.last_value = high


cdef inline void _add_to_bin(Bin* bin, double x, uint8_t label) noexcept nogil:
    if x < bin.low or x > bin.high:  # This is rarely true, so it beats an unconditional store.
        bin.low, bin.high = min(bin.low, x), max(bin.high, x)
    bin.count[label != 0] += 1


@cython.final
cdef class GainCalculator:
    """Computes the information gain ``(parent_impurity - impurity) / (n log 2)``, in bits.

    `n_zeros` and `n_ones` are the class counts of all n rows.
    """

    cdef int64_t total[2]
    cdef double parent_impurity, normalizer

    def __init__(self, int64_t n_zeros, int64_t n_ones):
        self.total[0], self.total[1] = n_zeros, n_ones
        self.parent_impurity = _compute_side_impurity(n_zeros, n_ones)
        self.normalizer = (n_zeros + n_ones) * log(2)

    cpdef double compute_from_impurity(self, double impurity) noexcept:
        return max(self.parent_impurity - impurity, 0.0) / self.normalizer

    cpdef double compute_from_counts(self, int64_t n_zeros, int64_t n_ones) noexcept:
        """Return the gain of the split with these class counts on one side."""
        return self.compute_from_impurity(_compute_impurity(self.total, n_zeros, n_ones))

    def compute_from_count_arrays(self, cnp.ndarray n_zeros not None, cnp.ndarray n_ones):
        """Apply `compute_from_counts` elementwise to two float64 arrays."""
        cdef Py_ssize_t count = cnp.PyArray_SIZE(n_zeros), i
        cdef cnp.ndarray gains = cnp.PyArray_EMPTY(n_zeros.ndim, n_zeros.shape, cnp.NPY_DOUBLE, 0)
        cdef const double* zeros_data = get_doubles(n_zeros, count)
        cdef const double* ones_data = get_doubles(n_ones, count)
        cdef double* out = get_doubles(gains, count)
        for i in range(count):
            out[i] = self.compute_from_counts(<int64_t>zeros_data[i], <int64_t>ones_data[i])
        return gains


def get_tie_tolerance(int64_t n_rows) -> float:
    """Return the difference in impurity that rounding error can cause for `n_rows` rows."""
    return 1e-15 * _n_log_n(n_rows)


@cython.final
cdef class SplitHistogram:
    """A histogram of one column by class, which `fill_histograms` fills.

    Parameters
    ----------
    values : ndarray of shape (n_values,), float32 or float64
    labels : ndarray of shape (n_values,), bool
    class_counts : list of int
        The row counts of classes 0 and 1. Rows in excess of `n_values` are implicit zeros.
    min_side_count : int
        The minimum number of rows on each side of a split.
    """

    cdef list buffers
    cdef const char* values
    cdef const uint8_t* labels
    cdef Py_ssize_t size, stride, center_bin, n_bins
    cdef bint is_float32
    cdef double center, inverse_width
    cdef int shift
    cdef Bin* bins
    cdef ScanState initial_state
    cdef bint is_finite

    def __init__(
        self, cnp.ndarray values not None, cnp.ndarray labels, class_counts, int64_t min_side_count
    ):
        if values.ndim != 1 or values.dtype not in (np.float32, np.float64):
            raise ValueError("expected values to be a 1-D float32 or float64 array")
        self.buffers, self.is_finite = [values, labels], True
        self.values, self.stride = <const char*>cnp.PyArray_DATA(values), values.strides[0]
        self.size, self.is_float32 = len(values), values.itemsize == 4
        self.labels = <uint8_t*>get_data(labels, cnp.NPY_BOOL, self.size)
        self.initial_state.total = class_counts
        self.initial_state.min_side_count = max(min_side_count, 1)
        self.initial_state.tie_tolerance = get_tie_tolerance(sum(class_counts))
        self.initial_state.best.impurity, self.initial_state.last_value = INFINITY, -INFINITY

        cdef int mantissa_bits = min(max(len(values).bit_length() - 10, 0), 7)
        self.shift, self.center_bin = 52 - mantissa_bits, N_OCTAVES << mantissa_bits
        self.n_bins = 2 * self.center_bin + 1
        self.bins = <Bin*>allocate(self.buffers, self.n_bins * sizeof(Bin) // sizeof(double))
        cdef Py_ssize_t b
        for b in range(self.n_bins):
            self.bins[b].low, self.bins[b].high = INFINITY, -INFINITY
        self.init_bin_scale(values, self.size < sum(class_counts))
        if self.size < sum(class_counts):  # The center is then 0, and has a bin to itself.
            n1 = np.count_nonzero(labels)
            n0 = self.size - n1
            self.bins[self.center_bin] = Bin(0, 0, [class_counts[0] - n0, class_counts[1] - n1])

    cdef init_bin_scale(self, values, bint center_at_zero):
        """Set the center and bin width from the median and interquartile range of a sample."""
        self.inverse_width = 1
        if not self.size:
            return
        sample = sorted(values[::self.size // 32 + 1].tolist())
        quartile = len(sample) // 4
        cdef double center = sample[len(sample) // 2]
        cdef double scale = sample[-1 - quartile] - sample[quartile] or sample[-1] - sample[0]
        self.center = center if isfinite(center) and not center_at_zero else 0
        if 1e-300 < scale < 1e300:
            self.inverse_width = 8 / scale

    cdef void load_and_bin(
        self, Py_ssize_t start, Py_ssize_t n, double* x, int* bin_indices
    ) noexcept nogil:
        """Load `n` values from index `start` on into `x`, and compute their bin indices."""
        cdef const char* values = self.values + start * self.stride
        cdef const double* first
        cdef Py_ssize_t stride = self.stride, i
        if self.is_float32:
            for i in range(n):
                x[i] = (<const float*>(values + i * stride))[0]
        else:
            for i in range((n + LANES - 1) // LANES):
                first = <const double*>(values + i * LANES * stride)
                store(x + i * LANES, load_strided(first, stride // 8, n - i * LANES))

        # The bin index is monotonic in x, because positive floats are ordered like their bit
        # patterns.
        cdef double center = self.center, inverse_width = self.inverse_width, distance
        cdef int64_t middle = self.center_bin, shift = self.shift, bits, offset, has_non_finite = 0
        for i in range(n):
            distance = fabs(x[i] - center) * inverse_width + 1
            memcpy(&bits, &distance, 8)
            offset = min(max((bits - (1023LL << 52)) >> shift, 0), middle - 1) + 1
            bin_indices[i] = middle + (offset if x[i] > center else -offset if x[i] < center else 0)
            has_non_finite |= not fabs(x[i]) < INFINITY
        self.is_finite &= not has_non_finite

    cdef void add_chunk(self, Py_ssize_t start, Py_ssize_t column) noexcept nogil:
        """Add the chunk of values at index `start` to the bins.

        Adjacent columns share cache lines, so each prefetches every fourth row of the next chunk.
        """
        cdef double x[CHUNK_SIZE]
        cdef int bin_indices[CHUNK_SIZE]
        cdef const uint8_t* labels = self.labels + start
        cdef const char* next_chunk = self.values + (start + CHUNK_SIZE + column % 4) * self.stride
        cdef Py_ssize_t i, k, n = max(min(CHUNK_SIZE, self.size - start), 0), stride = self.stride
        cdef Bin* bins = self.bins
        self.load_and_bin(start, n, x, bin_indices)
        for i in range(n // 4):
            prefetch(next_chunk + 4 * i * stride)
            for k in range(4):
                _add_to_bin(bins + bin_indices[4 * i + k], x[4 * i + k], labels[4 * i + k])
        for i in range(n // 4 * 4, n):
            _add_to_bin(bins + bin_indices[i], x[i], labels[i])

    def compute_coarse_impurity(self) -> float:
        """Return the lowest impurity of a split between bins, an upper bound on the minimum."""
        cdef ScanState state = self.initial_state
        cdef Bin* bin
        cdef Py_ssize_t b
        with nogil:
            for b in range(self.n_bins):
                bin = self.bins + b
                if bin.low <= bin.high:
                    _scan_group(&state, bin.low, bin.high, bin.count[0], bin.count[1])
        return state.best.impurity

    def find_best_split(self, double impurity_bound):
        """Return ``(impurity, value_below, value_above, left_class_counts)`` of the best split.

        The result is exact if its impurity is at most `impurity_bound`. The impurity is infinite if
        there is no valid split.
        """
        cdef uint8_t* selected = <uint8_t*>allocate(self.buffers, self.center_bin // 4 + 1)
        cdef double limit = impurity_bound + 2 * self.initial_state.tie_tolerance
        cdef int64_t n_gather[2]
        with nogil:
            self.select_bins(limit, selected, n_gather)

        # Each array ends with an infinite sentinel, which terminates the merge.
        zeros, ones = np.full(n_gather[0] + 1, INFINITY), np.full(n_gather[1] + 1, INFINITY)
        cdef double* gathered[2]
        gathered[0], gathered[1] = get_doubles(zeros, len(zeros)), get_doubles(ones, len(ones))
        if n_gather[0] + n_gather[1]:
            with nogil:
                self.gather_values(selected, gathered, n_gather)
        zeros.sort()
        ones.sort()

        cdef ScanState state = self.initial_state
        with nogil:
            self.scan_bins(&state, selected, gathered[0], gathered[1])
        return state.best.impurity, state.best.below, state.best.above, state.best.left

    cdef void select_bins(self, double limit, uint8_t* selected, int64_t* n_gather) noexcept nogil:
        """Mark the bins whose impurity bound is at most `limit`, and count their rows by class."""
        cdef const int64_t* total = self.initial_state.total
        cdef int64_t zeros = 0, ones = 0, end_zeros, end_ones
        cdef int64_t min_count = self.initial_state.min_side_count
        cdef int64_t max_count = total[0] + total[1] - min_count
        cdef Py_ssize_t b
        n_gather[0] = n_gather[1] = 0
        for b in range(self.n_bins):
            end_zeros, end_ones = zeros + self.bins[b].count[0], ones + self.bins[b].count[1]
            selected[b] = (
                self.bins[b].low < self.bins[b].high
                and end_zeros + end_ones > min_count
                and zeros + ones < max_count
                and limit >= min(
                    _compute_impurity(total, end_zeros, ones),
                    _compute_impurity(total, zeros, end_ones),
                    # A split at an edge of the bin is part of the bound if `min_side_count`
                    # excluded it from the coarse scan.
                    _compute_impurity(total, zeros, ones) if zeros + ones < min_count else INFINITY,
                    _compute_impurity(total, end_zeros, end_ones)
                    if end_zeros + end_ones > max_count else INFINITY,
                )
            )
            n_gather[0] += selected[b] * (end_zeros - zeros)
            n_gather[1] += selected[b] * (end_ones - ones)
            zeros, ones = end_zeros, end_ones

    cdef void gather_values(
        self, const uint8_t* selected, double** out, int64_t* n_gather
    ) noexcept nogil:
        """Copy the values in the selected bins to one array per class."""
        cdef double x[CHUNK_SIZE]
        cdef int bin_indices[CHUNK_SIZE]
        cdef Py_ssize_t start = 0, i, n, label
        while start < self.size:
            n = min(CHUNK_SIZE, self.size - start)
            self.load_and_bin(start, n, x, bin_indices)
            for i in range(n):
                prefetch(self.values + (start + CHUNK_SIZE + i) * self.stride)
                label = self.labels[start + i] != 0
                # The count prevents a buffer overflow if another thread modifies X.
                if selected[bin_indices[i]] and n_gather[label]:
                    n_gather[label] -= 1
                    out[label][n_gather[label]] = x[i]
            start += n

    cdef void scan_bins(
        self, ScanState* state, const uint8_t* selected, const double* zeros, const double* ones
    ) noexcept nogil:
        """Scan the other bins as groups, and the selected bins by merging their sorted values."""
        cdef Bin* bin
        cdef Py_ssize_t b
        for b in range(self.n_bins):
            bin = self.bins + b
            if not selected[b] and bin.low <= bin.high:
                _scan_group(state, bin.low, bin.high, bin.count[0], bin.count[1])
            while selected[b] and min(zeros[0], ones[0]) <= bin.high:
                if zeros[0] < ones[0]:
                    _scan_group(state, zeros[0], zeros[0], 1, 0)
                    zeros += 1
                else:
                    _scan_group(state, ones[0], ones[0], 0, 1)
                    ones += 1


def fill_histograms(list histograms) -> bool:
    """Fill the histograms, and return whether all of their values are finite.

    The columns are read in interleaved chunks, because those of one array share cache lines.
    """
    cdef list buffers = []
    cdef void** pointers = <void**>allocate(buffers, len(histograms))
    cdef Py_ssize_t count = len(histograms), max_size = 0, start = 0, k
    cdef SplitHistogram histogram
    for k in range(count):
        histogram = <SplitHistogram?>histograms[k]
        pointers[k], max_size = <void*>histogram, max(max_size, histogram.size)
    with nogil:
        while start < max_size:
            for k in range(count):
                (<SplitHistogram>pointers[k]).add_chunk(start, k)
            start += CHUNK_SIZE
    return all([(<SplitHistogram>item).is_finite for item in histograms])
