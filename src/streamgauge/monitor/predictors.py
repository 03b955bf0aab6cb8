"""Where a lane's scores and alarms come from."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any, Self

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints, grown
from streamgauge._compiled.buffers import pack
from streamgauge._errors import DataError, UsageError
from streamgauge._saved import Saved, State
from streamgauge.detectors import Random
from streamgauge.detectors.bank import Bank, ObjectBank, bank_of
from streamgauge.detectors.calling import MAX_CAUSES, RANGE
from streamgauge.detectors.specs import Spec
from streamgauge.experiments.record import Setting
from streamgauge.monitor.findings import Findings, KeyedBatch
from streamgauge.monitor.streams import Span
from streamgauge.sources.batch import NO_ALARM, NO_KEY, Batch, key_name

SCORE_ORDERS: dict[str, Callable[[Any], Any]] = {
    "high": lambda x: x,
    "low": np.negative,
    "absolute": np.abs,
}


class Predictor(Saved, ABC):
    """The scores and alarms of one lane, for keys that have dense rows."""

    @abstractmethod
    def predict(self, events: KeyedBatch) -> Findings: ...

    def admit(self, row: int, key: str) -> None:
        """Get ready for the single events of that key."""

    def clear(self, rows: Ints) -> None:
        """These rows have passed to new keys."""

    def merge(self, other: Self, first: int) -> None:
        """Add the keys of `other`, from row `first` on."""


def keyed_predictor(
    spec: Spec, training: int | Mapping[str, int], tuned: Mapping[str, Setting], explains: bool
) -> Predictor:
    """One that is told each key's `training` rows, and has each key's `tuned` settings.

    With `explains`, it names the columns behind each alarm, if it can.
    """
    make = partial(_for_key, spec, Span(training), tuned, explains)
    by_key = {
        *tuned,
        *(training if isinstance(training, Mapping) and "train" in spec.accepts else ()),
    }
    return EachKey(make) if by_key - {NO_KEY} else make(NO_KEY)


def _for_key(
    spec: Spec, span: Span, tuned: Mapping[str, Setting], explains: bool, key: str
) -> Predictor:
    spec = spec.but(**tuned.get(key, {})).trained_on(span.training_of(key))
    if spec.make is ExternalAlarms:
        return ExternalAlarms(**spec.parameters)
    bank = bank_of(spec.build)
    guesses = isinstance(bank, Bank) and type(bank.detector) is Random
    return Guesses(bank) if guesses else Detectors(bank, explains)


def with_key(error: DataError, key: str) -> DataError:
    return DataError(f'key "{key_name(key)}": {error}') if key else error


def check_width(spec: Spec, columns: Sequence[str], source: str) -> None:
    if len(columns) > 1 and not spec.build().multivariate:
        raise UsageError(
            f"{spec.name} reads one series, but {source} has the columns "
            f"{', '.join(columns[:12])}: choose one with --value"
        )


@dataclass(eq=False)
class ExternalAlarms(Predictor):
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


def external_alarms(name: str, threshold: float | None = None, score_order: str = "high") -> Spec:
    """An outside tool, as a detector that can be tuned like any other."""
    spec = Spec(
        name, ExternalAlarms, ["threshold"], {"threshold": threshold, "score_order": score_order}
    )
    spec.build()  # A wrong value is refused now.
    return spec


@dataclass
class Detectors(Predictor):
    """A detector of one kind for each key."""

    bank: Bank | ObjectBank
    explains: bool = False
    SAVED = ("bank",)

    @property
    def gives_range(self) -> bool:
        return isinstance(self.bank, Bank) and self.bank.detector.gives_range

    def predict(self, events: KeyedBatch) -> Findings:
        batch, values = events.batch, _values(events.batch)
        explained = self.explains and values.shape[1] > 1
        causes = np.empty((len(values), MAX_CAUSES), np.int32) if explained else None
        ranges = np.full((len(values), RANGE), np.nan) if self.gives_range else None
        more = causes, batch.columns, batch.records, events.times, ranges
        try:
            scores, alarms = self.bank.run(events.rows, values, *more)
        except DataError as error:
            raise with_key(
                error, "" if error.row is None else events.keys[error.row]
            ) from error.__cause__
        return Findings(alarms.view(np.int8), scores, causes, ranges)

    def admit(self, row: int, key: str) -> None:
        if isinstance(self.bank, Bank) and self.bank.width:
            self.bank.reserve(row + 1, self.bank.width)

    def clear(self, rows: Ints) -> None:
        self.bank.reset(rows)

    def merge(self, other: Self, first: int) -> None:
        self.bank.merge(other.bank, first)  # type: ignore[arg-type]

    def restore(self, saved: State) -> None:
        """What was learnt goes on, under this predictor's own rule for alarms."""
        own, bank = self.bank, saved["bank"]
        if isinstance(own, Bank) and bank is not None and bank.retuned(own.detector) is None:
            raise ValueError("a lane holds another detector than it says")
        self.bank = own if bank is None else bank


class Guesses(Detectors):
    """`random`, which must draw other numbers for each key. Each starts far along its sequence."""

    bank: Bank

    def __init__(self, bank: Bank | ObjectBank) -> None:
        super().__init__(bank)
        self._begun: Bools = np.zeros(0, np.bool_)

    def predict(self, events: KeyedBatch) -> Findings:
        self._begun = grown(self._begun, len(events.keys))
        for row in np.unique(events.rows[~self._begun[events.rows]]).tolist():
            self._begin(row, events.keys[row])
        return super().predict(events)

    def admit(self, row: int, key: str) -> None:
        self._begun = grown(self._begun, row + 1)
        if not self._begun[row]:
            self._begin(row, key)

    def _begin(self, row: int, key: str) -> None:
        self._begun[row] = True
        if row >= len(self.bank) or not self.bank.state(row).any():
            self.bank.put(row, 1, pack(np.array([zlib.crc32(key.encode()) << 30])))

    def clear(self, rows: Ints) -> None:
        super().clear(rows)
        self._begun[rows[rows < len(self._begun)]] = False


class EachKey(Predictor):
    """A predictor of its own for each key, where their settings differ. `make` takes the key."""

    def __init__(self, make: Callable[[str], Predictor]) -> None:
        self._make = make
        self._own: dict[int, tuple[str, Predictor]] = {}

    def predict(self, events: KeyedBatch) -> Findings:
        found = []
        for row, own in events.by_row:
            if row not in self._own:
                self._own[row] = events.keys[row], self._make(events.keys[row])
            batch, times = events.batch[own], events.times[own]
            rows = np.zeros(len(batch), np.int64)
            alone = replace(events, batch=batch, rows=rows, keys=[NO_KEY], times=times)
            found.append(self._own[row][1].predict(alone))
        order = np.argsort(np.argsort(events.rows, kind="stable"))
        columns = zip(*found, strict=True)
        return Findings._make(None if c[0] is None else np.concatenate(c)[order] for c in columns)

    def clear(self, rows: Ints) -> None:
        for row in rows.tolist():
            self._own.pop(row, None)

    def to_saved(self) -> State:
        return {"each": [[row, key, own.to_saved()] for row, (key, own) in self._own.items()]}

    def restore(self, saved: State) -> None:
        for row, key, state in saved["each"]:
            self._own[row] = key, self._make(key)
            self._own[row][1].restore(state)


def _values(batch: Batch) -> Floats:
    """Beside an outside tool there are no values, and a baseline needs to know only of gaps."""
    return batch.values if batch.columns else np.where(batch.missing, np.nan, 0.0)[:, None]
