"""Validation and encoding of class labels, and the computation of class weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pds_fast import kernels
from pds_fast.matrices.dataframe import as_dataframe
from pds_fast.matrices.series import to_exact_array
from pds_fast.utils.typing import Array, Floats
from pds_fast.utils.validation import (
    as_column,
    as_float64_array,
    as_numeric_array,
    require_finite,
    require_positive,
)

MAX_CLASSES = 2**16


def as_labels(y: Any, name: str = "y") -> Array:
    """Return y as an array that holds every label exactly."""
    if type(y) is np.ndarray:
        return y
    if hasattr(y, "toarray") and y.shape[1:] == (1,):  # The response of a sparse formula.
        return y.toarray()
    if (frame := as_dataframe(y)) is not None and len(frame.labels) == 1:
        return to_exact_array(frame.get_columns()[0], name)[:, None]
    return to_exact_array(y, name)


def find_classes(labels: Array) -> tuple[Array, Array]:
    """Return `factorize(labels)`. Raise ValueError for missing labels or labels with no order."""
    if labels.dtype.kind == "c":
        raise ValueError("y holds complex numbers; expected class labels")
    try:
        classes, codes = factorize(labels)
    except (TypeError, ArithmeticError):  # Decimal("NaN") raises the latter.
        _raise_if_missing(labels)
        raise ValueError("y mixes labels that cannot be sorted, such as str and int") from None
    if classes.dtype.kind == "f" and not np.isfinite(classes).all():
        require_finite(labels, "y")
    if classes.dtype.kind in "OMmT" and any(map(is_missing, classes)):
        _raise_if_missing(labels)
    return classes, codes


def encode_labels(y: Any, n_rows: int) -> tuple[Array, Array]:
    """Validate the class labels, and encode them as indices.

    Returns
    -------
    classes : ndarray of shape (n_classes,)
        The distinct labels, sorted.
    codes : ndarray of shape (n_rows,)
        Each row's index into `classes`: bool for two classes, and otherwise int32.
    """
    classes, codes = find_classes(as_column(as_labels(y), "y", n_rows))
    if (count := len(classes)) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; at least 2 are required")
    if count > 2 and classes.dtype.kind == "f" and (classes % 1).any():
        example = classes[(classes % 1).argmax()]
        raise ValueError(f"y looks continuous ({count} values, such as {example}); expected labels")
    if count > MAX_CLASSES:
        raise ValueError(f"y has more than {MAX_CLASSES:,} distinct values; expected class labels")
    return classes, codes.astype(bool if count == 2 else np.int32, copy=False)


def factorize(values: Array) -> tuple[Array, Array]:
    """Return the sorted distinct values, and each row's index into them."""
    return kernels.labels.encode_two_classes(values) or _factorize_multiclass(values)


def _factorize_multiclass(labels: Array) -> tuple[Array, Array]:
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < len(labels):
        is_present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        codes = np.cumsum(is_present, dtype=np.int32) - 1
        return np.flatnonzero(is_present).astype(labels.dtype), codes.take(labels)
    classes = np.unique(labels)
    return classes, np.searchsorted(classes, labels)


def as_binary_targets(
    y: Any, n_rows: int, name: str = "y", *, allow_fractions: bool = False
) -> Array:
    """Return y, of shape (n_rows,), as booleans if all its values are 0 or 1.

    With `allow_fractions`, other values in [0, 1] are valid too, and the result is then float64.
    """
    values = as_column(as_numeric_array(as_labels(y, name), name), name, n_rows)
    if (encoded := kernels.labels.encode_two_classes(values)) and encoded[0].tolist() == [0, 1]:
        return encoded[1]
    if (is_binary := (values == 0) | (values == 1)).all():
        return values == 1
    is_valid = (values >= 0) & (values <= 1) if allow_fractions else is_binary
    if not is_valid.all():
        row, expected = is_valid.argmin(), "values in [0, 1]" if allow_fractions else "only 0 and 1"
        raise ValueError(f"{name} must hold {expected}, but has {values[row]} at row {row}")
    return as_float64_array(values)


def is_missing(label: Any) -> bool:
    """Return whether a scalar is None, NaN, NaT or pandas.NA."""
    try:
        return label is None or bool(label != label)
    except TypeError:  # bool(pandas.NA) raises.
        return True


def _raise_if_missing(labels: Array) -> None:
    for row, label in enumerate(labels):
        if is_missing(label):
            raise ValueError(f"y has a missing value ({label}) at row {row}") from None


def compute_class_totals(y: Array, sample_weight: Floats | None, n_classes: int) -> Floats:
    """Return the total sample weight of each class, of shape (n_classes,).

    y holds class indices, booleans, or probabilities of class 1.
    """
    if y.dtype.kind == "i":
        return np.bincount(y, sample_weight, n_classes).astype(np.float64)
    if sample_weight is not None:
        return np.array([sample_weight @ (~y if y.dtype == bool else 1 - y), sample_weight @ y])
    positive_total = np.count_nonzero(y) if y.dtype == bool else y.sum()
    return np.array([len(y) - positive_total, positive_total], dtype=np.float64)


def compute_class_factors(classes: Array, totals: Array, class_weight: Any) -> Floats:
    """Return the factor by which `class_weight` multiplies the sample weights of each class.

    "balanced" gives ``mean(totals) / totals``, over the classes whose total weight is positive.
    """
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals[totals > 0].mean() / np.where(totals, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    # If every class has a key, an extra key may be a class that a cross-validation fold lacks.
    if unknown and len(class_weight) - len(unknown) < len(labels):
        raise ValueError(f"class_weight names {unknown[0]!r}, but the classes in y are {labels}")
    weights = [(class_weight.get(label, 1), f"class_weight[{label!r}]") for label in labels]
    return np.array([require_positive(value, name, allow_zero=True) for value, name in weights])


def renumber_present_classes(is_present: Array) -> Array:
    """Return each class's index among those in the mask `is_present`, as bool if there are two."""
    new_indices = np.maximum(np.cumsum(is_present) - 1, 0)
    return new_indices.astype(bool if is_present.sum() == 2 else np.int32)
