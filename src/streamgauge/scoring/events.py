"""Event-wise recall, F1 and delay. An event here is a maximal run of anomalous labels."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._jit import inline, kernel
from streamgauge.scoring.labels import as_label, as_pair
from streamgauge.scoring.series import PrecisionRecall, ratio, runs

# The state. `_AGE` counts the rows of the open event, and `_CAUGHT` is 1 once it has an alarm.
_EVENTS, _DETECTED, _DELAYS, _HITS, _ALARMS, _AGE, _CAUGHT = range(7)
STATE_SIZE = 7


@inline
def step(state: NDArray[np.int64], anomalous: bool, alarm: bool) -> None:
    """Take the next row."""
    if alarm:
        state[_ALARMS] += 1
    if not anomalous:
        state[_AGE] = state[_CAUGHT] = 0
        return
    if state[_AGE] == 0:
        state[_EVENTS] += 1
    if alarm:
        state[_HITS] += 1
        if not state[_CAUGHT]:
            state[_CAUGHT] = 1
            state[_DETECTED] += 1
            state[_DELAYS] += state[_AGE]
    state[_AGE] += 1


@kernel
def _steps(state: NDArray[np.int64], truth: NDArray[np.bool_], alarms: NDArray[np.bool_]) -> None:
    for i in range(len(truth)):
        step(state, truth[i], alarms[i])


@kernel
def _delays(spans: NDArray[np.int64], alarms: NDArray[np.bool_]) -> NDArray[np.float64]:
    delays = np.full(len(spans), np.nan)
    for event in range(len(spans)):
        for i in range(spans[event, 0], spans[event, 1]):
            if alarms[i]:
                delays[event] = i - spans[event, 0]
                break
    return delays


class EventScorer:
    """How many runs of anomalous labels raised an alarm, and how soon, in constant memory.

    An event that is still going on counts as missed until its first alarm.

    >>> scorer = EventScorer()
    >>> scorer.update_many([0, 1, 1, 1, 0, 1], [1, 0, 0, 1, 0, 0])
    >>> scorer.events, scorer.detected, scorer.delay
    (2, 1, 2.0)
    >>> scorer.update(True, True)
    >>> scorer.event_recall, scorer.event_f1, scorer.delay
    (1.0, 0.8, 1.5)
    """

    __slots__ = ("_state",)

    def __init__(self) -> None:
        self._state = np.zeros(STATE_SIZE, np.int64)

    def update(self, y_true: Any, y_pred: Any) -> None:
        """Take the next row."""
        step(self._state, as_label(y_true, "y_true"), as_label(y_pred, "y_pred"))

    def update_many(self, y_true: ArrayLike, y_pred: ArrayLike) -> None:
        """Take the next rows. An event may span batches."""
        _steps(self._state, *as_pair(y_true, y_pred))

    @property
    def events(self) -> int:
        """How many events have begun."""
        return int(self._state[_EVENTS])

    @property
    def detected(self) -> int:
        """How many events hold an alarm."""
        return int(self._state[_DETECTED])

    @property
    def event_recall(self) -> float:
        """The share of events that hold an alarm."""
        return ratio(self.detected, self.events)

    @property
    def event_f1(self) -> float:
        """The harmonic mean of `event_recall` and point-wise precision (Garg et al., 2021)."""
        precision = ratio(self._state[_HITS], self._state[_ALARMS])
        return PrecisionRecall.of(precision, self.event_recall).f1

    @property
    def delay(self) -> float:
        """Mean rows from an event's start to its first alarm, over the detected events."""
        return ratio(self._state[_DELAYS], self.detected)

    def to_dict(self) -> dict[str, Any]:
        """The counts and metrics by name, and under "undefined" those with a zero denominator."""
        defined = {
            "event_recall": self.events,
            "event_f1": self.events or self._state[_ALARMS],
            "delay": self.detected,
        }
        return {
            **{name: getattr(self, name) for name in ("events", "detected", *defined)},
            "undefined": [name for name in defined if not defined[name]],
        }

    def __repr__(self) -> str:
        return f"EventScorer(events={self.events}, detected={self.detected}, delay={self.delay:g})"

    def to_saved(self) -> dict[str, Any]:
        return {"counts": self._state}

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        scorer = cls()
        scorer._state[:] = state["counts"].reshape(scorer._state.shape)
        return scorer


class Events(NamedTuple):
    recall: float
    f1: float
    delay: float
    delays: NDArray[np.float64]


def events(y_true: ArrayLike, y_pred: ArrayLike) -> Events:
    """What an `EventScorer` reads at the end, with each event's own delay: NaN if it was missed.

    >>> events([0, 1, 1, 1, 0, 1], [0, 0, 0, 1, 1, 0])
    Events(recall=0.5, f1=0.5, delay=2.0, delays=array([ 2., nan]))
    """
    truth, alarms = as_pair(y_true, y_pred)
    scorer = EventScorer()
    scorer.update_many(truth, alarms)
    return Events(scorer.event_recall, scorer.event_f1, scorer.delay, _delays(runs(truth), alarms))
