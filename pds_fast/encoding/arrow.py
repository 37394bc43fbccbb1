"""Converts Arrow arrays to NumPy without importing pandas, which `Array.to_numpy` imports."""

import numpy as np
import pyarrow as pa

from pds_fast.matrices.series import to_object_array
from pds_fast.utils.typing import Array

VIEWABLE_TYPE_IDS = {pa.from_numpy_dtype(np.dtype(code)).id for code in "bhilBHILfd"}
"""The Arrow types that NumPy can view without a copy."""


def factorize_arrow_array(array: pa.Array, keep_dtype: bool) -> tuple[Array, Array]:
    """Return the distinct values and each row's index into them, which is -1 for a null.

    The values are Python objects unless `keep_dtype` is true.
    """
    if pa.types.is_dictionary(array.type):  # Its dictionary may have values that no row uses.
        encoded = array.indices.dictionary_encode()
        values = array.dictionary.take(encoded.dictionary)
    else:
        encoded = array.dictionary_encode()
        values = encoded.dictionary
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    levels = _convert_to_numpy(values) if keep_dtype else to_object_array(values.to_pylist())
    return levels, _convert_to_numpy(codes)


def _convert_to_numpy(array: pa.Array) -> Array:
    if array.type.id in VIEWABLE_TYPE_IDS and not array.null_count:
        return np.from_dlpack(array)
    if array.type == pa.string():
        return to_object_array(array.to_pylist())
    return array.to_numpy(zero_copy_only=False)
