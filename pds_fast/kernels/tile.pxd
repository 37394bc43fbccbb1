"""Iteration over a block of rows in cache-sized tiles (loop tiling).

A block has one of these forms. Its indices are not checked against their bounds.

- A 2-D array with contiguous rows or contiguous columns.
- `(array, row_indices)`: a subset of the rows of an array with contiguous rows.
- A list of contiguous columns.
- `(columns, codes, n_columns, use_sparse_gram)`: a list of dense columns, and a list of category
  codes as described in one_hot.pxd.
- `(data, indices, indptr, n_columns)`: a CSR matrix.
"""

cimport numpy as cnp
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from .memory cimport allocate, get_data
from .simd cimport LANES, round_up


cdef enum:
    RUN_LENGTH = 64  # A subsample consists of runs of this many consecutive rows.
    MAX_TILE_ROWS = 512


cdef enum Layout:
    ROW_MAJOR
    COLUMN_MAJOR
    CSR


cdef struct PrefetchCursor:
    # Prefetches a later tile in address order, which maximizes memory bandwidth. If the lines (rows
    # or columns) are not adjacent, `address` jumps to the next one on reaching `line_end`.
    const char* address
    const char* line_end
    Py_ssize_t line, stop_line
    Py_ssize_t offset  # The byte offset of the prefetched tile within each column.


cdef struct Tile:
    # These fields describe the block.
    Layout layout
    Py_ssize_t n_block_rows, n_columns, item_size
    Py_ssize_t n_dense_columns  # Dense columns precede one-hot columns.
    const char* values  # ROW_MAJOR and CSR.
    Py_ssize_t row_stride  # ROW_MAJOR; in bytes.
    const Py_ssize_t* row_indices  # ROW_MAJOR; NULL selects all rows.
    const char** column_values  # COLUMN_MAJOR.
    const int32_t** codes  # COLUMN_MAJOR; one array per categorical feature.
    Py_ssize_t n_codes
    bint use_sparse_gram  # Whether Gram matrix updates iterate over the non-zero entries only.
    const void* indices  # CSR.
    const void* indptr  # CSR.
    bint has_int64_indices
    const double* center  # Subtracted from dense values as they are loaded.

    # The iteration reads the first RUN_LENGTH of every `period` rows before row `stop`, in tiles of
    # at most `max_rows` rows.
    Py_ssize_t max_rows, period, stop

    # These fields describe the current tile.
    Py_ssize_t start, n_rows
    PrefetchCursor cursor


cdef struct Vectors:
    # Entry j of vector v is values[v * stride + j * entry_stride]. The vectors are zero-padded.
    double* values
    Py_ssize_t stride, entry_stride, count


cdef inline Tile create_tile(list buffers, block, Py_ssize_t subsample_stride) except *:
    """Return an iterator over one run of rows in every `subsample_stride`, with a zero center."""
    cdef Tile tile
    memset(&tile, 0, sizeof(Tile))
    if isinstance(block, tuple) and len(block) == 2:
        _init_from_array(&tile, buffers, block[0])
        if tile.layout != ROW_MAJOR:
            raise ValueError("expected an array with contiguous rows to apply row indices to")
        tile.n_block_rows = len(block[1])
        tile.row_indices = <Py_ssize_t*>get_data(block[1], cnp.NPY_INTP, tile.n_block_rows)
    elif isinstance(block, tuple) and isinstance(block[0], list):
        _init_from_one_hot(&tile, buffers, block[0], block[1], block[2])
        tile.use_sparse_gram = block[3]
    elif isinstance(block, tuple):
        _init_from_csr(&tile, block[0], block[1], block[2], block[3])
    elif isinstance(block, list):
        _init_from_columns(&tile, buffers, block)
    else:
        _init_from_array(&tile, buffers, block)
    buffers.append(block)
    if tile.layout != CSR:
        tile.center = allocate(buffers, tile.n_columns)

    # A row-major tile stays in the L1 cache between sweeps. A column-major tile needs long
    # contiguous segments, so it is sized for the L2 cache.
    cdef Py_ssize_t cache_bytes = 2 ** 13 if tile.layout == ROW_MAJOR else 2 ** 19
    cdef Py_ssize_t row_bytes = tile.n_dense_columns * tile.item_size
    if tile.layout == CSR:
        row_bytes = 2048
    cdef Py_ssize_t row_limit = MAX_TILE_ROWS if subsample_stride == 1 else RUN_LENGTH
    tile.max_rows = 8 if tile.layout == ROW_MAJOR else RUN_LENGTH
    while 2 * tile.max_rows <= min(cache_bytes // max(row_bytes, 1), row_limit):
        tile.max_rows *= 2
    tile.period = RUN_LENGTH * max(subsample_stride, 1)
    return tile


cdef inline int _check_float_dtype(Tile* tile, cnp.ndarray array) except -1:
    """Set `tile.item_size` from a float32 or float64 array, and return its NumPy type number."""
    if array is None or cnp.PyArray_TYPE(array) not in (cnp.NPY_FLOAT, cnp.NPY_DOUBLE):
        raise ValueError("expected X to have dtype float32 or float64")
    tile.item_size = cnp.PyArray_ITEMSIZE(array)
    return cnp.PyArray_TYPE(array)


cdef inline _init_from_array(Tile* tile, list buffers, cnp.ndarray X):
    _check_float_dtype(tile, X)
    if X.ndim != 2 or not cnp.PyArray_ISNOTSWAPPED(X):
        raise ValueError("expected X to be a 2-D array in native byte order")
    tile.n_block_rows, tile.n_columns = X.shape[0], X.shape[1]
    tile.n_dense_columns = tile.n_columns
    tile.values, tile.row_stride = <const char*>cnp.PyArray_DATA(X), X.strides[0]

    cdef bint has_contiguous_rows = X.strides[1] == tile.item_size or tile.n_columns <= 1
    cdef bint has_contiguous_columns = X.strides[0] == tile.item_size or tile.n_block_rows <= 1
    if not has_contiguous_rows and not has_contiguous_columns:
        raise ValueError("expected X to have contiguous rows or contiguous columns")
    tile.layout = ROW_MAJOR
    cdef Py_ssize_t j
    if has_contiguous_columns and (tile.n_columns == 1 or not has_contiguous_rows):
        tile.layout = COLUMN_MAJOR
        tile.column_values = <const char**>allocate(buffers, tile.n_columns)
        for j in range(tile.n_columns):
            tile.column_values[j] = tile.values + j * X.strides[1]


cdef inline _init_from_columns(Tile* tile, list buffers, list columns):
    cdef int dtype = _check_float_dtype(tile, columns[0])
    tile.layout, tile.n_block_rows, tile.n_columns = COLUMN_MAJOR, len(columns[0]), len(columns)
    tile.n_dense_columns = tile.n_columns
    tile.column_values = <const char**>allocate(buffers, tile.n_columns)
    cdef Py_ssize_t j
    for j in range(tile.n_columns):
        tile.column_values[j] = <const char*>get_data(columns[j], dtype, tile.n_block_rows)


cdef inline _init_from_one_hot(
    Tile* tile, list buffers, list columns, list codes, Py_ssize_t n_columns
):
    tile.layout, tile.n_block_rows = COLUMN_MAJOR, len(codes[0])
    if columns:
        _init_from_columns(tile, buffers, columns)
    tile.n_columns, tile.n_codes = n_columns, len(codes)
    tile.codes = <const int32_t**>allocate(buffers, tile.n_codes)
    cdef Py_ssize_t k
    for k in range(tile.n_codes):
        tile.codes[k] = <const int32_t*>get_data(codes[k], cnp.NPY_INT32, tile.n_block_rows)


cdef inline _init_from_csr(
    Tile* tile, cnp.ndarray data, cnp.ndarray indices, cnp.ndarray indptr, Py_ssize_t n_columns
):
    tile.layout, tile.n_block_rows, tile.n_columns = CSR, len(indptr) - 1, n_columns
    tile.values = <const char*>get_data(data, _check_float_dtype(tile, data), len(data))
    tile.use_sparse_gram = True
    tile.has_int64_indices = cnp.PyArray_ITEMSIZE(indptr) == 8
    cdef int dtype = cnp.NPY_INT64 if tile.has_int64_indices else cnp.NPY_INT32
    tile.indices = get_data(indices, dtype, len(data))
    tile.indptr = get_data(indptr, dtype, len(indptr))


cdef inline void reset_tile(Tile* tile, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Position the iterator before the first tile of the rows from `start` to `stop`."""
    tile.start, tile.n_rows, tile.stop = start, 0, stop


cdef inline bint advance_tile(Tile* tile) noexcept nogil:
    """Move to the next tile and set its prefetch cursor. Return False if no rows remain."""
    if tile.n_rows:
        tile.start = _get_next_start(tile, tile.start)
    tile.n_rows = min(tile.max_rows, tile.stop - tile.start)

    cdef Py_ssize_t row = _get_next_start(tile, tile.start)
    # Small tiles need a prefetch distance of two.
    if tile.layout == ROW_MAJOR or tile.max_rows == RUN_LENGTH:
        row = _get_next_start(tile, row)
    if tile.row_indices:
        tile.cursor = PrefetchCursor(NULL, NULL, row, min(row + tile.max_rows, tile.stop), 0)
    elif tile.layout == ROW_MAJOR:
        tile.cursor = PrefetchCursor(tile.values + row * tile.row_stride, <const char*>-1, 0, 0, 0)
    else:
        tile.cursor = PrefetchCursor(NULL, NULL, 0, tile.n_dense_columns, row * tile.item_size)
    return tile.n_rows > 0


cdef inline Py_ssize_t _get_next_start(const Tile* tile, Py_ssize_t start) noexcept nogil:
    start += tile.max_rows
    return start + tile.period - RUN_LENGTH if start % RUN_LENGTH == 0 else start


cdef inline Vectors allocate_row_vectors(list buffers, const Tile* tile, Py_ssize_t count) except *:
    """Allocate `count` zeroed vectors with one entry per row of a tile."""
    return Vectors(allocate(buffers, count * tile.max_rows), tile.max_rows, 1, count)


cdef inline Vectors allocate_column_vectors(
    list buffers, const Tile* tile, Py_ssize_t count
) except *:
    """Allocate `count` zeroed vectors with one entry per column.

    For CSR tiles the vectors are interleaved, so that one column's entries share a cache line.
    """
    cdef Py_ssize_t stride = round_up(tile.n_columns, 8)
    if tile.layout != CSR:
        return Vectors(allocate(buffers, count * stride), stride, 1, count)
    stride = count if count <= 2 else round_up(count, LANES)
    return Vectors(allocate(buffers, tile.n_columns * stride), 1, stride, count)


cdef inline double* get_vector(Vectors vectors, Py_ssize_t v) noexcept nogil:
    return vectors.values + v * vectors.stride


cdef inline Vectors slice_vectors(
    Vectors vectors, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    return Vectors(get_vector(vectors, start), vectors.stride, vectors.entry_stride, count)


cdef inline void copy_vectors(Vectors source, Vectors out, Py_ssize_t length) noexcept nogil:
    """Copy the first `length` entries of each vector. Strided copies are cache-blocked."""
    cdef Py_ssize_t start = 0, v, j
    cdef double value
    if source.entry_stride == out.entry_stride == 1:
        for v in range(source.count):
            memcpy(get_vector(out, v), get_vector(source, v), length * sizeof(double))
        return
    while start < length:
        for v in range(source.count):
            for j in range(start, min(start + 128, length)):
                value = get_vector(source, v)[j * source.entry_stride]
                get_vector(out, v)[j * out.entry_stride] = value
        start += 128
