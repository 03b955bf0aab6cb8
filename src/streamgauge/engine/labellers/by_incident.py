"""Labels that are incidents: an event is anomalous if it lies in a ticket about its key."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED, Ints
from streamgauge.engine.findings import Findings, KeyedBatch
from streamgauge.engine.labellers import Labeller, count
from streamgauge.engine.scoreboard import Scoreboard
from streamgauge.scoring.tickets import Key, Ticket
from streamgauge.scoring.tracking import Judged, Tracker
from streamgauge.sources.batch import KEY_SEPARATOR, Batch


def fields_of(key: str) -> Key:
    return tuple(key.split(KEY_SEPARATOR))


class ByIncident(Labeller):
    """A ticket may be filed up to `wait` seconds after its events."""

    tickets_are_truth = True

    def __init__(self, lanes: int, tickets: Mapping[str, Ticket], wait: float = 0.0) -> None:
        self.tracker = Tracker(lanes, wait)
        self.tracker.file(tickets)
        self.unjudged: set[tuple[Any, Key]] = set()  # Incidents with events that are not judged.
        self._keys: list[Key] = []
        self._places = self._in = self._tickets = np.empty(0, np.int64)

    def admit(self, batch: Batch, rows: Ints, keys: Sequence[str]) -> tuple[Batch, Ints]:
        assert batch.times is not None
        self._locate(batch, rows, keys)
        incidents = np.full(len(batch), -1)
        incidents[self._in] = self._tickets
        truth = np.where(np.isnan(batch.times), UNLABELLED, incidents >= 0).astype(np.int8)
        return replace(batch, truth=truth, incidents=incidents), rows

    def score(
        self, events: KeyedBatch, findings: Sequence[Findings], boards: Sequence[Scoreboard]
    ) -> None:
        receipts = count(events, findings, boards, in_order=not self.tickets_are_truth)
        needed = {}
        if self.tracker.wait:  # What `refile` needs to correct the boards.
            verdicts = np.column_stack([found.alarms for found in findings])
            needed = {
                "row": events.rows[events.scored].astype(np.int32),
                "verdict": verdicts[events.scored],
                "receipt": np.stack(receipts, axis=1),
            }
        self._track(events, findings, **needed)

    def counts(self) -> dict[str, int]:
        return {"too_late": self.tracker.too_late}

    def judged(self) -> list[Any]:
        """The incidents that count: all but those that lie wholly among events that do not."""
        passed = {id for id, _ in self.unjudged}
        return [id for id in self.tracker.tickets if id not in passed or self.tracker.visited(id)]

    def refile(self, tickets: Mapping[str, Ticket], boards: Sequence[Scoreboard]) -> bool:
        """Take the tickets as they now stand, and say whether any has changed."""
        tracker = self.tracker
        changes: dict[str, Ticket | None] = {
            id: t for id, t in tickets.items() if t != tracker.tickets.get(id)
        }
        # An export may hold only recent tickets, so one that is too old to correct stays.
        changes |= {
            id: None for id in tracker.tickets.keys() - tickets.keys() if not tracker.is_settled(id)
        }
        if changes and (events := tracker.file(changes)):
            rows, truth = events["row"].astype(np.int64), events["truth"]
            for lane, board in enumerate(boards):
                board.relabel(rows, truth, events["verdict"][:, lane], events["receipt"][:, lane])
        return bool(changes)

    def _locate(self, batch: Batch, rows: Ints, keys: Sequence[str]) -> None:
        """Find the batch's keys, and the tickets that its events lie in."""
        assert batch.times is not None
        present = np.bincount(rows, minlength=len(keys)) > 0
        self._keys = [fields_of(keys[row]) for row in np.flatnonzero(present).tolist()]
        self._places = (np.cumsum(present) - 1)[rows]
        self._in, self._tickets = self.tracker.index.pairs(self._keys, self._places, batch.times)

    def _track(self, events: KeyedBatch, findings: Sequence[Findings], **more: Any) -> None:
        scored, ids = events.scored, self.tracker.index.ids
        counted = scored[self._in]
        passed = self._tickets[~counted].tolist(), self._places[self._in[~counted]].tolist()
        self.unjudged |= {(ids[t], self._keys[k]) for t, k in set(zip(*passed, strict=True))}
        none = np.zeros(len(scored), np.bool_)
        by_lane: tuple[list[Any], ...] = (
            [found.raised for found in findings],
            [none if found.alerts is None else found.alerts for found in findings],
            # Only a lane that raises alerts is asked what other thresholds would have given.
            [
                np.where(events.batch.missing | (f.alerts is None), -np.inf, f.scores)
                for f in findings
            ],
        )
        columns: Any = self._places, events.times, events.ordinals, *map(np.column_stack, by_lane)
        pairs = (np.cumsum(scored) - 1)[self._in[counted]], self._tickets[counted]
        self.tracker.add(Judged(self._keys, *(column[scored] for column in columns)), pairs, **more)

    def to_saved(self) -> dict[str, Any]:
        return {"tracker": self.tracker.to_saved(), "unjudged": list(self.unjudged)}

    def resume(self, saved: dict[str, Any], boards: Sequence[Scoreboard]) -> None:
        self.tracker.resume(saved["tracker"])
        self.unjudged = set(saved["unjudged"])
