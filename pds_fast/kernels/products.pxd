"""Matrix products and row access for a tile X, dispatched on its layout."""

from libc.stdint cimport int32_t
from libc.string cimport memset

from . cimport dense, one_hot, sparse
from .memory cimport allocate, get_doubles
from .simd cimport LANES, load, prefix_mask, select_less, splat, store, vec
from .tile cimport CSR, Tile, Vectors, allocate_column_vectors, copy_vectors, get_vector


cdef inline void matmul(
    Tile* tile, Vectors operand, Vectors out, bint squared, Py_ssize_t n_sweeps
) noexcept nogil:
    """Set `out` to ``X @ operand``, or to ``X**2 @ operand`` if `squared`.

    To overlap memory access with arithmetic, each of the `n_sweeps` main sweeps over a tile
    prefetches an equal fraction of a later tile. Pass ``n_sweeps=0`` to disable prefetching.
    """
    if tile.layout == CSR:
        sparse.multiply(tile, operand, out, True, squared)
    else:
        dense.multiply(tile, operand, out, True, squared, n_sweeps)
    if tile.n_codes:
        one_hot.add_products(tile, operand, out, True)


cdef inline void transpose_matmul(
    Tile* tile, Vectors operand, Vectors out, bint squared, Py_ssize_t n_sweeps
) noexcept nogil:
    """Add ``X.T @ operand``, or ``(X**2).T @ operand`` if `squared`, to `out`. See `matmul`."""
    if tile.layout == CSR:
        sparse.multiply(tile, operand, out, False, squared)
    else:
        dense.multiply(tile, operand, out, False, squared, n_sweeps)
    if tile.n_codes:
        one_hot.add_products(tile, operand, out, False)


cdef inline void read_row(const Tile* tile, Py_ssize_t row, double* out) noexcept nogil:
    """Write ``[X[row] - center, 1]`` to the zero-padded buffer `out`."""
    if tile.layout == CSR:
        sparse.read_row(tile, row, out)
    else:
        dense.read_row(tile, row, out)
    if tile.n_codes:
        one_hot.read_row(tile, row, out)


cdef inline Py_ssize_t read_row_entries(
    const Tile* tile, Py_ssize_t row, const int32_t* positions, Py_ssize_t n_selected, double* work,
    sparse.CsrEntry* out,
) noexcept nogil:
    """Write the selected entries of ``[X[row] - center, 1]`` to `out`, and return their count.

    Column j becomes column ``positions[j]``, and the intercept becomes column `n_selected`, which
    is also the position of unselected columns. `work` is a buffer for the dense columns.
    """
    cdef Py_ssize_t count = 0, j, code
    if tile.layout == CSR:
        for j in range(sparse.get_row_start(tile, row), sparse.get_row_start(tile, row + 1)):
            out[count] = sparse.get_entry(tile, j)
            out[count].column = positions[out[count].column]
            count += out[count].column < n_selected  # An unselected entry is overwritten.
    else:
        dense.read_row(tile, row, work)
        for j in range(tile.n_dense_columns):
            out[count] = sparse.CsrEntry(positions[j], work[j])
            count += positions[j] < n_selected
    for j in range(tile.n_codes):
        code = one_hot.get_code(tile, j, row)
        out[count] = sparse.CsrEntry(n_selected if code < 0 else positions[code], 1)
        count += out[count].column < n_selected
    out[count] = sparse.CsrEntry(n_selected, 1)
    return count + 1


cdef struct AffineVectors:
    # Vectors of length n_columns + 1 (coefficients, or weighted sums of the rows of [X, 1]) whose
    # intercept entries are stored separately.
    Vectors coef
    double* intercept


cdef inline AffineVectors allocate_affine(
    list buffers, const Tile* tile, Py_ssize_t count
) except *:
    return AffineVectors(allocate_column_vectors(buffers, tile, count), allocate(buffers, count))


cdef inline void unpack_affine(
    const double* flat, Py_ssize_t count, Py_ssize_t n_columns, AffineVectors out, Py_ssize_t start
) noexcept nogil:
    """Copy `count` vectors, each ending in its intercept, to `out` from vector `start` on."""
    cdef Vectors coef = out.coef
    coef.values = get_vector(coef, start)
    copy_vectors(Vectors(<double*>flat, n_columns + 1, 1, count), coef, n_columns)
    cdef Py_ssize_t v
    for v in range(count):
        out.intercept[start + v] = flat[v * (n_columns + 1) + n_columns]


cdef inline AffineVectors as_affine(list buffers, const Tile* tile, w, Py_ssize_t count) except *:
    """Return a copy of the array `w`, which holds `count` vectors of length n_columns + 1."""
    cdef AffineVectors out = allocate_affine(buffers, tile, count)
    unpack_affine(get_doubles(w, count * (tile.n_columns + 1)), count, tile.n_columns, out, 0)
    return out


cdef inline void pack_affine(
    AffineVectors source, Py_ssize_t n_columns, double* flat
) noexcept nogil:
    """Copy all vectors of `source` to `flat`, each followed by its intercept."""
    copy_vectors(source.coef, Vectors(flat, n_columns + 1, 1, source.coef.count), n_columns)
    cdef Py_ssize_t v
    for v in range(source.coef.count):
        flat[v * (n_columns + 1) + n_columns] = source.intercept[v]


cdef inline vec score_tile(
    Tile* tile, AffineVectors w, Vectors out, Py_ssize_t n_sweeps
) noexcept nogil:
    """Set `out` to ``[X, 1] @ w`` and its padding to zero.

    Return the sum of ``0 * score``, which is zero if every score is finite and NaN otherwise.
    """
    matmul(tile, w.coef, out, False, n_sweeps)
    cdef vec z, finite_check = splat(0)
    cdef Py_ssize_t v, i, n_rows = tile.n_rows
    cdef double* scores
    for v in range(out.count):
        i, scores = 0, get_vector(out, v)
        while i < n_rows:
            z = load(scores + i) + w.intercept[v]
            if i + LANES > n_rows:
                z = select_less(splat(0), prefix_mask(n_rows - i), z, splat(0))
            store(scores + i, z)
            finite_check += z * 0.0
            i += LANES
    return finite_check
