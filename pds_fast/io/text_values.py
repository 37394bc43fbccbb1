"""Parses and normalizes the labels and category levels of text files."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pds_fast.exceptions import Option, OptionError
from pds_fast.utils.typing import Array

# Digits with a leading zero are a code, and more than 15 digits are an identifier.
_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})([.,]\d{1,2}|\.\d*)?([eE][+-]?\d{1,2})?", re.ASCII)
_PLACEHOLDER = re.compile(
    r"[-\u2013\u2014_.?*/]*|\\N|#[A-Z/0]+[!?]|[<(]?(n[./]?a\.?|nan|nat|null|none|nil|missing)[>)]?",
    re.IGNORECASE,
)


def is_placeholder(text: str) -> bool:
    """Return whether `text` is a common way to write "no value", such as -, None or \\N."""
    return bool(_PLACEHOLDER.fullmatch(text))


def parse_label(text: str) -> str | float:
    """Return `text` as a number if it is one, and otherwise unchanged."""
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) else text


def parse_text_labels(texts: Array) -> Array:
    """Return numbers if every label is one, so that 1 and 1.0 are one class, and otherwise text."""
    is_numeric = all(map(_NUMBER.fullmatch, texts))
    return parse_numeric_labels(texts) if is_numeric else texts.astype(str)


def parse_numeric_labels(texts: Array) -> Array:
    """Return int64 labels if all are exactly representable integers, and otherwise float64."""
    values = np.array([float(text.replace(",", ".")) for text in texts])
    is_integral = not (values % 1).any() and np.abs(values).max() < 2**53
    return values.astype(np.int64) if is_integral else values


class CaseConflictChecker:
    """Rejects a value that differs only in letter case from an earlier value or a fitted level."""

    def __init__(self, fitted_levels: Sequence[Any]) -> None:
        self._spellings: dict[str, set[str]] = {}
        self._is_training = not fitted_levels
        for level in fitted_levels:
            if isinstance(level, str):
                self._spellings.setdefault(_fold_case(level), set()).add(level.strip())

    def check_values(self, values: Iterable[str], column_name: str, path: str) -> None:
        """Raise on a conflict. Without fitted levels, also record each new value."""
        get_spellings = self._spellings.setdefault if self._is_training else self._spellings.get
        for value in values:
            if value not in (spellings := get_spellings(_fold_case(value), {value})):
                message = f"column {column_name!r} of {path} has both {value!r} and "
                message += f"{min(spellings)!r}. Use one spelling or, if they are distinct, the "
                raise OptionError(message, Option("keep_case"), " option")


def normalize_cell(cell: str) -> str:
    """Strip spaces, and any quotation marks that they hid from the parser, and apply NFC."""
    text = cell.strip()
    if cell[:1].isspace() and len(text) > 1 and text[0] == text[-1] == '"':
        text = text[1:-1].replace('""', '"').strip()
    return unicodedata.normalize("NFC", text)


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
