"""Atomic replacement of a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

FilePath = str | os.PathLike[str]


@contextmanager
def open_atomic(path: FilePath) -> Iterator[BinaryIO]:
    """Open a temporary file that replaces `path` if the block exits without an exception."""
    target = os.path.realpath(path)  # Replace a symbolic link's target, not the link.
    if os.path.exists(target) and not os.path.isfile(target):
        raise ValueError(f"{os.fspath(path)} is not a regular file, so it cannot be replaced")
    temporary = os.path.join(os.path.dirname(target), f".pds_fast-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError):
                os.chmod(temporary, os.stat(target).st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException as error:
        with suppress(OSError):
            os.unlink(temporary)
        if isinstance(error, OSError) and error.filename == temporary:
            error.filename = os.fspath(path)
        raise
