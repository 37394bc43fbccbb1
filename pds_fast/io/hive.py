"""Hive partition keys: directory names such as ``year=2020``, read as columns."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pds_fast.utils.validation import can_parse_number

NULL_VALUE = "__HIVE_DEFAULT_PARTITION__"
_BOOLEANS = {"true": True, "false": False}


class PartitionKey:
    """A key and its value in the path of each file, which is None if missing."""

    def __init__(self, name: str, text_by_path: dict[str, str | None]) -> None:
        self.name, self._text_by_path = name, text_by_path
        self.is_constant = len(set(text_by_path.values())) == 1
        self._texts = {text for text in text_by_path.values() if text is not None}
        self._is_boolean = all(text.lower() in _BOOLEANS for text in self._texts)
        self.is_categorical = not (self._is_boolean or all(map(can_parse_number, self._texts)))
        self._parse = self._select_parser()

    def get_value(self, path: str, *, as_number: bool, as_text: bool) -> Any:
        """Return the key's value for `path`, or None if it is missing."""
        if (text := self._text_by_path[path]) is None:
            return None
        if as_number and can_parse_number(text):
            return float(text)
        return text if as_text and not as_number else self._parse(text)

    def _select_parser(self) -> Callable[[str], object]:
        """Return a parser whose results convert back to the same text, so 007 stays text."""
        if self._is_boolean:
            return lambda text: _BOOLEANS[text.lower()]
        for parse in (int, float):
            with suppress(ValueError):
                if all(str(parse(text)) == text and len(text) < 19 for text in self._texts):
                    return parse
        return str


def find_partition_keys(paths: Sequence[str]) -> list[PartitionKey]:
    """Return the keys in the directory names of `paths`, in order of first occurrence."""
    keys: dict[str, dict[str, str | None]] = {}
    for path in paths:
        for directory in Path(os.path.abspath(path)).parent.parts:
            name, equals_sign, text = map(unquote, directory.partition("="))
            if name and equals_sign:
                if name not in keys:
                    keys[name] = dict.fromkeys(paths)
                keys[name][path] = None if text in ("", NULL_VALUE) else text
    return [PartitionKey(name, text_by_path) for name, text_by_path in keys.items()]
