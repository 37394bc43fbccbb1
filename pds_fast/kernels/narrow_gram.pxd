"""Accumulation of the exact Gram matrix of a dense tile with few columns.

Packing short rows one at a time, as gram.pxd does, would cost more than their products. This panel
is column-major with PANEL_DEPTH rows, so each entry of the matrix is a vectorized dot product.
"""

from .dense cimport pack_columns
from .gram cimport PANEL_DEPTH, Gram
from .simd cimport LANES, UNROLL, get_lane, load, reduce_each, splat, store, vec, vec_sqrt
from .tile cimport ROW_MAJOR, Tile


cdef enum:
    BLOCK_HEIGHT = 4  # The microkernel computes BLOCK_HEIGHT rows by UNROLL / 2 columns.


cdef inline bint prefers_narrow_gram(const Tile* tile) noexcept nogil:
    """Return whether this kernel is faster than gram.pxd, which packs columns more slowly."""
    return tile.n_columns == tile.n_dense_columns < (64 if tile.layout == ROW_MAJOR else 256)


cdef inline void add_tile(Gram* gram, const Tile* tile, const double* curvature) noexcept nogil:
    """Pack ``sqrt(curvature) * scale * [x - center, 1]`` for each row x, flushing full panels."""
    cdef Py_ssize_t i = 0, n_columns = tile.n_columns
    cdef double* panel
    cdef vec sqrt_weight
    while i < tile.n_rows:
        panel, sqrt_weight = <double*>gram.panel + gram.n_packed, vec_sqrt(load(curvature + i))
        pack_columns(tile, i, sqrt_weight, gram.scale, panel, PANEL_DEPTH)
        store(panel + n_columns * PANEL_DEPTH, sqrt_weight * gram.scale[n_columns])
        gram.n_packed += LANES
        if gram.n_packed == PANEL_DEPTH:
            flush_panel(gram)
        i += LANES


cdef inline void flush_panel(Gram* gram) noexcept nogil:
    """Add ``P.T @ P`` for the packed rows P to `gram.sums`, and empty the panel."""
    cdef Py_ssize_t i = 0, j
    while i < gram.size:
        j = 0
        while j < min(i + BLOCK_HEIGHT, gram.size):
            _run_microkernel(gram, i, j)
            j += UNROLL // 2
        i += BLOCK_HEIGHT
    gram.n_packed = 0


cdef inline void _run_microkernel(const Gram* gram, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    cdef const double* left = <const double*>gram.panel + i * PANEL_DEPTH
    cdef const double* right = <const double*>gram.panel + j * PANEL_DEPTH
    cdef double* out = gram.sums + i * gram.stride + j
    cdef vec sums[2 * UNROLL]
    cdef vec x, total
    cdef Py_ssize_t row = 0
    cdef int k, v, width = UNROLL // 2
    for k in range(2 * UNROLL):
        sums[k] = splat(0)
    while row < gram.n_packed:
        for k in range(2 * UNROLL):
            x = load(left + k // width * PANEL_DEPTH + row)
            sums[k] += x * load(right + k % width * PANEL_DEPTH + row)
        row += LANES
    for v in range(2 * UNROLL // LANES):
        total = reduce_each(sums + v * LANES)
        for k in range(LANES):
            out[(v * LANES + k) // width * gram.stride + k % width] += get_lane(total, k)
