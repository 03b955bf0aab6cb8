"""Each event's score and alarm, written as Parquet or in the layout of NAB's results."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pyarrow as pa

from streamgauge._arrays import UNLABELLED
from streamgauge._errors import DataError
from streamgauge._files import replacing
from streamgauge.detectors.base import Detection
from streamgauge.sources.files import TABLE_SUFFIXES, kind, uncompressed
from streamgauge.sources.streams import Chunk


@dataclass(frozen=True)
class EventFile:
    path: Path

    @contextmanager
    def open(self) -> Iterator[Callable[[Chunk, Detection], None]]:
        import pyarrow.csv
        import pyarrow.parquet

        as_nab = self.path.suffix == ".csv"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(self.path) as file, ExitStack() as stack:
            writer: Any = None

            def write(chunk: Chunk, found: Detection) -> None:
                nonlocal writer
                table = _nab_table(chunk, found) if as_nab else _table(chunk, found)
                if writer is None:
                    start = pyarrow.csv.CSVWriter if as_nab else pyarrow.parquet.ParquetWriter
                    writer = stack.enter_context(start(file, table.schema))
                try:
                    writer.write_table(table if as_nab else table.cast(writer.schema))
                except pa.ArrowInvalid as error:
                    raise DataError(f"the times of {self.path.stem} change type: {error}") from None

            yield write


def _table(chunk: Chunk, found: Detection) -> pa.Table:
    own = {
        "label": pa.array(chunk.truth == 1, mask=chunk.truth == UNLABELLED),
        "score": pa.array(found.scores, mask=found.scores == -np.inf),
        "alarm": found.alarms,
    }
    times = {} if chunk.times is None else {"timestamp": chunk.times}
    values = {
        f"input_{name}" if name.casefold() in (*own, *times) else name: column
        for name, column in zip(chunk.columns, chunk.values.T, strict=True)
    }
    return pa.table(times | values | own)


def _nab_table(chunk: Chunk, found: Detection) -> pa.Table:
    times = pa.nulls(len(chunk.truth), pa.string()) if chunk.times is None else chunk.times
    # A spreadsheet would take a cell that starts with one of these for a formula.
    times = pa.compute.replace_substring_regex(times.cast(pa.string()), r"^\s*([=+@-])", r"'\1")
    return pa.table(
        {
            "timestamp": times,
            "value": chunk.values[:, 0],
            "anomaly_score": np.where(found.scores == -np.inf, 0.0, found.scores),
            "label": pa.array(chunk.truth, mask=chunk.truth == UNLABELLED),
        }
    )


def event_files(
    folder: Path, detectors: Sequence[str], streams: Sequence[str], as_nab: bool
) -> list[list[EventFile]]:
    """A file for each detector and stream: folder/detector/group/stream."""
    slugs: list[str] = []
    for name in detectors:
        slug = re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-.")
        slugs.append(f"{slug}-{len(slugs) + 1}" if slug in slugs else slug)
    paths = [Path(*PurePosixPath(stream).parts) for stream in streams]
    if any(path.is_absolute() or ".." in path.parts for path in paths):
        raise DataError("a stream's name leads out of the output folder")
    bare = [uncompressed(p).with_suffix("") if kind(p) in TABLE_SUFFIXES else p for p in paths]
    paths = bare if len(set(bare)) == len(bare) else paths
    pattern = "{slug}_{name}.csv" if as_nab else "{name}.parquet"
    return [
        [
            EventFile(folder / slug / p.with_name(pattern.format(slug=slug, name=p.name)))
            for p in paths
        ]
        for slug in slugs
    ]
