"""Reads svmlight files, in which each line is a label followed by ``index:value`` pairs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from pds_fast.encoding.categorical import CategoricalColumn
from pds_fast.encoding.schema import Schema
from pds_fast.encoding.table import Table
from pds_fast.exceptions import Option, OptionError
from pds_fast.io.reader import Batch, BatchReader
from pds_fast.io.streams import open_bytes
from pds_fast.io.text_values import parse_numeric_labels
from pds_fast.utils.typing import Array

BLOCK_BYTES = 2**23
MAX_LINE_BYTES = 2**27
MAX_COLUMNS = 2**26
_IGNORED_TEXT = re.compile(rb"#[^\n]*|[ \t]qid:\d+|\xef\xbb\xbf")
"""Matches comments, query identifiers and the byte-order mark."""
_LABEL = rb"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
_FIRST_LINES = re.compile(rb"\s*(?:%b\s+)+\d+:[^\n]*+\s*+(?:$|%b(?:\s|$))" % (_LABEL, _LABEL))


def is_svmlight(prefix: bytes) -> bool:
    """Return whether `prefix` is the start of an svmlight file."""
    return bool(_FIRST_LINES.match(_IGNORED_TEXT.sub(b"", prefix)))


class SvmlightReader(BatchReader):
    def __post_init__(self) -> None:
        super().__post_init__()
        scan, self.schema = self.scan, self.fitted_schema or Schema(0)
        named_columns = (scan.weight, scan.features, scan.ignore, scan.categorical, self.keep)
        if any(named_columns) or self.schema.levels:
            raise ValueError("svmlight files have no named or categorical columns")
        if scan.dialect.extra_missing:
            raise OptionError("the ", Option("missing"), " option does not apply to svmlight files")
        if scan.first_index is not None:
            self.schema = replace(self.schema, first_index=scan.first_index)
        elif self.fitted_schema and self.schema.first_index is None:
            message = "the model was not fitted on svmlight files, so set the "
            raise OptionError(message, Option("first_index"), " option to 0 or 1")

    def parse_labels(self, labels: Array) -> Array:
        return parse_numeric_labels(labels)

    def read_file(self, path: str) -> Iterator[Batch]:
        line_number, min_index = 1, self.schema.first_index or 0
        for block in _read_blocks(path):
            # Searching for single bytes is much faster than the regular expression.
            has_ignored_text = line_number == 1 or b"#" in block or b"q" in block
            text = _IGNORED_TEXT.sub(b"", block) if has_ignored_text else block
            try:
                X, labels = _parse_lines(text, min_index)
            except ValueError:
                raise _find_first_error(path, line_number, text.split(b"\n"), min_index) from None
            yield Table(self.schema, X.shape[0], X, [], labels, is_svmlight=True), []
            line_number += block.count(b"\n")


def _read_blocks(path: str) -> Iterator[bytes]:
    """Yield blocks of about `BLOCK_BYTES` that end at a line boundary."""
    remainder = b""
    with open_bytes(path) as stream:
        while chunk := stream.read(BLOCK_BYTES):
            lines, newline, remainder = (remainder + chunk).rpartition(b"\n")
            if len(remainder) > MAX_LINE_BYTES:
                raise ValueError(f"{path} has a line longer than {MAX_LINE_BYTES:,} bytes")
            yield lines + newline
    yield remainder


def _parse_lines(text: bytes, min_index: int) -> tuple[Any, CategoricalColumn]:
    """Return a CSR array with the column indices as written, and the labels as text."""
    # Format detection imports this module for every file, so these slow imports are deferred.
    from pyarrow import compute
    from scipy import sparse

    lines = compute.split_pattern(pa.array([text]).cast(pa.string()), "\n").flatten()
    lines = compute.ascii_trim_whitespace(lines)
    fields = compute.ascii_split_whitespace(lines.filter(compute.not_equal(lines, "")))
    offsets, tokens = fields.offsets.to_numpy(), fields.flatten()
    is_pair = np.ones(len(tokens), bool)
    is_pair[offsets[:-1]] = False
    labels, pairs = tokens.take(offsets[:-1]), compute.split_pattern(tokens.filter(is_pair), ":")
    if (np.diff(pairs.offsets.to_numpy()) != 2).any():
        raise ValueError("a token that is not index:value")
    indices = compute.list_element(pairs, 0).cast(pa.int32()).to_numpy()
    values = compute.list_element(pairs, 1).cast(pa.float64()).to_numpy()
    if not (np.isfinite(values).all() and np.isfinite(labels.cast(pa.float64()).to_numpy()).all()):
        raise ValueError("a value that is not finite")
    n_columns = int(indices.max(initial=0)) + 1
    if indices.min(initial=1) < min_index or n_columns > MAX_COLUMNS:
        raise ValueError(f"an index outside the range {min_index} to {MAX_COLUMNS - 1:,}")
    indptr = offsets - np.arange(len(offsets), dtype=np.int32)
    X = sparse.csr_array((values, indices, indptr), (len(labels), n_columns))
    return X, CategoricalColumn.from_arrow(labels, keep_dtype=True)


def _find_first_error(path: str, first_line: int, lines: list[bytes], min_index: int) -> ValueError:
    """Locate the first invalid line by bisection, so that one parser defines what is valid."""
    while True:
        half = lines[: max(len(lines) // 2, 1)]
        try:
            _parse_lines(b"\n".join(half), min_index)
        except ValueError as error:
            if len(half) == 1:
                cause = error if type(error) is ValueError else f"invalid text ({error!s:.100})"
                return ValueError(f"line {first_line} of {path} has {cause}")
            lines = half
        else:
            first_line, lines = first_line + len(half), lines[len(half) :]
