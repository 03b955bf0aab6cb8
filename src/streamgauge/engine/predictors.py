"""Where a lane's scores and alarms come from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Protocol

import numpy as np

from streamgauge._arrays import Floats, Ints
from streamgauge._errors import UsageError
from streamgauge.detectors import Detector
from streamgauge.detectors.calling import MAX_CAUSES
from streamgauge.detectors.keyed import Bank
from streamgauge.engine.findings import NO_KEY, Findings, KeyedBatch
from streamgauge.engine.specs import Spec
from streamgauge.sources.batch import NO_ALARM, Batch

SCORE_ORDERS: dict[str, Callable[[Any], Any]] = {
    "high": lambda x: x,
    "low": np.negative,
    "absolute": np.abs,
}


class Predictor(Protocol):
    def predict(self, events: KeyedBatch) -> Findings: ...

    def clear(self, rows: Ints) -> None:
        """These rows have passed to new keys."""


def predictor_for(spec: Spec, explains: bool = False) -> Predictor:
    """With `explains`, it names the columns behind each alarm, if it can."""
    built = spec.build()
    if isinstance(built, Carried):
        return built
    if isinstance(built, Detector):
        return Banked(Bank(built), explains)
    return EachKey(lambda key: _Lone(spec.build()))


def check_width(spec: Spec, columns: Sequence[str], source: str) -> None:
    if len(columns) > 1 and not spec.build().multivariate:
        raise UsageError(
            f"{spec.name} reads one series, but {source} has the columns "
            f"{', '.join(columns[:12])}: choose one with --value"
        )


@dataclass(eq=False)
class Carried:
    """The alarms that events carry or, with a `threshold`, their scores from there on.

    `score_order` says which scores are anomalous. Those that it gives on are always high.
    """

    threshold: float | None = None
    score_order: str = "high"

    multivariate = True

    def __post_init__(self) -> None:
        given = self.threshold
        if given is not None and not (isinstance(given, Real) and given == given):
            raise UsageError(f"threshold must be a number, not {given!r}")
        if self.score_order not in SCORE_ORDERS:
            raise UsageError(f"--score-order takes one of {', '.join(SCORE_ORDERS)}")

    def oriented(self, scores: Any) -> Any:
        return SCORE_ORDERS[self.score_order](scores)

    def predict(self, events: KeyedBatch) -> Findings:
        batch = events.batch
        scores = (
            np.full(len(batch), np.nan) if batch.scores is None else self.oriented(batch.scores)
        )
        if self.threshold is not None:
            return Findings((scores >= self.oriented(self.threshold)).view(np.int8), scores)
        alarms = np.full(len(batch), NO_ALARM, np.int8) if batch.alarms is None else batch.alarms
        return Findings(alarms, scores)

    def clear(self, rows: Ints) -> None:
        """It keeps nothing."""


def carried(name: str, threshold: float | None = None, score_order: str = "high") -> Spec:
    """An outside tool, as a detector that can be tuned like any other."""
    spec = Spec(name, Carried, ["threshold"], {"threshold": threshold, "score_order": score_order})
    spec.build()  # A wrong value is refused now.
    return spec


@dataclass
class Banked:
    """One compiled detector for all keys."""

    bank: Bank
    explains: bool = False

    def predict(self, events: KeyedBatch) -> Findings:
        values = _values(events.batch)
        explained = self.explains and values.shape[1] > 1
        causes = np.empty((len(values), MAX_CAUSES), np.int32) if explained else None
        scores, alarms = self.bank.run(events.rows, values, causes)
        return Findings(alarms.view(np.int8), scores, causes)

    def clear(self, rows: Ints) -> None:
        self.bank.reset(rows)


class EachKey:
    """A predictor of its own for each key: for detectors in Python, and for tuned settings."""

    def __init__(self, make: Callable[[str], Predictor]) -> None:
        self._make = make
        self._own: dict[int, Predictor] = {}

    def predict(self, events: KeyedBatch) -> Findings:
        size = len(events.rows)
        alarms, scores, causes = np.empty(size, np.int8), np.empty(size), None
        for row, own in events.by_row:
            if row not in self._own:
                self._own[row] = self._make(events.keys[row])
            batch = events.batch[own]
            alone = replace(events, batch=batch, rows=np.zeros(len(batch), np.int64), keys=[NO_KEY])
            alarms[own], scores[own], named, _ = self._own[row].predict(alone)
            if named is not None:
                causes = np.full((size, MAX_CAUSES), -1, np.int32) if causes is None else causes
                causes[own] = named
        return Findings(alarms, scores, causes)

    def clear(self, rows: Ints) -> None:
        for row in rows.tolist():
            self._own.pop(row, None)


@dataclass
class _Lone:
    """One key's detector in Python."""

    detector: Any

    def predict(self, events: KeyedBatch) -> Findings:
        batch = events.batch
        scores, alarms = self.detector.run(batch.values, batch.columns, batch.records)
        return Findings(np.asarray(alarms, np.int8), scores)

    def clear(self, rows: Ints) -> None:
        """`EachKey` makes a new one."""


def _values(batch: Batch) -> Floats:
    """Beside an outside tool there are no values, and a baseline needs to know only of gaps."""
    return batch.values if batch.columns else np.where(batch.missing, np.nan, 0.0)[:, None]
