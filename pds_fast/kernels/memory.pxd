"""Checked access to the data of NumPy arrays, and allocation of work buffers."""

cimport numpy as cnp
from libc.string cimport memcpy

from .simd cimport round_up


cdef inline void* get_data(cnp.ndarray array, int dtype, Py_ssize_t size) except NULL:
    """Return the data pointer of `array`, after checking its dtype, size and C contiguity."""
    if array is None or not (
        cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), dtype)
        and cnp.PyArray_SIZE(array) == size
        and cnp.PyArray_ISCARRAY_RO(array)
    ):
        name = cnp.PyArray_DescrFromType(dtype)
        raise ValueError(f"expected an aligned, C-contiguous {name} array of size {size}")
    return cnp.PyArray_DATA(array)


cdef inline double* get_doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    return <double*>get_data(array, cnp.NPY_DOUBLE, size)


cdef inline double* get_writable_doubles(cnp.ndarray array, Py_ssize_t size) except NULL:
    if not cnp.PyArray_ISWRITEABLE(array):
        raise ValueError("expected a writable array, got a read-only one")
    return get_doubles(array, size)


cdef inline cnp.ndarray zeros(cnp.npy_intp size):
    return cnp.PyArray_ZEROS(1, &size, cnp.NPY_DOUBLE, 0)


cdef inline double* allocate(list buffers, Py_ssize_t size) except NULL:
    """Return `size` zeroed doubles, aligned to a cache line and padded to a multiple of one.

    The array that owns the memory is appended to `buffers`, which keeps it alive.
    """
    cdef cnp.ndarray array = zeros(round_up(size, 8) + 16)
    buffers.append(array)
    return <double*>round_up(<Py_ssize_t>cnp.PyArray_DATA(array), 64)


cdef inline double* copy_padded(list buffers, cnp.ndarray values, Py_ssize_t size) except NULL:
    """Return a zero-padded copy of `values`, so that vector loads can read past its end."""
    cdef double* out = allocate(buffers, size)
    return <double*>memcpy(out, get_doubles(values, size), size * sizeof(double))


cdef inline get_view(cnp.ndarray array, const double* start, Py_ssize_t size):
    """Return the slice of `size` elements of `array` that begins at the address `start`."""
    cdef Py_ssize_t offset = start - <const double*>cnp.PyArray_DATA(array)
    return (<object>array)[offset:offset + size]
