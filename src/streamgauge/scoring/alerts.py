"""Alarms -> alerts. An alert is an alarm with no alert on its key in the last cooldown."""

import math
from datetime import timedelta
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints, grown
from streamgauge._errors import UsageError
from streamgauge._jit import kernel
from streamgauge._times import DAY, EARLIEST_DATE, as_span

_HOUR = 3600.0  # The default cooldown.
_SLOW_EVENTS = 12  # It lasts at least this many events, as an hour is nothing to hourly values.
_UNDATED_EVENTS = 60  # In its place, where events have no dates.
_LONGEST_GAP = 8 * DAY  # A key that was silent for longer was away, or had a stray time.

# A key's row. All are floats, which count exactly up to 9e15.
_ALERT_TIME, _ALERT_ORDINAL, _TIME, _SEEN, _ALARMS, _ALERTS = range(6)


class Cooldown(NamedTuple):
    """An alert comes at least `seconds` and `events` after the last. NaN is the default's rule."""

    seconds: float = math.nan
    events: float = math.nan

    @classmethod
    def of(cls, length: int | timedelta | None) -> Self:
        """From a number of a key's events or a length of time. None gives the default."""
        if length is None:
            return cls()
        if isinstance(length, timedelta):
            return cls(as_span(length, "cooldown") / 1e6 if length else 0.0, 0.0)
        if not isinstance(length, Integral) or length < 0:
            raise UsageError(f"cooldown must be a timedelta or a number of events, not {length!r}")
        return cls(0.0, float(length))

    @property
    def usual_seconds(self) -> float:
        return _HOUR if math.isnan(self.seconds) else self.seconds


@kernel
def number(sizes: Ints, rows: Ints) -> Ints:
    """Each event's ordinal: how many its row had before it. `sizes` counts them, and goes on."""
    ordinals = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        row = np.uint64(rows[i])
        ordinals[i] = sizes[row]
        sizes[row] += 1
    return ordinals


@kernel
def _sift(
    state: Floats, cooldown: Cooldown, rows: Ints, times: Floats, ordinals: Ints, alarms: Bools
) -> tuple[Bools, float]:
    """Which alarms are alerts, and the seconds that these events add to their keys' lives."""
    alerts, watched = np.zeros(len(rows), np.bool_), 0.0
    for i in range(len(rows)):
        row, time = rows[i], times[i]
        if state[row, _SEEN] and 0 < time - state[row, _TIME] <= _LONGEST_GAP:
            watched += time - state[row, _TIME]
        state[row, _TIME], state[row, _SEEN] = time, 1.0
        if not alarms[i]:
            continue
        seconds, events = cooldown
        if math.isnan(seconds):
            seconds, events = (
                (_HOUR, _SLOW_EVENTS) if time >= EARLIEST_DATE else (0, _UNDATED_EVENTS)
            )
        # Either way round, so that one alert dated 2099 does not silence its key for ever.
        soon = abs(time - state[row, _ALERT_TIME]) < seconds
        soon |= ordinals[i] - state[row, _ALERT_ORDINAL] < events
        state[row, _ALARMS] += 1
        if not (soon and state[row, _ALERTS]):
            state[row, _ALERT_TIME], state[row, _ALERT_ORDINAL] = time, ordinals[i]
            state[row, _ALERTS] += 1
            alerts[i] = True
    return alerts, watched


class Alerter:
    """Sifts the alarms of keys that have dense rows. Its callers validate.

    >>> ones = np.ones(4, np.bool_)
    >>> Alerter(Cooldown.of(3)).sift(np.zeros(4, np.int64), np.zeros(4), np.arange(4), ones)
    array([ True, False, False,  True])
    """

    def __init__(self, cooldown: Cooldown) -> None:
        self.cooldown = cooldown
        self.alarms = self.alerts = 0
        self._watched = 0.0  # seconds
        self._state: Floats = np.zeros((0, 6))

    @property
    def key_days(self) -> float:
        """How long each key has been watched, added up."""
        return self._watched / DAY

    def sift(self, rows: Ints, times: Floats, ordinals: Ints, alarms: Bools) -> Bools:
        """Which alarms are alerts. An event's ordinal is how many its key had before it."""
        self._state = grown(self._state, rows.max(initial=-1) + 1)
        alerts, watched = _sift(self._state, self.cooldown, rows, times, ordinals, alarms)
        self.alarms += int(np.count_nonzero(alarms))
        self.alerts += int(np.count_nonzero(alerts))
        self._watched += watched
        return alerts

    def by_row(self) -> Ints:
        """Each row's alarms and alerts."""
        return self._state[:, _ALARMS:].astype(np.int64)

    def clear(self, rows: Ints) -> None:
        self._state[rows[rows < len(self._state)]] = 0.0

    def to_saved(self) -> dict[str, Any]:
        return {"totals": [self.alarms, self.alerts, self._watched], "rows": self._state}

    def resume(self, saved: dict[str, Any]) -> None:
        self.alarms, self.alerts, self._watched = saved["totals"]
        self._state = np.array(saved["rows"], np.float64).reshape(-1, 6)
