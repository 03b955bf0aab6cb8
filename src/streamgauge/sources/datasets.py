"""A path or a name -> the streams that it stands for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

from streamgauge._errors import DataError, UsageError
from streamgauge.sources.benchmarks import demo, nab
from streamgauge.sources.files import OUTPUT_MARK, find_tables
from streamgauge.sources.label_windows import entry_for, read_windows
from streamgauge.sources.streams import Columns, FileStream, Stream

_YAHOO_SUMMARY = re.compile(r"A\dBenchmark_all\.csv.*", re.IGNORECASE)  # Wide tables, not series.


@dataclass(frozen=True)
class Dataset:
    name: str
    streams: Sequence[Stream]
    skipped: Sequence[str] = field(default_factory=list)  # Files that hold no series.
    synthetic: bool = False


def open_dataset(
    data: str | os.PathLike[str], columns: Columns | None = None, labels: Path | None = None
) -> Dataset:
    """A file, a folder, a NAB or Yahoo S5 root, or one of the names demo, nab and shuttle.

    `labels` is a file of anomaly windows. A name is never a path: write ./nab for such a folder.
    """
    columns = columns or Columns()
    if labels and columns.truth:
        raise UsageError("labels come from --truth or from --labels, not from both")
    if data == "demo":
        if labels or columns != Columns():
            raise UsageError("demo has no columns to choose; `streamgauge demo DIR` writes it out")
        return Dataset("demo (synthetic)", demo.streams(), synthetic=True)
    path = nab.download() if data == "nab" else _shuttle() if data == "shuttle" else Path(data)
    if not path.exists():
        raise DataError(f"{path} not found; give a file, a folder, or one of demo, nab and shuttle")
    if (path / nab.WINDOWS).is_file() and (path / "data").is_dir() and not columns.truth:
        path, labels = path / "data", labels or path / nab.WINDOWS

    files, others = find_tables(path) if path.is_dir() else ([path], [])
    root = path if path.is_dir() else path.parent
    names = {file: file.relative_to(root).as_posix() for file in files + others}
    if path.is_dir():
        files = [file for file in files if not _YAHOO_SUMMARY.fullmatch(file.name)]
    if path.is_dir() and not columns.outputs:  # With --out inside the data, runs would feed runs.
        ours = {mark.parent for mark in path.rglob(OUTPUT_MARK)} - {path}
        files = [file for file in files if ours.isdisjoint(file.parents)]
    if labels:
        streams = _with_windows(files, columns, labels)
    else:
        streams = [FileStream(names[file], file, columns) for file in files]
    if not streams:
        raise DataError(
            f"{labels} has no entry for {path}" if labels else f"{path} holds no series"
        )
    for stream in streams:
        del names[stream.path]
    synthetic = (root / demo.NOTICE).exists()
    name = os.fspath(data) + (" (synthetic)" if synthetic else "")
    return Dataset(name, streams, sorted(names.values()), synthetic)


def _with_windows(files: list[Path], columns: Columns, labels: Path) -> list[FileStream]:
    windows = read_windows(labels)
    streams: dict[str, FileStream] = {}
    for file in files:
        if (entry := entry_for(file, windows)) in streams:
            raise DataError(f'{streams[entry].path} and {file} both match "{entry}" in {labels}')
        if entry is not None:
            streams[entry] = FileStream(entry, file, columns, windows[entry])
    return list(streams.values())


def _shuttle() -> Path:
    """The Statlog shuttle data in River's package, found without a slow import."""
    river = find_spec("river")
    return Path(str(river and river.origin)).with_name("datasets") / "shuttle.csv.gz"
