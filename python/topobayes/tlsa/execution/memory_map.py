"""Objects whose arrays are memory-mapped from a temporary file."""

import os
import pickle
import shutil
import tempfile
import threading
import weakref
from collections.abc import Sequence
from functools import cached_property
from typing import IO, Any, NamedTuple

import numpy as np

_RESERVED_DISK_BYTES = 1 << 30
_ALIGNMENT_BYTES = 64


class FileRecord(NamedTuple):
    """An object pickled without its array data, and the (start, stop) of each array in the file, in bytes."""

    header: bytes
    ranges: list[tuple[int, int]]


class ArrayFile:
    """An append-only, thread-safe temporary file. It is unlinked, so it is deleted even after SIGKILL."""

    def __init__(self, directory: str | None = None) -> None:
        # /tmp is often a file system in memory.
        use_var_tmp = "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK)
        self._directory = directory or ("/var/tmp" if use_var_tmp else tempfile.gettempdir())
        self._lock = threading.Lock()

    def has_capacity(self, byte_count: int) -> bool:
        """Return whether the disk has `byte_count` free bytes beyond its reserve."""
        return byte_count + _RESERVED_DISK_BYTES < shutil.disk_usage(self._directory).free

    def write_object(self, value: object) -> FileRecord:
        """Append the arrays in `value`. If the disk is full, they stay in the record's header."""
        ranges = []

        def write_buffer(buffer: pickle.PickleBuffer) -> bool:
            data = buffer.raw()
            if not (data.nbytes and self.has_capacity(data.nbytes)):
                return True
            with self._lock:
                self._file.write(bytes(-self._file.seek(0, os.SEEK_END) % _ALIGNMENT_BYTES))
                start = self._file.tell()
                ranges.append((start, start + self._file.write(data)))
                self._file.flush()
            return False

        return FileRecord(pickle.dumps(value, protocol=5, buffer_callback=write_buffer), ranges)

    def map_objects(self, records: Sequence[FileRecord]) -> list[Any]:
        """Return the objects of `records`, in one shared mapping: each mapping holds a file descriptor."""
        offsets = [offset for record in records for pair in record.ranges for offset in pair]
        first, pages = min(offsets, default=0), memoryview(b"")
        if offsets:
            with self._lock:
                pages = np.memmap(self._file, np.uint8, "r+", first, max(offsets) - first).data
        return [
            pickle.loads(header, buffers=[pages[start - first : stop - first] for start, stop in ranges])
            for header, ranges in records
        ]

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file
