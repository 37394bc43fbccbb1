"""Defines `scan`, which describes the files and columns to read. It imports no reader."""

import codecs
import glob
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pds_fast.encoding.schema import as_list
from pds_fast.exceptions import Option, OptionError
from pds_fast.utils.public_api import set_public_module

DEFAULT_MISSING_TOKENS = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "?")


@dataclass(frozen=True)
class Dialect:
    """The syntax of a CSV file. A `separator` or `decimal` of None is detected."""

    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str = "utf-8"
    header: bool = True
    not_missing: tuple[str, ...] = ()
    """The tokens that are values in categorical and target columns."""
    missing: tuple[str, ...] = DEFAULT_MISSING_TOKENS
    """All missing-value tokens, including the default ones."""

    def __post_init__(self) -> None:
        for name, mark in (("separator", self.separator), ("thousands", self.thousands)):
            is_valid = isinstance(mark, str) and len(mark) == 1 and mark not in '"\r\n'
            if mark is not None and not is_valid:
                raise OptionError(Option(name), f" must be one character, not {mark!r}")
        if self.decimal not in (None, ".", ","):
            raise OptionError(Option("decimal"), f" must be '.' or ',', not {self.decimal!r}")
        if self.decimal and self.decimal == self.thousands:
            raise OptionError(Option("decimal"), " must differ from ", Option("thousands"))
        if self.header not in (True, False) or type(self.header) is int:
            raise OptionError(Option("header"), f" must be True or False, not {self.header!r}")
        if conflicts := set(self.extra_missing).intersection(self.not_missing):
            message = f"{min(conflicts)!r} is a missing-value token of the scan or the model, so it"
            raise OptionError(message, " cannot be in the ", Option("not_missing"), " option")
        try:
            "".encode(self.encoding)  # This also rejects codecs that are not text encodings.
        except (LookupError, TypeError):
            message = f" must name a Python text codec, such as cp1252, not {self.encoding!r}"
            raise OptionError(Option("encoding"), message) from None
        object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)

    @property
    def extra_missing(self) -> tuple[str, ...]:
        """The tokens in `missing` that are not default ones."""
        return tuple(token for token in self.missing if token not in DEFAULT_MISSING_TOKENS)

    def add_missing_tokens(self, tokens: Iterable[str]) -> Self:
        return replace(self, missing=tuple(dict.fromkeys([*self.missing, *tokens])))


@set_public_module
@dataclass(frozen=True)
class Scan:
    """Files to fit or predict on, as returned by `scan`."""

    paths: tuple[str, ...]
    target: str | None
    weight: str | None
    features: tuple[str, ...] | None
    ignore: tuple[str, ...]
    categorical: tuple[str, ...]
    drop_missing: bool
    dialect: Dialect
    keep_case: bool
    first_index: int | None
    on_read: Callable[[int, int], object] | None = None
    """A callback that receives the number of rows read so far and the estimated total."""
    label_tokens: tuple[str, ...] = ()
    """The default missing-value tokens that are classes of a fitted model."""

    def with_options(self, categorical: Any, drop_missing: bool) -> Self:
        """Return a scan that also has the `categorical` and `drop_missing` arguments of `fit`."""
        names = self.categorical + _as_strings(categorical)
        return replace(self, categorical=names, drop_missing=self.drop_missing or drop_missing)

    def with_classes(self, classes: Iterable[Any]) -> Self:
        """Return a scan in which a fitted model's classes, such as NA, are not missing labels."""
        tokens = tuple(label for label in map(str, classes) if label in DEFAULT_MISSING_TOKENS)
        return replace(self, label_tokens=tokens)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"dialect": vars(self.dialect)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the `Dialect`, which is pickled as a dict because its module is not public."""
        vars(self).update(state)
        if isinstance(self.dialect, dict):
            vars(self)["dialect"] = Dialect(**self.dialect)


@set_public_module
def scan(
    source: Any,
    target: str | None = None,
    *,
    weight: str | None = None,
    features: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    categorical: Iterable[str] = (),
    drop_missing: bool = False,
    header: bool = True,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8",
    missing: Iterable[str] = (),
    not_missing: Iterable[str] = (),
    keep_case: bool = False,
    first_index: int | None = None,
) -> Scan:
    """Describe Parquet, CSV or svmlight files of any size, to pass as X.

    The files are read when a fit or a prediction uses them, which requires the ``files`` extra.

    Parameters
    ----------
    source : path-like or list of path-like
        Files, glob patterns or directories.
    target : str, optional
        The label column. Predictions and svmlight files do not need one.
    weight : str, optional
        The column of sample weights.
    features, ignore : list of str, optional
        The columns to use, or to exclude. The default is all except `target` and `weight`.
    categorical : list of str, optional
        The columns to one-hot encode, in addition to those that Parquet stores as categories.
    drop_missing : bool, default=False
        Whether to drop the rows that have a missing value instead of raising ValueError.
    header : bool, default=True
        Whether CSV files have a header line. Without one, the columns are named x0, x1, ...
    separator, decimal, thousands : str, optional
        The field separator, decimal mark and thousands separator of CSV files. The first two are
        detected by default.
    encoding : str, default="utf-8"
        The Python codec of CSV files.
    missing : list of str, optional
        Tokens that mean a missing value, in addition to an empty CSV cell and the defaults, such as
        NA and NULL. The model saves them, and applies them to the files that it predicts on.
    not_missing : list of str, optional
        Default tokens to read as levels or labels, such as "NA" for Namibia.
    keep_case : bool, default=False
        Whether "A" and "a" in CSV files are distinct labels or levels instead of an error.
    first_index : {0, 1}, optional
        The index of the first column in svmlight files. By default, a fit uses 0 if that index
        occurs and otherwise 1, and the model saves the result.

    Returns
    -------
    Scan
        The resolved paths and the options.
    """
    if first_index not in (None, 0, 1):
        raise OptionError(Option("first_index"), f" must be 0 or 1, not {first_index!r}")
    paths: dict[str, str] = {}  # Keyed by the real path, so that each file is read once.
    for pattern in as_list(source):
        for path in _expand_pattern(os.fspath(pattern)):
            paths.setdefault(os.path.realpath(path), path)
    if not paths:
        raise OptionError(Option("source"), " must name at least one file")
    not_missing = _as_strings(not_missing)
    dialect = Dialect(separator, decimal, thousands, encoding, header, not_missing)
    return Scan(
        tuple(paths.values()),
        None if target is None else str(target),
        None if weight is None else str(weight),
        None if features is None else _as_strings(features),
        _as_strings(ignore),
        _as_strings(categorical),
        bool(drop_missing),
        dialect.add_missing_tokens(map(str.strip, _as_strings(missing))),
        bool(keep_case),
        first_index,
    )


def _as_strings(values: Any) -> tuple[str, ...]:
    return tuple(map(str, as_list(values)))


def _expand_pattern(pattern: str) -> list[str]:
    """Return the files that `pattern` matches in natural order, with part-2 before part-10."""
    pattern = os.path.expanduser(pattern)
    if os.path.isdir(pattern):
        entries = Path(pattern).rglob("*")
        matches = [str(path) for path in entries if not _is_hidden(path.relative_to(pattern))]
    elif os.path.exists(pattern):
        if not os.path.isfile(pattern):
            raise ValueError(f"{pattern} is not a regular file, so it cannot be read twice")
        return [pattern]
    else:
        matches = glob.glob(pattern, recursive=True)
    if not (files := list(filter(os.path.isfile, matches))):
        raise FileNotFoundError(f"no file matches {pattern}")
    return sorted(files, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))


def _is_hidden(path: Path) -> bool:
    """Return whether `path` is hidden or metadata, such as Spark's _SUCCESS and .crc files."""
    return any(part.startswith(("_", ".")) for part in path.parts)
