"""The base class through which other extensions score rows, independent of the kernel variant."""


cdef class Scorer:
    cdef int score_rows(
        self, const double* X, Py_ssize_t n_rows, Link link, double* out
    ) noexcept nogil:
        """Write `output_width` values to `out` for each row of the C-order array `X`.

        Return 0 on success, 1 if any score is not finite, and -1 if an allocation fails.
        """
        return -1
