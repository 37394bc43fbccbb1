cdef class GradientFunction:
    cdef Py_ssize_t n_rows, n_columns, n_scores

    cdef int compute_gradient(
        self, const double* w, Py_ssize_t start, Py_ssize_t stop, double* out
    ) except -1 nogil
