"""Replaces missing-value tokens, such as NA or -999, in the columns that were read."""

import math
import re
from collections.abc import Collection
from typing import Any

import numpy as np

from pds_fast.encoding.categorical import CategoricalColumn
from pds_fast.exceptions import MessageParts, Option, warn_user
from pds_fast.io.scan import DEFAULT_MISSING_TOKENS, Dialect
from pds_fast.utils.typing import Array
from pds_fast.utils.validation import can_parse_number

_NOT_MISSING_ADVICE = (", name it in the ", Option("not_missing"), " option")


class MissingTokens:
    """Masks the missing-value tokens of a scan, and records them for later messages."""

    def __init__(self, dialect: Dialect, is_text: bool) -> None:
        """Use the default tokens only if `is_text`, since binary formats have nulls."""
        self._tokens = set(dialect.missing if is_text else dialect.extra_missing)
        self._tokens.difference_update(dialect.not_missing)
        extra, thousands = dialect.extra_missing, dialect.thousands or ""
        normalized = (token.replace(thousands, "").replace(",", ".") for token in extra)
        # Read as written too, since a saved token may come from a file with another format.
        spellings = filter(can_parse_number, [*normalized, *extra])
        self._numeric_tokens = [value for value in map(float, spellings) if not math.isnan(value)]
        self._replaced: dict[str, str] = {}
        """The first token that was replaced in each column."""
        self._code_columns: set[str] = set()
        """The columns where NA was replaced among upper-case codes, so it may be a country code."""

    def mask_numbers(self, values: Array, column_name: str) -> Array:
        """Return `values` with NaN for the numeric tokens."""
        if not self._numeric_tokens:
            return values
        tokens = np.array(self._numeric_tokens, values.dtype if values.dtype.kind == "f" else None)
        if not (is_token := np.isin(values, tokens)).any():
            return values
        self._replaced.setdefault(column_name, f"{values[is_token.argmax()]:g}")
        return np.where(is_token, np.nan, values)

    def mask_levels(
        self, column: CategoricalColumn, column_name: str, fitted: Collection[Any]
    ) -> CategoricalColumn:
        """Mask the levels that are tokens, except default tokens that are `fitted` levels."""
        if not self._tokens:
            return column
        is_token = np.fromiter(map(self._is_token, column.levels), bool)
        for index in np.flatnonzero(is_token):
            token = column.levels[index]
            if token in DEFAULT_MISSING_TOKENS and token in fitted:
                is_token[index] = False
            else:
                self._replaced.setdefault(column_name, str(token))
        masked = column.mask_levels(is_token)
        if "NA" in column.levels[is_token].tolist() and _are_codes(masked.levels):
            self._code_columns.add(column_name)
        return masked

    def describe_replaced(self) -> MessageParts:
        """Return a suffix for the missing-value error that lists the replaced tokens, if any."""
        examples = [f"{token!r} in column {name!r}" for name, token in self._replaced.items()]
        message = f". Read as missing: {', '.join(examples[:5])}" if examples else ""
        if set(DEFAULT_MISSING_TOKENS).isdisjoint(self._replaced.values()):
            return (message,)
        return message, "; to read a token as a level", *_NOT_MISSING_ADVICE

    def warn_about_dropped_codes(self) -> None:
        """Warn if NA was replaced in a column whose other values are upper-case codes."""
        if self._code_columns:
            message = f"dropped the rows with 'NA' in column {min(self._code_columns)!r}, whose "
            message += "other values are upper-case codes; if 'NA' is a code too"
            warn_user(message, *_NOT_MISSING_ADVICE)

    def _is_token(self, level: Any) -> bool:
        is_numeric = bool(self._numeric_tokens) and can_parse_number(level)
        return level in self._tokens or (is_numeric and float(level) in self._numeric_tokens)


def _are_codes(levels: Array) -> bool:
    return len(levels) > 0 and all(re.fullmatch(r"[A-Z]{2,5}", str(level)) for level in levels)
