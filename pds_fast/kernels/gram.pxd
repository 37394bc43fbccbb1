"""Accumulation of a Gram matrix, the sum of ``weight * outer(scale * r, scale * r)`` over rows r.

This is a symmetric rank-k update (SYRK) with a packed panel and a register-blocked microkernel.
Rows are multiplied by `sqrt_weight` and packed into the panel, and a full panel P adds ``P.T @ P``.
The panel consists of *strips* that are two vectors wide and PANEL_DEPTH rows deep, so that the two
strips that a microkernel call reads stay in the L1 cache.
"""

from libc.string cimport memmove, memset

from . cimport dense
from .one_hot cimport get_code
from .simd cimport (
    LANES, UNROLL, add_to, load, prefetch, real, splat, store_partial, vec, vec_floats, widen_half,
    zero_floats,
)
from .sparse cimport CsrEntry
from .tile cimport Tile


cdef enum:
    PANEL_DEPTH = 128
    # The strip width in float32. The matrix is padded to a multiple of it.
    MAX_STRIP = 4 * LANES


cdef struct Gram:
    double* sums  # Only the lower triangle is valid.
    Py_ssize_t size, stride
    const double* scale
    void* panel
    Py_ssize_t n_packed  # The number of rows in the panel.
    bint is_float32  # Whether products are in float32. `sums` is always float64.


cdef inline void clear_gram(Gram* gram) noexcept nogil:
    memset(gram.sums, 0, gram.stride * gram.stride * sizeof(double))


cdef inline void add_sparse_row(
    Gram* gram, CsrEntry* entries, Py_ssize_t count, double sqrt_weight
) noexcept nogil:
    """Add the outer product of a scaled sparse row to `gram.sums`. It overwrites `entries`."""
    cdef Py_ssize_t p, q
    cdef double value
    cdef double* sums
    count = _sort_entries(entries, count)
    for p in range(count):
        value = entries[p].value = entries[p].value * sqrt_weight * gram.scale[entries[p].column]
        sums = gram.sums + entries[p].column * gram.stride
        for q in range(p + 1):
            sums[entries[q].column] += value * entries[q].value


cdef inline Py_ssize_t _sort_entries(CsrEntry* entries, Py_ssize_t count) noexcept nogil:
    """Insertion-sort by column, add up repeated columns, and return the new count."""
    cdef Py_ssize_t n_sorted = 1, p, q
    cdef CsrEntry entry
    for p in range(1, count):
        entry, q = entries[p], n_sorted
        while q and entries[q - 1].column > entry.column:
            q -= 1
        if q and entries[q - 1].column == entry.column:
            entries[q - 1].value += entry.value
            continue
        if q < n_sorted:
            memmove(entries + q + 1, entries + q, (n_sorted - q) * sizeof(CsrEntry))
        entries[q] = entry
        n_sorted += 1
    return n_sorted


cdef inline void add_one_hot_row(
    Gram* gram, const Tile* tile, Py_ssize_t row, double sqrt_weight, double* work
) noexcept nogil:
    """Add the outer product of a scaled row with one-hot columns, skipping their zeros.

    The column indices in `tile.codes` must increase from one categorical feature to the next.
    """
    cdef Py_ssize_t n = tile.n_dense_columns, j, k, other, a, b
    cdef double value
    dense.read_row(tile, row, work)
    work[n] = 0
    for j in range(n):
        work[j] *= sqrt_weight * gram.scale[j]
    for j in range(n):
        axpy(gram.sums + j * gram.stride, work, j + 1, work[j])
    for k in range(tile.n_codes + 1):
        a = get_code(tile, k, row) if k < tile.n_codes else tile.n_columns
        if a < 0:
            continue
        value = sqrt_weight * gram.scale[a]
        axpy(gram.sums + a * gram.stride, work, n, value)
        for other in range(k + 1):
            b = get_code(tile, other, row) if other < k else a
            if b >= 0:
                gram.sums[a * gram.stride + b] += value * sqrt_weight * gram.scale[b]


cdef inline void axpy(double* out, const double* values, Py_ssize_t n, double alpha) noexcept nogil:
    """Add ``alpha * values`` to `out`. `n` is rounded up to a multiple of LANES."""
    cdef Py_ssize_t j = 0
    while j < n:
        add_to(out + j, alpha * load(values + j))
        j += LANES


cdef inline void add_row(Gram* gram, const double* row, double sqrt_weight) noexcept nogil:
    """Pack ``sqrt_weight * scale * row``. Its outer product is added by the next `flush_panel`."""
    if gram.is_float32:
        _pack_row(<float*>gram.panel, gram, row, sqrt_weight)
    else:
        _pack_row(<double*>gram.panel, gram, row, sqrt_weight)
    gram.n_packed += 1
    if gram.n_packed == PANEL_DEPTH:
        flush_panel(gram)


cdef inline void flush_panel(Gram* gram) noexcept nogil:
    """Add ``P.T @ P`` for the packed rows P to `gram.sums`, and empty the panel."""
    if not gram.n_packed:
        return
    if gram.is_float32:
        _multiply_panel(<float*>gram.panel, gram)
    else:
        _multiply_panel(<double*>gram.panel, gram)
    gram.n_packed = 0


cdef inline Py_ssize_t _get_strip_width(const real* panel) noexcept nogil:
    return 2 * sizeof(vec) // sizeof(panel[0])


cdef inline real* _get_column(real* panel, size_t j) noexcept nogil:
    cdef size_t width = _get_strip_width(panel)
    return panel + j // width * width * PANEL_DEPTH + j % width


cdef inline void _pack_row(
    real* panel, const Gram* gram, const double* row, double sqrt_weight
) noexcept nogil:
    cdef Py_ssize_t j = 0, size = gram.size
    cdef const double* scale = gram.scale
    panel += gram.n_packed * _get_strip_width(panel)
    while j < size:
        store_partial(_get_column(panel, j), load(row + j) * sqrt_weight * load(scale + j), LANES)
        j += LANES


cdef inline void _multiply_panel(real* panel, const Gram* gram) noexcept nogil:
    cdef Py_ssize_t width = _get_strip_width(panel), i, j = 0
    cdef double* out
    while j < gram.size:
        i = j
        while i < gram.size:
            out = gram.sums + i * gram.stride + j
            if i + UNROLL <= j + width // 2:  # The second vector lies above the diagonal.
                _run_microkernel(_get_column(panel, i), _get_column(panel, j), gram, out, 1)
            else:
                _run_microkernel(_get_column(panel, i), _get_column(panel, j), gram, out, 2)
            i += UNROLL
        j += width


cdef inline void _run_microkernel(
    const real* left, const real* right, const Gram* gram, double* out, int n_vectors
) noexcept nogil:
    """Add to `out` the products of UNROLL panel columns with `n_vectors` vectors of columns."""
    cdef Py_ssize_t width = _get_strip_width(left), stride = gram.stride, _
    cdef vec doubles[UNROLL][2]
    cdef vec_floats floats[UNROLL][2]
    cdef int k, v
    for k in range(UNROLL):
        for v in range(n_vectors):
            doubles[k][v], floats[k][v] = splat(0), zero_floats()
        for v in range(width // 8):
            prefetch(out + k * stride + 8 * v)

    for _ in range(gram.n_packed):
        for k in range(UNROLL):
            for v in range(n_vectors):
                if real is float:
                    floats[k][v] += (<const vec_floats*>right)[v] * left[k]
                else:
                    doubles[k][v] += (<const vec*>right)[v] * left[k]
        left += width
        right += width

    for k in range(UNROLL):
        for v in range(n_vectors):
            if real is float:
                add_to(out + k * stride + 2 * v * LANES, widen_half(floats[k][v], 0))
                add_to(out + k * stride + (2 * v + 1) * LANES, widen_half(floats[k][v], 1))
            else:
                add_to(out + k * stride + v * LANES, doubles[k][v])
