cdef struct Trial:
    double length, value, slope


cdef class LineSearch:
    cdef readonly double length
    cdef readonly bint is_done
    cdef Trial start, low, high
    cdef double best_value, rounding_error
    cdef int n_trials, n_refinements

    cpdef bint record_trial(self, double value, double slope_change) noexcept


cpdef double predict_step_length(
    double length, double score_change, double rate, double slope_ratio
) noexcept
