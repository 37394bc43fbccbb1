"""Converts one column (a NumPy array, a pandas Series or a narwhals Series) to a NumPy array."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pds_fast.exceptions import MessageParts, Option
from pds_fast.utils.typing import Array
from pds_fast.utils.validation import as_array, as_numeric_array

NON_NUMERIC_HINT: MessageParts = (
    ". Correct the value, exclude the column, or list the column in the ",
    Option("categorical"),
    " option",
)


def is_instance(value: Any, module_name: str, class_name: str) -> bool:
    """Call `isinstance` without importing the module; before its import, no instance exists."""
    return isinstance(value, getattr(sys.modules.get(module_name), class_name, ()))


def is_pandas_series(value: Any) -> bool:
    return is_instance(value, "pandas", "Series")


def is_categorical_dtype(dtype: Any) -> bool:
    """Return whether a pandas or narwhals dtype declares a categorical column."""
    name = type(dtype).__name__
    is_dictionary = name == "ArrowDtype" and str(dtype).startswith("dictionary")
    return is_dictionary or name in ("CategoricalDtype", "Categorical", "Enum")


def wrap_column(column: Any) -> Any:
    """Return a Polars or Arrow column as a narwhals Series, and anything else unchanged."""
    if is_pandas_series(column):
        is_arrow = is_instance(column.dtype, "pandas", "ArrowDtype")
        return wrap_column(column.array.__arrow_array__()) if is_arrow else column
    if isinstance(column, np.ndarray | list | tuple):
        return column
    is_extension_array = is_instance(column, "pandas.api.extensions", "ExtensionArray")
    if is_extension_array or is_instance(column, "pandas", "Index"):
        return wrap_column(sys.modules["pandas"].Series(column, copy=False))
    import narwhals as nw

    if is_instance(column, "pyarrow", "Array"):
        column = sys.modules["pyarrow"].chunked_array([column])
    is_series = nw.dependencies.is_into_series(column)
    return nw.from_native(column, series_only=True) if is_series else column


def is_object_column(column: Any) -> bool:
    """Return whether a narwhals Series must be read as Python objects, as UUIDs must."""
    import narwhals as nw

    dtype = column.dtype
    return dtype.is_nested() or isinstance(dtype, (nw.Unknown, nw.Object, nw.Int128, nw.UInt128))


def to_numeric_array(column: Any, description: str) -> Array:
    """Return the values, with NaN for missing ones. Float values are not copied."""
    if is_categorical_dtype(column.dtype):
        raise ValueError(f"{description} is categorical, but numeric columns are required here")
    if isinstance(column, np.ndarray):
        values = column
    elif is_pandas_series(column):
        values = column.to_numpy()
        if values.dtype == object:  # float(pandas.NA) raises.
            values = column.astype(object).to_numpy(na_value=np.nan)
    elif is_object_column(column):
        values = to_object_array(column.to_list())
    else:
        values = column.to_numpy()
    first_object = values[0] if values.dtype == object and len(values) else None
    if values.ndim != 1 or isinstance(first_object, list | dict | np.ndarray):
        raise ValueError(f"{description} holds several values in each row; expected scalars")
    values = as_numeric_array(values, description, NON_NUMERIC_HINT)
    return values if values.flags.aligned else values.copy()


def to_exact_array(values: Any, name: str) -> Array:
    """Return the values as an array, of Python objects where a NumPy dtype would change them."""
    if is_instance(values := wrap_column(values), "narwhals", "Series"):
        if is_object_column(values) or (values.null_count() and not values.dtype.is_float()):
            return to_object_array(values.to_list())
        return values.to_numpy()
    is_nullable = is_pandas_series(values) and not isinstance(values.dtype, np.dtype)
    if is_nullable and values.dtype.kind != "f" and values.hasnans:
        return values.astype(object).to_numpy()  # NumPy would round integers to floats.
    array = as_array(values, name)
    if isinstance(values, list | tuple) and array.dtype.kind in "Uf":
        objects = np.array(values, object)
        if array.dtype.kind == "U":  # NumPy turns NaN into "nan", and 1 into "1".
            return array if all(isinstance(value, str) for value in objects.flat) else objects
        if (np.isfinite(array) & (np.abs(array) >= 2**53)).any():
            return objects
    return array


def to_object_array(values: Sequence[Any]) -> Array:
    """Return a 1-D array of dtype object, even if the values are sequences."""
    return np.fromiter(values, object, len(values))
