"""One lane's scorers, for keys that have dense rows."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Bytes, Floats, Ints, Labels, grown
from streamgauge._times import as_times
from streamgauge.engine.findings import where
from streamgauge.scoring import over_keys
from streamgauge.scoring.events import EventScorer
from streamgauge.scoring.keyed_events import KeyedEvents, with_former_runs
from streamgauge.scoring.rolling_auc import RollingAUC
from streamgauge.scoring.scorer import Scorer
from streamgauge.scoring.tallies import FORMER, renumbered, tally_for
from streamgauge.scoring.windows import cells_of
from streamgauge.sources.batch import NO_ALARM

_IN_TALLY, _IN_AUC = range(2)  # The columns of a receipt, each -1 if the event is not there.


class Memory(NamedTuple):
    """How far back figures look. By default they cover all events, and no scores are kept."""

    window: int | timedelta | None = None
    half_life: float | None = None
    auc_window: int | None = None


class Scoreboard:
    """The confusion matrix and the runs of anomalies, for each row and for all together.

    The row `FORMER` counts an event of a key that has lost its row.
    """

    def __init__(self, memory: Memory | None = None) -> None:
        memory = memory or Memory()
        self.auc = RollingAUC(memory.auc_window) if memory.auc_window else None
        self.events = KeyedEvents()
        self.without_alarm = 0  # Labelled events that had only a score.
        self._tally = tally_for(memory.window, memory.half_life)
        self._total: Floats = np.zeros(4)
        self._timed = isinstance(memory.window, timedelta)
        self._scored: Bools = np.zeros(1, np.bool_)  # By row + 1: whether its key has a count.
        self._ranked = 0  # Scores that the AUC has had.

    def add(
        self,
        rows: Ints,
        truth: Bools,
        alarms: Labels,
        scores: Floats,
        times: Floats,
        in_order: bool,
        parting: Bools | None = None,
    ) -> Ints:
        """Count labelled events, and return their receipts for `relabel`: shape (events, 2).

        Runs are followed only if the events come `in_order`. Those that are `parting` are the last
        of a key whose row was cleared ahead of them, and come before any of the row's new key.
        """
        self.reserve(rows.max(initial=0) + 1)
        receipts = np.full((2, len(rows)), -1)
        if self.auc and (count := int(np.count_nonzero(ranked := ~np.isnan(scores)))):
            self.auc.update_many(*where(ranked, truth, scores))
            receipts[_IN_AUC, _all_or(ranked)] = np.arange(self._ranked, self._ranked + count)
            self._ranked += count
        decided = alarms != NO_ALARM
        self.without_alarm += len(rows) - int(np.count_nonzero(decided))
        parting = parting[decided] if parting is not None and parting.any() else None
        truth, rows, raised, times = where(decided, truth, rows, alarms == 1, times)
        cells = cells_of(truth, raised)
        self._total += _how_many(cells)
        receipts[_IN_TALLY, _all_or(decided)] = self._count(4 * rows + cells, times, parting)
        self._scored[(rows if parting is None else rows[~parting]) + 1] = True
        if in_order:
            self.events.add(rows, truth, raised)
        return receipts.T

    def _count(self, slots: Ints, times: Floats, parting: Bools | None) -> Ints:
        if self._timed:
            slots = slots if parting is None else np.where(parting, 4 * FORMER + slots % 4, slots)
            return self._tally.add(slots, as_times(times)[0])
        if parting is None:
            return self._tally.add(slots, None)
        receipts = np.empty(len(slots), np.int64)
        receipts[parting] = self._tally.add(slots[parting], None)
        self._tally.clear(np.unique(slots[parting] // 4))
        receipts[~parting] = self._tally.add(slots[~parting], None)
        return receipts

    def relabel(self, rows: Ints, truth: Bools, alarms: Labels, receipts: Ints) -> None:
        """Give new labels, in order, to events that had the other one. Runs are left as they are.

        `rows` are those that the events were added with, even if other keys have them now.
        """
        in_tally, in_auc = receipts.T
        if self.auc:
            self.auc.relabel_many(*where(in_auc >= 0, self._ranked - 1 - in_auc, truth))
        rows, truth, raised, in_tally = where(in_tally >= 0, rows, truth, alarms == 1, in_tally)
        cells = cells_of(truth, raised)
        self._tally.relabel(4 * rows + cells, np.ascontiguousarray(in_tally))
        moved = _how_many(cells)
        self._total += moved - moved[[1, 0, 3, 2]]  # Each came from the cell of the other label.

    def reserve(self, rows: int) -> None:
        self._tally.reserve(rows)
        self.events.reserve(rows)
        self._scored = grown(self._scored, rows + 1)

    def clear(self, rows: Ints) -> None:
        """These rows have passed to new keys. Their events stay in the figures of all keys."""
        self.reserve(rows.max(initial=0) + 1)
        self._tally.clear(rows)
        self.events.clear(rows)
        self._scored[rows + 1] = False

    @property
    def total(self) -> Scorer:
        """All events so far."""
        return Scorer.from_state(self._total)

    @property
    def pooled(self) -> Scorer:
        """The window of all keys together."""
        return Scorer.from_state(self._tally.pooled)

    @property
    def late(self) -> int:
        return self._tally.late

    @property
    def strays(self) -> int:
        return self._tally.strays

    @property
    def mean(self) -> dict[str, Any]:
        return over_keys.means(self._tally.cells[self._rows])

    def worst(self, n: int) -> list[int]:
        """Up to `n` rows: those with most mistakes first, and last any that have no F1."""
        rows = self._rows
        worst = rows[over_keys.worst(self._tally.cells[rows], n)]
        return list(dict.fromkeys([*worst.tolist(), *rows[:n].tolist()]))[:n]

    def scorer(self, row: int) -> Scorer:
        self.reserve(row + 1)
        return Scorer.from_state(self._tally.cells[row])

    def runs(self, row: int | None = None) -> EventScorer:
        """One row's runs of anomalies, or those of all."""
        return self.events.pooled() if row is None else self.events.of(row)

    @property
    def _rows(self) -> Ints:
        return np.flatnonzero(self._scored[1:])

    def to_saved(self) -> dict[str, Any]:
        return {
            "tally": self._tally.dump(),
            "rows": self._rows,
            "total": self._total,
            "auc": self.auc,
            "ranked": self._ranked,
            "runs": self.events.dump(),
            "without_alarm": self.without_alarm,
        }

    def resume(self, saved: dict[str, Any]) -> None:
        saved = _with_tally(saved) if "scorer" in saved else saved
        self._total[:] = saved["total"]
        self.auc, self._ranked = saved["auc"], int(saved["ranked"])
        self.without_alarm = saved["without_alarm"]
        self.events.restore(saved["runs"])
        self.reserve(saved["rows"].max(initial=0) + 1)
        self._tally.restore(saved["tally"])
        self._scored[saved["rows"] + 1] = True


def _how_many(cells: Bytes) -> Ints:
    return np.array([np.count_nonzero(cells == cell) for cell in range(4)])


def _all_or(keep: Bools) -> slice | Bools:
    return slice(None) if keep.all() else keep


def _with_tally(saved: dict[str, Any]) -> dict[str, Any]:
    """The first release had a `KeyedScorer`, whose keys were the rows."""
    rows = np.array(list(saved["scorer"]), np.int64)
    tally = renumbered(saved["scorer"].to_saved(), rows)
    return saved | {
        "tally": tally,
        "total": saved["total"].to_saved()["cells"],
        "rows": rows,
        "ranked": 0,
        "runs": with_former_runs(saved["runs"]),
    }
