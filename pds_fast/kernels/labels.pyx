"""Encoding of binary labels in a single pass, without sorting."""

cimport numpy as cnp
from cpython.object cimport PyObject_RichCompareBool, Py_EQ
from libc.stdint cimport uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp

cnp.import_array()


cdef enum:
    CHUNK_SIZE = 1024  # The number of labels between two checks for a third class.


ctypedef fused word:
    uint8_t
    uint32_t
    uint64_t


cdef struct Labels:
    const char* values
    Py_ssize_t stride, item_size
    bint is_object


def encode_two_classes(cnp.ndarray array not None):
    """Return the two sorted classes, and a boolean array that marks the labels of the second.

    Return None unless there are exactly two classes. Labels other than objects are compared
    bytewise, so a mix of 0.0 and -0.0 also gives None.
    """
    if array.ndim != 1:
        raise ValueError(f"expected a 1-D array of labels, got {array.ndim} dimensions")
    cdef cnp.npy_intp n_labels = array.shape[0], other = 1
    cdef Labels labels = Labels(
        <const char*>cnp.PyArray_DATA(array), array.strides[0], cnp.PyArray_ITEMSIZE(array),
        cnp.PyArray_TYPE(array) == cnp.NPY_OBJECT,
    )
    while other < n_labels and _are_equal(labels, 0, other):
        other += 1
    if other >= n_labels:
        return None
    first, second = (<object>array)[0], (<object>array)[other]
    cdef bint is_descending = second < first
    if not is_descending and not first < second:
        return None
    cdef cnp.npy_intp n_classes = 2, start = 0, stop
    cdef cnp.ndarray indices = cnp.PyArray_ZEROS(1, &n_classes, cnp.NPY_INTP, 0)
    cdef Py_ssize_t* pair = <Py_ssize_t*>cnp.PyArray_DATA(indices)  # One label of each class.
    pair[0 if is_descending else 1] = other

    cdef cnp.ndarray is_positive = cnp.PyArray_EMPTY(1, &n_labels, cnp.NPY_BOOL, 0)
    cdef uint8_t* out = <uint8_t*>cnp.PyArray_DATA(is_positive)
    cdef bint is_numeric = cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_ISNUMBER(array)
    cdef bint is_binary = True
    while is_binary and start < n_labels:
        stop = min(start + CHUNK_SIZE, n_labels)
        if is_numeric and labels.item_size == 8:
            is_binary = _encode_words(<const uint64_t*>labels.values, start, stop, pair, out)
        elif is_numeric and labels.item_size == 4:
            is_binary = _encode_words(<const uint32_t*>labels.values, start, stop, pair, out)
        elif is_numeric and labels.item_size == 1:
            is_binary = _encode_words(<const uint8_t*>labels.values, start, stop, pair, out)
        else:
            is_binary = _encode_chunk(labels, start, stop, pair, out)
        start = stop
    return ((<object>array)[indices], is_positive) if is_binary else None


cdef inline bint _are_equal(Labels labels, Py_ssize_t i, Py_ssize_t j) except -1:
    cdef const char* a = labels.values + i * labels.stride
    cdef const char* b = labels.values + j * labels.stride
    if labels.is_object:
        return PyObject_RichCompareBool(<object>(<void**>a)[0], <object>(<void**>b)[0], Py_EQ)
    return memcmp(a, b, labels.item_size) == 0


cdef bint _encode_chunk(
    Labels labels, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* pair, uint8_t* out
) except -1:
    """Set `out` where a label equals ``labels[pair[1]]``. Return False at a third class."""
    cdef Py_ssize_t i
    for i in range(start, stop):
        out[i] = _are_equal(labels, i, pair[1])
        if not out[i] and not _are_equal(labels, i, pair[0]):
            return False
    return True


cdef bint _encode_words(
    const word* labels, Py_ssize_t start, Py_ssize_t stop, const Py_ssize_t* pair, uint8_t* out
) noexcept:
    """Do the same as `_encode_chunk` for contiguous numbers, in a loop that auto-vectorizes."""
    cdef word label0 = labels[pair[0]], label1 = labels[pair[1]]
    cdef uint8_t is_binary = 1
    cdef Py_ssize_t i
    for i in range(start, stop):
        out[i] = labels[i] == label1
        is_binary &= out[i] | (labels[i] == label0)
    return is_binary
