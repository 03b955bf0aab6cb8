"""Whole lines from a pipe or a growing file, as soon as they are there."""

import hashlib
import os
import re
import select
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgauge._jit import kernel

MAX_LINE = 1 << 20
_CR, _LF = b"\r\n"
_SAMPLE = 1024  # Bytes at either end of what was read, by which a file is known again.


class Block(NamedTuple):
    data: bytes  # Lines, each with its newline. One over `MAX_LINE` may have lost its middle.
    first: int  # The number of its first line in its file.
    lines: int


@kernel
def _count_lines(data: NDArray[np.uint8]) -> int:
    """`bytes.count` is not vectorised, and NumPy would allocate a byte for every byte."""
    lines = np.uint32(0)
    for i in range(len(data)):
        lines = np.uint32(lines + (data[i] == ord("\n")))
    return int(lines)


@kernel
def _lone_cr_to_lf(data: NDArray[np.uint8]) -> NDArray[np.uint8]:
    out = np.empty_like(data)
    for i in range(len(data) - 1):
        out[i] = _LF if (data[i] == _CR) & (data[i + 1] != _LF) else data[i]
    out[-1] = _LF if data[-1] == _CR else data[-1]
    return out


class Lines(ABC):
    """Cuts bytes into lines. A last line with no newline yet is held back."""

    def __init__(self) -> None:
        self._descriptor = -1
        self.ended = False
        self._line = 0
        self._held = b""
        self._after_cr = False

    @abstractmethod
    def read(self, size: int, timeout: float) -> Block:
        """The lines in about `size` bytes. It waits up to `timeout` seconds if none have come."""

    def position(self) -> dict[str, Any] | None:
        """Where the next line starts, if a later run can go back there."""
        return None

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
            self._descriptor = -1

    def rest(self) -> Block:
        """The line that is held back, as if it had ended."""
        return self._cut(b"\n" if self._held else b"")

    def _cut(self, chunk: bytes) -> Block:
        if chunk:  # A CR ends its line at once, so an LF that follows it ends nothing.
            skip, self._after_cr = self._after_cr and chunk[0] == _LF, chunk[-1] == _CR
            chunk = chunk[skip:]
        if _CR in chunk:
            chunk = _lone_cr_to_lf(np.frombuffer(chunk, np.uint8)).tobytes()
        end = chunk.rfind(b"\n") + 1
        if not end:
            self._held += chunk[: max(MAX_LINE + 1 - len(self._held), 0)]
            return Block(b"", self._line + 1, 0)
        data, self._held = self._held + memoryview(chunk)[:end], chunk[end:]
        lines = _count_lines(np.frombuffer(data, np.uint8))
        self._line += lines
        return Block(data, self._line - lines + 1, lines)


class Pipe(Lines):
    """An open descriptor, read once, up to its end."""

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor

    def read(self, size: int, timeout: float) -> Block:
        chunk = bytearray()
        while len(chunk) < size and select.select([self._descriptor], [], [], timeout)[0]:
            if not (part := os.read(self._descriptor, min(size, 1 << 16))):
                self.ended = True
                break
            chunk += part
            timeout = 0
        return self._cut(bytes(chunk))


class Followed(Lines):
    """A file that grows, and may be renamed or copied and emptied to make way for a new one."""

    def __init__(
        self,
        path: Path,
        position: dict[str, Any] | None,
        *,
        follow: bool,
        lost: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._path, self._follow, self._lost = path, follow, lost
        self._offset = self._reached = 0  # The start of the held line, and its end.
        self._previous = 0  # The inode of the file before this one.
        if position is None:
            self._open(path)
        else:
            self._previous = position["previous"]
            self._find(position)

    def position(self) -> dict[str, Any]:
        return {
            "inode": os.fstat(self._descriptor).st_ino,
            "previous": self._previous,
            "offset": self._offset,
            "line": self._line,
            "sample": self._sample,
        }

    def read(self, size: int, timeout: float) -> Block:
        # Look for a successor first: if this file then has nothing more, its writer has moved on.
        successor = self._successor()
        chunk = os.pread(self._descriptor, size, self._reached)
        end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
        offset = self._reached + end if end else self._offset
        sample = _sample(self._descriptor, offset)
        if self._was_emptied():
            self._find(self.position())
            return self._cut(b"")
        if chunk:
            self._reached, self._offset, self._sample = self._reached + len(chunk), offset, sample
            return self._cut(chunk)
        last = self._cut(b"")
        if successor:
            with suppress(FileNotFoundError):  # Rotated again just now: the next call finds it.
                held, line, inode = self._held, self._line, os.fstat(self._descriptor).st_ino
                self._open(successor)
                self._previous = inode
                last = Block(held + b"\n", line + 1, 1) if held else last
        elif self._follow:
            time.sleep(timeout)
        else:
            self.ended = True
        return last

    def _open(self, path: Path, offset: int = 0, line: int = 0) -> None:
        descriptor = os.open(path, os.O_RDONLY)
        self.close()
        self._descriptor, self._line, self._held = descriptor, line, b""
        self._offset = self._reached = offset
        self._after_cr = offset > 0 and os.pread(descriptor, 1, offset - 1) == b"\r"
        self._sample = _sample(descriptor, offset)

    def _was_emptied(self) -> bool:
        start = self._held[:_SAMPLE]
        return (
            _sample(self._descriptor, self._offset) != self._sample
            or os.pread(self._descriptor, len(start), self._offset) != start
        )

    def _find(self, position: dict[str, Any]) -> None:
        """Go on in whichever file now holds what was read, or else start the present one."""
        files = [*self._relatives()]
        files.sort(key=lambda file: (file[1].st_ino != position["inode"], file[0] != self._path))
        for path, _ in files:
            if _holds(path, position):
                self._open(path, position["offset"], position["line"])
                return
        self._open(self._path)
        self._lost(
            f"{self._path}: the file that was read up to line {position['line']:,} is gone, with "
            "any lines after that; reading the present file from its start"
        )

    def _successor(self) -> Path | None:
        """The file to read after this one, once something has been written to it."""
        own = os.fstat(self._descriptor)
        try:
            present = self._path.stat()
        except FileNotFoundError:
            return None
        if os.path.samestat(own, present) or own.st_size > self._reached:
            return None
        # Several rotations may have gone by: events.csv.1 or events.csv-20250101. A name like
        # events-2.csv is left alone, since it may as well be another stream.
        numbered = re.compile(rf"{re.escape(self._path.name)}[-.][-._\d]+")
        between = [
            (stat.st_mtime_ns, path)
            for path, stat in self._relatives()
            if numbered.fullmatch(path.name)
            and stat.st_mtime_ns >= own.st_mtime_ns
            and stat.st_ino not in (own.st_ino, self._previous, present.st_ino)
        ]
        return min(between)[1] if between else self._path if present.st_size else None

    def _relatives(self) -> Iterator[tuple[Path, os.stat_result]]:
        for path in self._path.parent.iterdir():
            with suppress(OSError):
                if path.name.startswith(self._path.stem) and path.is_file():
                    yield path, path.stat()


def _sample(descriptor: int, offset: int) -> str:
    size = min(offset, _SAMPLE)
    ends = os.pread(descriptor, size, 0) + os.pread(descriptor, size, offset - size)
    return hashlib.sha256(ends).hexdigest()


def _holds(path: Path, position: dict[str, Any]) -> bool:
    with suppress(OSError), path.open("rb") as file:
        if not position["offset"]:  # Every file starts with nothing.
            return bool(os.fstat(file.fileno()).st_ino == position["inode"])
        return bool(_sample(file.fileno(), position["offset"]) == position["sample"])
    return False
