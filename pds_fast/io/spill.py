"""Caches parsed tables in a temporary file, so that text is parsed once and not on every pass.

The file is unlinked, so the operating system frees it however the process ends. No other process
can open it by name, which makes its contents safe to unpickle.
"""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Generator

from pds_fast.encoding.table import Table

_MMAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)


class SpillFile:
    """A sequence of tables, each stored as a pickle followed by its aligned array buffers."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._layouts: list[tuple[int, list[slice]]] = []
        self._size = 0

    def append_table(self, table: Table) -> None:
        """Append `table` to the file."""
        buffers: list[pickle.PickleBuffer] = []
        pickled = memoryview(pickle.dumps(table, 5, buffer_callback=buffers.append))
        slices, end = [], 0
        for segment in [pickled, *(buffer.raw() for buffer in buffers)]:
            start = _round_up(end, 64)
            slices.append(slice(start, end := start + len(segment)))
            self._write_at(segment, self._size + start)
        # If the last segment is empty, the file must still extend to its offset.
        self._write_at(memoryview(b"\0"), self._size + end)
        self._layouts.append((self._size, slices))
        self._size += _round_up(end + 1, mmap.ALLOCATIONGRANULARITY)

    def read_tables(self) -> Generator[Table, None, None]:
        """Yield the tables in order. Each stays memory-mapped only while it is referenced."""
        descriptor = self._file.fileno()
        for offset, slices in self._layouts:
            size = slices[-1].stop
            mapping = mmap.mmap(descriptor, size, _MMAP_FLAGS, mmap.PROT_READ, offset=offset)
            pickled, *buffers = (memoryview(mapping)[span] for span in slices)
            yield pickle.loads(pickled, buffers=buffers)

    def _write_at(self, data: memoryview, offset: int) -> None:
        try:
            self._file.seek(offset)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise OSError(
                f"the parsed rows do not fit in {tempfile.gettempdir()} ({error.strerror}); "
                "set TMPDIR to a directory with more free space"
            ) from None


def _round_up(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
