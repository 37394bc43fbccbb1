"""The fused kernel that computes the loss, gradient and Hessian terms in one read of a block.

For rows r of ``[X - center, 1]``, the gradient is ``sum(slope * r)`` and the Hessian is
``sum(curvature * outer(r, r))``, with the per-row derivatives from losses.pxd.
"""

cimport cython
cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int32_t
from libc.string cimport memcpy, memset

from . cimport losses
from .dense cimport count_sweeps
from .fixed_steps cimport GradientFunction
from .gram cimport MAX_STRIP, PANEL_DEPTH, Gram, clear_gram
from .losses cimport LossType, RowBuffers
from .memory cimport allocate, copy_padded, get_doubles, get_view, get_writable_doubles, zeros
from .narrow_gram cimport BLOCK_HEIGHT, add_tile, prefers_narrow_gram
from .products cimport (
    AffineVectors, allocate_affine, as_affine, pack_affine, score_tile, transpose_matmul,
    unpack_affine,
)
from .row_sampler cimport RowSampler, add_sampled_rows, flush_grams
from .simd cimport LANES, load, reduce_max, reduce_sum, round_up, splat, vec, vec_max
from .sparse cimport CsrEntry, get_row_start
from .targets cimport Targets, get_targets, load_targets
from .tile cimport (
    CSR, Tile, Vectors, advance_tile, allocate_row_vectors, create_tile, get_vector, reset_tile,
    slice_vectors,
)

import numpy as np

from .evaluation import EvaluationResult, HingeTerms

cnp.import_array()

cdef double ROUNDING_ERROR = 1e-14  # A bound on the relative error of a float64 sum of losses.


@cython.final
cdef class BlockEvaluator(GradientFunction):
    """Evaluates an `EvaluationRequest` on one block of rows.

    Parameters
    ----------
    block : Block
        The rows of X, in one of the forms that tile.pxd lists.
    y : ndarray of shape (n_rows,) or (n_rows, n_scores)
        Float64 targets, booleans for one score, or int32 class indices for several.
    sample_weight : ndarray of shape (n_rows,) or None
    request : EvaluationRequest
    first_row : int, default=0
        The index of the block's first row in the dataset, which determines the sampled rows.
    """

    cdef list buffers
    cdef Tile tile
    cdef Targets targets
    cdef LossType loss
    cdef double margin
    cdef AffineVectors w  # The coefficients, followed by `request.step` if it is set.
    cdef bint needs_diagonal, loss_only, hessian_product
    cdef RowSampler sampler
    cdef Vectors row_derivatives  # The request's output, from the block's first row.

    # These buffers hold the values of one tile.
    cdef Vectors scores  # The scores, followed by the changes that the step made to them.
    cdef Vectors derivatives  # The slopes, followed by the curvatures.
    cdef RowBuffers row_buffers

    # These fields accumulate over the block.
    cdef double value, max_change
    cdef double hinge_terms[3]
    cdef vec* derivative_sums  # One sum for each vector of `derivatives`.
    cdef AffineVectors gradient  # Followed by the Hessian's intercept row if `needs_diagonal`.
    cdef AffineVectors diagonal
    cdef object grams

    def __init__(
        self, block, cnp.ndarray y not None, cnp.ndarray sample_weight, request,
        Py_ssize_t first_row=0,
    ):
        self.buffers = buffers = [y, sample_weight]
        self.tile = create_tile(buffers, block, request.subsample_stride)
        self.n_rows, self.n_columns = self.tile.n_block_rows, self.tile.n_columns
        self.loss, self.margin = request.loss, request.margin
        self.needs_diagonal = request.needs_diagonal
        self.loss_only, self.hessian_product = request.loss_only, request.hessian_product
        w, step, center = request.w, request.step, request.center
        self.n_scores = 1
        if self.loss in (losses.MULTINOMIAL, losses.LINEAR):
            self.n_scores = len(w) // (self.n_columns + 1)
        cdef Py_ssize_t n_scores = self.n_scores, size = n_scores * (self.n_columns + 1)
        if not size:
            raise ValueError(f"expected len(w) >= {self.n_columns + 1}, got {len(w)}")
        if center is not None and self.tile.layout == CSR:
            raise ValueError("expected center=None for a CSR block")
        if self.hessian_product and step is None:
            raise ValueError("expected request.step to be set when hessian_product=True")

        self.targets = get_targets(y, sample_weight, self.n_rows, n_scores)
        if center is not None:
            self.tile.center = copy_padded(buffers, center, self.n_columns)
        self.w = allocate_affine(buffers, &self.tile, n_scores if step is None else 2 * n_scores)
        unpack_affine(get_doubles(w, size), n_scores, self.n_columns, self.w, 0)
        if step is not None:
            unpack_affine(get_doubles(step, size), n_scores, self.n_columns, self.w, n_scores)

        cdef Vectors work = allocate_row_vectors(buffers, &self.tile, 5 * n_scores + 1)
        self.scores = slice_vectors(work, 0, self.w.coef.count)
        self.derivatives = slice_vectors(work, 2 * n_scores, 2 * n_scores)
        self.row_buffers = RowBuffers(
            n_rows=0, n_scores=n_scores, stride=work.stride, cutoff=request.cutoff,
            score=self.scores.values, slope=self.derivatives.values,
            curvature=get_vector(self.derivatives, n_scores),
            target=get_vector(work, 4 * n_scores), sample_weight=get_vector(work, 5 * n_scores),
        )
        self.derivative_sums = <vec*>allocate(buffers, 2 * n_scores * LANES)
        self.gradient = allocate_affine(buffers, &self.tile, (1 + self.needs_diagonal) * n_scores)
        if self.needs_diagonal:
            self.diagonal = allocate_affine(buffers, &self.tile, n_scores)
        if request.gram_request is not None:
            self.init_sampler(request.gram_request, first_row)
        if request.row_derivatives is not None:
            self.init_row_derivatives(request.row_derivatives, first_row)

    cdef init_row_derivatives(self, cnp.ndarray out, Py_ssize_t first_row):
        cdef Py_ssize_t count = 2 * self.n_scores, stride = out.size // count
        if not 0 <= first_row <= stride - self.n_rows:
            raise ValueError(f"expected row_derivatives for {first_row + self.n_rows} rows")
        self.buffers.append(out)
        cdef double* values = get_writable_doubles(out, count * stride)
        self.row_derivatives = Vectors(values + first_row, stride, 1, count)

    cdef init_sampler(self, gram_request, Py_ssize_t first_row):
        """Allocate the Gram matrices, and choose the kernel that accumulates them."""
        self.sampler.row_size = self.n_columns + 1
        projection, sampling = gram_request.projection, gram_request.sampling
        cdef Py_ssize_t n_grams = 1 if gram_request.is_joint else self.n_scores, k
        if projection is not None:
            if projection.basis is None and n_grams < self.n_scores:
                raise ValueError("expected a basis for the projection of a joint Gram matrix")
            self.init_entry_reader(projection.columns, projection.basis)
        elif self.tile.layout == CSR and n_grams == self.n_scores:
            self.init_entry_reader(np.arange(self.n_columns), None)
        cdef Py_ssize_t size = self.n_scores * self.sampler.row_size // n_grams
        cdef bint is_narrow = self.n_scores == 1 and prefers_narrow_gram(&self.tile) and (
            sampling is None and projection is None and not gram_request.is_float32
        )
        cdef Py_ssize_t stride = round_up(size, <int>BLOCK_HEIGHT if is_narrow else <int>MAX_STRIP)
        cdef double* sums = allocate(self.buffers, n_grams * stride * stride)
        self.grams = get_view(self.buffers[-1], sums, n_grams * stride * stride)
        self.grams = self.grams.reshape(n_grams, stride, stride)[:, :size, :size]

        cdef RowSampler* sampler = &self.sampler
        sampler.grams = <Gram*>allocate(self.buffers, n_grams * sizeof(Gram) // sizeof(double))
        sampler.n_grams, sampler.first_row, sampler.is_narrow = n_grams, first_row, is_narrow
        for k in range(n_grams):
            sampler.grams[k] = Gram(
                sums + k * stride * stride, size, stride,
                copy_padded(self.buffers, gram_request.scale[k * size:(k + 1) * size], size),
                allocate(self.buffers, stride * PANEL_DEPTH), 0, gram_request.is_float32,
            )
        sampler.row, sampler.joint_row = allocate(self.buffers, size), allocate(self.buffers, size)
        sampler.min_probability = 1
        if sampling is not None:
            sampler.min_probability = sampling.min_probability
            sampler.class_rates = copy_padded(self.buffers, sampling.class_rates, self.n_scores)
            sampler.importance = as_affine(self.buffers, &self.tile, sampling.importance, 1)

    cdef init_entry_reader(self, cnp.ndarray columns, cnp.ndarray basis):
        """Store the position of each column in `columns`, and a padded copy of any `basis`."""
        cdef RowSampler* sampler = &self.sampler
        cdef Py_ssize_t size = len(columns) + 1, stride = round_up(size, LANES), j
        cdef Py_ssize_t max_entries = self.tile.n_dense_columns + self.tile.n_codes
        if size > 1 and not 0 <= columns.min() <= columns.max() < self.n_columns:
            raise ValueError(f"expected column indices below {self.n_columns}, got {columns}")
        positions = np.full(self.n_columns, size - 1, np.int32)
        positions[columns] = np.arange(size - 1)
        self.buffers.append(positions)
        for j in range(self.n_rows if self.tile.layout == CSR else 0):
            max_entries = max(
                max_entries, get_row_start(&self.tile, j + 1) - get_row_start(&self.tile, j)
            )
        sampler.reads_entries, sampler.row_size = True, size
        sampler.positions = <int32_t*>cnp.PyArray_DATA(positions)
        sampler.entries = <CsrEntry*>allocate(self.buffers, 2 * max_entries + 2)
        sampler.dense_values = allocate(self.buffers, self.tile.n_dense_columns + 1)
        if basis is not None:
            basis = np.pad(basis.reshape(size, size), [(0, 0), (0, stride - size)])
            sampler.basis = copy_padded(self.buffers, basis, size * stride)

    def evaluate(self):
        """Return the `EvaluationResult`. Call this once; `reevaluate` resets the accumulators."""
        cdef Py_ssize_t size = self.n_scores * (self.n_columns + 1), k
        cdef cnp.ndarray flat = zeros(3 * size if self.needs_diagonal else size)
        cdef double* out = <double*>cnp.PyArray_DATA(flat)
        cdef double curvature = 0
        with nogil:
            self.accumulate_rows(0, self.n_rows)
            pack_affine(self.gradient, self.n_columns, out)
            for k in range(self.n_scores):
                curvature += reduce_sum(self.derivative_sums[self.n_scores + k])
            if self.needs_diagonal:
                self.diagonal.intercept = self.gradient.intercept + self.n_scores
                pack_affine(self.diagonal, self.n_columns, out + 2 * size)

        result = EvaluationResult(self.value, flat, curvature, ROUNDING_ERROR, self.max_change)
        result.gram = self.grams
        if self.needs_diagonal:
            terms = flat.reshape(3, size)
            result.gradient, result.hessian_intercept_row, result.hessian_diagonal = terms
        if self.loss == losses.SOFT_HINGE:
            result.hinge_terms = HingeTerms(*self.hinge_terms)
        return result

    def reevaluate(self, cnp.ndarray w, cnp.ndarray step):
        """Return the result at new coefficients `w`, overwriting the previous result's `gram`."""
        if self.scores.count == self.n_scores or self.needs_diagonal:
            raise ValueError("expected a request with step set and needs_diagonal=False")
        cdef Py_ssize_t size = self.n_scores * (self.n_columns + 1)
        self.reset(get_doubles(w, size))
        unpack_affine(get_doubles(step, size), self.n_scores, self.n_columns, self.w, self.n_scores)
        return self.evaluate()

    cdef void reset(self, const double* w) noexcept nogil:
        """Zero the accumulators and load the coefficients `w`."""
        cdef Vectors sums = self.gradient.coef
        cdef Py_ssize_t size = max(sums.stride * sums.count, sums.entry_stride * self.n_columns), k
        memset(sums.values, 0, size * sizeof(double))
        memset(self.derivative_sums, 0, 2 * self.n_scores * sizeof(vec))
        for k in range(self.sampler.n_grams):
            clear_gram(self.sampler.grams + k)
        unpack_affine(w, self.n_scores, self.n_columns, self.w, 0)

    cdef int compute_gradient(
        self, const double* w, Py_ssize_t start, Py_ssize_t stop, double* out
    ) except -1 nogil:
        self.reset(w)
        self.accumulate_rows(start, stop)
        cdef Vectors gradient = slice_vectors(self.gradient.coef, 0, self.n_scores)
        pack_affine(AffineVectors(gradient, self.gradient.intercept), self.n_columns, out)
        if self.value != self.value:
            out[0] = NAN

    cdef void accumulate_rows(self, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Accumulate all requested sums over the rows from `start` to `stop`."""
        cdef Tile* tile = &self.tile
        cdef bint needs_scores = self.loss != losses.LINEAR
        cdef Py_ssize_t k, n_sweeps = count_sweeps(self.scores.count) if needs_scores else 0
        n_sweeps += 0 if self.loss_only else count_sweeps(self.gradient.coef.count)
        cdef const double* changes = get_vector(self.scores, self.n_scores)
        cdef vec value = splat(0), max_change = splat(0)
        cdef vec hinge_terms[3]
        for k in range(3):
            hinge_terms[k] = splat(0)

        reset_tile(tile, start, stop)
        while advance_tile(tile):
            if needs_scores:  # This adds NaN if a score is not finite, or else 0.
                value += self.compute_scores(n_sweeps)
            self.row_buffers.n_rows = tile.n_rows
            load_targets(self.targets, tile.start, self.row_buffers)
            if self.loss == losses.SOFT_HINGE:
                losses.subtract_margin(self.row_buffers, self.margin)
            if self.scores.count > self.n_scores:
                max_change = vec_max(max_change, losses.find_max_change(self.row_buffers, changes))
            value += self.apply_loss()
            if self.loss == losses.SOFT_HINGE:
                losses.add_hinge_terms(self.row_buffers, hinge_terms)
            if self.hessian_product:
                losses.multiply_by_curvature(self.row_buffers, changes)

            if not self.loss_only:
                self.add_gradient(n_sweeps)
            if self.needs_diagonal:
                self.add_diagonal()
            for k in range(self.row_derivatives.count):
                memcpy(
                    get_vector(self.row_derivatives, k) + tile.start,
                    get_vector(self.derivatives, k), tile.n_rows * sizeof(double),
                )
            if self.sampler.is_narrow:
                self.add_narrow_gram()
            elif self.sampler.grams:
                self.add_sampled_gram()

        self.value, self.max_change = reduce_sum(value), reduce_max(max_change)
        for k in range(3):
            self.hinge_terms[k] = reduce_sum(hinge_terms[k])
        for k in range(self.gradient.coef.count):
            self.gradient.intercept[k] = reduce_sum(self.derivative_sums[k])
        flush_grams(&self.sampler)

    # Each phase is a separate, non-inlined function, which reduces register spills in its loops.

    cdef vec compute_scores(self, Py_ssize_t n_sweeps) noexcept nogil:
        return score_tile(&self.tile, self.w, self.scores, n_sweeps)

    cdef vec apply_loss(self) noexcept nogil:
        if self.loss == losses.MULTINOMIAL:
            return losses.evaluate_multinomial(self.row_buffers)
        if self.loss in (losses.LOGISTIC, losses.SOFT_HINGE):
            return losses.evaluate_logistic(self.row_buffers, self.targets.sample_weight != NULL)
        if self.loss == losses.LINEAR:
            return losses.evaluate_linear(self.row_buffers)
        return losses.evaluate_elementary(self.row_buffers, self.loss)

    cdef void add_gradient(self, Py_ssize_t n_sweeps) noexcept nogil:
        cdef Py_ssize_t v, i
        cdef vec total
        for v in range(self.derivatives.count):
            i, total = 0, self.derivative_sums[v]
            while i < self.tile.n_rows:
                total += load(get_vector(self.derivatives, v) + i)
                i += LANES
            self.derivative_sums[v] = total
        transpose_matmul(&self.tile, self.derivatives, self.gradient.coef, False, n_sweeps)

    cdef void add_diagonal(self) noexcept nogil:
        cdef Vectors curvatures = slice_vectors(self.derivatives, self.n_scores, self.n_scores)
        transpose_matmul(&self.tile, curvatures, self.diagonal.coef, True, 0)

    cdef void add_narrow_gram(self) noexcept nogil:
        add_tile(self.sampler.grams, &self.tile, self.row_buffers.curvature)

    cdef void add_sampled_gram(self) noexcept nogil:
        add_sampled_rows(&self.sampler, &self.tile, self.row_buffers)
