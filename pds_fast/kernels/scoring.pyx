"""Prediction kernels: the scores ``[X, 1] @ w.T`` and their link functions.

This module imports only NumPy.
"""

cimport cython
cimport numpy as cnp
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_CheckExact
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from libc.stdlib cimport free, malloc

from .dense cimport count_sweeps
from .exponentials cimport EXP_UNDERFLOW, exp_negative, log1p, sigmoid_from_exp, softplus_from_exp
from .losses cimport compute_max_score, compute_shifted_exp
from .memory cimport allocate, get_doubles, get_writable_doubles
from .products cimport AffineVectors, as_affine, score_tile
from .scorer cimport (
    CLASS, LOG_PROBABILITIES, PROBABILITIES, SCORE, SIGMOID, Link, Scorer, output_width
)
from .simd cimport (
    LANES, load, load_partial, load_strided, prefix_mask, reduce_max, reduce_sum, select_less,
    splat, store, store_interleaved, store_partial, store_strided, to_int64_bits, vec, vec_abs,
    vec_max,
)
from .tile cimport ROW_MAJOR, Tile, Vectors, advance_tile, create_tile, reset_tile

import numpy as np

cnp.import_array()

cdef enum:
    STACK_SIZE = 2048  # The number of doubles in a stack buffer.
    # Below this many multiplications, releasing the GIL costs more than they do.
    MIN_NOGIL_COST = 8192
    MIN_THREADED_COST = 262144  # From this many on, the caller's multithreaded path is faster.


def score_block(block, cnp.ndarray w not None, Link link, cnp.ndarray out not None):
    """Write ``link([X, 1] @ w.T)`` to `out`, and return whether every score is finite.

    `block` holds X in a form that tile.pxd lists. `w` has shape (n_scores, n_columns + 1), and
    `out` has ``output_width(n_scores, link)`` values per row.
    """
    cdef list buffers = []
    cdef Tile tile = create_tile(buffers, block, 1)
    cdef Py_ssize_t n_scores = max(cnp.PyArray_SIZE(w) // (tile.n_columns + 1), 1)
    cdef AffineVectors w_vectors = as_affine(buffers, &tile, w, n_scores)
    cdef double* data = get_writable_doubles(out, tile.n_block_rows * output_width(n_scores, link))
    with nogil:
        status = _score_block(&tile, w_vectors, link, data)
    if status < 0:
        raise MemoryError
    return status == 0


@cython.final
cdef class RowScorer(Scorer):
    """A low-latency scorer for C-contiguous float rows, with one row of `w` per score.

    `score_row` applies `link`. It calls ``fallback(x)`` if `x` has an unsupported type or shape, or
    if a score is not finite.
    """

    cdef list buffers
    cdef Tile tile_template
    cdef AffineVectors w
    cdef Link link
    cdef object fallback

    def __init__(self, cnp.ndarray w not None, Link link, fallback):
        self.buffers, self.link, self.fallback = [], link, fallback
        self.n_scores, self.n_features = len(w), len(w[0]) - 1
        self.tile_template = create_tile(self.buffers, np.empty((0, self.n_features)), 1)
        self.tile_template.layout = ROW_MAJOR
        self.w = as_affine(self.buffers, &self.tile_template, w, self.n_scores)

    cdef int score_rows(
        self, const double* X, Py_ssize_t n_rows, Link link, double* out
    ) noexcept nogil:
        return self.score_buffer(X, n_rows, sizeof(double), link, out)

    cdef inline int score_buffer(
        self, const void* X, Py_ssize_t n_rows, Py_ssize_t item_size, Link link, double* out
    ) noexcept nogil:
        cdef Tile tile = self.tile_template
        tile.values, tile.n_block_rows = <const char*>X, n_rows
        tile.item_size, tile.row_stride = item_size, item_size * self.n_features
        return _score_block(&tile, self.w, link, out)

    def score_row(self, x, /):
        """Return the link of one row's scores: a float for one score, and otherwise an array."""
        cdef double row_copy[STACK_SIZE]
        cdef double result
        cdef const void* row = row_copy
        cdef Py_ssize_t item_size = sizeof(double)
        if self.is_supported_array(x, 1):
            row, item_size = cnp.PyArray_DATA(<cnp.ndarray>x), cnp.PyArray_ITEMSIZE(<cnp.ndarray>x)
        elif not self.copy_sequence(x, row_copy):
            return self.fallback(x)
        if self.n_scores == 1:
            status = self.score_buffer(row, 1, item_size, self.link, &result)
            return self.fallback(x) if status else result
        cdef cnp.npy_intp width = self.n_scores
        cdef cnp.ndarray out = cnp.PyArray_EMPTY(1, &width, cnp.NPY_DOUBLE, 0)
        if self.score_buffer(row, 1, item_size, self.link, <double*>cnp.PyArray_DATA(out)):
            return self.fallback(x)
        return out

    def score_small_batch(self, X, int link, out, /):
        """Return the link of a small array's scores, or None if `X` needs the general path."""
        if not self.is_supported_array(X, 2):
            return None
        cdef cnp.ndarray rows = <cnp.ndarray>X
        cdef cnp.npy_intp shape[2]
        shape[0], shape[1] = rows.shape[0], output_width(self.n_scores, <Link>link)
        cdef Py_ssize_t cost = shape[0] * (self.n_features + 8) * count_sweeps(self.n_scores)
        cdef int ndim = 1 if shape[1] == 1 else 2, status, dtype
        if cost >= MIN_THREADED_COST:
            return None
        if out is None:
            dtype = cnp.NPY_INT64 if link == CLASS else cnp.NPY_DOUBLE
            out = cnp.PyArray_EMPTY(ndim, shape, dtype, 0)
        elif not _is_valid_output(out, ndim, shape, rows):
            return None

        cdef const void* values = cnp.PyArray_DATA(rows)
        cdef double* out_data = <double*>cnp.PyArray_DATA(<cnp.ndarray>out)
        cdef Py_ssize_t item_size = cnp.PyArray_ITEMSIZE(rows)
        if cost < MIN_NOGIL_COST:
            status = self.score_buffer(values, shape[0], item_size, <Link>link, out_data)
        else:
            with nogil:
                status = self.score_buffer(values, shape[0], item_size, <Link>link, out_data)
        return None if status else out

    cdef inline bint is_supported_array(self, X, int ndim) noexcept:
        return (
            cnp.PyArray_CheckExact(X)
            and (<cnp.ndarray>X).ndim == ndim
            and (<cnp.ndarray>X).shape[ndim - 1] == self.n_features
            and cnp.PyArray_TYPE(<cnp.ndarray>X) in (cnp.NPY_DOUBLE, cnp.NPY_FLOAT)
            and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>X)
        )

    cdef inline bint copy_sequence(self, x, double* out) except -1:
        """Copy a list or tuple of `n_features` Python numbers to `out`, or return False."""
        if type(x) is not list and type(x) is not tuple:
            return False
        if PySequence_Fast_GET_SIZE(x) != self.n_features or self.n_features > STACK_SIZE:
            return False
        cdef Py_ssize_t j
        for j in range(self.n_features):
            value = <object>PySequence_Fast_ITEMS(x)[j]
            if PyFloat_CheckExact(value):
                out[j] = PyFloat_AS_DOUBLE(value)
            elif type(value) is bool or (type(value) is int and -1e300 < value < 1e300):
                out[j] = value
            else:
                return False
        return True


cdef inline bint _is_valid_output(out, int ndim, const cnp.npy_intp* shape, cnp.ndarray X) noexcept:
    """Return whether `out` is a writable C-order float64 array of `shape`, disjoint from `X`."""
    if not cnp.PyArray_CheckExact(out):
        return False
    cdef cnp.ndarray array = <cnp.ndarray>out
    cdef Py_ssize_t offset = <Py_ssize_t>cnp.PyArray_DATA(array) - <Py_ssize_t>cnp.PyArray_DATA(X)
    return (
        array.ndim == ndim
        and array.shape[0] == shape[0]
        and (ndim == 1 or array.shape[1] == shape[1])
        and cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE
        and cnp.PyArray_ISCARRAY(array)
        and (offset >= cnp.PyArray_NBYTES(X) or -offset >= cnp.PyArray_NBYTES(array))
    )


cdef int _score_block(Tile* tile, AffineVectors w, Link link, double* out) noexcept nogil:
    """Write the link of every row's scores. Return the status code of `Scorer.score_rows`."""
    cdef double stack_buffer[STACK_SIZE]
    cdef Py_ssize_t n_scores = w.coef.count, width = output_width(n_scores, link), i, n
    cdef Py_ssize_t stride = min(tile.max_rows, (tile.n_block_rows + 7) // 8 * 8)
    cdef Vectors scores = Vectors(&stack_buffer[0], stride, 1, n_scores)
    if 2 * n_scores * stride > STACK_SIZE:
        scores.values = <double*>malloc(2 * n_scores * stride * sizeof(double))
        if not scores.values:
            return -1
    cdef vec finite_check = splat(0)
    cdef bint in_cache = tile.n_block_rows * tile.n_columns * tile.item_size <= 2 ** 19
    # Cached data needs no prefetching.
    cdef Py_ssize_t n_sweeps = 0 if in_cache else count_sweeps(n_scores)

    reset_tile(tile, 0, tile.n_block_rows)
    while advance_tile(tile):
        finite_check += score_tile(tile, w, scores, n_sweeps)
        i = 0
        while i < tile.n_rows:
            n = min(LANES, tile.n_rows - i)
            if link == CLASS:
                store_partial(out, _compute_argmax(scores.values + i, n_scores, stride), n)
            elif n_scores == 1:
                _apply_binary_link(out, load(scores.values + i), link, n)
            else:
                _apply_softmax_link(out, scores.values + i, n_scores, stride, link, n)
            out += width * n
            i += LANES
    if scores.values != &stack_buffer[0]:
        free(scores.values)
    return reduce_sum(finite_check) != 0


cdef inline vec _compute_argmax(
    const double* scores, Py_ssize_t n_scores, Py_ssize_t stride
) noexcept nogil:
    """Return the int64 bits of the first maximum's index, or of ``z > 0`` for one score."""
    cdef vec z_max = splat(0) if n_scores == 1 else load(scores), argmax = splat(0), z
    cdef Py_ssize_t k
    for k in range(n_scores > 1, n_scores):
        z = load(scores + k * stride)
        argmax, z_max = select_less(z_max, z, splat(max(k, 1)), argmax), vec_max(z_max, z)
    return to_int64_bits(argmax)


cdef inline void _apply_binary_link(double* out, vec z, Link link, Py_ssize_t n) noexcept nogil:
    """Write `link` for the scores `z` of `n` rows, using log(sigmoid(z)) = -softplus(-z)."""
    if link == SCORE:
        store_partial(out, z, n)
        return
    cdef vec e = exp_negative(vec_abs(z), EXP_UNDERFLOW)
    if link == SIGMOID:
        store_partial(out, sigmoid_from_exp(z, e), n)
    elif link == PROBABILITIES:
        store_interleaved(out, sigmoid_from_exp(-z, e), sigmoid_from_exp(z, e), n)
    else:
        store_interleaved(out, -softplus_from_exp(z, e), -softplus_from_exp(-z, e), n)


cdef inline void _apply_softmax_link(
    double* out, double* scores, Py_ssize_t n_scores, Py_ssize_t stride, Link link, Py_ssize_t n
) noexcept nogil:
    """Write the scores, softmax or log-softmax of `n` <= LANES rows.

    The maximum score is subtracted before exponentiation, which prevents overflow. `scores` must be
    followed by a work buffer of ``n_scores * stride`` doubles.
    """
    cdef double* work = scores + n_scores * stride
    cdef vec z_max = splat(0), shift = splat(0), factor = splat(1), sum_minus_one
    if link != SCORE:
        z_max = compute_max_score(scores, n_scores, stride)
        sum_minus_one = compute_shifted_exp(scores, work, n_scores, stride, z_max, EXP_UNDERFLOW)
        if link == LOG_PROBABILITIES:
            shift = log1p(sum_minus_one)
        else:
            scores, z_max, factor = work, splat(0), splat(1) / (1.0 + sum_minus_one)
    cdef Py_ssize_t k
    for k in range(n_scores):
        store_strided(out + k, n_scores, (load(scores + k * stride) - z_max - shift) * factor, n)


def sigmoid(cnp.ndarray x not None, cnp.ndarray out not None):
    """Write ``1 / (1 + exp(-x))`` to `out`."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(x), i = 0
    cdef const double* values = get_doubles(x, size)
    cdef double* out_data = get_writable_doubles(out, size)
    with nogil:
        while i < size:
            _apply_binary_link(out_data + i, load_partial(values + i, size - i), SIGMOID, size - i)
            i += LANES


def softmax(cnp.ndarray x not None, cnp.ndarray out not None):
    """Write ``exp(x - max(x)) / sum(exp(x - max(x)))`` along the last axis to `out`."""
    cdef Py_ssize_t size = cnp.PyArray_SIZE(x), n_scores = x.shape[x.ndim - 1] if x.ndim else 1
    cdef const double* values = get_doubles(x, size)
    cdef double* out_data = get_writable_doubles(out, size)
    cdef list buffers = []
    cdef double* columns = allocate(buffers, 2 * LANES * min(n_scores, 3 * LANES))
    cdef Py_ssize_t i = 0, k, n
    with nogil:
        while i < size:
            if n_scores > 3 * LANES:
                _compute_row_softmax(values + i, out_data + i, n_scores)
                i += n_scores
                continue
            n = min(LANES, (size - i) // n_scores)  # Short rows are processed one per lane.
            for k in range(n_scores):
                store(columns + k * LANES, load_strided(values + i + k, n_scores, n))
            _apply_softmax_link(out_data + i, columns, n_scores, LANES, PROBABILITIES, n)
            i += n * n_scores


cdef void _compute_row_softmax(const double* x, double* out, Py_ssize_t n_scores) noexcept nogil:
    """Write the softmax of one row with at least LANES scores, vectorized along the row."""
    cdef Py_ssize_t last = n_scores - LANES, j = 0  # The last vector overlaps the previous one.
    cdef vec z_max = load(x + last), total = splat(0), e, last_exp
    while j < last:
        z_max = vec_max(z_max, load(x + j))
        j += LANES
    z_max, j = splat(reduce_max(z_max)), 0
    while j < last:
        e = exp_negative(z_max - load(x + j), EXP_UNDERFLOW)
        store(out + j, e)
        total += e
        j += LANES
    last_exp = exp_negative(z_max - load(x + last), EXP_UNDERFLOW)
    cdef double normalizer = 1 / reduce_sum(total + last_exp * (1.0 - prefix_mask(j - last)))
    j = 0
    while j < last:
        store(out + j, load(out + j) * normalizer)
        j += LANES
    store(out + last, last_exp * normalizer)
