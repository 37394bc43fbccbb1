"""Decompresses and decodes text files."""

import io
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pyarrow as pa

_MAGIC_NUMBERS = {
    "gzip": rb"\x1f\x8b",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # The second is a skippable frame.
    "bz2": rb"BZh[1-9]1AY&SY",
    "lz4": rb"\x04\x22\x4d\x18",
}


def detect_compression(path: str) -> str | None:
    """Return the codec that the magic number of the file identifies, or None."""
    with open(path, "rb") as file:
        prefix = file.read(16)
    return next((name for name, magic in _MAGIC_NUMBERS.items() if re.match(magic, prefix)), None)


def open_bytes(path: str) -> pa.NativeFile:
    """Open a decompressing stream, which raises OSError on truncated or corrupt data."""
    return pa.input_stream(path, detect_compression(path))


def open_text(path: str, encoding: str) -> io.TextIOWrapper:
    """Open a decompressing and decoding stream that translates all line endings to LF."""
    return io.TextIOWrapper(open_bytes(path), encoding)


@contextmanager
def create_normalized_copy(path: str, encoding: str) -> Iterator[str]:
    """Yield the path of an unlinked temporary copy: uncompressed UTF-8 with LF line endings.

    Lines that contain only spaces become blank lines.
    """
    with tempfile.TemporaryFile("w", encoding="utf-8") as copy:
        with open_text(path, encoding) as lines:
            copy.writelines(line if line.strip(" \n") else "\n" for line in lines)
        copy.flush()
        yield f"/dev/fd/{copy.fileno()}"


@contextmanager
def verify_compression(path: str) -> Iterator[None]:
    """Decompress `path` in another thread while the block runs, and raise OSError if it is corrupt.

    DuckDB ignores gzip checksums and truncated zstd frames. Corruption also causes parse errors,
    so the OSError replaces a ValueError from the block.
    """
    canceled = Event()

    def read_to_end() -> None:
        with open_bytes(path) as stream:
            while not canceled.is_set() and stream.read_buffer(2**20).size:
                pass

    with ThreadPoolExecutor(1, "pds_fast checksum") as executor:
        verification = executor.submit(read_to_end)
        try:
            try:
                yield
            except ValueError:
                verification.result()
                raise
            verification.result()
        finally:
            canceled.set()
