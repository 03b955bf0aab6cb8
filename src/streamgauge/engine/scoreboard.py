"""One lane's scorers, for keys that have dense rows."""

from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints, Labels
from streamgauge.engine.findings import where
from streamgauge.scoring.events import EventScorer
from streamgauge.scoring.keyed import KeyedScorer
from streamgauge.scoring.keyed_events import KeyedEvents
from streamgauge.scoring.rolling_auc import RollingAUC
from streamgauge.scoring.scorer import Scorer
from streamgauge.sources.batch import NO_ALARM


class Memory(NamedTuple):
    """How far back figures look. By default they cover all events, and no scores are kept."""

    window: int | timedelta | None = None
    half_life: float | None = None
    auc_window: int | None = None


class Scoreboard:
    """The confusion matrix and the runs of anomalies, for each row and for all together."""

    def __init__(self, memory: Memory | None = None) -> None:
        memory = memory or Memory()
        self.recent = KeyedScorer(window=memory.window, half_life=memory.half_life)
        self.total = Scorer()
        self.auc = RollingAUC(memory.auc_window) if memory.auc_window else None
        self.without_alarm = 0  # Labelled events that had only a score.
        self._runs = KeyedEvents()

    def add(
        self,
        rows: Ints,
        truth: Bools,
        alarms: Labels,
        scores: Floats,
        times: Floats,
        in_order: bool,
    ) -> None:
        """Count labelled events. Runs are followed only if they come `in_order`."""
        if self.auc:
            self.auc.update_many(*where(~np.isnan(scores), truth, scores))
        decided = alarms != NO_ALARM
        self.without_alarm += len(rows) - int(np.count_nonzero(decided))
        truth, rows, raised, times = where(decided, truth, rows, alarms == 1, times)
        self.total.update_many(truth, raised)
        self.recent.update_many(rows, truth, raised, t=times)
        if in_order:
            self._runs.update_many(rows, truth, raised)

    def clear(self, rows: Ints) -> None:
        """These rows have passed to new keys."""

    def scorer(self, row: int) -> Scorer:
        return self.recent[row] if row in self.recent else Scorer()

    def runs(self, row: int | None = None) -> EventScorer:
        """One row's runs of anomalies, or those of all."""
        return self._runs.pooled(slice(None) if row is None else slice(row, row + 1))

    def to_saved(self) -> dict[str, Any]:
        return {
            "scorer": self.recent,
            "total": self.total,
            "auc": self.auc,
            "runs": self._runs.states,
            "without_alarm": self.without_alarm,
        }

    def resume(self, saved: dict[str, Any]) -> None:
        self.recent, self.total, self.auc = saved["scorer"], saved["total"], saved["auc"]
        self._runs, self.without_alarm = KeyedEvents(saved["runs"]), saved["without_alarm"]
