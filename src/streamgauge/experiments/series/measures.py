"""The metrics that `--metrics` names, and how one detector's are gathered over one stream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamgauge import metrics
from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._errors import UsageError
from streamgauge.experiments.record import COLUMNS, Row
from streamgauge.scoring.events import EventScorer
from streamgauge.scoring.formulas import METRICS
from streamgauge.scoring.nab import PROFILES, NabSteps
from streamgauge.scoring.scorer import Scorer

EVENT = ("event_recall", "event_f1", "delay")
NAB = tuple(f"nab_{profile}" for profile in PROFILES)
FROM_LABELS = ("best_f1", *NAB)  # Their thresholds are picked by looking at the labels.

# Metrics that need the whole series: the names that each computation gives.
_WHOLE: dict[tuple[str, ...], Callable[[Bools, Bools, Floats, "Measures"], Sequence[float]]] = {
    ("range_precision", "range_recall", "range_f1"): lambda y, p, s, m: metrics.ranges(y, p),
    ("affiliation_precision", "affiliation_recall", "affiliation_f1"): (
        lambda y, p, s, m: metrics.affiliation(y, p)
    ),
    ("pa_f1",): lambda y, p, s, m: [metrics.pa_k(y, p, m.pa_k).f1],
    ("roc_auc",): lambda y, p, s, m: [metrics.roc_auc(y, s)],
    ("average_precision",): lambda y, p, s, m: [metrics.average_precision(y, s)],
    ("vus_roc", "vus_pr"): lambda y, p, s, m: metrics.vus(y, s, m.buffer),
    ("best_f1",): lambda y, p, s, m: [metrics.best_f1(y, s).f1],
}
# Those that are undefined without anomalies, without normal events and without alarms.
_NEEDS = {
    ("tp", "fn"): (
        *("range_recall", "affiliation_precision", "affiliation_recall"),
        *("roc_auc", "average_precision", "vus_roc", "vus_pr"),
    ),
    ("fp", "tn"): ("roc_auc",),
    ("tp", "fp"): ("range_precision", "affiliation_precision"),
}
NAMES = (*METRICS, *EVENT, *(name for names in _WHOLE for name in names), *NAB)


@dataclass(frozen=True)
class Measures:
    """What to compute. The confusion matrix and the event metrics always are."""

    names: Sequence[str] = COLUMNS
    buffer: int = 100
    pa_k: float = 20

    def __post_init__(self) -> None:
        for name in self.names:
            if name not in NAMES:
                raise UsageError(f"unknown metric {name!r}; choose from all, {', '.join(NAMES)}")

    @property
    def nab(self) -> bool:
        return any(name in NAB for name in self.names)

    @property
    def whole_series(self) -> bool:
        return any(name not in (*METRICS, *EVENT) for name in self.names)


def named(names: str | Sequence[str]) -> list[str]:
    """Metric names from a list, from "a,b", or from "all"."""
    parts = names.split(",") if isinstance(names, str) else names
    tidy = [part.strip().lower().replace("-", "_") for part in parts]
    families = {"all": NAMES, "nab": NAB}
    return list(dict.fromkeys(name for part in tidy for name in families.get(part, [part])))


class Tally:
    """Takes a stream's labelled events chunk by chunk. It keeps them only if a metric needs it."""

    def __init__(self, measures: Measures) -> None:
        self._measures = measures
        self._scorer, self._events = Scorer(), EventScorer()
        self._kept = [(np.empty(0, np.bool_), np.empty(0, np.bool_), np.empty(0))]

    def add(self, truth: Bools, alarms: Bools, scores: Floats) -> None:
        self._scorer.update_many(truth, alarms)
        self._events.update_many(truth, alarms)
        if self._measures.whole_series:
            self._kept.append((truth, alarms, scores))

    def row(self) -> Row:
        row, events = self._scorer.to_dict(), self._events.to_dict()
        row |= {name: events[name] for name in EVENT}
        row["undefined"] += events["undefined"]
        if not events["detected"]:
            row["delay"] = None  # A delay of 0 would pull a mean down for catching nothing.
        for names, compute in _WHOLE.items():
            if any(name in self._measures.names for name in names):
                values = compute(*self._series(), self._measures)
                row |= dict(zip(names, map(float, values), strict=True))
        for cells, needing in _NEEDS.items():
            if not sum(row[cell] for cell in cells):
                listed = row["undefined"]
                listed += [name for name in needing if name in row and name not in listed]
        return row

    def nab_steps(self, windows: Ints | None, empty_windows: int) -> NabSteps:
        truth, _, scores = self._series()
        return metrics.nab_steps(truth, scores, windows, empty_windows=empty_windows)

    def _series(self) -> tuple[Any, Any, Any]:
        if len(self._kept) > 1:
            truth, alarms, scores = map(np.concatenate, zip(*self._kept, strict=True))
            self._kept = [(truth, alarms, scores)]
        return self._kept[0]
