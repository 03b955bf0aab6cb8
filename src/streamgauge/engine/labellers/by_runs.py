"""Labels that events carry, with each run of anomalies followed as an incident."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamgauge._arrays import UNLABELLED, Ints
from streamgauge.engine.labellers.by_incident import ByIncident, fields_of
from streamgauge.engine.scoreboard import Scoreboard
from streamgauge.scoring.tickets import Ticket
from streamgauge.sources.batch import Batch


class ByRuns(ByIncident):
    """It files a ticket for each run, before its events are tracked. Ids start with `name`."""

    tickets_are_truth = False

    def __init__(self, lanes: int, name: str = "") -> None:
        super().__init__(lanes, {})
        self._name = name
        self._open: dict[int, str] = {}  # By row, the run that its last labelled event was in.

    def admit(self, batch: Batch, rows: Ints, keys: Sequence[str]) -> tuple[Batch, Ints]:
        assert batch.times is not None
        known = np.flatnonzero((batch.truth != UNLABELLED) & ~np.isnan(batch.times))
        order = known[np.argsort(rows[known], kind="stable")]
        own, times, anomalous = rows[order], batch.times[order], batch.truth[order] == 1
        first, last = (np.diff(own, **{end: -1}) != 0 for end in ("prepend", "append"))
        starts = np.flatnonzero(anomalous & (first | ~np.roll(anomalous, 1)))
        ends = np.flatnonzero(anomalous & (last | ~np.roll(anomalous, -1)))
        was_open = {
            row: self._open.pop(row) for row in self._open.keys() & set(own[first].tolist())
        }
        changes: dict[str, Ticket] = {}
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            row = int(own[start])
            if first[start] and (id := was_open.get(row)):
                ticket = self.tracker.tickets[id]
            else:
                id = f"{self._name} {len(self.tracker.tickets) + len(changes)} {times[start]}"
                ticket = Ticket(
                    fields_of(keys[row]) if keys[row] else (), times[start], times[start]
                )
            changes[id] = ticket._replace(end=max(ticket.end, float(times[end])))
            if last[end]:
                self._open[row] = id
        if changes:
            self.tracker.file(changes)
        self._locate(batch, rows, keys)
        return batch, rows

    def clear(self, rows: Ints) -> None:
        for row in self._open.keys() & set(rows.tolist()):
            del self._open[row]

    def counts(self) -> dict[str, int]:
        return {}

    def to_saved(self) -> dict[str, Any]:
        return super().to_saved() | {"open": self._open}

    def resume(self, saved: dict[str, Any], boards: Sequence[Scoreboard]) -> None:
        if saved:  # Otherwise runs were not followed before.
            super().resume(saved, boards)
            self._open = saved["open"]
