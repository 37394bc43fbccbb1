"""Matrix products of a CSR tile with vectors. Indices may be unsorted and may have duplicates."""

from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from .simd cimport (
    LANES, add_to, get_lane, lane_indices, load, load_strided, prefetch, real, reduce_each,
    select_less, splat, store, vec,
)
from .tile cimport Tile, Vectors, get_vector


cdef enum:
    CHUNK_ROWS = 64
    MAX_RAGGED_NNZ = 2048  # The ragged kernels buffer up to this many entries on the stack.
    MAX_SPAN = 64


ctypedef fused index_t:
    int32_t
    int64_t


cdef struct CsrEntry:
    Py_ssize_t column
    double value


cdef inline Py_ssize_t get_row_start(const Tile* tile, Py_ssize_t row) noexcept nogil:
    return _get_index(tile, tile.indptr, tile.start + row)


cdef inline CsrEntry get_entry(const Tile* tile, Py_ssize_t position) noexcept nogil:
    """Return the entry at `position`. The dtypes are dispatched at run time, on every call."""
    cdef Py_ssize_t column = _get_index(tile, tile.indices, position)
    if tile.item_size == 4:
        return CsrEntry(column, (<const float*>tile.values)[position])
    return CsrEntry(column, (<const double*>tile.values)[position])


cdef inline Py_ssize_t _get_index(const Tile* tile, const void* array, Py_ssize_t i) noexcept nogil:
    return (<const int64_t*>array)[i] if tile.has_int64_indices else (<const int32_t*>array)[i]


cdef inline void read_row(const Tile* tile, Py_ssize_t row, double* out) noexcept nogil:
    """Write ``[X[row], 1]`` to `out` as a dense vector."""
    cdef Py_ssize_t position
    cdef CsrEntry entry
    memset(out, 0, tile.n_columns * sizeof(double))
    out[tile.n_columns] = 1
    for position in range(get_row_start(tile, row), get_row_start(tile, row + 1)):
        entry = get_entry(tile, position)
        out[entry.column] += entry.value


cdef inline void multiply(
    const Tile* tile, Vectors operand, Vectors out, bint is_forward, bint squared
) noexcept nogil:
    """Compute `matmul` if `is_forward`, and otherwise `transpose_matmul`; see products.pxd."""
    cdef const void* data = tile.values
    cdef const void* indices = tile.indices
    if tile.item_size == 4 and tile.has_int64_indices:
        _multiply_typed(<float*>data, <int64_t*>indices, tile, operand, out, is_forward, squared)
    elif tile.item_size == 4:
        _multiply_typed(<float*>data, <int32_t*>indices, tile, operand, out, is_forward, squared)
    elif tile.has_int64_indices:
        _multiply_typed(<double*>data, <int64_t*>indices, tile, operand, out, is_forward, squared)
    else:
        _multiply_typed(<double*>data, <int32_t*>indices, tile, operand, out, is_forward, squared)


cdef inline void _multiply_typed(
    const real* data, const index_t* indices, const Tile* tile, Vectors operand, Vectors out,
    bint is_forward, bint squared,
) noexcept nogil:
    cdef const index_t* indptr = <const index_t*>tile.indptr + tile.start
    cdef Py_ssize_t i = 0, n, v, n_rows = tile.n_rows
    cdef const real* row_data
    cdef const index_t* columns
    while i < n_rows and out.count == 1:  # A separate loop avoids register spills in this case.
        n = min(n_rows - i, CHUNK_ROWS)
        _multiply_chunk(data, indices, indptr, i, n, operand, out, is_forward, squared)
        i += n
    for i in range(n_rows if out.count > 1 else 0):
        row_data, columns, n = data + indptr[i], indices + indptr[i], indptr[i + 1] - indptr[i]
        if out.count == 2:
            _multiply_row(row_data, columns, n, i, operand, out, is_forward, squared, 2)
        else:
            v = 0
            while out.count - v > 3 * LANES:
                _multiply_lanes(row_data, columns, n, i, operand, out, is_forward, squared, v, 4)
                v += 4 * LANES
            while v < out.count:
                _multiply_lanes(row_data, columns, n, i, operand, out, is_forward, squared, v, 1)
                v += LANES


cdef inline void _multiply_chunk(
    const real* data, const index_t* indices, const index_t* indptr, Py_ssize_t first,
    Py_ssize_t n_rows, Vectors operand, Vectors out, bint is_forward, bint squared,
) noexcept nogil:
    """Multiply the `n_rows` rows from index `first` on with one vector."""
    cdef Py_ssize_t start = indptr[first], nnz = indptr[first + n_rows] - start, i, n
    if nnz <= MAX_RAGGED_NNZ and nnz != n_rows * (indptr[first + 1] - start):
        if is_forward:
            _matvec_ragged(
                data, indices, indptr + first, n_rows, operand.values, out.values + first, squared
            )
        else:
            _rmatvec_ragged(
                data, indices, indptr + first, n_rows, operand.values + first, out.values, squared
            )
        return
    for i in range(first, first + n_rows):
        start, n = indptr[i], indptr[i + 1] - indptr[i]
        prefetch(data + start + 4 * nnz + (0 if is_forward else 8))
        prefetch(indices + start + 4 * nnz)
        _multiply_row(data + start, indices + start, n, i, operand, out, is_forward, squared, 1)


# If short rows differ in length, the mispredicted branch at the end of each row costs more than its
# arithmetic. The ragged kernels therefore use one flat loop over all entries, and a per-row loop
# that is padded to a common length, `span`, so that its trip count is predictable.

cdef inline Py_ssize_t _compute_span(Py_ssize_t nnz, Py_ssize_t n_rows) noexcept nogil:
    return min(2 * nnz // n_rows, MAX_SPAN)


cdef inline void _matvec_ragged(
    const real* data, const index_t* indices, const index_t* indptr, Py_ssize_t n_rows,
    const double* w, double* out, bint squared,
) noexcept nogil:
    """Set `out` to ``X @ w`` by an elementwise product and a segmented sum."""
    cdef double terms[MAX_RAGGED_NNZ + MAX_SPAN + LANES]
    cdef vec sums[LANES]
    cdef vec n_remaining
    cdef Py_ssize_t start = indptr[0], nnz = indptr[n_rows] - start, i = 0, p, k, offset, n
    cdef Py_ssize_t span = _compute_span(nnz, n_rows)
    for p in range(start, start + nnz):
        terms[p - start] = _square_if(data[p], squared) * w[indices[p]]
    while i < n_rows:
        for k in range(LANES):
            offset, n = indptr[min(i + k, n_rows)] - start, indptr[min(i + k + 1, n_rows)] - start
            n, p, sums[k] = n - offset, 0, splat(0)
            n_remaining = splat(n) - lane_indices()
            while p < max(n, span):
                sums[k] += select_less(splat(0), n_remaining, load(terms + offset + p), splat(0))
                n_remaining -= <double>LANES
                p += LANES
        store(out + i, reduce_each(sums))
        i += LANES


cdef inline void _rmatvec_ragged(
    const real* data, const index_t* indices, const index_t* indptr, Py_ssize_t n_rows,
    const double* operand, double* out, bint squared,
) noexcept nogil:
    """Add ``X.T @ operand`` to `out` by repeating `operand` for each entry and a scatter-add."""
    cdef double repeated[MAX_RAGGED_NNZ + MAX_SPAN + LANES]
    cdef Py_ssize_t start = indptr[0], nnz = indptr[n_rows] - start, i, p
    cdef Py_ssize_t span = _compute_span(nnz, n_rows)
    for i in range(n_rows):  # Each row overwrites the padding of the previous one.
        prefetch(data + indptr[i] + 4 * nnz)
        prefetch(data + indptr[i] + 4 * nnz + 8)
        prefetch(indices + indptr[i] + 4 * nnz)
        p = 0
        while p < max(indptr[i + 1] - indptr[i], span):
            store(repeated + (indptr[i] - start) + p, splat(operand[i]))
            p += LANES
    for p in range(start, start + nnz):
        out[indices[p]] += _square_if(data[p], squared) * repeated[p - start]


cdef inline double _square_if(double x, bint squared) noexcept nogil:
    return x * x if squared else x


cdef inline void _multiply_row(
    const real* data, const index_t* indices, Py_ssize_t n, Py_ssize_t row, Vectors operand,
    Vectors out, bint is_forward, bint squared, int count,
) noexcept nogil:
    """Multiply one row with `count` vectors, where `count` is 1 or 2."""
    cdef double cached[2]
    cdef double x
    cdef Py_ssize_t p, v
    for v in range(count):
        cached[v] = 0 if is_forward else get_vector(operand, v)[row]
    for p in range(n):
        x = _square_if(data[p], squared)
        for v in range(count):
            if is_forward:
                cached[v] += x * operand.values[<Py_ssize_t>indices[p] * count + v]
            else:
                out.values[<Py_ssize_t>indices[p] * count + v] += x * cached[v]
    for v in range(count if is_forward else 0):
        get_vector(out, v)[row] = cached[v]


cdef inline void _multiply_lanes(
    const real* data, const index_t* indices, Py_ssize_t n, Py_ssize_t row, Vectors operand,
    Vectors out, bint is_forward, bint squared, Py_ssize_t first, int width,
) noexcept nogil:
    """Multiply one row with up to ``width * LANES`` vectors from `first` on, one per lane."""
    cdef vec cached[4]
    cdef double x
    cdef Py_ssize_t p, v, k
    for v in range(width):
        k = first + v * LANES
        cached[v] = splat(0)
        if not is_forward:
            cached[v] = load_strided(get_vector(operand, k) + row, operand.stride, out.count - k)
    for p in range(n):
        x = _square_if(data[p], squared)
        for v in range(width):
            k = first + v * LANES
            if is_forward:
                cached[v] += x * load(operand.values + indices[p] * operand.entry_stride + k)
            else:
                add_to(out.values + indices[p] * out.entry_stride + k, x * cached[v])
    for v in range(width if is_forward else 0):
        for k in range(LANES):
            if first + v * LANES + k < out.count:
                get_vector(out, first + v * LANES + k)[row] = get_lane(cached[v], k)
