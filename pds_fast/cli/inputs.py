"""Converts the arguments of a subcommand to a `Scan` with a progress bar."""

import inspect
import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from pds_fast.io.scan import Scan, scan
from pds_fast.utils.optional_imports import import_optional


@contextmanager
def open_scan(arguments: Namespace, source: Any = None) -> Iterator[tuple[Scan, Any]]:
    """Yield a scan of `source`, or else of `arguments.data`, and the tqdm bar that it updates.

    The bar is shown on standard error if that is a terminal.
    """
    values, parameters = vars(arguments), inspect.signature(scan).parameters
    options = {name: values[name] for name in parameters if name in values}
    if arguments.separator in ("tab", r"\t"):
        options["separator"] = "\t"
    files = scan(source or arguments.data, **options)
    if (output := values.get("output")) is not None:
        _check_output(output, [*files.paths, values.get("model", "")])
    tqdm = import_optional("tqdm", "cli").tqdm
    with tqdm(desc="reading", unit=" rows", unit_scale=True, leave=False, disable=None) as bar:
        yield replace(files, on_read=None if bar.disable else partial(_update_bar, bar)), bar


def _update_bar(bar: Any, n_rows: int, expected_rows: int) -> None:
    if n_rows < bar.n:  # A new pass has started.
        bar.reset()
    bar.total = max(n_rows, expected_rows) if expected_rows else None
    bar.update(n_rows - bar.n)


def _check_output(output: str, inputs: list[str]) -> None:
    """Reject an invalid `output` path before any data is read."""
    if not os.path.isdir(directory := os.path.dirname(os.path.realpath(output))):
        raise ValueError(f"{output} cannot be written: the directory {directory} does not exist")
    if os.path.exists(output) and any(path and os.path.samefile(path, output) for path in inputs):
        raise ValueError(f"{output} is an input, and the output would replace it")
