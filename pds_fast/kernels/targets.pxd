"""Loading of the targets and sample weights of a tile into float64 buffers."""

cimport numpy as cnp
from libc.stdint cimport int32_t, uint8_t

from .losses cimport RowBuffers
from .memory cimport get_data, get_doubles
from .simd cimport (
    LANES, load_bools, load_int32, load_partial, load_strided, prefix_mask, select_less, splat,
    store, vec, vec_abs,
)


cdef struct Targets:
    # Exactly one of the first three pointers is not NULL.
    const uint8_t* labels  # One boolean per row.
    const int32_t* codes  # One class index per row.
    const double* values  # Shape (n_rows, n_scores), in C order.
    const double* sample_weight  # NULL if all are 1.


cdef inline Targets get_targets(
    cnp.ndarray y, cnp.ndarray sample_weight, Py_ssize_t n_rows, Py_ssize_t n_scores
) except *:
    """Return pointers into `y` and `sample_weight`, after checking their dtypes and sizes."""
    cdef Targets targets = Targets(NULL, NULL, NULL, NULL)
    if cnp.PyArray_TYPE(y) == cnp.NPY_DOUBLE:
        targets.values = get_doubles(y, n_rows * n_scores)
    elif n_scores == 1:
        targets.labels = <uint8_t*>get_data(y, cnp.NPY_BOOL, n_rows)
    else:
        targets.codes = <int32_t*>get_data(y, cnp.NPY_INT32, n_rows)
    if sample_weight is not None:
        targets.sample_weight = get_doubles(sample_weight, n_rows)
    return targets


cdef inline void load_targets(Targets targets, Py_ssize_t start, RowBuffers rows) noexcept nogil:
    """Fill `rows.target` and `rows.sample_weight` from row `start` on, one-hot encoding codes."""
    cdef Py_ssize_t i = 0, k, n, row
    cdef const double* sample_weight = targets.sample_weight
    cdef vec weight, codes, y
    while i < rows.n_rows:
        row, n = start + i, rows.n_rows - i
        weight = load_partial(sample_weight + row, n) if sample_weight else prefix_mask(n)
        store(rows.sample_weight + i, weight)
        if targets.labels:
            store(rows.target + i, load_bools(targets.labels + row, n))
        elif targets.codes:
            codes = load_int32(targets.codes + row, n)
            for k in range(rows.n_scores):
                y = select_less(vec_abs(codes - splat(k)), splat(0.5), splat(1), splat(0))
                store(rows.target + k * rows.stride + i, y)
        elif rows.n_scores == 1:
            store(rows.target + i, load_partial(targets.values + row, n))
        else:
            for k in range(rows.n_scores):
                y = load_strided(targets.values + row * rows.n_scores + k, rows.n_scores, n)
                store(rows.target + k * rows.stride + i, y)
        i += LANES
