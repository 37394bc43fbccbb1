"""Class counts on the positive side of a hyperplane, and their finite differences in `w`."""

cimport numpy as cnp
from libc.stdint cimport int64_t, uint8_t

from .memory cimport allocate, copy_padded, get_data, get_view
from .products cimport AffineVectors, as_affine, read_row, score_tile
from .simd cimport LANES, add_to, load, reduce_sum, round_up, select_less, splat, vec
from .sparse cimport CsrEntry, get_entry, get_row_start
from .tile cimport CSR, Tile, Vectors, advance_tile, allocate_row_vectors, create_tile, reset_tile

cnp.import_array()


cdef struct ImplicitEntries:
    # The entries that every sparse row has in addition to its stored ones: -center[j] for each
    # centered column, and 1 for the intercept.
    double* values
    Py_ssize_t* indices
    Py_ssize_t count


def count_positive_side(
    block, cnp.ndarray y, cnp.ndarray w, cnp.ndarray center, cnp.ndarray finite_difference_steps
):
    """Count the rows of each class with ``[X - center, 1] @ w >= 0``.

    Returns
    -------
    counts : tuple of int
        The counts for classes 0 and 1.
    differences : ndarray of shape (2, 2, n_columns + 1)
        Entry ``[c, 0, j]`` is the change in class c's count when ``finite_difference_steps[j]``
        is added to ``w[j]``, and ``[c, 1, j]`` when it is subtracted. All zero without steps.
    n_nan : int
        The number of scores that are NaN.
    is_finite : bool
        Whether every score is finite.
    """
    cdef list buffers = []
    cdef Tile tile = create_tile(buffers, block, 1)
    cdef Py_ssize_t size = tile.n_columns + 1, stride = round_up(size, 8), i
    cdef const uint8_t* labels = <uint8_t*>get_data(y, cnp.NPY_BOOL, tile.n_block_rows)
    cdef AffineVectors w_vectors = as_affine(buffers, &tile, w, 1)
    if center is not None:
        tile.center = copy_padded(buffers, center, tile.n_columns)
    cdef ImplicitEntries implicit = _center_sparse(buffers, &tile, w_vectors)
    cdef Vectors scores = allocate_row_vectors(buffers, &tile, 1)
    cdef const double* h = NULL
    if finite_difference_steps is not None:
        h = copy_padded(buffers, finite_difference_steps, size)
    cdef double* row = allocate(buffers, size)
    cdef double* changes = allocate(buffers, 4 * stride)
    cdef double* up
    cdef double z
    cdef vec finite_check = splat(0)
    cdef int64_t n_positive = 0, n_ones = 0, n_nan = 0

    with nogil:
        reset_tile(&tile, 0, tile.n_block_rows)
        while advance_tile(&tile):
            finite_check += score_tile(&tile, w_vectors, scores, 1)
            for i in range(tile.n_rows):
                n_positive += scores.values[i] >= 0
                n_ones += (scores.values[i] >= 0) & (labels[tile.start + i] != 0)
                n_nan += scores.values[i] != scores.values[i]
            for i in range(tile.n_rows if h else 0):
                z, up = scores.values[i], changes + (2 * stride if labels[tile.start + i] else 0)
                if tile.layout == CSR:
                    _add_sparse_differences(&tile, implicit, i, z, h, row, up, up + stride)
                else:
                    read_row(&tile, i, row)
                    _add_dense_differences(row, size, z, h, up, up + stride)

    differences = get_view(buffers[-1], changes, 4 * stride).reshape(2, 2, stride)[:, :, :size]
    return (n_positive - n_ones, n_ones), differences, n_nan, reduce_sum(finite_check) == 0


cdef ImplicitEntries _center_sparse(list buffers, const Tile* tile, AffineVectors w) except *:
    """Fold the center of the non-dense columns into the intercept, as their products ignore it."""
    cdef Py_ssize_t size = tile.n_columns + 1, j
    cdef ImplicitEntries implicit = ImplicitEntries(
        allocate(buffers, size), <Py_ssize_t*>allocate(buffers, size), 1
    )
    implicit.values[0], implicit.indices[0] = 1, tile.n_columns
    for j in range(tile.n_dense_columns, tile.n_columns if tile.center else 0):
        if tile.center[j]:
            implicit.values[implicit.count], implicit.indices[implicit.count] = -tile.center[j], j
            implicit.count += 1
            w.intercept[0] -= tile.center[j] * w.coef.values[j]
    return implicit


cdef inline void _add_dense_differences(
    const double* row, Py_ssize_t size, double z, const double* h, double* up, double* down
) noexcept nogil:
    """Add ``[z + h * row >= 0] - [z >= 0]`` to `up`, and the same for ``-h`` to `down`."""
    cdef vec shift, if_negative = splat(-(z >= 0)), if_positive = if_negative + 1.0
    cdef Py_ssize_t j = 0
    while j < size:
        shift = load(h + j) * load(row + j)
        add_to(up + j, select_less(shift, splat(-z), if_negative, if_positive))
        add_to(down + j, select_less(splat(z), shift, if_negative, if_positive))
        j += LANES


cdef inline void _add_sparse_differences(
    const Tile* tile, ImplicitEntries implicit, Py_ssize_t i, double z, const double* h,
    double* row, double* up, double* down,
) noexcept nogil:
    """Do the same as `_add_dense_differences` for the non-zero entries of CSR row `i`.

    `row` is a work buffer that sums duplicate entries. It is zero on entry and on return.
    """
    cdef Py_ssize_t start = get_row_start(tile, i), stop = get_row_start(tile, i + 1), p, j
    cdef CsrEntry entry
    cdef double shift
    for p in range(implicit.count):
        row[implicit.indices[p]] = implicit.values[p]
    for p in range(start, stop):
        entry = get_entry(tile, p)
        row[entry.column] += entry.value
    for p in range(start, stop + implicit.count):
        j = get_entry(tile, p).column if p < stop else implicit.indices[p - stop]
        shift, row[j] = h[j] * row[j], 0
        up[j] += (shift >= -z) - (z >= 0)
        down[j] += (z >= shift) - (z >= 0)
