"""The incremental confusion matrix."""

from copy import deepcopy
from datetime import timedelta
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import Floats
from streamgauge._errors import DataError
from streamgauge.scoring import formulas
from streamgauge.scoring.formulas import CELLS, Counts, all_metrics
from streamgauge.scoring.labels import as_label, as_weight, as_weights
from streamgauge.scoring.windows import counts_in, events_for


def _cell_of(y_true: Any, y_pred: Any) -> int:
    return formulas.cell(as_label(y_true, "y_true"), as_label(y_pred, "y_pred"))


class Scorer:
    """Precision, recall, F1 and more, over all the events seen so far.

    The positive class is "anomaly". A label is a bool or the number 0 or 1; anything else raises
    `DataError` and leaves the scorer as it was.

    >>> scorer = Scorer()
    >>> scorer.update(True, True)
    >>> scorer.update_many([1, 0, 0, 1], [0, 0, 1, 1])
    >>> scorer.tp, scorer.fp, scorer.fn, scorer.tn
    (2.0, 1.0, 1.0, 1.0)
    >>> round(scorer.f1, 3)
    0.667

    With `window`, it scores the last so many events, or the last span of the times `t` that come
    with them. With `half_life`, an event's weight halves for every so many events that follow.

    >>> recent = Scorer(window=timedelta(minutes=5))
    >>> recent.update_many([1, 1, 1], [0, 1, 1], t=[0, 200, 400])
    >>> recent.recall
    1.0
    """

    __slots__ = ("_events", "_state")

    def __init__(
        self, *, window: int | timedelta | None = None, half_life: float | None = None
    ) -> None:
        self._events = events_for(window, half_life)
        self._state = self._events.state

    tp = property(lambda self: self._state.item(0))
    fp = property(lambda self: self._state.item(1))
    fn = property(lambda self: self._state.item(2))
    tn = property(lambda self: self._state.item(3))
    precision = property(formulas.precision)
    recall = property(formulas.recall)
    f1 = property(formulas.f1)
    fpr = property(formulas.fpr)
    accuracy = property(formulas.accuracy)
    balanced_accuracy = property(formulas.balanced_accuracy)
    mcc = property(formulas.mcc)

    @property
    def window(self) -> int | timedelta | None:
        return self._events.window

    @property
    def half_life(self) -> float | None:
        return self._events.half_life

    @property
    def late(self) -> int:
        """How many events were already too old for a time window when they came."""
        return self._events.late

    def update(self, y_true: Any, y_pred: Any, w: float = 1.0, t: Any = None) -> None:
        """Count one event, with weight `w`. Only a time window reads its time `t`."""
        self._events.add(_cell_of(y_true, y_pred), as_weight(w), t)

    def revert(self, y_true: Any, y_pred: Any, w: float = 1.0) -> None:
        """Take back an event that was counted with weight `w`."""
        self._events.remove(_cell_of(y_true, y_pred), as_weight(w))

    def relabel(self, y_true: Any, y_pred: Any, *, age: int, t: Any = None) -> None:
        """Give the label `y_true` to an event of weight 1 that was counted with the other one.

        `age` is how many events came after it; a time window finds it by its time `t` instead.
        The event keeps its place, so nothing changes if it has left the window.

        >>> scorer = Scorer(window=3)
        >>> scorer.update_many([0, 0], [1, 0])
        >>> scorer.relabel(True, True, age=1)
        >>> scorer.tp, scorer.fp
        (1.0, 0.0)
        """
        new = _cell_of(y_true, y_pred)
        if not isinstance(age, int | Integral) or age < 0:
            raise DataError(f"age is {age!r}; it must be a whole number, 0 or more")
        self._events.move(formulas.cell(not y_true, y_pred), new, int(age), t)

    def update_many(
        self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None = None, t: Any = None
    ) -> None:
        """Count a batch: lists, or NumPy, Arrow, pandas or Polars columns, matched by position."""
        self._events.add_many(y_true, y_pred, w, t)

    def merge(self, other: "Scorer") -> None:
        """Add the events of `other`, which is left as it is. Neither may forget events."""
        self._events.merge(other._events)

    def metrics(self) -> tuple[float, ...]:
        """Precision, recall, F1, FPR, accuracy, balanced accuracy and MCC: the quick way to all."""
        return all_metrics(*counts_in(self._state))

    def to_dict(self) -> dict[str, Any]:
        """The cells and metrics by name, and under "undefined" those with a zero denominator."""
        return formulas.summary(counts_in(self._state))

    @classmethod
    def from_state(cls, state: Floats) -> Self:
        """A scorer that starts from a state made by `streamgauge.jit`."""
        if np.shape(state) != (4,):
            raise DataError(f"a state has shape (4,), not {np.shape(state)}")
        scorer = cls()
        scorer._events.add_counts(Counts(*as_weights(state, 4).tolist()))
        return scorer

    def __repr__(self) -> str:
        cells = ", ".join(f"{name}={getattr(self, name):.15g}" for name in CELLS)
        return f"Scorer({cells}, f1={self.f1:.4f})"

    def __copy__(self) -> Self:
        return deepcopy(self)

    def to_saved(self) -> dict[str, Any]:
        return self._events.dump()

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        scorer = cls(window=state.get("window"), half_life=state.get("half_life"))
        scorer._events.restore(state)
        return scorer
