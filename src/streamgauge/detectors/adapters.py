"""Detectors written in plain Python, run as ours are."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from itertools import repeat
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._errors import DataError
from streamgauge._user_code import wrap_user_errors
from streamgauge.detectors import top_scores
from streamgauge.detectors.base import Detection, as_events, nothing_found

NO_SCORE = -np.inf  # Below every threshold, whatever the scale of a detector's scores.

_TRIAL_EVENTS = 64  # Given to a copy of a detector, to see whether it takes numbers or dicts.
_OWN_OR_TOP = f"an alarm is its own or, if it gives only scores, {top_scores.RULE}"
_PAIRS, _FLAGS = (tuple, list), (bool, np.bool_)

Records = Sequence[Mapping[Any, Any]]
Answer = tuple[Any, Any]  # A model's score, and its alarm or None.


class Present(NamedTuple):
    """The events of a batch that have no missing value."""

    among: Bools  # Which of the batch they are.
    values: Floats  # (n, d)
    positions: Ints  # In the whole stream, where missing events count too.
    columns: Sequence[str]
    records: Records | None


class Adapter(ABC):
    """Runs a foreign `model` on batches. It never sees a missing event, and its errors are ours."""

    rule: str  # In words: what the model is given, and what an alarm is.
    sees_batches = False  # If so, an event's score might depend on later events.
    needs_numbers = True  # If not, it is content with whole records.

    def __init__(self, model: Any) -> None:
        self.model = model
        self.multivariate = bool(getattr(model, "multivariate", True))
        self._top = top_scores.TopScores()
        self._seen = 0
        self._held: Any = 0.0  # Each column's last value.
        self._features: list[Any] = []  # The keys of the numbers in a record.

    @abstractmethod
    def _detect(self, events: Present) -> Detection: ...

    def run(
        self,
        values: ArrayLike,
        columns: Sequence[str] | None = None,
        records: Records | None = None,
    ) -> Detection:
        """As `Detector.run`. Features are named by `columns`, or given whole as `records`."""
        events = self.present(values, columns, records)
        scores, alarms = found = nothing_found(len(events.among))
        if len(events.values):
            with self._errors_wrapped():
                scores[events.among], alarms[events.among] = self._detect(events)
        return found

    def step(self, values: list[float], columns: Sequence[str]) -> tuple[float, bool]:
        """`run` for one event."""
        scores, alarms = self.run([values], columns)
        return scores.item(), alarms.item()

    def present(
        self, values: ArrayLike, columns: Sequence[str] | None, records: Records | None
    ) -> Present:
        """Take the next batch, and give what the model is to see of it."""
        if records and self.needs_numbers:
            values, columns = self._numbers_in(records), self._features
        if (table := as_events(values)).shape[1] > 1 and not self.multivariate:
            name = type(self.model).__name__
            raise DataError(f"{name} reads one series, not {table.shape[1]} columns")
        if table.shape[1] > 1 and len(table):
            table = self._filled(table)
        rows = np.flatnonzero(among := np.asarray(np.isfinite(table).all(axis=1)))
        kept = records and [records[row] for row in rows.tolist()]
        first, self._seen = self._seen, self._seen + len(table)
        return Present(among, table[rows], first + rows, columns or _names(table.shape[1]), kept)

    def _errors_wrapped(self) -> AbstractContextManager[None]:
        return wrap_user_errors(f"{type(self.model).__name__} failed", DataError)

    def _filled(self, table: Floats) -> Floats:
        """In an event that has any value, a missing one is its column's last, or at first 0."""
        if not (known := np.isfinite(table)).all():
            last = np.maximum.accumulate(np.arange(1, len(table) + 1)[:, None] * known)
            table = np.take_along_axis(
                np.vstack([self._held + np.zeros(table.shape[1]), table]), last, 0
            )
        self._held = table[-1].copy()
        return np.where(known.any(axis=1, keepdims=True), table, np.nan)

    def _numbers_in(self, records: Records) -> list[Any]:
        self._features = self._features or numeric_features(records)
        return [[x.get(key) for key in self._features] for x in records]

    def _judged(self, scores: ArrayLike) -> Detection:
        """Bare scores, with alarms by the common rule."""
        checked = _as_scores(scores)
        return Detection(checked, self._top.alarms(checked))


def numeric_features(records: Records) -> list[Any]:
    numeric = {key: None for x in records for key, v in x.items() if isinstance(v, Number)}
    if not numeric:
        raise DataError(f"no feature is a number; the first event is {records[0]!r:.100}")
    return list(numeric)


def _names(width: int) -> list[str]:
    return ["value", *map(str, range(1, width))]


def _as_scores(scores: ArrayLike) -> Floats:
    """None and NaN stand for no score."""
    array = np.array(scores, np.float64)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise DataError(f"it must give one score an event, not an array of shape {array.shape}")
    array[np.isnan(array)] = NO_SCORE
    return array


def _as_alarms(alarms: ArrayLike) -> Bools:
    array = np.asarray(alarms)
    if not np.isin(array, (0, 1)).all():
        raise DataError("it must give (score, alarm) in that order, with alarms true or false")
    return array.astype(np.bool_)


class OneByOne(Adapter):
    """For a model that takes one event a call."""

    rule = f"an alarm is {top_scores.RULE}"
    _takes_dicts: bool | None = False  # None until it is known.

    @abstractmethod
    def ask(self, x: Any) -> Answer:
        """Let the model judge one of the `arguments`, and learn from it."""

    def arguments(self, events: Present) -> Iterable[Any]:
        """The events as the model takes them."""
        if self._takes_dicts and events.records:
            return events.records
        if not self._takes_dicts and events.values.shape[1] == 1:
            numbers: list[float] = events.values[:, 0].tolist()
            return numbers
        return map(self._argument, events.values.tolist(), repeat(events.columns))

    def _argument(self, values: list[float], columns: Sequence[str]) -> Any:
        if self._takes_dicts:
            return dict(zip(columns, values, strict=True))
        return values[0] if len(values) == 1 else np.array(values)

    def _detect(self, events: Present) -> Detection:
        scores, own = [], {}
        for i, x in enumerate(self.arguments(events)):
            score, alarm = self.ask(x)
            scores.append(score)
            if alarm is not None:
                own[i] = alarm
        found = self._judged(scores)
        found.alarms[list(own)] = _as_alarms(list(own.values())).reshape(len(own))
        return found

    def step(self, values: list[float], columns: Sequence[str]) -> tuple[float, bool]:
        is_plain = math.isfinite(sum(values)) and (self.multivariate or len(values) == 1)
        if not is_plain or self._takes_dicts is None:
            return super().step(values, columns)
        self._held, self._seen = values if len(values) > 1 else self._held, self._seen + 1
        try:
            score, alarm = self.ask(self._argument(values, columns or _names(len(values))))
            if type(score) is not float or score != score:
                score = _as_scores([score]).item()
            if alarm is not None and type(alarm) is not bool:
                alarm = _as_alarms([alarm]).item()
        except BaseException:
            with self._errors_wrapped():  # Only now, as it takes longer than many a model.
                raise
        is_top = self._top.alarm(score)
        return score, is_top if alarm is None else alarm


class Stepping(OneByOne):
    """For `step(x)`, which gives a score, an alarm, or the pair (score, alarm).

    >>> class Doubles:
    ...     def step(self, x):
    ...         return 2 * x, x > 1
    >>> Stepping(Doubles()).run([1, None, 3])
    Detection(scores=array([2., 0., 6.]), alarms=array([False, False,  True]))
    """

    rule = _OWN_OR_TOP

    def ask(self, x: Any) -> Answer:
        if isinstance(given := self.model.step(x), _PAIRS):
            score, alarm = given
            return score, alarm
        return given, given if isinstance(given, _FLAGS) else None


class ScoringThenLearning(OneByOne):
    """For `score_one(x)` and `learn_one(x)`, where x is a number, as ours take, or River's dict."""

    _takes_dicts = None

    def ask(self, x: Any) -> Answer:
        score = self.model.score_one(x)
        self.model.learn_one(x)
        return score, None

    def arguments(self, events: Present) -> Iterable[Any]:
        if self._takes_dicts is None:  # Nothing declares it, so take the form that gets further.
            with_numbers = self._survived(events.columns, dicts=False)
            self._takes_dicts = (
                with_numbers < _TRIAL_EVENTS
                and self._survived(events.columns, dicts=True) >= with_numbers
            )
        return super().arguments(events)

    def _survived(self, columns: Sequence[str], dicts: bool) -> int:
        """How many events of noise a copy of the model takes."""
        noise, count = np.random.default_rng(0).uniform(1, 2, (_TRIAL_EVENTS, len(columns))), 0
        with suppress(Exception):  # The real run reports it, if it happens there too.
            trial = ScoringThenLearning(copy.deepcopy(self.model))
            trial._takes_dicts = dicts
            for values in noise.tolist():
                trial.ask(trial._argument(values, columns))
                count += 1
        return count


class FittingPartially(OneByOne):
    """For PySAD's `fit_score_partial(x)`, where x is an array with an item a column."""

    def ask(self, x: Any) -> Answer:
        return np.squeeze(self.model.fit_score_partial(np.atleast_1d(x))), None


class Batching(Adapter):
    """For `run(values)`, which gives scores, alarms, or the pair (scores, alarms)."""

    rule = _OWN_OR_TOP
    sees_batches = True

    def _detect(self, events: Present) -> Detection:
        values = events.values
        given = self.model.run(values[:, 0] if values.shape[1] == 1 else values)
        if isinstance(given, tuple | list) and len(given) == 2 and np.ndim(given[0]):
            found = Detection(_as_scores(given[0]), _as_alarms(given[1]))
        elif np.asarray(given).dtype == np.bool_:
            found = Detection(_as_scores(given), _as_alarms(given).ravel())
        else:
            found = self._judged(given)
        if not found.scores.shape == found.alarms.shape == (len(values),):
            raise DataError(f"it gave {len(found.scores):,} results for {len(values):,} events")
        return found
