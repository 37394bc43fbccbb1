"""Conversion of arguments to arrays and scalars, with errors that name the invalid value."""

import math
from contextlib import suppress
from numbers import Integral, Real
from typing import Any

import numpy as np

from pds_fast.exceptions import MessageParts, Option, OptionError
from pds_fast.utils.typing import Array, Floats


def as_array(values: Any, name: str) -> Array:
    """Return `values` as an ndarray. Raise ValueError if it is ragged or has a masked value."""
    if type(values) is np.ndarray:
        return values
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray) and values.mask.any():
        raise ValueError(f"{name} has a masked value{_format_position(np.ma.getmaskarray(values))}")
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} is not a rectangular array: {error}") from None


def as_numeric_array(values: Any, name: str, hint: MessageParts = ()) -> Array:
    """Return an array of booleans, integers or floats, which may contain NaN and infinity.

    `hint` is appended to the error for non-numeric values.
    """
    array = as_array(values, name)
    if array.dtype.kind in "biuf":
        return array
    if array.dtype.kind == "c":
        raise ValueError(f"{name} holds complex numbers; expected real values")
    if array.dtype.kind not in "OUST":
        raise OptionError(f"{name} must hold numbers, not {array.dtype} values", *hint)
    with suppress(TypeError, ValueError, OverflowError):
        if not any(issubclass(cls, str | bytes) for cls in set(map(type, array.flat))):
            return array.astype(np.float64)
    # One unparsable cell makes a file reader return the entire column as text, so report that cell.
    if not (is_invalid := ~np.vectorize(can_parse_number, otypes=[bool])(array)).any():
        is_invalid = ~np.vectorize(is_number, otypes=[bool])(array)
    value, position = array[is_invalid].tolist()[0], _format_position(is_invalid)
    raise OptionError(f"{name} must hold numbers, but has {value!r}{position}", *hint)


def as_column(array: Array, name: str, n_rows: int) -> Array:
    """Return an array of shape (n_rows,) or (n_rows, 1) with shape (n_rows,)."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise ValueError(f"{name} must be flat or one column, but has shape {array.shape}")
    if len(array) != n_rows:
        raise ValueError(f"{name} has {len(array)} rows, but X has {n_rows}")
    return array


def as_float64_array(array: Array) -> Floats:
    """Return `array` as contiguous, aligned float64, which the kernels require of vectors."""
    array = np.ascontiguousarray(array, dtype=np.float64)
    return array if array.flags.aligned else array.copy()


def as_weights(values: Any, name: str, n_rows: int) -> Floats:
    """Return a scalar or one value per row as float64 of shape (n_rows,), with no range check."""
    array = as_numeric_array(values, name)
    array = as_column(array, name, n_rows) if array.ndim else np.full(n_rows, array)
    return as_float64_array(array)


def as_sample_weight(values: Any, name: str, n_rows: int) -> Floats:
    """As `as_weights`, but require non-negative weights with a positive, finite sum."""
    weights = as_weights(values, name, n_rows)
    min_weight, max_weight = weights.min(), weights.max()
    if not math.isfinite(min_weight) or not math.isfinite(max_weight):
        require_finite(weights, name)
    if min_weight < 0:
        raise ValueError(f"{name} has a negative value{_format_position(weights < 0)}")
    if max_weight > (limit := 1e300 / n_rows):
        raise ValueError(f"{name} is too large to sum: {max_weight:g} exceeds the limit {limit:g}")
    if max_weight == 0:
        raise ValueError(f"{name} is zero for every row; at least one weight must be positive")
    return weights


def require_2d(shape: tuple[int, ...], name: str, hint: str = "") -> None:
    """Raise ValueError, with `hint` appended, unless `shape` has two dimensions."""
    if len(shape) != 2:
        raise ValueError(f"{name} must have rows and columns, but has shape {shape}{hint}")


def require_finite(array: Array, name: str) -> None:
    """Raise ValueError, with the position of the first such value, for NaN or infinity."""
    if np.count_nonzero(is_finite := np.isfinite(array)) < array.size:
        value_name = "NaN" if np.isnan(array[~is_finite][0]) else "infinity"
        raise ValueError(f"{name} has {value_name}{_format_position(~is_finite)}")


def require_positive(
    value: Any, name: str, *, allow_zero: bool = False, allow_inf: bool = False
) -> float:
    """Return `value` as a float. Raise OptionError unless it is a positive, finite real number."""
    is_real = isinstance(value, (float, Real))  # Testing float first avoids the slow ABC check.
    is_valid = is_real and (float(value) > 0 or (allow_zero and value == 0))
    if not is_valid or (value == math.inf and not allow_inf):
        expected = ("non-negative" if allow_zero else "positive") + ", finite" * (not allow_inf)
        raise OptionError(Option(name), f" must be a {expected} number, not {value!r}")
    return float(value)


def require_count(value: Any, name: str) -> int:
    """Return `value` as an int. Raise OptionError unless it is an integer of at least 1."""
    is_integral_float = isinstance(value, float) and value.is_integer()
    if not (is_integral_float or isinstance(value, (int, Integral))) or int(value) < 1:
        raise OptionError(Option(name), f" must be an integer of at least 1, not {value!r}")
    return int(value)


def can_parse_number(value: Any) -> bool:
    """Return whether ``float(value)`` succeeds."""
    try:
        float(value)
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def is_number(value: Any) -> bool:
    """Return whether the value is a real number that float64 holds. Text never is."""
    excluded = str, bytes, np.complexfloating, np.ma.MaskedArray
    return not isinstance(value, excluded) and can_parse_number(value)


def _format_position(mask: Array) -> str:
    """Return the position of the first true entry, such as " at row 3, column 0"."""
    if not mask.ndim:
        return ""
    row, *rest = np.unravel_index(mask.argmax(), mask.shape)
    return f" at row {row}" + "".join(f", column {column}" for column in rest[:1])
