"""With `--out`, a run keeps each detector's result on each source, and goes on from those."""

import base64
import dataclasses
import hashlib
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgauge._user_code import Reference
from streamgauge.alerts.catches import Inside
from streamgauge.alerts.incidents import AlertTotals, Catches
from streamgauge.alerts.thresholds import HighScores
from streamgauge.detectors import BY_NAME
from streamgauge.evaluation import software
from streamgauge.evaluation.series.job import DetectorRun, Job, LaneOutcome, Reading
from streamgauge.evaluation.series.sensitivity import Trial
from streamgauge.evaluation.store import JobStore
from streamgauge.metrics._events import RunCounts
from streamgauge.metrics._nab import NabSteps
from streamgauge.sources.columns import Columns
from streamgauge.sources.source import Layout, Source
from streamgauge.sources.survey import Arrangement

FOLDER = ".finished"  # Within --out.
_VERSIONED = ("streamgauge", "river", "sklearn")  # A store knows which release of these it is for.
_RESULTS = (Reading, LaneOutcome, Trial, NabSteps, RunCounts, Layout, Columns, Arrangement)
_KINDS = {kind.__name__: kind for kind in (*_RESULTS, AlertTotals, Catches, HighScores, Inside)}
_CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "range": list,
    "dict": dict,
    "Counter": lambda pairs: Counter(dict(pairs)),
    "ndarray": lambda objects: np.fromiter(objects, object),
}


class Resumer:
    """Stands in for `gather`, and passes on to it only the work that `folder` does not hold.

    A `Job` is kept lane by lane. A `partial` over a `Job`, as tuning makes, is kept whole.
    """

    def __init__(self, folder: Path, gather: Callable[..., list[Any]]) -> None:
        self._store, self._gather, self._reused = JobStore(folder, "run"), gather, 0
        self._data: dict[str, str] = {}  # Each source's digest, by its name.
        self._code = cache(software.user_code)

    def __call__(self, tasks: Sequence[Any]) -> list[Any]:
        # All the data is read first, so bad data ends the run before anything is kept.
        sources = {job.source.name: job.source for job in map(_job_of, tasks)}
        new = {name: partial(_digest, s) for name, s in sources.items() if name not in self._data}
        self._data |= zip(new, self._gather(list(new.values())), strict=True)
        keys = [self._keys(task) for task in tasks]
        parts = [[self._get(*key) for key in own] for own in keys]
        for task, own in zip(tasks, parts, strict=True):
            if None in own and _pages_silence(_job_of(task)):  # No other lane may run as the first.
                own[0] = None
        self._reused += sum(part is not None for own in parts for part in own)
        gaps = [[n for n, part in enumerate(own) if part is None] for own in parts]
        left = [i for i, own in enumerate(gaps) if own]

        def keep(place: int, result: Any) -> None:
            i = left[place]
            for lane, n in enumerate(gaps[i]):
                by_lane = isinstance(result, Reading)
                parts[i][n] = result._replace(lanes=[result.lanes[lane]]) if by_lane else result
                self._put(*keys[i][n], parts[i][n])

        self._gather([_with_lanes(tasks[i], gaps[i]) for i in left], done=keep)
        return [_joined(own) for own in parts]

    def finish(self) -> list[str]:
        """Remove what this run had no use for, and give a note on what it reused."""
        self._store.prune()
        return [f"Results kept from an earlier run: {self._reused:,}."] if self._reused else []

    def _keys(self, task: Any) -> list[tuple[str | None, Path | None]]:
        """For each part of the task: its key, if it can be kept, and its file of events."""
        job = _job_of(task)
        about = vars(job) | {"source": self._data[job.source.name], "runs": None}
        lanes = [None if job.measures.functions else _identity(r, self._code) for r in job.runs]
        if task is not job:
            key = repr([about, task.func.__name__, task.args[1:], lanes])
            return [(key if all(lanes) else None, None)]
        if lanes[0] and _pages_silence(job):
            lanes[0] += " first"
        keys = [lane and repr([about, job.alerting, lane]) for lane in lanes]
        return [(key, run.events) for key, run in zip(keys, job.runs, strict=True)]

    def _get(self, key: str | None, events: Path | None) -> Any:
        if not key or (stored := self._store.get(key)) is None:
            return None
        if events:
            kept = self._store.path(key).with_suffix(".events")
            if stored["events"] != _stamp(kept):  # It was removed or written over.
                return None
            _link(kept, events)
        return _revived(stored["part"])

    def _put(self, key: str | None, events: Path | None, part: Any) -> None:
        if key:
            if events:
                _link(events, self._store.path(key).with_suffix(".events"))
            self._store.put(key, {"part": _plain(part), "events": events and _stamp(events)})


def _job_of(task: Any) -> Job:
    return task if isinstance(task, Job) else task.args[0]


def _pages_silence(job: Job) -> bool:
    """If so, those pages are listed with its first lane's."""
    return bool(job.alerting and job.alerting.silent_after)


def _with_lanes(task: Any, lanes: Sequence[int]) -> Any:
    if isinstance(task, Job):
        return dataclasses.replace(task, runs=[task.runs[lane] for lane in lanes])
    return task


def _joined(parts: Sequence[Any]) -> Any:
    return parts[0]._replace(lanes=[part.lanes[0] for part in parts]) if parts[1:] else parts[0]


def _identity(run: DetectorRun, code_of: Callable[[str], Any]) -> str | None:
    """All that decides a lane's result. None for a user's object, which may depend on anything."""
    source = getattr(run.spec.make, "source", None)
    if isinstance(source, Reference):
        code: Any = source, code_of(source.module)
    elif type(source) in BY_NAME.values():
        code = type(source), run.spec.defaults
    elif isinstance(source, type) and source.__module__.partition(".")[0] in _VERSIONED:
        code = source
    else:
        return None
    options = run.tuned, run.alerting, run.listed, run.events and run.events.suffix, run.traced
    return repr([code, run.spec.name, run.spec.parameters, options])


def _digest(source: Source, tick: Callable[[int], None] = lambda events: None) -> str:
    """Of the events as they are read, so that it serves for files, tables and queries alike."""
    digest = hashlib.sha256(repr([source.name, source.layout]).encode())
    for batch in source.batches():
        for array in (batch.values, batch.truth, batch.times):
            digest.update(b"" if array is None else array.tobytes())
        for cells in (cells for cells in (batch.keys, batch.stamps) if cells is not None):
            whole = pa.ListArray.from_arrays([0, len(cells)], cells.cast(pa.string()).fill_null(""))
            digest.update(pc.binary_join(whole, "\0")[0].as_buffer())
        digest.update(repr(batch.records).encode())
        tick(0)
    return digest.hexdigest()


def _stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.exists() else None


def _link(file: Path, name: Path) -> None:
    """A second name for the file, so that keeping it takes no room; or else a copy."""
    name.parent.mkdir(parents=True, exist_ok=True)
    name.unlink(missing_ok=True)
    try:
        name.hardlink_to(file)
    except OSError:
        shutil.copy2(file, name)


def _plain(value: Any) -> Any:
    """JSON data, in which a list starts with the name of its type. Pickle could run code."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        return ["array", value.dtype.str, value.shape, base64.b64encode(value.tobytes()).decode()]
    if isinstance(value, dict):
        return [type(value).__name__, *map(_plain, value.items())]
    if dataclasses.is_dataclass(value):
        return [type(value).__name__, *map(_plain, vars(value).values())]
    if isinstance(value, list | tuple | range | np.ndarray):
        return [type(value).__name__, *map(_plain, value)]
    return value.item() if isinstance(value, np.generic) else value


def _revived(plain: Any) -> Any:
    match plain:
        case ["array", dtype, shape, text]:
            return np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy()
        case [name, *items]:
            items = list(map(_revived, items))
            return _KINDS[name](*items) if name in _KINDS else _CONTAINERS[name](items)
    return plain
