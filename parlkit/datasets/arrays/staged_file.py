"""A file whose writes reach the disk together, or not at all."""

import io
import os
from contextlib import suppress
from pathlib import Path
from typing import Any


class StagedFile(io.RawIOBase):
    """A new file, whose writes wait in RAM until `commit`.

    HDF5 doesn't recover from a write that fails: it leaves the file unreadable, and may crash as it closes. Through
    this, it never sees one.
    """

    def __init__(self, path: Path) -> None:
        self._disk = path.open("xb+", buffering=0)
        self._staged: list[tuple[int, bytes]] = []  # offsets and contents, oldest first
        self._position = self._size = self._committed = 0

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self._size = self._position if size is None else size
        return self._size

    def write(self, content: Any) -> int:
        self._staged.append((self._position, piece := bytes(content)))
        self._position += len(piece)
        self._size = max(self._size, self._position)
        return len(piece)

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        view[:] = self._content(self._position, self._position + len(view))
        self._position += len(view)
        return len(view)

    def commit(self) -> None:
        """The file grows first, since that is what a full disk refuses. If it does, the file stays as it was."""
        try:
            self._put(self._committed, self._content(self._committed, max(self._committed, self._size)))
        except OSError:
            with suppress(OSError):
                self._disk.truncate(self._committed)
            raise
        for offset, piece in self._staged:
            self._put(offset, piece[: max(0, self._committed - offset)])
        self._disk.truncate(self._size)
        self._staged, self._committed = [], self._size

    def close(self) -> None:
        """What has not been committed is dropped."""
        if hasattr(self, "_disk"):
            self._disk.close()
        super().close()

    def _content(self, start: int, end: int) -> bytearray:
        content = bytearray(end - start)
        self._disk.seek(start)
        self._disk.readinto(content)
        for offset, piece in self._staged:
            low, high = max(start, offset), min(end, offset + len(piece))
            if low < high:
                content[low - start : high - start] = piece[low - offset : high - offset]
        return content

    def _put(self, offset: int, content: bytes | bytearray) -> None:
        self._disk.seek(offset)
        rest = memoryview(content)
        while rest:
            rest = rest[self._disk.write(rest) :]
