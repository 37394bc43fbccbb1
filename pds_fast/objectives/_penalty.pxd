cimport numpy as cnp


cdef class Penalty:
    cdef readonly cnp.ndarray l2, l1
    cdef readonly bint sum_to_zero
    cdef readonly double min_l2, min_l1  # The minima exclude the intercepts.
    cdef Py_ssize_t size
    cdef bint has_l1
    cdef const double* l2_values
    cdef const double* l1_values

    cpdef double compute_value_and_add_gradient(
        self, cnp.ndarray w, cnp.ndarray gradient
    ) except? -1
    cpdef double compute_predicted_decrease(
        self, cnp.ndarray w, cnp.ndarray gradient, cnp.ndarray step
    ) except? -1
    cpdef cnp.ndarray compute_scale_floor(
        self, cnp.ndarray gradient, double value, cnp.ndarray out=*
    )
