"""Which events a `Scorer` counts: all, the last so many, the last span of time, or fading ones.

Each way keeps the four cells at the start of one flat array, its `state`. The scorer has checked
labels and weights before they come here.
"""

import math
from datetime import timedelta
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streamgauge._arrays import Bools, Bytes, Floats, check_lengths
from streamgauge._compiled.jit import inline, kernel
from streamgauge._errors import DataError, UsageError
from streamgauge._time.spans import as_span, as_time, as_times
from streamgauge.metrics import formulas
from streamgauge.metrics.counting import count, weigh
from streamgauge.metrics.formulas import CELLS, Counts
from streamgauge.metrics.labels import as_pair, as_weights
from streamgauge.scoring.recent import Recent, checked_slots

MAX_WINDOW = 100_000_000

# The places in a state, after the four cells.
_ROUNDING = 4  # Four bounds on the cells' rounding errors, by which an emptied cell is known.
_WAY = 8  # One of the ways below.
_DECAY = 9  # See `as_decay`.
_SIZE = 10  # The length of the ring.
_OLDEST = 11  # The place in the ring that the next event takes.
_RING = 12  # From here on, a byte for each event of a count window: its cell.
STATE_SIZE = _RING  # The least that a state holds.

_ALL, IN_RING, FADING, _IN_RECENT = range(4)
_EMPTY = 4  # In place of a cell, in the part of a ring that no event has reached.
_FADED = 1e-100  # Below this a count is 0. Left alone, it would stick at a slow denormal.
_RESIDUE = 1e-12  # Less than this share of all faded weight, left by a subtraction, is rounding.
_STRETCH = 1 << 14  # Events of a ring handled at once: few enough to count in 16 bits.
_EXACT = 2.0**53  # Whole numbers below this add up with no rounding.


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


def cells_of(truth: Bools, alarms: Bools) -> Bytes:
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


@inline
def new_state(way: int, window: int, decay: float) -> Floats:
    """With a `window`, its ring is empty."""
    state = np.zeros(_RING + (window + 7) // 8)
    state[_WAY], state[_SIZE], state[_DECAY] = way, window, decay
    state[_RING:].view(np.uint8)[:] = _EMPTY
    return state


@inline
def is_sound(state: Floats) -> bool:
    """Whether `observe` stays inside an array that came from a user."""
    ring = state[_RING:].view(np.uint8)
    return len(state) >= STATE_SIZE and (
        state[_WAY] == FADING
        or (0 <= state[_OLDEST] < len(ring) and ring[int(state[_OLDEST])] <= _EMPTY)
    )


@inline
def counts_in(state: Floats) -> Counts:
    return Counts(float(state[0]), float(state[1]), float(state[2]), float(state[3]))


@inline
def observe(state: Floats, cell: int, w: float) -> bool:
    """Count one event, unless that takes more than `state`: then change nothing and say False."""
    way = state[_WAY]
    if way == _ALL:
        _add(state, cell, w, 1)
    elif way == IN_RING and w == 1.0:
        ring, at = state[_RING:].view(np.uint8), int(state[_OLDEST])
        if ring[at] != _EMPTY:
            state[ring[at]] -= 1.0
        ring[at] = cell
        state[cell] += 1.0
        state[_OLDEST] = at + 1 if at + 1 < state[_SIZE] else 0
    elif way == FADING:
        state[0], state[1], state[2], state[3] = faded(counts_in(state), state[_DECAY], cell, w)
    else:
        return False
    return True


@inline
def needs_no_queue(state: Floats) -> bool:
    """Whether `observe` takes an event of weight 1."""
    return len(state) >= STATE_SIZE and state[_WAY] != _IN_RECENT


@inline
def start_from(state: Floats, cells: Floats) -> bool:
    """Make `state` that of `AllEvents` with those cells, if it has no other way."""
    if len(state) != STATE_SIZE or state[_WAY] != _ALL:
        return False
    for cell in range(4):
        state[cell] = state[_ROUNDING + cell] = 0.0
        _add(state, cell, cells[cell], 1)
    return True


@inline
def take_back(state: Floats, cell: int, w: float) -> bool:
    """Undo `observe`, unless the scorer forgets by itself or the cell holds less than `w`."""
    rounding = state[_ROUNDING + cell]
    if rounding or w != np.floor(w):
        rounding += np.spacing(state[cell])
    left = state[cell] - w
    if state[_WAY] != _ALL or left < -rounding:
        return False
    state[cell], state[_ROUNDING + cell] = (left, rounding) if left > rounding else (0.0, 0.0)
    return True


@inline
def _add(state: Floats, cell: int, w: float, roundings: int) -> None:
    total = state[cell] = state[cell] + w
    whole = w == 1.0 or total == int(total)  # With no rounding so far, the cell was whole.
    if state[_ROUNDING + cell] or total >= _EXACT or not whole or roundings > 1:
        state[_ROUNDING + cell] += roundings * np.spacing(total)


@kernel
def _fade(m: Counts, decay: float, cells: Bytes, weights: Floats) -> tuple[float, ...]:
    for i in range(len(cells)):
        m = Counts(*faded(m, decay, cells[i], weights[i]))
    return m.tp, m.fp, m.fn, m.tn


@kernel
def _slide(state: Floats, truth: Bools, alarms: Bools) -> None:
    """`observe` for a batch of unweighted events and a ring, in loops that LLVM vectorises."""
    ring, done = state[_RING:].view(np.uint8)[: int(state[_SIZE])], 0
    while done < len(truth):
        at = int(state[_OLDEST])
        size = min(len(truth) - done, len(ring) - at, _STRETCH)
        cells, t, p = ring[at : at + size], truth[done:], alarms[done:]
        _count_ring(state, cells, -1)
        for i in range(size):
            cells[i] = formulas.cell(t[i], p[i])
        _count_ring(state, cells, 1)
        done, state[_OLDEST] = done + size, (at + size) % len(ring)


@inline
def _count_ring(state: Floats, cells: Bytes, sign: int) -> None:
    for cell in range(4):
        found = np.int16(0)
        for i in range(len(cells)):
            found = np.int16(found + (cells[i] == np.uint8(cell)))
        state[cell] += sign * found


class AllEvents:
    """Every event so far."""

    window: int | timedelta | None = None
    half_life: float | None = None
    recent: Recent | None = None  # The queue, where `state` cannot hold the events.

    def __init__(self, way: int = _ALL, window: int = 0, decay: float = 0.0) -> None:
        self.state = new_state(way, window, decay)

    def add(self, cell: int, w: float, t: Any) -> None:
        observe(self.state, cell, w)

    def add_many(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None, t: Any) -> None:
        if w is None:
            self.add_counts(count(y_true, y_pred))
        else:
            truth, alarms = as_pair(y_true, y_pred)
            self.add_counts(weigh(truth, alarms, as_weights(w, len(truth))), roundings=len(truth))

    def add_counts(self, counts: Counts, roundings: int = 1) -> None:
        for cell, weight in enumerate(counts):
            _add(self.state, cell, weight, roundings)

    def merge(self, other: "AllEvents") -> None:
        if not self.state[_WAY] == other.state[_WAY] == _ALL:
            raise UsageError("only scorers with no window and no half-life merge exactly")
        self.state[_ROUNDING:_WAY] += other.state[_ROUNDING:_WAY]
        self.add_counts(counts_in(other.state))

    def remove(self, cell: int, w: float) -> None:
        if self.state[_WAY] != _ALL:
            raise UsageError(
                "a scorer with a window or a half-life cannot revert: it forgets by itself"
            )
        if not take_back(self.state, cell, w):
            held = self.state[cell]
            raise DataError(f"cannot take back a weight of {w}: {CELLS[cell]} holds only {held}")

    def move(self, old: int, new: int, age: int) -> None:
        """Take an event of weight 1 from cell `old` to cell `new`."""
        moved = AllEvents()  # So that Ctrl-C cannot come between the two steps.
        moved.state[:] = self.state
        moved.remove(old, 1.0)
        observe(moved.state, new, 1.0)
        self.state[:] = moved.state

    def progress(self) -> Any:
        """A value that changes whenever an event is counted or moved to any effect."""
        return self.state[:_RING].tobytes(), self.recent and self.recent.events

    def to_saved(self) -> dict[str, Any]:
        return {"cells": self.state[:4].tolist(), "rounding": self.state[_ROUNDING:_WAY].tolist()}

    def restore(self, saved: dict[str, Any]) -> None:
        self.state[:4] = as_weights(saved["cells"], 4)
        self.state[_ROUNDING:_WAY] = as_weights(saved["rounding"], 4)


class CountWindow(AllEvents):
    """The last `window` events, as a ring of their cells.

    From the first weight on, they live in a time window whose clock counts them.
    """

    window: int

    def __init__(self, window: int) -> None:
        self.window = as_size(window)
        super().__init__(IN_RING, self.window)

    def add(self, cell: int, w: float, t: Any) -> None:
        if self.recent is not None:
            self.recent.add_one(cell, self.recent.events, None, w, self.state)
        elif not observe(self.state, cell, w):
            self._weigh([cell], w)

    def add_many(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None, t: Any) -> None:
        truth, alarms = as_pair(y_true, y_pred)
        last = slice(-self.window, None)
        if w is None and self.recent is None:
            _slide(self.state, truth[last], alarms[last])
        else:
            weights = 1.0 if w is None else as_weights(w, len(truth))[last]
            self._weigh(cells_of(truth[last], alarms[last]), weights)

    def move(self, old: int, new: int, age: int) -> None:
        if age >= self.window:
            return
        if self.recent is not None:
            self.recent.move(age, new, self.state)
            return
        at = (int(self.state[_OLDEST]) - 1 - age) % self.window
        if self._ring[at] != old:
            raise DataError(f"cannot relabel: no event of age {age} was counted as {CELLS[old]}")
        self._ring[at] = new
        self.state[old] -= 1.0
        self.state[new] += 1.0

    def to_saved(self) -> dict[str, Any]:
        events = {"slots": self._in_order()} if self.recent is None else self.recent.to_saved()
        return {"slots": events["slots"], "weights": events.get("weights")}

    def restore(self, saved: dict[str, Any]) -> None:
        cells = checked_slots(saved["slots"], 1)
        self.add_many(cells % 2 == 0, cells < 2, saved["weights"], None)

    @property
    def _ring(self) -> Bytes:
        return self.state[_RING:].view(np.uint8)[: self.window]

    def _in_order(self) -> Bytes:
        cells = np.roll(self._ring, -int(self.state[_OLDEST]))
        return np.asarray(cells[cells != _EMPTY])

    def _weigh(self, cells: Any, weights: Any) -> None:
        if self.recent is None:
            held = self._in_order()
            self.recent, self.state[_WAY] = Recent(self.window), _IN_RECENT
            self.recent.extend(held, np.arange(len(held)))
        start = self.recent.events
        self.recent.extend(cells, np.arange(start, start + len(cells)), weights, cells=self.state)


class TimeWindow(AllEvents):
    """The events less than `window` older than the stream's time."""

    recent: Recent

    def __init__(self, window: timedelta) -> None:
        super().__init__(_IN_RECENT)
        self.window = window
        self.recent = Recent(as_span(window, "window"))

    def add(self, cell: int, w: float, t: Any) -> None:
        self.recent.add_one(cell, *as_time(t), w, self.state)

    def add_many(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None, t: Any) -> None:
        cells, (times, absolute) = cells_of(*as_pair(y_true, y_pred)), as_times(t)
        check_lengths(y_true=len(cells), t=len(times))
        weights = 1.0 if w is None else as_weights(w, len(cells))
        if len(cells):
            self.recent.set_clock(absolute)
            self.recent.extend(cells, times, weights, cells=self.state)

    def move(self, old: int, new: int, age: int) -> None:
        self.recent.move(age, new, self.state)

    def to_saved(self) -> dict[str, Any]:
        return self.recent.to_saved()

    def restore(self, saved: dict[str, Any]) -> None:
        self.recent.restore(saved)
        self.state[:4] = self.recent.cells[0]


class HalfLife(AllEvents):
    """All events, each weighing half as much for every `half_life` events that follow it."""

    def __init__(self, half_life: float) -> None:
        super().__init__(FADING, decay=as_decay(half_life))
        self.half_life = float(half_life)

    def add_many(self, y_true: ArrayLike, y_pred: ArrayLike, w: ArrayLike | None, t: Any) -> None:
        cells = cells_of(*as_pair(y_true, y_pred))
        weights = as_weights(1.0 if w is None else w, len(cells))
        self.state[:4] = _fade(counts_in(self.state), self.state[_DECAY], cells, weights)

    def move(self, old: int, new: int, age: int) -> None:
        weight = math.pow(self.state[_DECAY], age)
        left, residue = self.state[old] - weight, _RESIDUE * self.state[:4].sum()
        if left < -residue:
            raise DataError(f"cannot relabel: no event of age {age} was counted as {CELLS[old]}")
        if weight > _FADED:
            self.state[old] = left if left > residue else 0.0
            self.state[new] += weight


def events_for(window: int | timedelta | None, half_life: float | None) -> AllEvents:
    """What `Scorer(window=window, half_life=half_life)` keeps."""
    check_one_way(window, half_life)
    if isinstance(window, timedelta):
        return TimeWindow(window)
    if window is not None:
        return CountWindow(window)
    return AllEvents() if half_life is None else HalfLife(half_life)
