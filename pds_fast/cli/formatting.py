"""Formats the results of the subcommands as text tables and JSON values."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np


class CommandResult(NamedTuple):
    """The output of a subcommand, with and without ``--json``."""

    json_fields: dict[str, Any]
    text: str


def as_json_value(values: Any) -> Any:
    """Convert NumPy values to lists and numbers, with None for NaN and infinity."""
    values = values.tolist() if isinstance(values, np.ndarray | np.generic) else values
    if isinstance(values, list):
        return list(map(as_json_value, values))
    return None if isinstance(values, float) and not math.isfinite(values) else values


def format_value(value: Any) -> str:
    """Return `value` for display, with control characters escaped."""
    if isinstance(value, float):
        return f"{value:#.5g}" if math.isfinite(value) else "-"
    if type(value) is int:
        return f"{value:,}"
    return str(value) if str(value).isprintable() else repr(value)


def format_table(rows: Iterable[Sequence[Any]]) -> str:
    """Return a text table with the first column left-aligned and the others right-aligned."""
    cells = [list(map(format_value, row)) for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    lines = ("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells)
    return "\n".join(lines)


def format_row_count(n_rows: int, n_dropped: int) -> str:
    return f"{n_rows:,} rows" + f" ({n_dropped:,} more had missing values)" * bool(n_dropped)
