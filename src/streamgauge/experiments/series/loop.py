"""The one chunk loop: a stream is read once, and each chunk goes through every detector."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import UNLABELLED, Ints
from streamgauge._errors import DataError, UsageError
from streamgauge.detectors.base import Detection
from streamgauge.engine.jobs import read_ahead
from streamgauge.engine.sinks.event_files import EventFile
from streamgauge.engine.sinks.trace import Trace
from streamgauge.engine.specs import Spec
from streamgauge.experiments.record import Row
from streamgauge.experiments.series.measures import Measures, Tally
from streamgauge.scoring.nab import NabSteps
from streamgauge.sources.streams import Chunk, FileStream, Stream


class Lane(NamedTuple):
    """One detector on the stream, and what to keep of it beyond its metrics."""

    spec: Spec
    events: EventFile | None = None
    traced: bool = False


class Outcome(NamedTuple):
    row: Row
    seconds: float  # Processor time in the detector and the scorer.
    steps: NabSteps | None
    trace: dict[str, Any] | None


class Reading(NamedTuple):
    """What a worker sends back: figures, never events."""

    outcomes: list[Outcome]
    counts: Counter[str]
    columns: Sequence[str]


@dataclass(frozen=True)
class Job:
    """Detectors see every event up to `stop`, and are scored from `start`."""

    stream: Stream
    lanes: Sequence[Lane]
    measures: Measures = field(default_factory=Measures)
    start: int = 0
    stop: int | None = None

    def __call__(self, tick: Callable[[int], None] = lambda events: None) -> Reading:
        detectors = [lane.spec.build() for lane in self.lanes]
        tallies = [Tally(self.measures) for _ in self.lanes]
        traces = [Trace() if lane.traced else None for lane in self.lanes]
        seconds = [0.0] * len(self.lanes)
        counts = Counter(events=0, anomalies=0, missing=0, unlabelled=0)
        windows = _WindowRows()
        columns: Sequence[str] = ()
        with ExitStack() as files:
            writers = [
                lane.events and files.enter_context(lane.events.open()) for lane in self.lanes
            ]
            chunks = self.stream.chunks()
            if isinstance(self.stream, FileStream):
                chunks = files.enter_context(closing(read_ahead(chunks)))
            for chunk in chunks:
                if not columns:
                    columns = chunk.columns
                    self._prepare(detectors, chunk)
                missing = np.asarray(~np.isfinite(chunk.values).all(axis=1))
                scored = self._scored(chunk, counts["events"])
                truth = chunk.truth[scored] == 1
                if chunk.windows is not None:
                    windows.add(chunk.windows, scored)
                for i, lane in enumerate(self.lanes):
                    began = time.thread_time()
                    found = _detect(lane.spec, detectors[i], chunk)
                    found.scores[missing] = -np.inf  # Below every threshold.
                    tallies[i].add(truth, found.alarms[scored], found.scores[scored])
                    seconds[i] += time.thread_time() - began
                    if trace := traces[i]:
                        trace.add(
                            chunk.values, chunk.truth == 1, found.scores, found.alarms, scored
                        )
                    if write := writers[i]:
                        write(chunk, found)
                counts["events"] += len(missing)
                counts["missing"] += int(np.count_nonzero(missing))
                counts["anomalies"] += int(np.count_nonzero(chunk.truth == 1))
                counts["unlabelled"] += int(np.count_nonzero(chunk.truth == UNLABELLED))
                tick(len(missing))
                if self.stop is not None and counts["events"] >= self.stop:
                    break

        spans = None
        if self.stream.windows is not None:
            spans = windows.spans()
            counts["empty_windows"] = len(self.stream.windows) - len(windows.seen)
        outcomes = [
            Outcome(
                tally.row(),
                spent,
                tally.nab_steps(spans, counts["empty_windows"]) if self.measures.nab else None,
                trace.to_dict() if trace else None,
            )
            for tally, spent, trace in zip(tallies, seconds, traces, strict=True)
        ]
        return Reading(outcomes, counts, columns)

    def _scored(self, chunk: Chunk, before: int) -> Any:
        """Which of a chunk's events count: a slice, which copies nothing, where one will do."""
        rows = slice(max(self.start - before, 0), None if self.stop is None else self.stop - before)
        if (chunk.truth != UNLABELLED).all():
            return rows
        return np.flatnonzero(chunk.truth[rows] != UNLABELLED) + rows.start

    def _prepare(self, detectors: Sequence[Any], chunk: Chunk) -> None:
        """Refuse what cannot work, and load the kernels before the clock starts."""
        for lane, detector in zip(self.lanes, detectors, strict=True):
            if len(chunk.columns) > 1 and not detector.multivariate:
                raise UsageError(
                    f"{lane.spec.name} reads one series, but {self.stream.name} has the columns "
                    f"{', '.join(chunk.columns[:12])}: choose one with --value"
                )
        for spec in {
            lane.spec.make: lane.spec for lane in self.lanes if lane.spec.compiled
        }.values():
            found = spec.build().run(chunk.values[:1])
            Tally(Measures()).add(found.alarms, found.alarms, found.scores)


def _detect(spec: Spec, detector: Any, chunk: Chunk) -> Detection:
    if spec.compiled:
        return Detection(*detector.run(chunk.values))
    try:
        return Detection(*detector.run(chunk.values, chunk.columns, chunk.records))
    except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
        # River checks no setting, so a wrong one fails here.
        raise DataError(f"{spec.name} failed: {error}") from error


class _WindowRows:
    """Each labelled window's first and last row among the events that are scored."""

    def __init__(self) -> None:
        self.seen: set[int] = set()
        self._ids: list[Ints] = [np.empty(0, np.int64)]
        self._rows: list[Ints] = [np.empty(0, np.int64)]
        self._before = 0

    def add(self, windows: Ints, scored: Any) -> None:
        self.seen.update(np.unique(windows[windows >= 0]).tolist())
        ids = windows[scored]
        rows = np.flatnonzero(ids >= 0)
        self._ids.append(ids[rows])
        self._rows.append(rows + self._before)
        self._before += len(ids)

    def spans(self) -> Ints:
        # Where time steps back across windows, each visit to one is a window of its own.
        ids, rows = np.concatenate(self._ids), np.concatenate(self._rows)
        opens, closes = np.diff(ids, prepend=-1) != 0, np.diff(ids, append=-1) != 0
        return np.column_stack([rows[opens], rows[closes]])
