"""What a stream's first events show, where no option says: its time, its keys and its values."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamgauge._errors import DataError
from streamgauge.engine import specs
from streamgauge.experiments.live.settings import WatchSettings
from streamgauge.sources import cells, roles, survey
from streamgauge.sources.convert import joined_time
from streamgauge.sources.live.reader import Preview
from streamgauge.sources.roles import Columns, Header
from streamgauge.sources.survey import Arrangement, UnclearKeys
from streamgauge.sources.tables.source import TableSource
from streamgauge.sources.times import Times

_SMALL = 32 << 20  # Bytes of a file whose times are all checked first, which takes under a second.


def arrangement(columns: Columns, preview: Preview, file: Path | None) -> Arrangement:
    """As `run` finds it: from a whole file if that matters or is quick, else from its start."""
    if columns.id or not columns.has("time", preview):
        return Arrangement(columns.key)
    candidates = survey.key_candidates(columns, preview)
    whole = file and (candidates or file.stat().st_size <= _SMALL)
    for judge in (_of_file, _of_preview) if whole else (_of_preview,):
        try:
            return judge(columns, preview, file)
        except UnclearKeys:
            raise
        except DataError:  # A malformed line, which the live reader will set aside.
            continue
    return Arrangement(columns.key)


def _of_file(columns: Columns, preview: Preview, file: Any) -> Arrangement:
    return TableSource(file.name, file, columns, ("time",)).layout.arrangement


def _of_preview(columns: Columns, preview: Preview, file: Any) -> Arrangement:
    fields = columns.fields(["time"])
    found = list(zip(fields, roles.places(fields, preview.names), strict=True))
    stamps, keys = (
        [at for f, at in found if f.role == r and at is not None] for r in ("time", "key")
    )
    times = Times(unit=columns.time_unit)(joined_time([preview.cells[at] for at in stamps]))
    known, others = np.isfinite(times), keys or survey.key_candidates(columns, preview)
    by_name = {preview.names[at]: preview.cells[at].filter(known) for at in others}
    judged = survey.arrangement(times[known], by_name, named=bool(keys))
    return judged._replace(keys=columns.key or judged.keys)


def with_detectors(
    settings: WatchSettings, header: Header, warn: Callable[[str], None]
) -> WatchSettings:
    """With the columns of values named, and a detector if events carry nothing else to score."""
    columns = settings.columns
    if not settings.detectors and not columns.value:
        if settings.names_verdicts or columns.has("alarm", header) or columns.has("score", header):
            return settings
        columns = columns.with_values(header)
        # Nothing but 0 and 1 is more likely an alarm under another name.
        flags = all(_holds_flags(header, name) for name in columns.value)
        if not columns.has("value", header) or (columns.value and flags):
            return settings
    columns = columns.with_values(header)
    usual = (name for name in header.names if roles.folded(name) in roles.ALARM)
    beside = not columns.id and any(
        _holds_flags(header, n) for n in usual if n not in columns.named()
    )
    return with_default(replace(settings, columns=columns, beside=beside), warn)


def with_default(settings: WatchSettings, warn: Callable[[str], None]) -> WatchSettings:
    if settings.detectors:
        return settings
    spec = specs.default_detector(max(len(settings.columns.value), 1), settings.seed)
    warn(f"no detector was named, so {spec.name} runs on the values; choose with -d")
    return replace(settings, detectors=(spec,))


def _holds_flags(header: Header, name: str) -> bool:
    try:
        return bool(len(cells.labels(header.sample(header.names.index(name)))))
    except DataError:
        return False
