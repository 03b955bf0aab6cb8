"""Parsing alone: a log's entries with their templates, as a table in Loghub's columns."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa

from streamgauge._errors import UsageError
from streamgauge._files import replacing
from streamgauge.logs.files import Advance, LogFiles
from streamgauge.logs.log import LogAccount
from streamgauge.logs.options import Name, ReadingOptions
from streamgauge.logs.parsing.entries import LINE_COUNTS, EntryJoiner, read_entries
from streamgauge.logs.parsing.formats import format_of, layout_of
from streamgauge.logs.parsing.spans import Spans
from streamgauge.logs.parsing.templates import Templates
from streamgauge.logs.parsing.zones import with_zones
from streamgauge.sources.cells import inert

_TEXT = pa.large_string()
_ENTRIES = pa.schema(
    {"LineId": pa.int64(), "Timestamp": _TEXT, "Content": _TEXT, "Detail": _TEXT, "id": pa.int32()}
)
_TABLE = pa.schema([*_ENTRIES.remove(4), ("EventId", _TEXT), ("EventTemplate", _TEXT)])


def write_parsed(
    paths: Name | Iterable[Name],
    target: Name,
    format: str | ReadingOptions | None = None,
    *,
    advance: Advance = lambda _: None,
    **keywords: Any,
) -> LogAccount:
    """Write a row for each entry to a .parquet or .csv file, and return an account of the lines.

    >>> _ = Path("app.log").write_text("2025-03-03 09:00:00 INFO job 7 done\\n")
    >>> write_parsed("app.log", "app.csv")["templates"]
    1
    >>> Path("app.csv").read_text().splitlines()[1]
    '1,"2025-03-03 09:00:00","job 7 done","","E1","job <*> done"'
    """
    options, target = ReadingOptions.of(format, **keywords), Path(target)
    if target.suffix.lower() not in (".parquet", ".csv"):
        raise UsageError(f"a parsed log is written as .parquet or .csv, not {target.name}")
    for name in options.grouping:
        raise UsageError(f"parsing alone needs no sessions or times: {name} does not apply")
    files = LogFiles(paths, options.format, advance)
    if not files.is_raw:
        raise UsageError(f"{files.name} is parsed already")
    listed = [Path(options.templates)] if isinstance(options.templates, str | os.PathLike) else []
    if target.resolve() in map(Path.resolve, [*files.paths, *listed]):
        raise UsageError(f"{target} is an input, and would be overwritten")
    miner, counts = options.miner(), dict.fromkeys(LINE_COUNTS, 0)

    # A template's text is final only at the end of the log, so the rows wait in a file.
    with replacing(target) as out, tempfile.TemporaryFile(dir=target.parent) as spool:
        with pa.ipc.new_stream(spool, _ENTRIES) as writer:
            for batch in _entries(files, miner, counts):
                writer.write_batch(batch)
        files.check_fit(counts)
        spool.seek(0)
        rows = _with_templates(pa.ipc.open_stream(spool), miner, [*options.listed_templates()])
        _write(rows, out, target.suffix.lower() == ".csv")
    return cast(LogAccount, files.account | counts | miner.counts)


def _entries(files: LogFiles, miner: Templates, counts: dict[str, int]) -> Iterator[Any]:
    layout = layout_of(format_of(files.format))
    joiner = EntryJoiner(lambda lines: layout.cut(lines).rows)
    for text, repeats in joiner.stretches(itertools.chain(*files.blocks)):
        entries = read_entries(layout.cut(Spans.of_lines(text)), repeats)
        numbers, parts = entries.numbers(counts["lines"]), entries.fields.parts
        entries.add_to(counts)
        empty, content = pa.repeat(pa.scalar("", _TEXT), len(numbers)), parts["content"]
        times = with_zones(parts["time"]).to_arrow() if "time" in parts else empty
        found = entries.details()
        details = pa.array(found.texts, _TEXT).take(found.codes) if found else empty
        columns = numbers, times, content.to_arrow(), details, miner.parse(content)
        yield pa.record_batch(list(columns), _ENTRIES)


def _with_templates(batches: Iterable[Any], miner: Templates, listed: list[str]) -> Iterator[Any]:
    """Listed templates keep their names, and mined ones take those of E1, E2... that are free."""
    taken = set(listed)
    free = (name for i in itertools.count(1) if (name := f"E{i}") not in taken)
    final = miner.templates_of(np.arange(len(miner.texts), dtype=np.int32))
    kept, places = np.unique(final, return_inverse=True)
    names = pa.array([listed[i] if i < len(listed) else next(free) for i in kept], _TEXT)
    by_id = names.take(places), pa.array(miner.texts, _TEXT).take(final)
    for batch in batches:
        *columns, ids = batch.columns
        yield [*columns, *(column.take(ids) for column in by_id)]


def _write(batches: Iterable[Any], file: Any, as_csv: bool) -> None:
    import pyarrow.csv
    import pyarrow.parquet

    with (pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter)(file, _TABLE) as out:
        for numbers, *texts in batches:
            texts = list(map(inert, texts)) if as_csv else texts
            out.write_batch(pa.record_batch([numbers, *texts], _TABLE))
