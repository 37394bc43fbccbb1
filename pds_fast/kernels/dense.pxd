"""Register-blocked matrix products of a dense tile with a few vectors.

A *line* is a contiguous row (in C order) or column (in Fortran order) of the tile. Each product is
either a dot product with every line, or a linear combination of the lines (axpy). A *sweep* is one
traversal of the tile, which serves up to MAX_VECTORS vectors. Values are converted to double and
centered as they are loaded.

The `tag` parameters are null pointers that select the float32 or float64 specialization.
"""

from .simd cimport (
    LANES, UNROLL, gather_at, lane_mask, load, load_partial, prefetch, prefix_mask, real,
    reduce_each, reduce_sum, splat, store, transpose, vec,
)
from .tile cimport ROW_MAJOR, PrefetchCursor, Tile, Vectors, get_vector, slice_vectors


cdef enum:
    MAX_VECTORS = 3  # The number of vectors whose accumulators fit in registers.
    LONG_ROW_BYTES = 16384  # In a single sweep, hardware prefetching is faster for longer rows.


cdef struct SweepSpec:
    # These are compile-time constants after inlining, so each combination gets a specialized loop.
    bint row_major, is_dot, squared
    int count  # The number of vectors.
    int n_lines  # The number of lines that are processed together.


cdef struct Registers:
    # `per_line` holds the accumulators of a dot product, or the multipliers of an axpy.
    vec per_line[MAX_VECTORS][UNROLL]
    vec center[UNROLL]


cdef inline Py_ssize_t count_sweeps(Py_ssize_t count) noexcept nogil:
    return (count + MAX_VECTORS - 1) // MAX_VECTORS


cdef inline void multiply(
    Tile* tile, Vectors operand, Vectors out, bint is_forward, bint squared, Py_ssize_t n_sweeps
) noexcept nogil:
    """Compute `matmul` if `is_forward`, and otherwise `transpose_matmul`; see products.pxd."""
    cdef SweepSpec row_spec = SweepSpec(True, is_forward, squared, 0, UNROLL)
    cdef SweepSpec column_spec = SweepSpec(False, not is_forward, squared, 0, UNROLL)
    if tile.layout == ROW_MAJOR and tile.item_size == 4:
        _multiply_typed(<const float*>NULL, tile, operand, out, row_spec, n_sweeps)
    elif tile.layout == ROW_MAJOR:
        _multiply_typed(<const double*>NULL, tile, operand, out, row_spec, n_sweeps)
    elif tile.item_size == 4:
        _multiply_typed(<const float*>NULL, tile, operand, out, column_spec, n_sweeps)
    else:
        _multiply_typed(<const double*>NULL, tile, operand, out, column_spec, n_sweeps)


cdef inline void _multiply_typed(
    const real* tag, Tile* tile, Vectors operand, Vectors out, SweepSpec spec, Py_ssize_t n_sweeps
) noexcept nogil:
    """Process the vectors in sweeps of 1, 2 or 3. Each segment prefetches `n_bytes` bytes."""
    cdef size_t segment_bytes = UNROLL * LANES * sizeof(real)
    cdef Py_ssize_t n_bytes = (segment_bytes + n_sweeps - 1) // n_sweeps if n_sweeps else 0
    if n_sweeps == 1 and spec.row_major and tile.n_columns * sizeof(real) > LONG_ROW_BYTES:
        n_bytes = 0
    cdef Py_ssize_t n_remaining = out.count
    while n_remaining:
        if n_remaining == 1:
            spec.count = 1
            _sweep_tile(tag, tile, operand, out, spec, n_bytes)
        elif n_remaining in (2, 4):
            spec.count = 2
            _sweep_tile(tag, tile, operand, out, spec, n_bytes)
        else:
            spec.count = 3
            _sweep_tile(tag, tile, operand, out, spec, n_bytes)
        n_remaining -= spec.count
        operand = slice_vectors(operand, spec.count, n_remaining)
        out = slice_vectors(out, spec.count, n_remaining)


cdef inline void _sweep_tile(
    const real* tag, Tile* tile, Vectors operand, Vectors out, SweepSpec spec, Py_ssize_t n_bytes
) noexcept nogil:
    cdef Py_ssize_t n_total = tile.n_rows if spec.row_major else tile.n_dense_columns, start = 0
    cdef PrefetchCursor cursor = tile.cursor
    # The last few columns are processed in pairs, because a group of UNROLL would be mostly
    # padding.
    while n_total - start > (0 if spec.row_major else UNROLL // 2):
        _sweep_lines(tag, tile, start, operand, out, spec, &cursor, n_bytes)
        start += UNROLL
    spec.n_lines = 2
    while start < n_total and not spec.row_major:
        _sweep_lines(tag, tile, start, operand, out, spec, &cursor, n_bytes * 2 // UNROLL)
        start += 2
    tile.cursor = cursor


cdef inline void _sweep_lines(
    const real* tag, const Tile* tile, Py_ssize_t start, Vectors operand, Vectors out,
    SweepSpec spec, PrefetchCursor* cursor, Py_ssize_t n_bytes,
) noexcept nogil:
    """Multiply the `spec.n_lines` lines from index `start` on with `spec.count` vectors."""
    cdef Py_ssize_t n_total = tile.n_rows if spec.row_major else tile.n_dense_columns
    cdef Py_ssize_t length = tile.n_columns if spec.row_major else tile.n_rows
    cdef Py_ssize_t i = 0, k, v
    cdef const double* center = tile.center
    # The processor drops prefetches under load, so the first sweep over long lines repeats them.
    cdef bint is_long = length * sizeof(real) > 1024 or not spec.row_major
    cdef bint repeat_prefetch = n_bytes and spec.is_dot == spec.row_major and is_long
    cdef const real* lines[UNROLL]
    cdef Registers registers
    cdef vec sums

    for k in range(spec.n_lines):
        # Indices past the end repeat the last line, whose contribution is then discarded.
        lines[k] = _get_line(tag, tile, min(start + k, n_total - 1), spec.row_major)
        registers.center[k] = splat(0 if spec.row_major else center[start + k])
        for v in range(spec.count):
            if spec.is_dot or ((UNROLL > LANES or not spec.row_major) and start + k >= n_total):
                registers.per_line[v][k] = splat(0)
            else:
                registers.per_line[v][k] = splat(get_vector(operand, v)[start + k])

    while i + LANES <= length:
        _prefetch_next(cursor, tile, n_bytes, spec.row_major)
        if repeat_prefetch:
            for k in range(spec.n_lines):
                prefetch(<const char*>(lines[k] + i) + 512)
        _multiply_segment(lines, i, LANES, &registers, center, operand, out, spec, start == 0)
        i += LANES
    if i < length:
        _prefetch_next(cursor, tile, n_bytes * (length - i) // LANES, spec.row_major)
        _multiply_segment(lines, i, length - i, &registers, center, operand, out, spec, start == 0)

    for v in range(spec.count if spec.is_dot else 0):
        for k in range(0 if spec.n_lines == UNROLL else min(spec.n_lines, n_total - start)):
            get_vector(out, v)[start + k] += reduce_sum(registers.per_line[v][k])
        for k in range(UNROLL // LANES if spec.n_lines == UNROLL else 0):
            sums = reduce_each(&registers.per_line[v][k * LANES])
            if not spec.row_major:  # Mask the lanes that belong to one-hot columns.
                sums *= prefix_mask(n_total - start - k * LANES)
            _store_or_add(get_vector(out, v) + start + k * LANES, sums, not spec.row_major)


cdef inline const real* _get_line(
    const real* tag, const Tile* tile, Py_ssize_t index, bint row_major
) noexcept nogil:
    if row_major:
        index = tile.row_indices[tile.start + index] if tile.row_indices else tile.start + index
        return <const real*>(tile.values + index * tile.row_stride)
    return <const real*>tile.column_values[index] + tile.start


cdef inline void _prefetch_next(
    PrefetchCursor* cursor, const Tile* tile, Py_ssize_t size, bint row_major
) noexcept nogil:
    """Prefetch the next `size` bytes of a later tile, and advance `cursor`."""
    cdef Py_ssize_t length, k = 0
    if cursor.address >= cursor.line_end:
        if cursor.line >= cursor.stop_line:
            return
        if row_major:
            cursor.address = tile.values + tile.row_indices[cursor.line] * tile.row_stride
        else:
            cursor.address = tile.column_values[cursor.line] + cursor.offset
        length = tile.n_columns if row_major else tile.max_rows
        cursor.line_end = cursor.address + length * tile.item_size
        cursor.line += 1
    while k < size:
        prefetch(cursor.address + k)
        k += 64
    cursor.address += size


cdef inline void _multiply_segment(
    const real** lines, Py_ssize_t i, Py_ssize_t n, Registers* registers, const double* center,
    Vectors operand, Vectors out, SweepSpec spec, bint is_first,
) noexcept nogil:
    """Process the `n` values from position `i` on of each line."""
    cdef vec x
    # The operands of a dot product, or the accumulators of an axpy.
    cdef vec per_vector[MAX_VECTORS]
    cdef int k, v
    for v in range(spec.count):
        per_vector[v] = load(get_vector(operand, v) + i) if spec.is_dot else splat(0)
    for k in range(spec.n_lines):
        x = load_partial(lines[k] + i, n)
        x -= load(center + i) if spec.row_major else registers.center[k]
        if spec.squared:
            x *= x
        for v in range(spec.count):
            if spec.is_dot:
                registers.per_line[v][k] += x * per_vector[v]
            else:
                per_vector[v] += x * registers.per_line[v][k]
    for v in range(0 if spec.is_dot else spec.count):
        _store_or_add(get_vector(out, v) + i, per_vector[v], spec.row_major or not is_first)


cdef inline void _store_or_add(double* out, vec value, bint accumulate) noexcept nogil:
    store(out, load(out) + value if accumulate else value)


cdef inline void read_row(const Tile* tile, Py_ssize_t row, double* out) noexcept nogil:
    """Write ``[X[row] - center, 1]`` for the dense columns, zero-padded to a multiple of LANES."""
    if tile.item_size == 4:
        _read_row(<const float*>NULL, tile, row, out)
    else:
        _read_row(<const double*>NULL, tile, row, out)


cdef inline void _read_row(
    const real* tag, const Tile* tile, Py_ssize_t row, double* out
) noexcept nogil:
    cdef Py_ssize_t j = 0, n_columns = tile.n_dense_columns
    while j + LANES <= n_columns:
        store(out + j, _load_row_segment(tag, tile, row, j, LANES))
        j += LANES
    cdef vec tail = lane_mask(n_columns - j)  # The intercept's 1 follows the last column.
    if j < n_columns:
        tail += _load_row_segment(tag, tile, row, j, n_columns - j)
    store(out + j, tail)


cdef inline vec _load_row_segment(
    const real* tag, const Tile* tile, Py_ssize_t row, Py_ssize_t j, Py_ssize_t n
) noexcept nogil:
    if tile.layout == ROW_MAJOR:
        return load_partial(_get_line(tag, tile, row, True) + j, n) - load(tile.center + j)
    cdef vec x = gather_at(tile.column_values + j, tile.start + row, n, sizeof(real))
    return x - load(tile.center + j)


cdef inline void pack_columns(
    const Tile* tile, Py_ssize_t row, vec row_scale, const double* column_scale, double* out,
    Py_ssize_t stride,
) noexcept nogil:
    """Write ``(X[row + k, j] - center[j]) * row_scale[k] * column_scale[j]`` for k < LANES.

    The destination is ``out[j * stride + k]``. `row_scale` must be zero past the end of the tile.
    """
    if tile.item_size == 4:
        _pack_columns(<const float*>NULL, tile, row, row_scale, column_scale, out, stride)
    else:
        _pack_columns(<const double*>NULL, tile, row, row_scale, column_scale, out, stride)


cdef inline void _pack_columns(
    const real* tag, const Tile* tile, Py_ssize_t row, vec row_scale, const double* column_scale,
    double* out, Py_ssize_t stride,
) noexcept nogil:
    cdef Py_ssize_t j = 0, n_columns = tile.n_columns, n_remaining = tile.n_rows - row, k
    cdef const double* center = tile.center
    cdef const real* lines[LANES]
    cdef vec block[LANES]
    cdef vec x
    if tile.layout != ROW_MAJOR:
        for j in range(n_columns):
            x = load_partial(_get_line(tag, tile, j, False) + row, n_remaining)
            store(out + j * stride, (x - center[j]) * row_scale * column_scale[j])
        return
    for k in range(LANES):
        lines[k] = _get_line(tag, tile, row + min(k, n_remaining - 1), True)
    while j < n_columns:
        for k in range(LANES):
            block[k] = load_partial(lines[k] + j, n_columns - j) - load(center + j)
        transpose(block)
        for k in range(LANES):
            if j + k < n_columns:
                store(out + (j + k) * stride, block[k] * row_scale * column_scale[j + k])
        j += LANES
