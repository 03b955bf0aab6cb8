"""Scorers that forget. `Scorer(window=...)` and `Scorer(half_life=...)` give one of these."""

import math
from datetime import timedelta
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._arrays import Floats, check_lengths
from streamgauge._errors import UsageError
from streamgauge._jit import inline, kernel
from streamgauge._times import as_span, as_time, as_times
from streamgauge.scoring import formulas
from streamgauge.scoring.formulas import Counts
from streamgauge.scoring.labels import ONE, ZERO, as_label, as_pair, as_weight, as_weights
from streamgauge.scoring.recent import Recent, checked_slots
from streamgauge.scoring.scorer import UNIT, Scorer

MAX_WINDOW = 100_000_000
_EMPTY = 4  # In place of a cell, in the part of a ring that no event has reached.
_FADED = 1e-100  # Below this a count is 0. Left alone, it would stick at a slow denormal.


def as_size(window: Any, limit: int = MAX_WINDOW) -> int:
    """A window's length in events."""
    if type(window) is bool or not (isinstance(window, Integral) and 1 <= int(window) <= limit):
        raise UsageError(f"window must be a whole number from 1 to {limit:,}, not {window!r}")
    return int(window)


def as_decay(half_life: Any) -> float:
    """What each new event multiplies the older ones' weights by."""
    if not (isinstance(half_life, Real) and 0 < float(half_life) < math.inf):
        raise UsageError(f"half_life must be a number of events above 0, not {half_life!r}")
    return math.pow(0.5, 1 / float(half_life))


def check_one_way(window: Any, half_life: Any) -> None:
    if window is not None and half_life is not None:
        raise UsageError("give a window or a half-life, not both")


def forgetful(cls: type[Scorer], window: Any, half_life: Any) -> type[Scorer]:
    """The class that `cls(window=window, half_life=half_life)` builds."""
    check_one_way(window, half_life)
    kind = (
        HalfLife if window is None else TimeWindow if isinstance(window, timedelta) else CountWindow
    )
    if not issubclass(kind, cls):
        raise UsageError(f"{cls.__name__} takes no window or half-life; use Scorer itself")
    return kind


def cells_of(truth: NDArray[np.bool_], alarms: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """`formulas.cell` for a batch."""
    silent = (~alarms).view(np.uint8)
    return np.asarray(silent + silent + (~truth).view(np.uint8))


@inline
def faded(m: formulas.Matrix, decay: float, cell: int, w: float) -> tuple[float, ...]:
    """The four cells after one more event."""
    tp, fp, fn, tn = m.tp * decay, m.fp * decay, m.fn * decay, m.tn * decay
    return (
        (tp if tp > _FADED else 0.0) + (w if cell == 0 else 0.0),
        (fp if fp > _FADED else 0.0) + (w if cell == 1 else 0.0),
        (fn if fn > _FADED else 0.0) + (w if cell == 2 else 0.0),
        (tn if tn > _FADED else 0.0) + (w if cell == 3 else 0.0),
    )


@kernel
def _fade(m: Counts, decay: float, cells: NDArray[np.uint8], weights: Floats) -> Counts:
    for i in range(len(cells)):
        m = Counts(*faded(m, decay, cells[i], weights[i]))
    return m


class _Forgetful(Scorer):
    __slots__ = ()

    def revert(self, y_true: Any, y_pred: Any, w: float = UNIT) -> NoReturn:
        raise UsageError(
            "a scorer with a window or a half-life cannot revert: it forgets by itself"
        )

    def _show(self, recent: Recent) -> None:
        self.tp, self.fp, self.fn, self.tn = recent.cells[0].tolist()


class CountWindow(_Forgetful):
    """The last `window` events, as a ring of their cells."""

    __slots__ = ("_at", "_ring", "_unit", "_weighted", "window")

    def __init__(self, *, window: int, half_life: None = None) -> None:
        super().__init__()
        self.window: int = as_size(window)
        self._ring = bytearray([_EMPTY]) * self.window
        self._at = 0  # The oldest event.
        # From the first weight on, the events live in a time window whose clock counts them.
        self._weighted: Recent | None = None
        self._unit: float | None = UNIT  # Then None, so that one test guards the fast path.

    def update(self, y_true: Any, y_pred: Any, w: float = UNIT, t: Any = None) -> None:
        if not (y_true is False or y_true is ZERO or y_true is True or y_true is ONE):
            y_true = as_label(y_true, "y_true")
        if not (y_pred is False or y_pred is ZERO or y_pred is True or y_pred is ONE):
            y_pred = as_label(y_pred, "y_pred")
        if w is not self._unit and (as_weight(w) != 1.0 or self._weighted):
            self._weigh([formulas.cell(y_true, y_pred)], float(w))
            return
        new = (0 if y_true else 1) if y_pred else (2 if y_true else 3)
        at = self._at
        old = self._ring[at]
        self._at = at + 1 if at + 1 < self.window else 0
        if old == new:  # Most often a true negative takes the place of another.
            return
        self._ring[at] = new
        if new == 3:
            self.tn += 1.0
        elif new == 2:
            self.fn += 1.0
        elif new == 1:
            self.fp += 1.0
        else:
            self.tp += 1.0
        if old == 3:
            self.tn -= 1.0
        elif old == 2:
            self.fn -= 1.0
        elif old == 1:
            self.fp -= 1.0
        elif old == 0:
            self.tp -= 1.0

    def update_many(
        self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None = None, t: Any = None
    ) -> None:
        truth, alarms = as_pair(y_true, y_pred)
        last = slice(-self.window, None)
        cells = cells_of(truth[last], alarms[last])
        if w is not None or self._weighted:
            self._weigh(cells, 1.0 if w is None else as_weights(w, len(truth))[last])
            return
        ring = np.frombuffer(self._ring, np.uint8)
        self._at, *change = _slide(ring, self._at, cells)
        self._add_counts(Counts(*change))

    def _in_order(self) -> NDArray[np.uint8]:
        cells = np.roll(np.frombuffer(self._ring, np.uint8), -self._at)
        return np.asarray(cells[cells != _EMPTY])

    def _weigh(self, cells: Any, weights: Any) -> None:
        if self._weighted is None:
            held = self._in_order()
            self._weighted, self._unit, self._ring = Recent(self.window), None, bytearray()
            self._weighted.add(held, np.arange(len(held)))
        start = max(self._weighted.newest + 1, 0)
        self._weighted.add(cells, np.arange(start, start + len(cells)), weights)
        self._show(self._weighted)

    def to_saved(self) -> dict[str, Any]:
        events = self._weighted.dump() if self._weighted else {"slots": self._in_order()}
        return {"window": self.window, "slots": events["slots"], "weights": events.get("weights")}

    def _resume(self, state: dict[str, Any]) -> None:
        cells = checked_slots(state["slots"], 1)
        self.update_many(cells % 2 == 0, cells < 2, state["weights"])


@kernel
def _slide(ring: NDArray[np.uint8], at: int, cells: NDArray[np.uint8]) -> tuple[int, ...]:
    """Write at most a ring's worth of `cells`. Returns the new place and each count's change."""
    tp = fp = fn = tn = done = 0
    while done < len(cells):
        size = min(len(cells) - done, len(ring) - at)
        old, new = ring[at : at + size], cells[done : done + size]
        for i in range(size):
            tp += int(new[i] == 0) - int(old[i] == 0)
            fp += int(new[i] == 1) - int(old[i] == 1)
            fn += int(new[i] == 2) - int(old[i] == 2)
            tn += int(new[i] == 3) - int(old[i] == 3)
            old[i] = new[i]
        done, at = done + size, (at + size) % len(ring)
    return at, tp, fp, fn, tn


class TimeWindow(_Forgetful):
    """The events less than `window` older than the newest one."""

    __slots__ = ("_recent", "window")

    def __init__(self, *, window: timedelta, half_life: None = None) -> None:
        super().__init__()
        self.window = window
        self._recent = Recent(as_span(window, "window"))

    @property
    def late(self) -> int:
        """How many events were already too old for the window when they came."""
        return self._recent.late

    def update(self, y_true: Any, y_pred: Any, w: float = UNIT, t: Any = None) -> None:
        cell = formulas.cell(as_label(y_true, "y_true"), as_label(y_pred, "y_pred"))
        weight, (time, absolute) = as_weight(w), as_time(t)
        self._recent.set_clock(absolute)
        self._recent.add([cell], [time], weight)
        self._show(self._recent)

    def update_many(
        self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None = None, t: Any = None
    ) -> None:
        cells, (times, absolute) = cells_of(*as_pair(y_true, y_pred)), as_times(t)
        check_lengths(y_true=len(cells), t=len(times))
        weights = 1.0 if w is None else as_weights(w, len(cells))
        if len(cells):
            self._recent.set_clock(absolute)
            self._recent.add(cells, times, weights)
            self._show(self._recent)

    def to_saved(self) -> dict[str, Any]:
        return {"window": self.window, **self._recent.dump()}

    def _resume(self, state: dict[str, Any]) -> None:
        self._recent.restore(state)
        self._show(self._recent)


class HalfLife(_Forgetful):
    """All events, each weighing half as much for every `half_life` events that follow it."""

    __slots__ = ("_decay", "half_life")

    def __init__(self, *, half_life: float, window: None = None) -> None:
        super().__init__()
        self._decay = as_decay(half_life)
        self.half_life = float(half_life)

    def update(self, y_true: Any, y_pred: Any, w: float = UNIT, t: Any = None) -> None:
        cell = formulas.cell(as_label(y_true, "y_true"), as_label(y_pred, "y_pred"))
        weight = w if w is UNIT else as_weight(w)
        self.tp, self.fp, self.fn, self.tn = faded(self, self._decay, cell, weight)

    def update_many(
        self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None = None, t: Any = None
    ) -> None:
        cells = cells_of(*as_pair(y_true, y_pred))
        weights = as_weights(1.0 if w is None else w, len(cells))
        before = Counts(self.tp, self.fp, self.fn, self.tn)
        self.tp, self.fp, self.fn, self.tn = map(float, _fade(before, self._decay, cells, weights))

    def to_saved(self) -> dict[str, Any]:
        return {"half_life": self.half_life, **super().to_saved()}
