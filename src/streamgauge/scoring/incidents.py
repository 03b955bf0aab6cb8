"""Scoring a detector against incident tickets, which may be filed long after their events."""

from collections.abc import Hashable, Iterable, Mapping
from datetime import timedelta
from statistics import median
from typing import Any, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import check_lengths, grown
from streamgauge._errors import DataError
from streamgauge._guarded import Guarded, exclusive
from streamgauge._keys import Keys, as_key, distinct
from streamgauge._times import as_moment, as_span, as_time, as_times, check_clock
from streamgauge.scoring import sweep
from streamgauge.scoring.alerts import Alerter, Cooldown, number
from streamgauge.scoring.labels import as_labels
from streamgauge.scoring.scorer import Scorer
from streamgauge.scoring.series import as_scored
from streamgauge.scoring.tickets import Key, Ticket
from streamgauge.scoring.tracking import Catch, Judged, Tracker

WAIT = timedelta(days=7)  # How late a ticket may be, by default.
MAX_LISTED = 1000

Moment = str | float | None  # ISO text, or a plain number where the data has no dates.


class MissedIncident(TypedDict):
    key: str | None
    start: Moment
    end: Moment


class ThresholdOutcome(TypedDict):
    """What another threshold would have given."""

    threshold: float
    caught: int
    false_alerts_per_key_day: float | None


class IncidentFigures(TypedDict):
    count: int
    caught: int
    time_to_detect: float | None  # The median, in seconds.
    false_alerts: int
    false_alerts_per_key_day: float | None
    missed: list[MissedIncident]  # The latest `MAX_LISTED`.
    thresholds: list[ThresholdOutcome]


def figures(
    catches: Iterable[tuple[Ticket, Catch | None]],
    false_alerts: int,
    key_days: float,
    outcomes: Iterable[sweep.Outcome],
) -> IncidentFigures:
    """One detector's figures, from each incident with its first alarm."""

    def rate(alerts: int) -> float | None:
        return alerts / key_days if key_days else None

    def name(key: Key) -> str | None:
        fields = ("*" if field is None else str(field) for field in key)
        return "/".join(fields) if any(field is not None for field in key) else None

    ordered = sorted(catches, key=lambda pair: pair[0].start)
    waits = [catch.time - ticket.start for ticket, catch in ordered if catch]
    missed = [ticket for ticket, catch in ordered if not catch][-MAX_LISTED:]
    return {
        "count": len(ordered),
        "caught": len(waits),
        "time_to_detect": median(waits) if waits else None,
        "false_alerts": false_alerts,
        "false_alerts_per_key_day": rate(false_alerts),
        "missed": [
            {"key": name(key), "start": as_moment(start), "end": as_moment(end)}
            for key, start, end in missed
        ],
        "thresholds": [
            {"threshold": threshold, "caught": caught, "false_alerts_per_key_day": rate(alerts)}
            for threshold, caught, alerts in outcomes
        ],
    }


class Incidents(Guarded):
    """How many incidents a detector catches, how soon, and for how many false alerts.

    A ticket corrects the figures if it is filed within `wait` of its start, in event time. An alert
    is an alarm with no alert on its key in the last `cooldown`: a time, or a number of events.

    >>> incidents = Incidents(cooldown=timedelta(minutes=5))
    >>> incidents.update_many([0, 1, 1, 1], t=[0, 60, 120, 900], keys=["db"] * 4)
    >>> incidents.scorer.fp
    3.0
    >>> incidents.file(30, 150, key="db")
    >>> found = incidents.to_dict()
    >>> found["caught"], found["time_to_detect"], found["false_alerts"], incidents.scorer.fp
    (1, 30.0, 1, 1.0)
    """

    @exclusive
    def __init__(self, *, cooldown: int | timedelta | None = None, wait: timedelta = WAIT) -> None:
        self.cooldown, self.wait = cooldown, wait
        self.scorer = Scorer()  # The confusion matrix of all events.
        self._tracker = Tracker(1, as_span(wait, "wait") / 1e6)
        self._alerter = Alerter(Cooldown.of(cooldown))
        self._keys, self._sizes = Keys(), np.zeros(0, np.int64)
        self._absolute: bool | None = None

    def file(
        self, start: Any, end: Any = None, *, key: Hashable = None, id: Hashable = None
    ) -> None:
        """File a ticket, or amend the one with that id or else with that key and start.

        With no `end` it is still open, and with no `key` it is about all keys. A key of several
        fields is a tuple, in which None fits any value.
        """
        span = [self._seconds(time) for time in ([start] if end is None else [start, end])]
        if span[-1] < span[0]:
            raise DataError(f"a ticket ends at {end!r}, before its start")
        ticket = Ticket(_fields(key), *span)
        self._correct({ticket[:2] if id is None else as_key(id, "id"): ticket})

    @exclusive
    def withdraw(self, id: Hashable) -> None:
        """Take back the ticket with that id."""
        if id not in self._tracker.tickets:
            raise KeyError(id)
        self._correct({id: None})

    def update(self, y_pred: Any, t: Any, *, key: Hashable = None, score: Any = None) -> bool:
        """Take one event, and say whether it raises an alert."""
        keys, scores = (None if one is None else [one] for one in (key, score))
        return bool(self._add([y_pred], [t], keys, scores)[0])

    def update_many(
        self, y_pred: ArrayLike, t: Any, *, keys: Any = None, scores: ArrayLike | None = None
    ) -> None:
        """Take a batch. With `scores`, `to_dict` also says what other thresholds would give."""
        self._add(y_pred, t, keys, scores)

    @exclusive
    def to_dict(self) -> IncidentFigures:
        tracker = self._tracker
        catches = ((ticket, tracker.catch(id, 0)) for id, ticket in tracker.tickets.items())
        outcomes = sweep.sweep([tracker.high_scores(0)], self._alerter.cooldown)
        return figures(catches, int(tracker.false_alerts[0]), self._alerter.key_days, outcomes)

    @property
    def too_late(self) -> int:
        """Tickets that came after some of their events had been forgotten."""
        return self._tracker.too_late

    @exclusive
    def _add(self, y_pred: ArrayLike, t: Any, keys: Any, scores: Any) -> Any:
        alarms, (micros, absolute) = as_labels(y_pred, "y_pred"), as_times(t)
        names, places = (
            ([None], np.zeros(len(alarms), int)) if keys is None else distinct(keys, "keys")
        )
        ranks = np.full(len(alarms), -np.inf) if scores is None else as_scored(alarms, scores)[1]
        check_lengths(y_pred=len(alarms), t=len(micros), keys=len(places))
        if not len(alarms):
            return alarms
        self._absolute = check_clock(self._absolute, absolute)
        rows, times, fields = self._keys.ids(names)[places], micros / 1e6, list(map(_fields, names))
        self._sizes = grown(self._sizes, len(self._keys))
        ordinals = number(self._sizes, rows)
        alerts = self._alerter.sift(rows, times, ordinals, alarms)
        pairs = self._tracker.index.pairs(fields, places, times)
        lanes = alarms[:, None], alerts[:, None], ranks[:, None]
        self._tracker.add(Judged(fields, places, times, ordinals, *lanes), pairs)
        self.scorer.update_many(np.isin(np.arange(len(rows)), pairs[0]), alarms)
        return alerts

    @exclusive
    def _correct(self, changes: Mapping[Any, Ticket | None]) -> None:
        if changed := self._tracker.file(changes):
            right, wrong = Scorer(), Scorer()
            right.update_many(changed["truth"], changed["alarm"][:, 0])
            wrong.update_many(~changed["truth"], changed["alarm"][:, 0])
            self.scorer.merge(right)
            for y_true, y_pred, cell in _CELLS:
                self.scorer.revert(y_true, y_pred, getattr(wrong, cell))

    def _seconds(self, time: Any) -> float:
        micros, absolute = as_time(time, "a ticket's time")
        self._absolute = check_clock(self._absolute, absolute)
        return micros / 1e6

    @exclusive
    def to_saved(self) -> dict[str, Any]:
        return {
            "settings": {"cooldown": self.cooldown, "wait": self.wait},
            "scorer": self.scorer,
            "tracker": self._tracker.to_saved(),
            "alerter": self._alerter.to_saved(),
            "keys": self._keys.names,
            "sizes": self._sizes,
            "absolute": self._absolute,
        }

    @classmethod
    def from_saved(cls, saved: dict[str, Any]) -> Self:
        self = cls(**saved["settings"])
        self.scorer, self._absolute = saved["scorer"], saved["absolute"]
        self._keys, self._sizes = Keys(saved["keys"]), np.array(saved["sizes"], np.int64).ravel()
        self._tracker.resume(saved["tracker"])
        self._alerter.resume(saved["alerter"])
        return self


_CELLS = ((1, 1, "tp"), (0, 1, "fp"), (1, 0, "fn"), (0, 0, "tn"))


def _fields(key: Hashable) -> Key:
    return key if isinstance(key, tuple) else () if key is None else (as_key(key, "key"),)
