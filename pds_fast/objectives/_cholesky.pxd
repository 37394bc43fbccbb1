cimport numpy as cnp


cdef bint try_cholesky(list buffers, double* matrix, int size, double* jitter, map_tiles) except -1
cdef void solve_cholesky(const double* factor, int size, double* values) noexcept nogil


cdef class CholeskyFactor:
    cdef readonly cnp.ndarray scale
    cdef list buffers
    cdef object map_tiles
    cdef Py_ssize_t size, n_scores, stride
    cdef bint sum_to_zero
    cdef double jitter, initial_jitter
    cdef const double* gram
    cdef const double* gram_scale
    cdef const double* ridge
    cdef const double* floor
    cdef double* scales
    cdef double* work
    cdef double* lower

    cdef bint is_finite(self) noexcept nogil
    cdef int refactor(self) except -1
    cdef void solve_in_place(self, double* values) noexcept nogil
    cdef void write_matrix(self, double* out) noexcept nogil
    cdef void equilibrate(self, double* out) noexcept nogil
    cdef void regularize_softmax_null_space(self, double* out) noexcept nogil
