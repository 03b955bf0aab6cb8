"""Joining predictions with labels that come at another time, in bounded memory."""

from collections import OrderedDict
from collections.abc import Hashable
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

from streamgauge._errors import UsageError
from streamgauge._keys import as_key
from streamgauge._times import as_datetime, as_span, as_time, check_clock
from streamgauge.scoring.keyed import KeyedScorer
from streamgauge.scoring.labels import as_label
from streamgauge.scoring.scorer import Scorer

MAX_PENDING = 1_000_000
_COUNTS = ("matched", "expired", "expired_labels", "too_late", "duplicates")


def check_wait(window: int | timedelta | None, wait: timedelta | None) -> None:
    """An event that is assumed normal reaches a time window only after its wait, and misses that
    much of it. Labelled anomalies do not, so a long wait would hide the false alarms."""
    if isinstance(window, timedelta) and (wait is None or wait > window / 10):
        raise UsageError(
            "events assumed normal would reach the time window too late, hiding false alarms: "
            "give a wait of at most a tenth of the window, or use a window of events"
        )


class Join:
    """Pairs a prediction, a row of plain values, with the label that has the same id.

    Pairs collect in `ready` for the owner to score. Times are microseconds, or None.
    """

    def __init__(self, max_pending: int, wait: timedelta | None, assume_normal: bool) -> None:
        if not isinstance(max_pending, (int, Integral)) or max_pending < 1:
            raise UsageError(f"max_pending must be a whole number above 0, not {max_pending!r}")
        self.max_pending, self.wait, self.assume_normal = max_pending, wait, assume_normal
        self.ready: list[tuple[bool, Any]] = []
        self.matched = self.expired = self.expired_labels = self.too_late = self.duplicates = 0
        self._span = None if wait is None else as_span(wait, "wait")
        self._now: int | None = None
        self._predictions: OrderedDict[Hashable, tuple[Any, int | None]] = OrderedDict()
        self._labels: OrderedDict[Hashable, bool] = OrderedDict()
        self._closed: OrderedDict[Hashable, bool] = OrderedDict()  # Id -> whether it was matched.

    @property
    def pending(self) -> int:
        """Predictions that wait for a label."""
        return len(self._predictions)

    @property
    def pending_labels(self) -> int:
        """Labels that wait for a prediction."""
        return len(self._labels)

    def counts(self) -> dict[str, int]:
        """What became of the predictions and labels so far."""
        return {name: getattr(self, name) for name in ("pending", "pending_labels", *_COUNTS)}

    def offer_prediction(self, id: Hashable, prediction: Any, time: int | None = None) -> bool:
        """Take a prediction, unless its id has had one."""
        if id in self._predictions or id in self._closed:
            self.duplicates += 1
            return False
        if self._span is not None and time is not None:
            self._advance(time, self._span)
        if (label := self._labels.pop(id, None)) is not None:
            self._match(id, label, prediction)
        else:
            # Waiting starts from the clock, not from `time`, so the first in is the first out.
            self._predictions[id] = prediction, self._now
            if len(self._predictions) > self.max_pending:
                self._expire()
        return True

    def offer_label(self, id: Hashable, label: bool) -> None:
        if (waiting := self._predictions.pop(id, None)) is not None:
            self._match(id, label, waiting[0])
        elif id in self._labels or self._closed.get(id):
            self.duplicates += 1
        elif id in self._closed:
            self.too_late += 1
            self._closed[id] = True
        else:
            self._labels[id] = label
            if len(self._labels) > self.max_pending:
                self._labels.popitem(last=False)
                self.expired_labels += 1

    def expire_all(self) -> None:
        while self._predictions:
            self._expire()
        self.expired_labels += len(self._labels)
        self._labels.clear()

    def _advance(self, time: int, span: int) -> None:
        if self._now is None or time > self._now:
            self._now = time
            waiting: Any = self._predictions.values()
            while waiting and next(iter(waiting))[1] < time - span:
                self._expire()

    def _match(self, id: Hashable, label: bool, prediction: Any) -> None:
        self.matched += 1
        self.ready.append((label, prediction))
        self._close(id, True)

    def _expire(self) -> None:
        id, (prediction, _) = self._predictions.popitem(last=False)
        self.expired += 1
        if self.assume_normal:
            self.ready.append((False, prediction))
        self._close(id, False)

    def _close(self, id: Hashable, labelled: bool) -> None:
        self._closed[id] = labelled
        if len(self._closed) > self.max_pending:
            self._closed.popitem(last=False)

    def dump(self) -> dict[str, Any]:
        # In columns: a million small lists would take seconds to write.
        waiting = list(self._predictions.values())
        return {
            "counts": {name: getattr(self, name) for name in _COUNTS},
            "now": self._now,
            "ids": list(self._predictions),
            "predictions": [list(c) for c in zip(*(p for p, _ in waiting), strict=True)],
            "since": [since for _, since in waiting],
            "labels": [list(self._labels), list(self._labels.values())],
            "closed": [list(self._closed), list(self._closed.values())],
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in _COUNTS:
            setattr(self, name, int(state["counts"][name]))
        self._now = state["now"]
        waiting = zip(zip(*state["predictions"], strict=True), state["since"], strict=True)
        self._predictions = OrderedDict(zip(state["ids"], waiting, strict=True))
        self._labels = OrderedDict(zip(*state["labels"], strict=True))
        self._closed = OrderedDict(zip(*state["closed"], strict=True))


class LateLabels(Join):
    """Feeds `scorer` each event once both its prediction and its label have come, in either order.

    A prediction expires when more than `max_pending` are waiting, or after `wait` of event time.
    It is then counted in `expired` and not scored, or with `assume_normal` scored as normal.
    The last `max_pending` finished ids are remembered, so that a repeat is not counted twice.

    >>> late = LateLabels(Scorer(window=1000))
    >>> late.predict("a", True)
    >>> late.predict("b", False)
    >>> late.label("a", True)
    >>> late.label("a", True)
    >>> late.scorer.tp, late.pending, late.duplicates
    (1.0, 1, 1)
    """

    def __init__(
        self,
        scorer: Scorer | KeyedScorer | None = None,
        *,
        max_pending: int = MAX_PENDING,
        wait: timedelta | None = None,
        assume_normal: bool = False,
    ) -> None:
        super().__init__(max_pending, wait, assume_normal)
        if not isinstance(scorer, Scorer | KeyedScorer | None):
            raise UsageError(f"scorer must be a Scorer or a KeyedScorer, not {scorer!r}")
        self.scorer = Scorer() if scorer is None else scorer
        if assume_normal:
            check_wait(self.scorer.window, wait)
        self._timed = wait is not None or isinstance(self.scorer.window, timedelta)
        self._absolute: bool | None = None

    def predict(self, id: Hashable, y_pred: Any, *, key: Hashable = None, t: Any = None) -> None:
        """Take event `id`'s alarm. A `KeyedScorer` needs `key`; `wait` or a time window, `t`."""
        id, alarm, time = as_key(id, "id"), as_label(y_pred, "y_pred"), None
        key = as_key(key, "key") if isinstance(self.scorer, KeyedScorer) else None
        if self._timed:
            time, absolute = as_time(t)
            check_clock(self._absolute, absolute)
            self._absolute = absolute
        self.offer_prediction(id, (alarm, key, time), time)
        self._score()

    def label(self, id: Hashable, y_true: Any) -> None:
        """Take event `id`'s label. The first one stands."""
        self.offer_label(as_key(id, "id"), as_label(y_true, "y_true"))
        self._score()

    def flush(self) -> None:
        """Let all that is still waiting expire, as at the end of a stream."""
        self.expire_all()
        self._score()

    def to_dict(self) -> dict[str, Any]:
        """The scorer's figures, pooled if it has keys, with the counts of the join."""
        scorer = self.scorer.pooled if isinstance(self.scorer, KeyedScorer) else self.scorer
        return scorer.to_dict() | self.counts()

    def _score(self) -> None:
        ready, self.ready = self.ready, []
        for label, (alarm, key, time) in ready:
            t = None if time is None else as_datetime(time, bool(self._absolute))
            if isinstance(self.scorer, KeyedScorer):
                self.scorer.update(key, label, alarm, t=t)
            else:
                self.scorer.update(label, alarm, t=t)

    def to_saved(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("max_pending", "wait", "assume_normal")}
        return {
            "scorer": self.scorer,
            "settings": settings,
            "absolute": self._absolute,
            **self.dump(),
        }

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        late = cls(state["scorer"], **state["settings"])
        late.restore(state)
        late._absolute = state["absolute"]
        return late
