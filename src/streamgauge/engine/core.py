"""The one loop. `run`, `score` and `watch` differ only in their source and their sinks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from streamgauge._arrays import UNLABELLED, Bools, Ints, grown
from streamgauge._keys import KeyTable, distinct
from streamgauge.engine.findings import NO_KEY, Findings, KeyedBatch
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.lanes import Lane
from streamgauge.scoring.alerts import number
from streamgauge.sources.batch import Batch

END = 2**62  # In place of an ordinal, for a stream's end.

Span = Callable[[str], tuple[int, int]]  # A key -> its first judged event, and one past its last.

_NO_ROWS = np.empty(0, np.int64)


class Sink(Protocol):
    def take(self, events: KeyedBatch, findings: Sequence[Findings]) -> None:
        """Take a batch, with what each lane made of it."""


@dataclass
class EventCounts:
    events: int = 0
    anomalies: int = 0
    missing: int = 0
    unlabelled: int = 0
    refused: int = 0  # Events that the first release left out at its limit on keys.


class Engine:
    """Takes batches through the lanes. No count depends on where the batches end."""

    def __init__(
        self,
        lanes: Sequence[Lane],
        labeller: Labeller,
        sinks: Sequence[Sink] = (),
        *,
        max_keys: int | None = None,
        span: Span | None = None,
    ) -> None:
        self.lanes, self.labeller, self.sinks = lanes, labeller, sinks
        self.keys = KeyTable(max_keys)
        self.counts = EventCounts()
        self._span = span
        self._sizes: Ints = np.zeros(0, np.int64)  # By row, its key's events so far.
        self._spans: Ints = np.zeros((0, 2), np.int64)
        self._started = 0  # Rows that have their span.

    def feed(self, whole: Batch) -> None:
        for part, part_rows in self._seated(whole):
            batch, rows = self.labeller.admit(part, part_rows, self.keys.names)
            ordinals = self._number(rows)
            events = KeyedBatch(
                batch, rows, self.keys.names, ordinals, self._judged(rows, ordinals)
            )
            findings = [lane.detect(events) for lane in self.lanes]
            self.labeller.score(events, findings, [lane.board for lane in self.lanes])
            self._count(batch)
            for sink in self.sinks:
                sink.take(events, findings)

    def finish(self) -> None:
        """The input has ended."""
        self.labeller.finish([lane.board for lane in self.lanes])

    def _seated(self, batch: Batch) -> Iterator[tuple[Batch, Ints]]:
        """Stretches of `batch` in which a row is one key's. A lone label's row means nothing."""
        rows = np.zeros(len(batch), np.int64)
        if batch.keys is None:
            self.keys.admit_one(NO_KEY)
            self._start(_NO_ROWS)
            yield batch, rows
            return
        predicts = batch.predicts
        keys = batch.keys if predicts is None else batch.keys.filter(predicts)
        places = None if predicts is None else np.flatnonzero(predicts)
        start = 0
        for stretch, seats, reused in self.keys.admit(*distinct(keys, "keys")):
            self._start(reused)
            rows[stretch if places is None else places[stretch]] = seats
            stop = stretch.stop if places is None else int(places[stretch.stop - 1]) + 1
            stop = len(batch) if stretch.stop == len(keys) else stop
            yield batch[start:stop], rows[start:stop]
            start = stop
        if start < len(batch):
            yield batch, rows

    def _start(self, reused: Ints) -> None:
        if len(reused):
            self.labeller.clear(reused)
            for lane in self.lanes:
                lane.clear(reused)
        self._sizes = grown(self._sizes, len(self.keys))
        self._sizes[reused] = 0
        if self._span and (new := [*reused.tolist(), *range(self._started, len(self.keys))]):
            self._spans = grown(self._spans, len(self.keys))
            self._spans[new] = [self._span(self.keys.names[row]) for row in new]
        self._started = len(self.keys)

    def _number(self, rows: Ints) -> Ints:
        if len(self.keys) != 1:
            return number(self._sizes, rows)
        self._sizes[0] += len(rows)
        return np.arange(self._sizes[0] - len(rows), self._sizes[0])

    def _judged(self, rows: Ints, ordinals: Ints) -> Bools:
        if self._span is None:
            return np.ones(len(rows), np.bool_)
        starts, stops = self._spans.T
        return np.asarray((starts[rows] <= ordinals) & (ordinals < stops[rows]))

    def _count(self, batch: Batch) -> None:
        counts = self.counts
        counts.events += len(batch)
        counts.anomalies += int(np.count_nonzero(batch.truth == 1))
        counts.missing += int(np.count_nonzero(batch.missing))
        if batch.ids is None:  # With ids, a label may yet come.
            counts.unlabelled += int(np.count_nonzero(batch.truth == UNLABELLED))

    def to_saved(self) -> dict[str, Any]:
        return {
            "counts": asdict(self.counts),
            "keys": self.keys.to_saved(),
            "sizes": self._sizes[: len(self.keys)],
            "lanes": [lane.to_saved() for lane in self.lanes],
            "labeller": self.labeller.to_saved(),
        }

    def resume(self, saved: dict[str, Any]) -> None:
        self.counts, self.keys = EventCounts(**saved["counts"]), KeyTable.from_saved(saved["keys"])
        self._started = 0
        self._start(_NO_ROWS)
        self._sizes[: len(self.keys)] = saved["sizes"]
        for lane, state in zip(self.lanes, saved["lanes"], strict=True):
            lane.resume(state)
        self.labeller.resume(saved["labeller"], [lane.board for lane in self.lanes])
