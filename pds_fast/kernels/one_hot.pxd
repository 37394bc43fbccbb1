"""Products and row access for the one-hot columns of a tile, which follow its dense columns.

Each categorical feature stores one code per row: the index of the column that is 1, or -1 if all of
its columns are 0.
"""

from libc.stdint cimport int32_t

from .simd cimport prefetch
from .tile cimport Tile, Vectors, get_vector


cdef inline Py_ssize_t get_code(const Tile* tile, Py_ssize_t k, Py_ssize_t row) noexcept nogil:
    return tile.codes[k][tile.start + row]


cdef inline void add_products(
    const Tile* tile, Vectors operand, Vectors out, bint is_forward
) noexcept nogil:
    """Add the one-hot terms of `matmul` (a gather) or `transpose_matmul` (a scatter-add).

    The values are 0 or 1, so the products with X and with X**2 are the same.
    """
    cdef Py_ssize_t k, v, i, n_rows = tile.n_rows
    cdef const int32_t* codes
    cdef const double* source
    cdef double* destination
    for v in range(out.count):
        source, destination = get_vector(operand, v), get_vector(out, v)
        for i in range(n_rows if is_forward and not tile.n_dense_columns else 0):
            destination[i] = 0
        for k in range(tile.n_codes):
            codes = tile.codes[k] + tile.start
            for i in range(n_rows // 16 + 1 if is_forward and v == 0 else 0):
                prefetch(codes + n_rows + 16 * i)
            for i in range(n_rows):
                if codes[i] < 0:
                    continue
                if is_forward:
                    destination[i] += source[codes[i]]
                else:
                    destination[codes[i]] += source[i]


cdef inline void read_row(const Tile* tile, Py_ssize_t row, double* out) noexcept nogil:
    """Write the entries of ``[X[row] - center, 1]`` that follow the dense columns."""
    cdef Py_ssize_t j, k
    for j in range(tile.n_dense_columns, tile.n_columns):
        out[j] = -tile.center[j]
    for k in range(tile.n_codes):
        if get_code(tile, k, row) >= 0:
            out[get_code(tile, k, row)] += 1
    out[tile.n_columns] = 1
