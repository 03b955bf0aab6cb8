"""The counts of the last span of time, for any number of keys on one clock.

Events wait in a queue until they are too old, at constant cost. Only stragglers, which are older
than the newest event but still inside the window, pay the logarithm of a heap.
"""

from typing import Any

import numpy as np

from streamgauge._arrays import Floats, Ints, grown
from streamgauge._jit import inline, kernel
from streamgauge._times import check_clock
from streamgauge.scoring import formulas

_TIME, _SLOT, _WEIGHT = range(3)  # An event's row. Its slot is 4 * key + cell.
_SUM, _ERROR, _EVENTS = range(3)  # A slot's row.
_HEAD, _TAIL, _STRAGGLERS, _NEWEST, _LATE = range(5)
_NEVER = -(2**62)
_BLOCK = 1 << 14
_NO_CURVE = np.empty(0)


@inline
def _tally(sums: Floats, event: Ints, sign: int) -> None:
    # Knuth's two-sum keeps what rounding drops, so a huge weight leaves no trace once it has gone.
    row, w = sums[event[_SLOT]], sign * np.int64(event[_WEIGHT]).view(np.float64)
    total = row[_SUM] + w
    part = total - row[_SUM]
    error = row[_ERROR] + ((row[_SUM] - (total - part)) + (w - part))
    row[_EVENTS] += sign * (w != 0)
    row[_SUM] = max(total + error, 0.0) if row[_EVENTS] else 0.0
    row[_ERROR] = error - (row[_SUM] - total) if row[_EVENTS] else 0.0


@inline
def _put(rows: Ints, at: int, event: Ints) -> None:
    for column in range(3):
        rows[at, column] = event[column]


@inline
def _push(heap: Ints, size: int, event: Ints) -> None:
    at = size
    while at and heap[(at - 1) // 2, _TIME] > event[_TIME]:
        _put(heap, at, heap[(at - 1) // 2])
        at = (at - 1) // 2
    _put(heap, at, event)


@inline
def _pop(heap: Ints, last: int) -> None:
    at, child = 0, 1
    while child < last:
        if child + 1 < last and heap[child + 1, _TIME] < heap[child, _TIME]:
            child += 1
        if heap[last, _TIME] <= heap[child, _TIME]:
            break
        _put(heap, at, heap[child])
        at, child = child, 2 * child + 1
    _put(heap, at, heap[last])


@kernel
def _advance(
    queue: Ints,
    heap: Ints,
    marks: Ints,
    sums: Floats,
    span: int,
    new: Ints,
    metric: int,
    out: Floats,
) -> None:
    """Count `new` events, of shape (n, 3). If `out` has room, write key 0's metric after each."""
    head, tail, stragglers, newest, late = marks
    for i in range(len(new)):
        event = new[i]
        if event[_TIME] >= newest:
            newest = event[_TIME]
            _put(queue, tail, event)
            tail += 1
            while queue[head, _TIME] <= newest - span:
                _tally(sums, queue[head], -1)
                head += 1
            while stragglers and heap[0, _TIME] <= newest - span:
                _tally(sums, heap[0], -1)
                stragglers -= 1
                _pop(heap, stragglers)
            _tally(sums, event, 1)
        elif event[_TIME] > newest - span:
            _push(heap, stragglers, event)
            stragglers += 1
            _tally(sums, event, 1)
        else:
            late += 1
        if len(out):
            counts = formulas.Counts(sums[0, _SUM], sums[1, _SUM], sums[2, _SUM], sums[3, _SUM])
            out[i] = formulas.by_position(metric, counts)
    marks[_HEAD], marks[_TAIL], marks[_STRAGGLERS] = head, tail, stragglers
    marks[_NEWEST], marks[_LATE] = newest, late


class Recent:
    """The events whose time lies in (newest - span, newest]. Its callers validate."""

    def __init__(self, span: int) -> None:
        self._span = span
        self._absolute: bool | None = None
        self._queue: Ints = np.zeros((0, 3), np.int64)
        self._heap: Ints = np.zeros((0, 3), np.int64)
        self._marks = np.array([0, 0, 0, _NEVER, 0])
        self._sums: Floats = np.zeros((4, 3))

    @property
    def cells(self) -> Floats:
        return self._sums[:, _SUM].reshape(-1, 4)

    @property
    def late(self) -> int:
        return int(self._marks[_LATE])

    @property
    def newest(self) -> int:
        return int(self._marks[_NEWEST])

    def set_clock(self, absolute: bool) -> None:
        check_clock(self._absolute, absolute)
        self._absolute = absolute

    def reserve(self, keys: int) -> None:
        if 4 * keys > len(self._sums):
            self._sums = grown(self._sums.reshape(-1, 12), keys).reshape(-1, 3)

    def add(
        self, slots: Any, times: Any, weights: Any = 1.0, metric: int = 0, out: Floats = _NO_CURVE
    ) -> None:
        for start in range(0, len(slots), _BLOCK):
            block = slice(start, start + _BLOCK)
            new = np.empty((len(slots[block]), 3), np.int64)
            new[:, _TIME], new[:, _SLOT] = times[block], slots[block]
            new.view(np.float64)[:, _WEIGHT] = weights if type(weights) is float else weights[block]
            self._make_room(len(new))
            state = self._queue, self._heap, self._marks, self._sums
            _advance(*state, self._span, new, metric, out[block])

    def _make_room(self, events: int) -> None:
        head, tail, stragglers = self._marks[:_NEWEST].tolist()
        if tail + events > len(self._queue):
            queue = np.empty((2 * (tail - head + events) + 64, 3), np.int64)
            queue[: tail - head] = self._queue[head:tail]
            self._queue, self._marks[_HEAD], self._marks[_TAIL] = queue, 0, tail - head
        self._heap = grown(self._heap, stragglers + events)

    def dump(self) -> dict[str, Any]:
        head, tail, stragglers = self._marks[:_NEWEST]
        events = np.concatenate([self._queue[head:tail], self._heap[:stragglers]])
        return {
            "times": events[:, _TIME],
            "slots": events[:, _SLOT],
            "weights": events.view(np.float64)[:, _WEIGHT],
            "absolute": self._absolute,
            "late": self.late,
        }

    def restore(self, state: dict[str, Any]) -> None:
        times = state["times"].astype(np.int64, casting="equiv")
        if len(times) and not _NEVER < times.min() <= times.max() < -_NEVER:
            raise ValueError("a time is out of range")
        self.add(checked_slots(state["slots"], len(self.cells)), times, state["weights"])
        self._absolute, self._marks[_LATE] = state["absolute"], state["late"]


def checked_slots(slots: Any, keys: int) -> Ints:
    """Slots from a file, which a kernel is about to use as indices."""
    if slots.ndim != 1 or slots.dtype.kind not in "iu" or ((slots < 0) | (slots >= 4 * keys)).any():
        raise ValueError("an event belongs to no key or cell")
    return np.asarray(slots, np.int64)
