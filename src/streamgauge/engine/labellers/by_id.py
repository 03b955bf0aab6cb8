"""Labels that come on lines of their own, and name their event by its id."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np
import pyarrow as pa

from streamgauge._arrays import Floats, Ints, grown
from streamgauge._times import as_times
from streamgauge.engine.findings import Findings, KeyedBatch, where
from streamgauge.engine.labellers import Labeller
from streamgauge.engine.labellers.fingerprints import fingerprints
from streamgauge.engine.scoreboard import Scoreboard
from streamgauge.scoring import join
from streamgauge.scoring.join import Changes, Join
from streamgauge.scoring.tallies import FORMER
from streamgauge.sources.batch import Batch


class ById(Labeller):
    """It keeps each prediction under its entry in the join, until the join forgets its id."""

    def __init__(self, max_pending: int, wait: timedelta | None, assume_normal: bool) -> None:
        self._join = Join(max_pending, wait, assume_normal)
        self._turns: Ints = np.zeros(0, np.int64)  # By row, how many keys have lost it.
        self._kept: dict[str, Any] = {}  # Arrays by entry; see `_reserve`.
        self._taken: Ints = np.zeros(0, np.int64)  # The entries of the events just admitted.
        self._changes = Changes(*np.zeros((5, 0), np.int64))
        # Rows are cleared before a batch, though each passes to its new key at some line of it.
        self._cleared: Ints = np.zeros(0, np.int64)
        self._passes_at: Ints = np.zeros(0, np.int64)  # By row; 0 for one that does not.

    @property
    def strays(self) -> int:
        return self._join.strays

    def admit(self, batch: Batch, rows: Ints, keys: Sequence[str]) -> tuple[Batch, Ints]:
        # Join first and fill the predictions in after: a repeat must not teach a detector twice.
        assert batch.predicts is not None
        lines = np.zeros((len(batch), join.COLUMNS), np.int64)
        lines[:, join.ID : join.KEY] = fingerprints(batch.ids)
        lines[:, join.PREDICTS], lines[:, join.LABEL] = batch.predicts, batch.truth
        if batch.keys is not None:
            lines[:, join.KEY] = fingerprints(batch.keys)[:, 0]
        if self._join.wait and batch.times is not None:
            lines[:, join.TIME] = as_times(np.nan_to_num(batch.times))[0]
        taken, self._changes = self._join.offer(lines)
        self._note_handovers(np.flatnonzero(batch.predicts), rows)
        fresh = taken > 0
        self._taken, rows = where(fresh, taken, rows)
        return batch.where(fresh), rows

    def score(
        self, events: KeyedBatch, findings: Sequence[Findings], boards: Sequence[Scoreboard]
    ) -> None:
        self._keep(self._taken, events.rows, events.times, findings, boards)
        self._apply(self._changes, boards)

    def clear(self, rows: Ints) -> None:
        self._turns, self._cleared = grown(self._turns, rows.max() + 1), rows
        self._turns[rows] += 1

    def finish(self, boards: Sequence[Scoreboard]) -> None:
        if self._join.assume_normal:
            self._join.expire_all()

    def counts(self) -> dict[str, int]:
        return self._join.counts()

    def _note_handovers(self, lines: Ints, rows: Ints) -> None:
        self._passes_at = np.zeros(len(self._turns) if len(self._cleared) else 0, np.int64)
        if len(self._cleared):
            lines = lines[np.isin(rows[lines], self._cleared)]
            passed, first = np.unique(rows[lines], return_index=True)
            self._passes_at[passed], self._cleared = lines[first], self._cleared[:0]

    def _reserve(self, lanes: int) -> None:
        # Before the first prediction, the lanes may yet change.
        fitting = self._kept and self._kept["alarms"].shape[1] == lanes
        kept: dict[str, Any] = (
            self._kept
            if fitting
            else {
                "rows": np.zeros(0, np.int64),
                "turns": np.zeros(0, np.int64),  # Those of the row, when the event came.
                "times": np.zeros(0),
                "alarms": np.zeros((0, lanes), np.int8),
                "scores": np.zeros((0, lanes)),
                "receipts": np.zeros((0, lanes, 2), np.int64),  # Once it is counted.
            }
        )
        used, size = self._join.used, self._join.size
        self._kept = {n: a if len(a) >= size else grown(a[:used], size) for n, a in kept.items()}

    def _keep(
        self,
        entries: Ints,
        rows: Ints,
        times: Floats,
        findings: Sequence[Findings],
        boards: Sequence[Scoreboard],
    ) -> None:
        self._reserve(len(boards))
        kept, size = self._kept, rows.max(initial=0) + 1
        self._turns = grown(self._turns, size)
        kept["rows"][entries], kept["turns"][entries] = rows, self._turns[rows]
        kept["times"][entries] = times
        for lane, (found, board) in enumerate(zip(findings, boards, strict=True)):
            kept["alarms"][:, lane][entries] = found.alarms
            kept["scores"][:, lane][entries] = found.scores
            board.reserve(size)
            board.events.reach = self._join.reach
            board.events.hold(rows, found.alarms)

    def _apply(self, changes: Changes, boards: Sequence[Scoreboard]) -> None:
        """Count first and correct after, which comes to the same as taking each in its turn."""
        kept, first, truth = self._kept, changes.first == 1, changes.labels == 1
        new, new_truth, lines = where(first, changes.entries, truth, changes.lines)
        old, old_truth = where(~first, changes.entries, truth)
        rows, times = kept["rows"][new], kept["times"][new]
        since = self._turns[rows] - kept["turns"][new]
        parting = since == 1
        parting[parting] = lines[parting] < grown(self._passes_at, len(self._turns))[rows[parting]]
        gone = (since > 0) & ~parting
        kept["rows"][new[gone]] = rows[gone] = FORMER
        for lane, board in enumerate(boards):
            alarms, scores, receipts = (kept[n][:, lane] for n in ("alarms", "scores", "receipts"))
            verdicts = alarms[new], scores[new]
            receipts[new] = board.add(rows, new_truth, *verdicts, times, False, parting)
            board.relabel(kept["rows"][old], old_truth, alarms[old], receipts[old])
            board.events.label(changes.numbers, changes.labels)

    def to_saved(self) -> dict[str, Any]:
        held = self._join.held()
        kept = {name: array[held] for name, array in self._kept.items()}
        return {"join": self._join.dump(), "turns": self._turns, "kept": kept}

    def resume(self, saved: dict[str, Any], boards: Sequence[Scoreboard]) -> None:
        if "join" not in saved:
            self._resume_first_release(saved, boards)
            return
        entries, self._turns = self._join.restore(saved["join"]), saved["turns"]
        self._reserve(len(boards))
        for name, array in saved["kept"].items():
            self._kept[name][entries] = array
        for board in boards:
            board.events.reach = self._join.reach
            board.reserve(self._kept["rows"][: self._join.used].max() + 1)

    def _resume_first_release(self, saved: dict[str, Any], boards: Sequence[Scoreboard]) -> None:
        """It had one lane, and counted no prediction while it waited."""
        ids = fingerprints(pa.array(join.first_release_ids(saved), pa.string()))
        entries = self._join.restore(join.from_first_release(saved, ids, self._join.wait))
        if waiting := len(saved["ids"]):
            rows, alarms, scores, times = map(np.array, saved["predictions"])
            found = Findings(alarms.astype(np.int8), scores)
            self._keep(entries[:waiting], rows, times, [found], boards)
            if self._join.assume_normal:
                normal = np.zeros(waiting, np.int64)
                changes = Changes(entries[:waiting], normal, normal + 1, np.arange(waiting), normal)
                self._apply(changes, boards)
