"""Importance sampling of the rows of a Gram matrix; see `RowSampling` in evaluation.py."""

from libc.math cimport sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from . cimport narrow_gram
from .gram cimport Gram, add_one_hot_row, add_row, add_sparse_row, axpy, flush_panel
from .losses cimport RowBuffers
from .products cimport AffineVectors, matmul, read_row, read_row_entries
from .simd cimport LANES, load, round_up, store
from .sparse cimport CsrEntry
from .tile cimport MAX_TILE_ROWS, Tile, Vectors


cdef struct RowSampler:
    Gram* grams
    Py_ssize_t n_grams  # 1 for a joint matrix, and otherwise the number of scores.
    bint is_narrow  # Whether narrow_gram.pxd accumulates all rows instead.
    AffineVectors importance
    const double* class_rates
    double min_probability
    Py_ssize_t first_row  # The index of the block's first row in the dataset.
    Py_ssize_t row_size  # The length of `row`.
    double* row  # A buffer for [x, 1] or its projection.
    double* joint_row  # A buffer for the Kronecker product of a class vector with `row`.

    # These fields describe the selected columns; see `read_row_entries`.
    bint reads_entries
    const int32_t* positions
    CsrEntry* entries
    double* dense_values
    const double* basis  # Of a `Projection`, with rows padded to a multiple of LANES; or NULL.


cdef inline double _get_uniform(uint64_t index) noexcept nogil:
    """Return ``frac(index * golden_ratio)``, a low-discrepancy sequence in [0, 1)."""
    return <double><int64_t>(index * 0x9E3779B97F4A7C15ULL >> 11) * 2.0 ** -53


cdef inline void add_sampled_rows(
    const RowSampler* sampler, Tile* tile, RowBuffers rows
) noexcept nogil:
    """Add a Poisson sample of the tile's rows, weighted by inverse probability, to the matrices."""
    cdef double norms[MAX_TILE_ROWS]
    if sampler.min_probability < 1:
        matmul(tile, sampler.importance.coef, Vectors(&norms[0], MAX_TILE_ROWS, 1, 1), True, 0)
    cdef Py_ssize_t k
    for k in range(rows.n_scores):
        _sample_class(sampler, tile, rows, norms, k)


cdef inline void flush_grams(const RowSampler* sampler) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(sampler.n_grams):
        if sampler.is_narrow:
            narrow_gram.flush_panel(sampler.grams + k)
        else:
            flush_panel(sampler.grams + k)


cdef inline void _sample_class(
    const RowSampler* sampler, const Tile* tile, RowBuffers rows, const double* norms, Py_ssize_t k
) noexcept nogil:
    """Sample and add the rows' Hessian terms for class `k`.

    The multinomial Hessian of a row is ``sum_k p_k outer(u_k, u_k)``, where
    ``u_k = kron(e_k - p, [x, 1])``. For a joint matrix, each term is sampled separately.
    """
    cdef double probability[MAX_TILE_ROWS]
    # Holds the acceptance margins, and then sqrt(weight / probability).
    cdef double work[MAX_TILE_ROWS]
    cdef int selected[MAX_TILE_ROWS]
    cdef bint is_joint = sampler.n_grams < rows.n_scores
    cdef Gram* gram = sampler.grams + (0 if is_joint else k)
    cdef const double* curvature = rows.curvature + k * rows.stride
    cdef const double* p = rows.score + k * rows.stride
    cdef double min_probability = sampler.min_probability, rate, intercept_norm, factor, weight
    cdef Py_ssize_t i, row, n_entries, n_selected = 0, first = sampler.first_row + tile.start

    if min_probability < 1:
        rate, intercept_norm = sampler.class_rates[k], sampler.importance.intercept[0]
        for i in range(rows.n_rows):
            factor = rate * curvature[i] * (2 - 2 * p[i] if is_joint else 1)
            probability[i] = min(1.0, max(min_probability, factor * (norms[i] + intercept_norm)))
            work[i] = probability[i] - _get_uniform((first + i) * rows.n_scores + k)
    else:
        for i in range(rows.n_rows):
            probability[i] = work[i] = 1
    for i in range(rows.n_rows):
        selected[n_selected] = i
        n_selected += (work[i] > 0) & (curvature[i] > 0)

    for i in range(n_selected):
        row = selected[i]
        weight = rows.sample_weight[row] * p[row] if is_joint else curvature[row]
        work[i] = sqrt(weight / probability[row])
    for i in range(n_selected):
        if sampler.reads_entries:
            n_entries = read_row_entries(
                tile, selected[i], sampler.positions, sampler.row_size - 1, sampler.dense_values,
                sampler.entries,
            )
            if not sampler.basis:
                add_sparse_row(gram, sampler.entries, n_entries, work[i])
                continue
            _project_entries(sampler, n_entries)
        elif tile.use_sparse_gram and not is_joint:
            add_one_hot_row(gram, tile, selected[i], work[i], sampler.row)
            continue
        else:
            read_row(tile, selected[i], sampler.row)
        if is_joint:
            _write_joint_row(sampler, rows, selected[i], k)
        add_row(gram, sampler.joint_row if is_joint else sampler.row, work[i])


cdef inline void _project_entries(const RowSampler* sampler, Py_ssize_t count) noexcept nogil:
    """Write the product of `sampler.entries` with the basis to `sampler.row`."""
    cdef Py_ssize_t size = sampler.row_size, stride = round_up(size, LANES), j
    cdef CsrEntry* entries = sampler.entries
    memset(sampler.row, 0, stride * sizeof(double))
    for j in range(count):
        axpy(sampler.row, sampler.basis + entries[j].column * stride, size, entries[j].value)


cdef inline void _write_joint_row(
    const RowSampler* sampler, RowBuffers rows, Py_ssize_t row, Py_ssize_t class_index
) noexcept nogil:
    """Write ``kron(e_k - p, sampler.row)`` to `sampler.joint_row`, where k is `class_index`."""
    cdef Py_ssize_t size = sampler.row_size, k, j
    # 1 - p_k, summed over the other classes to avoid cancellation.
    cdef double factor, complement = 0
    for k in range(rows.n_scores):
        complement += rows.score[k * rows.stride + row] * (k != class_index)
    for k in range(rows.n_scores):
        factor = complement if k == class_index else -rows.score[k * rows.stride + row]
        j = 0
        while j < size:  # Each class overwrites the padding of the previous one.
            store(sampler.joint_row + k * size + j, factor * load(sampler.row + j))
            j += LANES
