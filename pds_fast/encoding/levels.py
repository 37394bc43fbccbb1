"""The levels of a categorical column, and the matching of new values to them."""

import re
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pds_fast.utils.typing import Array

if TYPE_CHECKING:
    from decimal import Decimal

Level = bool | int | float | str

_NUMBER = re.compile(r"[+-]?(?=\.?\d)(?P<integer>\d*)(\.\d*)?([eE][+-]?\d{1,4})?", re.ASCII)
_DECIMAL_COMMA = re.compile(r"(?<=\b0),|,(?!\d{3}$)")
"""Matches a decimal comma. The comma in "1,000" may separate thousands, so it does not match."""
_TIME_PREFIX = re.compile(r"\d+(-\d\d-|:\d\d:| day)")
_TIME_NORMALIZATIONS = [
    (re.compile(r"(?<=\d)T(?=\d\d:)"), " "),
    (re.compile(r"(:\d\d)(?:\.0+|(\.\d*[1-9])0*)(?!\d)"), r"\1\2"),
    (re.compile(r"^(?=\d+:)"), "0 days "),
    (re.compile(r" days?,?"), " days"),
    (re.compile(r"(?<=days )(?=\d:)"), "0"),
]


class _NumberKey(NamedTuple):
    """A key that is equal for levels that denote the same number."""

    value: "int | Decimal"
    padded_width: int = 0
    """The count of integer digits if there is a leading zero, as "01" and "1" may be two codes."""


def as_level(value: Any) -> Level:
    """Return `value` as a type that JSON can store. Other types, such as dates, become text."""
    if isinstance(value, timedelta):  # pandas.Timedelta overrides __str__.
        return timedelta.__str__(value)
    value = value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value
    is_json_scalar = type(value) in (bool, int, float, str) and value not in (np.inf, -np.inf)
    return value if is_json_scalar else str(value)


def merge_levels(levels: set[Level]) -> tuple[Level, ...]:
    """Sort the levels, and keep one form of each number: the numeric one, or the shortest text."""
    numeric_levels = [level for level in levels if not isinstance(level, str)]
    candidates, texts = sorted(level for level in levels if isinstance(level, str)), []
    seen_keys = set(map(_get_number_key, numeric_levels)) if candidates else set()
    for text in sorted(candidates, key=len):
        if (key := _get_number_key(text)) is None or key not in seen_keys:
            seen_keys.add(key)
            texts.append(text)
    return *sorted(numeric_levels), *sorted(texts)


class LevelIndex:
    """Maps values to level indices, also where a file and a frame represent them differently.

    An identical level matches first, and then one that is the same number. "07" matches 7 if no
    other level has that value. The first level has the index `start`.
    """

    def __init__(self, levels: Iterable[Any], start: int = 0) -> None:
        self._by_level = {as_level(level): j for j, level in enumerate(levels, start)}

    def get_index(self, value: Any) -> int:
        """Return the index of the level that `value` matches, or -1 if there is none."""
        level = value if type(value) is str else as_level(value)
        if (index := self._by_level.get(level)) is not None:
            return index
        if isinstance(level, str) and (text := _normalize_text(level)) in self._by_text:
            return self._by_text[text]
        if (key := _get_lenient_key(level)) is None:
            return -1
        if (index := self._by_number_key.get(key)) is not None:
            return index
        return self._by_value.get(key.value, self._by_value.get(_shorten_float32(key.value), -1))

    def get_indices(self, values: Array) -> Array:
        """Return `get_index` of each value, as an int32 array."""
        return np.fromiter(map(self.get_index, values), np.int32, len(values))

    @cached_property
    def _by_text(self) -> dict[str, int]:
        return {_normalize_text(k): j for k, j in self._by_level.items() if isinstance(k, str)}

    @cached_property
    def _by_number_key(self) -> dict[_NumberKey, int]:
        """Among levels with equal keys, a number takes precedence, then strictly parsed text."""
        texts = [(k, j) for k, j in self._by_level.items() if isinstance(k, str)]
        numeric_levels = [(k, j) for k, j in self._by_level.items() if not isinstance(k, str)]
        indices = {_get_lenient_key(level): j for level, j in texts}
        indices |= {_get_number_key(level): j for level, j in (*texts, *numeric_levels)}
        return {key: index for key, index in indices.items() if key is not None}

    @cached_property
    def _by_value(self) -> "dict[int | Decimal, int]":
        """Leading zeros are ignored. A value that several levels have maps to -1."""
        indices: dict[int | Decimal, int] = {}
        for key, index in self._by_number_key.items():
            for value in {key.value, _shorten_float32(key.value)}:
                indices[value] = -1 if value in indices else index
        return indices


def find_class_indices(labels: Array, classes: Array) -> Array:
    """Return each label's index into the fitted `classes`. Raise ValueError if it has none."""
    indices = LevelIndex(classes).get_indices(labels)
    if indices.min() < 0:
        label, expected = labels.tolist()[indices.argmin()], classes.tolist()[:20]
        raise ValueError(f"the data has the label {label!r}, but the fitted classes are {expected}")
    return indices


def _normalize_text(text: str) -> str:
    """Strip `text`. Normalize dates and durations, which NumPy and pandas format differently."""
    text = text.strip()
    if not _TIME_PREFIX.match(text):
        return text
    for pattern, replacement in _TIME_NORMALIZATIONS:
        text = pattern.sub(replacement, text)
    return text.removesuffix(" 00:00:00")


def _parse_decimal(text: str) -> "Decimal":
    from decimal import Decimal  # Scoring an array does not import it.

    return Decimal(text)


def _get_number_key(level: Level) -> _NumberKey | None:
    """Return None for text that is not a decimal number. Integers of any size stay exact."""
    if isinstance(level, str):
        if not (match := _NUMBER.fullmatch(level.strip())):
            return None
        digits = match["integer"]
        is_padded = len(digits) > 1 and digits[0] == "0"
        return _NumberKey(_parse_decimal(match[0]), len(digits) if is_padded else 0)
    is_fraction = isinstance(level, float) and not level.is_integer()
    return _NumberKey(_parse_decimal(repr(level)) if is_fraction else int(level))


def _get_lenient_key(level: Level) -> _NumberKey | None:
    """As `_get_number_key`, but also read a decimal comma, "true" and "false"."""
    if isinstance(level, str):
        text = level.strip().lower()
        level = text == "true" if text in ("true", "false") else _DECIMAL_COMMA.sub(".", text)
    return _get_number_key(level)


def _shorten_float32(value: "int | Decimal") -> "int | Decimal":
    """Undo the widening of a float32 fraction: 0.10000000149011612 becomes 0.1."""
    if isinstance(value, int) or not abs(number := float(value)) < 2**23:
        return value
    float32_value = np.float32(number)
    return _parse_decimal(str(float32_value)) if float(float32_value) == number else value
