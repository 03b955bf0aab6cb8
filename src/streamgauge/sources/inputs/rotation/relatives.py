"""The files that a rotation of a given file may have made, judged by name and folder."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from streamgauge.sources.files import COMPRESSED
from streamgauge.sources.inputs.rotation.log_file import LogFile, Mark

_STAMP = r"\d(?:[-._:T\d]*\d)?Z?"
_DATE = re.compile(r"20\d\d[-._]?[01]\d|1\d{9}")  # Year and month, or seconds since 1970.
_COUNTER = re.compile(r"\d{1,3}")
_SECOND = 10**9


class Kinship(IntEnum):
    """What its name and folder say of a file, for events.csv."""

    NONE = 0  # events-2.csv may as well be another stream.
    LIKELY = 1  # events.1.csv, events-2025-01-31.csv, old/events.csv.1
    CERTAIN = 2  # events.csv.1, events.csv-20250131
    LIVE = 3  # events.csv


@dataclass
class Relative:
    """One such file. If it cannot be read, it has no content."""

    path: Path
    inode: int
    modified: int  # Nanoseconds.
    kinship: Kinship
    scheme: str | None = None  # What follows the stem, such as ".csv.<counter>" or "-<date>.csv".
    numbers: tuple[int, ...] = ()  # Those of the counter or the date.

    @property
    def counter(self) -> int | None:
        return self.numbers[0] if "<counter>" in (self.scheme or "") else None

    @property
    def compressed(self) -> bool:
        return bool(COMPRESSED.search(self.path.name))

    @property
    def live(self) -> bool:
        return self.kinship is Kinship.LIVE

    @cached_property
    def head(self) -> bytes | None:
        with suppress(OSError), self.open() as content:
            return content.head
        return None

    def open(self) -> LogFile:
        return LogFile(self.path, unpack=not self.live)

    def mark_at(self, offset: int = sys.maxsize, line: int = 0) -> Mark | None:
        """The mark at `offset`, or at the end if that comes first."""
        with suppress(OSError), self.open() as content:
            content.skip(offset, line)
            return content.mark()
        return None

    def holds(self, mark: Mark) -> bool:
        with suppress(OSError), self.open() as content:
            return content.resume(mark)
        return False

    def changed_since(self, time: int) -> bool:
        """Some compressors keep only the whole seconds of a file's time."""
        return self.modified >= (time if self.modified % _SECOND else time - time % _SECOND)

    def age(self) -> tuple[bool, int, tuple[int, ...]]:
        """Sorts the oldest first."""
        numbers = self.numbers if self.counter is None else (-self.counter,)
        return self.live, self.modified, numbers


def relatives_of(
    live: Path, known: Sequence[Path], inode: int, beside: bool = False
) -> list[Relative]:
    """`live` and the files that start like it or have that `inode`, oldest first.

    They are sought in its folder, the `known` ones, those within them, and maybe those `beside` it.
    """
    home = live.parent.resolve()
    folders = [home, live.resolve().parent, *(folder.resolve() for folder in known)]
    for parent in [*folders, home.parent] if beside else [*folders]:
        folders += [Path(entry) for entry in _entries(parent) if entry.is_dir()]
    found: dict[Path, Relative] = {}
    with suppress(OSError):  # Even if its folder may not be listed.
        found[home / live.name] = _judge(home / live.name, live, at_home=True)
    for folder in dict.fromkeys(folders):
        entries = list(_entries(folder))
        if folder != home and any(entry.name == live.name for entry in entries):
            entries = [entry for entry in entries if entry.inode() == inode]  # Another stream's.
        for entry in entries:
            with suppress(OSError):
                if (entry.name.startswith(live.stem) or entry.inode() == inode) and entry.is_file():
                    found[Path(entry)] = _judge(Path(entry), live, at_home=folder == home)
    # While a file is being compressed, both are there.
    whole = [f for f in found.values() if not (f.compressed and f.path.with_suffix("") in found)]
    by_inode = {file.inode: file for file in sorted(whole, key=lambda file: file.kinship)}
    return sorted(by_inode.values(), key=Relative.age)


def _judge(path: Path, live: Path, *, at_home: bool) -> Relative:
    stat, name = path.stat(), COMPRESSED.sub("", path.name)
    file = Relative(path, stat.st_ino, stat.st_mtime_ns, Kinship.NONE)
    if at_home and path.name == live.name:
        return replace(file, kinship=Kinship.LIVE)
    if at_home and path.name == f"{live.name}.tmp":  # On its way, in logrotate's `renamecopy`.
        return replace(file, kinship=Kinship.CERTAIN)
    stem, suffix = re.escape(live.stem), re.escape(live.suffix)
    whole_name = rf"|{suffix}[-._]?" if suffix else ""
    if not (parts := re.fullmatch(rf"{stem}([-._]{whole_name})({_STAMP})(\.\w+)?", name)):
        return file
    before, stamp, after = parts.groups("")
    kind = "date" if _DATE.match(stamp) else "counter" if _COUNTER.fullmatch(stamp) else "number"
    usual = kind == "date" or (kind == "counter" and before.endswith("."))
    kinship = Kinship.NONE
    if live.suffix and before.startswith(live.suffix) and after in ("", live.suffix):
        kinship = Kinship.CERTAIN if at_home else Kinship.LIKELY
    elif usual and after == live.suffix:
        kinship = Kinship.LIKELY
    numbers = tuple(map(int, re.findall(r"\d+", stamp)))
    return replace(file, kinship=kinship, scheme=f"{before}<{kind}>{after}", numbers=numbers)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from entries
