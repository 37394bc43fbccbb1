"""Reads and writes the format in docs/model-file.md. Reading executes no code from the file."""

import json
import os
import re
import struct
import zlib
from importlib import import_module
from typing import Any

import numpy as np

from pds_fast.utils.atomic_write import FilePath, open_atomic
from pds_fast.utils.typing import Array

MAGIC = b"\x89PDSFAST"
VERSION = 3
PREFIX = struct.Struct("<8sIQQ")
"""The magic number, the version, and the byte counts of the header and of the coefficients."""
CHECKSUM = struct.Struct("<I")
MAX_LABEL_BYTES = 2**28

_SCALAR_FIELD_TYPES = {"loss": str, "converged": bool, "n_iter": int, "fit_intercept": bool}
_FLOAT_FIELDS = ("objective", "C", "l1_ratio")
_TAGGED_TYPES = {"decimal": "Decimal", "uuid": "UUID"}
"""The label types that are stored as ``{module name: text}``."""


def write_model_file(path: FilePath, fields: dict[str, Any]) -> None:
    """Write the `fields` of a `Model`, atomically replacing any file at `path`."""
    w = np.column_stack([fields["coef"], fields["intercept"]]).astype("<f8", order="C")
    header = {
        "shape": w.shape,
        "classes": _encode_labels(fields["classes"]),
        "feature_names": fields["feature_names"],
        "levels": list(fields["levels"].items()),
        "first_index": fields["first_index"],
        "missing_tokens": fields["missing_tokens"],
        **{name: convert(fields[name]) for name, convert in _SCALAR_FIELD_TYPES.items()},
        **{name: repr(float(fields[name])) for name in _FLOAT_FIELDS},  # JSON has no inf or NaN.
    }
    header_bytes = json.dumps(header).encode()
    prefix = PREFIX.pack(MAGIC, VERSION, len(header_bytes), w.nbytes)
    checksum = CHECKSUM.pack(zlib.crc32(w.data, zlib.crc32(prefix + header_bytes)))
    with open_atomic(path) as file:
        file.writelines([prefix, header_bytes, w.data, checksum])


def read_model_file(path: FilePath) -> dict[str, Any]:
    """Verify the file's size and checksum, and return the fields of the `Model` that it stores."""
    with open(name := os.fspath(path), "rb") as file:
        prefix = file.read(PREFIX.size)
        if not prefix or prefix[: len(MAGIC)] != MAGIC[: len(prefix)]:
            raise ValueError(f"{name} is not a pds_fast model file")
        if len(prefix) < PREFIX.size:
            raise ValueError(f"{name} is truncated: it has only {len(prefix)} bytes")
        _, version, header_size, coefficients_size = PREFIX.unpack(prefix)
        if version > VERSION:
            limit = f"this pds_fast reads up to version {VERSION}"
            raise ValueError(f"{name} has format version {version}, but {limit}; upgrade pds_fast")
        remainder = memoryview(file.read())

    size = PREFIX.size + len(remainder)
    if size != (expected_size := PREFIX.size + header_size + coefficients_size + CHECKSUM.size):
        state = "truncated or damaged" if size < expected_size else "damaged"
        raise ValueError(f"{name} is {state}: it has {size:,} bytes instead of {expected_size:,}")
    body, checksum = remainder[: -CHECKSUM.size], remainder[-CHECKSUM.size :]
    if CHECKSUM.unpack(checksum)[0] != zlib.crc32(body, zlib.crc32(prefix)):
        raise ValueError(f"{name} is damaged: its CRC-32 checksum does not match its contents")
    try:
        return _decode_fields(json.loads(bytes(body[:header_size])), body[header_size:])
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"{name} is damaged: its header is invalid ({error!r})") from None


def _decode_fields(header: dict[str, Any], coefficient_bytes: memoryview) -> dict[str, Any]:
    n_scores, n_coefficients = header["shape"]
    w = np.frombuffer(coefficient_bytes, "<f8").reshape(n_scores, n_coefficients)
    return {
        "coef": w[:, :-1],
        "intercept": w[:, -1],
        "classes": _decode_labels(**header["classes"]),
        "feature_names": None if (names := header["feature_names"]) is None else tuple(names),
        "levels": dict(header.get("levels", ())),  # Added in version 2.
        "first_index": header.get("first_index"),  # Added in version 2.
        "missing_tokens": header.get("missing_tokens", ()),  # Added in version 3.
        **{name: convert(header[name]) for name, convert in _SCALAR_FIELD_TYPES.items()},
        **{name: float(header[name]) for name in _FLOAT_FIELDS},
    }


def _encode_labels(classes: Array) -> dict[str, Any]:
    """Return the header's "classes" entry, which `_decode_labels` takes as keyword arguments."""
    _check_label_bytes(classes.nbytes)
    kind = classes.dtype.kind
    values = (classes.astype(np.int64) if kind in "Mm" else classes).tolist()
    values = [value.decode("latin-1") if kind == "S" else _encode_label(value) for value in values]
    return {"dtype": "T" if kind == "T" else classes.dtype.str, "values": values}


def _encode_label(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if type(label) in (bool, int, float, str):
        return label
    for tag in _TAGGED_TYPES:
        if isinstance(label, _import_tagged_type(tag)):
            return {tag: str(label)}
    supported_types = "numbers, strings, booleans, UUIDs or NumPy dates"
    raise ValueError(f"the label {label!r} cannot be saved; use {supported_types}")


def _decode_labels(dtype: str, values: list[Any]) -> Array:
    if not re.fullmatch(r"[<>|]?[biufMmSUTO]\d*(\[\w+\])?", dtype):
        raise ValueError(f"the label dtype {dtype!r} is not supported")
    label_dtype = np.dtype(dtype)
    _check_label_bytes(label_dtype.itemsize * len(values))
    if label_dtype.kind == "S":
        values = [bytes(value, "latin-1") for value in values]
    elif label_dtype.kind == "O":
        values = list(map(_decode_label, values))
    return np.array(values, label_dtype)


def _decode_label(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    [(tag, text)] = value.items()
    return _import_tagged_type(tag)(str(text))


def _import_tagged_type(tag: str) -> Any:
    """Import a label type on demand, so that loading other models does not import its module."""
    type_name = _TAGGED_TYPES[tag]  # This raises KeyError before an unknown module is imported.
    return getattr(import_module(tag), type_name)


def _check_label_bytes(size: int) -> None:
    if size > MAX_LABEL_BYTES:
        raise ValueError(f"the labels take {size:,} bytes, above the limit of {MAX_LABEL_BYTES:,}")
