"""Detects the format of a scan's files from their contents, and creates the matching reader."""

from collections.abc import Callable
from pkgutil import resolve_name

from pds_fast.encoding.schema import Schema
from pds_fast.io.reader import BatchReader, translate_read_errors
from pds_fast.io.scan import Scan
from pds_fast.io.streams import open_bytes
from pds_fast.io.svmlight import is_svmlight

FORMATS: dict[str, tuple[Callable[[bytes], bool], str]] = {
    "Parquet": (lambda prefix: prefix.startswith(b"PAR1"), "pds_fast.io.parquet:ParquetReader"),
    "svmlight": (is_svmlight, "pds_fast.io.svmlight:SvmlightReader"),
    "CSV": (lambda prefix: True, "pds_fast.io.csv:CsvReader"),
}
"""Maps each format to a predicate on the first 64 KiB of decompressed data, and to its reader.

The first match is used. A reader is imported on use, so that only CSV loads DuckDB.
"""


def open_reader(
    scan: Scan, schema: Schema | None, n_threads: int, *, labeled: bool, keep: tuple[str, ...] = ()
) -> BatchReader:
    """Return the reader for the files of `scan`. `BatchReader` documents the parameters."""
    formats = {_detect_format(path): path for path in scan.paths}
    if len(formats) > 1:
        examples = " and ".join(f"{path} is {name}" for name, path in formats.items())
        raise ValueError(f"all files must have the same format, but {examples}")
    reader_type: type[BatchReader] = resolve_name(FORMATS[formats.popitem()[0]][1])
    return reader_type(scan, schema, n_threads, labeled, keep)


def _detect_format(path: str) -> str:
    with translate_read_errors(path), open_bytes(path) as stream:
        prefix = stream.read(2**16)
    return next(name for name, (matches, _) in FORMATS.items() if matches(prefix))
