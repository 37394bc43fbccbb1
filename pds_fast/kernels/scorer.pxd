cpdef enum Link:
    SCORE
    SIGMOID
    PROBABILITIES  # Two class probabilities from one score, or the softmax of several.
    LOG_PROBABILITIES
    CLASS  # The index of the most likely class, as the bit pattern of an int64.


cdef class Scorer:
    cdef readonly Py_ssize_t n_features, n_scores

    cdef int score_rows(
        self, const double* X, Py_ssize_t n_rows, Link link, double* out
    ) noexcept nogil


cdef inline Py_ssize_t output_width(Py_ssize_t n_scores, Link link) noexcept nogil:
    """Return the number of values that `link` writes for each row."""
    if link == CLASS:
        return 1
    return 2 if n_scores == 1 and link >= PROBABILITIES else n_scores
