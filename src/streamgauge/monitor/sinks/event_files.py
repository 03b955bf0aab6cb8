"""Each event's score and alarm, written as Parquet or in the layout of NAB's results."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgauge._arrays import UNLABELLED, Floats
from streamgauge._errors import DataError, UsageError
from streamgauge._files import replacing
from streamgauge.monitor.findings import Findings, KeyedBatch
from streamgauge.sources.batch import KEY_SEPARATOR, Batch
from streamgauge.sources.cells import inert
from streamgauge.sources.files import bare_name


class EventSink:
    """Writes one lane's events to `file`, and notes whether its scores leave [0, 1]."""

    def __init__(self, file: BinaryIO, path: Path, lane: int, key_columns: Sequence[str]) -> None:
        self._file, self._path, self._lane, self._key_columns = file, path, lane, key_columns
        self._writer: Any = None
        self.unbounded = False
        if key_columns and is_nab_file(path):
            raise UsageError("NAB's layout has one series a file, so --events nab takes no keys")

    def take(self, events: KeyedBatch, findings: Sequence[Findings]) -> None:
        import pyarrow.csv
        import pyarrow.parquet

        batch, found, as_nab = events.batch, findings[self._lane], is_nab_file(self._path)
        scores = found.ranks(batch)
        self.unbounded |= bool(((scores > 1) | ((scores < 0) & (scores > -np.inf))).any())
        table = _nab_table(batch, scores) if as_nab else self._table(events, found, scores)
        if self._writer is None:
            start = pyarrow.csv.CSVWriter if as_nab else pyarrow.parquet.ParquetWriter
            self._writer = start(self._file, table.schema)
        try:
            self._writer.write_table(table if as_nab else table.cast(self._writer.schema))
        except pa.ArrowInvalid as error:
            raise DataError(f"the times of {self._path.stem} change type: {error}") from None

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()

    def _table(self, events: KeyedBatch, found: Findings, scores: Floats) -> pa.Table:
        batch = events.batch
        own = {
            "label": pa.array(batch.truth == 1, mask=~events.scored),
            "score": pa.array(scores, mask=scores == -np.inf),
            "alarm": found.raised & events.judged,  # Or it would page when the file is scored.
        }
        if found.ranges is not None:
            columns = (pa.array(column, mask=np.isnan(column)) for column in found.ranges.T)
            own |= dict(zip(("expected", "low", "high"), columns, strict=True))
        times = {} if batch.stamps is None else {"timestamp": batch.stamps}
        inputs = dict(zip(batch.columns, batch.values.T, strict=True))
        if batch.keys is not None:
            fields = pc.split_pattern(batch.keys, KEY_SEPARATOR)
            inputs = {
                n: pc.list_element(fields, i) for i, n in enumerate(self._key_columns)
            } | inputs
        taken = (*own, *times)
        inputs = {f"input_{n}" if n.casefold() in taken else n: c for n, c in inputs.items()}
        return pa.table(times | inputs | own)


@contextmanager
def writing(path: Path, lane: int, key_columns: Sequence[str]) -> Iterator[EventSink]:
    """A sink whose file appears, whole, when the block ends."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file, ExitStack() as stack:
        stack.callback((sink := EventSink(file, path, lane, key_columns)).close)
        yield sink


def is_nab_file(path: Path) -> bool:
    return path.suffix == ".csv"


def _nab_table(batch: Batch, scores: Floats) -> pa.Table:
    times = pa.nulls(len(batch), pa.string()) if batch.stamps is None else batch.stamps
    return pa.table(
        {
            "timestamp": inert(times.cast(pa.string())),
            "value": batch.values[:, 0],
            "anomaly_score": np.where(scores == -np.inf, 0.0, scores),
            "label": pa.array(batch.truth, mask=batch.truth == UNLABELLED),
        }
    )


def bound_scores(path: Path) -> None:
    """Bring a file's scores into [0, 1], in the same order, as NAB's scripts need."""
    import pyarrow.csv

    types = {"timestamp": pa.string(), "value": pa.float64(), "anomaly_score": pa.float64()}
    with path.open("rb") as file:
        table = pyarrow.csv.read_csv(
            file, convert_options=pyarrow.csv.ConvertOptions(column_types=types)
        )
    # The logarithm in `arcsinh` keeps huge scores apart.
    scores = np.arcsinh(np.nan_to_num(table["anomaly_score"].to_numpy()))
    scores = np.where(np.isfinite(table["value"]), 0.5 + 0.5 * scores / (1 + np.abs(scores)), 0.0)
    with replacing(path) as file:
        pyarrow.csv.write_csv(table.set_column(2, "anomaly_score", [scores]), file)


def event_files(
    folder: Path, detectors: Sequence[str], sources: Sequence[str], as_nab: bool
) -> list[list[Path]]:
    """A file for each detector and source: folder/detector/group/source."""
    slugs: list[str] = []
    for name in detectors:
        slug = re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-.")
        slugs.append(f"{slug}-{len(slugs) + 1}" if slug in slugs else slug)
    bare = list(map(bare_name, sources))
    paths = [
        Path(*PurePosixPath(n).parts) for n in (bare if len(set(bare)) == len(bare) else sources)
    ]
    if any(path.is_absolute() or ".." in path.parts for path in paths):
        raise DataError("a stream's name leads out of the output folder")
    pattern = "{slug}_{name}.csv" if as_nab else "{name}.parquet"
    return [
        [folder / slug / p.with_name(pattern.format(slug=slug, name=p.name)) for p in paths]
        for slug in slugs
    ]
