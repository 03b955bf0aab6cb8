"""A confusion matrix for each dense key, under each way to forget. Callers validate.

An event is a slot, 4 * key + cell. The key `FORMER` stands for any that was dropped. Its counts
are row 0 of the arrays here, so key k has row k + 1.
"""

from datetime import timedelta
from typing import Any

import numpy as np

from streamgauge._arrays import Bytes, Floats, Ints, grown
from streamgauge._jit import inline, kernel
from streamgauge._times import as_span
from streamgauge.scoring.formulas import Counts
from streamgauge.scoring.labels import as_weights
from streamgauge.scoring.recent import Recent, checked_slots
from streamgauge.scoring.windows import as_decay, as_size, check_one_way, faded

FORMER = -1

# A row's marks. `_NEXT` is the next event's receipt, and those below `_BORN` are a former key's.
# A window of events has a ring with `_ROOM` bytes at `_START`, first filled by receipt `_FIRST`.
_NEXT, _BORN, _START, _ROOM, _FIRST = range(5)
_SMALLEST_RING = 8
_RESIDUE = 1e-12  # Less than this share of a faded weight, left by a subtraction, is rounding.


@inline
def _owner(marks: Ints, row: int, receipt: int) -> int:
    return row if receipt >= marks[row, _BORN] else 0


@kernel
def _recount(cells: Floats, marks: Ints, slots: Ints, receipts: Ints) -> None:
    for i in range(len(slots)):
        row, cell = _owner(marks, (slots[i] >> 2) + 1, receipts[i]), slots[i] & 3
        cells[row, cell ^ 1] -= 1.0
        cells[row, cell] += 1.0


@kernel
def _fade(cells: Floats, marks: Ints, decay: float, slots: Ints, receipts: Ints) -> None:
    for i in range(len(slots)):
        row = (slots[i] >> 2) + 1
        own = cells[row]
        before = Counts(own[0], own[1], own[2], own[3])
        own[0], own[1], own[2], own[3] = faded(before, decay, slots[i] & 3, 1.0)
        receipts[i] = marks[row, _NEXT]
        marks[row, _NEXT] += 1


@kernel
def _refade(
    cells: Floats, left: Floats, marks: Ints, decay: float, slots: Ints, receipts: Ints
) -> None:
    for i in range(len(slots)):
        row, cell = (slots[i] >> 2) + 1, slots[i] & 3
        former = receipts[i] < marks[row, _BORN]
        counts = left[row] if former else cells[row]
        weight = decay ** float(marks[row, _BORN if former else _NEXT] - 1 - receipts[i])
        rest = counts[cell ^ 1] - weight
        counts[cell ^ 1] = rest if rest > _RESIDUE * weight else 0.0
        counts[cell] += weight


@kernel
def _slide(
    cells: Floats, marks: Ints, pool: Bytes, used: Ints, window: int, slots: Ints, receipts: Ints
) -> int:
    """Returns the events done before `pool` ran out. `used[0]` counts its bytes in use."""
    for i in range(len(slots)):
        row, cell = (slots[i] >> 2) + 1, slots[i] & 3
        receipt, start = marks[row, _NEXT], marks[row, _START]
        at = receipt - marks[row, _FIRST]
        if at >= window:
            at %= window
            cells[_owner(marks, row, receipt - window), pool[start + at]] -= 1.0
        elif at == marks[row, _ROOM]:
            room = min(max(2 * at, _SMALLEST_RING), window)
            if used[0] + room > len(pool):
                return i
            for held in range(at):
                pool[used[0] + held] = pool[start + held]
            start = marks[row, _START] = used[0]
            marks[row, _ROOM], used[0] = room, start + room
        pool[start + at] = cell
        cells[_owner(marks, row, receipt), cell] += 1.0
        receipts[i], marks[row, _NEXT] = receipt, receipt + 1
    return len(slots)


@kernel
def _reslide(
    cells: Floats, marks: Ints, pool: Bytes, window: int, slots: Ints, receipts: Ints
) -> None:
    for i in range(len(slots)):
        row, cell, receipt = (slots[i] >> 2) + 1, slots[i] & 3, receipts[i]
        if max(marks[row, _NEXT] - window, marks[row, _FIRST]) <= receipt < marks[row, _NEXT]:
            at = marks[row, _START] + (receipt - marks[row, _FIRST]) % window
            cells[_owner(marks, row, receipt), pool[at]] -= 1.0
            cells[_owner(marks, row, receipt), cell] += 1.0
            pool[at] = cell


@kernel
def _in_order(marks: Ints, pool: Bytes, window: int, slots: Ints) -> None:
    done = 0
    for row in range(len(marks)):
        filled = marks[row, _NEXT] - marks[row, _FIRST]
        for at in range(max(filled - window, 0), filled):
            slots[done] = 4 * (row - 1) + pool[marks[row, _START] + at % window]
            done += 1


class Totals:
    """All of each key's events."""

    __slots__ = ("__dict__", "_cells")

    late = strays = 0
    _MARKS = 2

    def __init__(self) -> None:
        self._cells: Floats = np.zeros((1, 4))
        self._marks: Ints = np.zeros((1, self._MARKS), np.int64)

    @property
    def cells(self) -> Floats:
        """A row for each key, and maybe spare rows of zeros."""
        return self._cells[1:]

    @property
    def pooled(self) -> Floats:
        """The cells of all keys together, those that were dropped included."""
        return np.asarray(self._cells.sum(axis=0))

    def reserve(self, keys: int) -> None:
        """Make room for keys 0 to `keys` - 1."""
        if keys >= len(self._cells):
            self._cells, self._marks = grown(self._cells, keys + 1), grown(self._marks, keys + 1)

    def add(self, slots: Ints, times: Any = None) -> Ints:
        """Count events, and return a receipt for each. Only a time window reads `times`."""
        shifted = slots + 4  # No kernel, so that a first run has one less to compile.
        np.add.at(self._cells.reshape(-1), shifted, 1.0)
        return np.asarray(self._marks.take((shifted >> 2) * self._MARKS + _BORN))

    def add_one(self, slot: int, time: int = 0) -> int:
        row = (slot >> 2) + 1
        self._cells[row, slot & 3] += 1.0
        return self._marks.item(row, _BORN)

    def relabel(self, slots: Ints, receipts: Ints) -> None:
        """Move events to `slots` from the slots that have the other label.

        An event keeps its place, so nothing changes if it has been forgotten.
        """
        _recount(self._cells, self._marks, slots, receipts)

    def clear(self, keys: Ints) -> None:
        """Drop these keys, so that others can take their numbers. `pooled` does not change."""
        self._cells[0] += self._cells[keys + 1].sum(axis=0)
        self._cells[keys + 1] = 0.0
        self._marks[keys + 1, _BORN] += 1

    def absorb(self, keys: Ints | int, cells: Floats) -> None:
        """Add whole matrices to distinct keys."""
        self._cells[keys + 1] += cells

    def dump(self) -> dict[str, Any]:
        return {"cells": self._cells, "marks": self._marks[:, :_START]}

    def restore(self, state: dict[str, Any]) -> None:
        rows = len(state["cells"])
        self.reserve(rows - 1)
        self._cells[:rows] = as_weights(state["cells"].ravel(), 4 * rows).reshape(-1, 4)
        self._marks[:rows, :_START] = state["marks"]


class Fading(Totals):
    """All of each key's events, weighing less with each one that follows.

    What a dropped key leaves behind fades with the events of the key that took its number.
    """

    def __init__(self, decay: float) -> None:
        super().__init__()
        self._decay = decay
        self._left: Floats = np.zeros((1, 4))  # As it weighed when the row's present key came.

    @property
    def pooled(self) -> Floats:
        return np.asarray(super().pooled + self._left_now(slice(None)).sum(axis=0))

    def reserve(self, keys: int) -> None:
        super().reserve(keys)
        self._left = grown(self._left, len(self._cells))

    def add(self, slots: Ints, times: Any = None) -> Ints:
        receipts = np.empty(len(slots), np.int64)
        _fade(self._cells, self._marks, self._decay, slots, receipts)
        return receipts

    def add_one(self, slot: int, time: int = 0) -> int:
        return self.add(np.array([slot])).item()

    def relabel(self, slots: Ints, receipts: Ints) -> None:
        _refade(self._cells, self._left, self._marks, self._decay, slots, receipts)

    def clear(self, keys: Ints) -> None:
        rows = keys + 1
        self._left[rows] = self._left_now(rows) + self._cells[rows]
        self._cells[rows], self._marks[rows, _BORN] = 0.0, self._marks[rows, _NEXT]

    def _left_now(self, rows: Ints | slice) -> Floats:
        since = self._marks[rows, _NEXT] - self._marks[rows, _BORN]
        return np.asarray(self._left[rows] * self._decay ** since[:, None])

    def dump(self) -> dict[str, Any]:
        return {**super().dump(), "left": self._left}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._left[: len(state["left"])] = state["left"]


class Latest(Totals):
    """Each key's last `window` events.

    The rings lie in one pool and grow as they fill, so that a key with three events takes little
    memory however long the window is. A dropped key's events stay in the ring, and so in `pooled`,
    until those of the key that took its number push them out.
    """

    _MARKS = 5

    def __init__(self, window: int) -> None:
        super().__init__()
        self._window = window
        self._pool: Bytes = np.zeros(0, np.uint8)
        self._used = np.zeros(1, np.int64)

    def add(self, slots: Ints, times: Any = None) -> Ints:
        receipts, start = np.empty(len(slots), np.int64), 0
        while True:
            state = self._cells, self._marks, self._pool, self._used, self._window
            start += _slide(*state, slots[start:], receipts[start:])
            if start == len(slots):
                return receipts
            self._pool = grown(self._pool, len(self._pool) * 3 // 2 + _SMALLEST_RING)

    def add_one(self, slot: int, time: int = 0) -> int:
        return self.add(np.array([slot])).item()

    def relabel(self, slots: Ints, receipts: Ints) -> None:
        _reslide(self._cells, self._marks, self._pool, self._window, slots, receipts)

    def clear(self, keys: Ints) -> None:
        super().clear(keys)
        self._marks[keys + 1, _BORN] = self._marks[keys + 1, _NEXT]

    def dump(self) -> dict[str, Any]:
        held = np.minimum(self._marks[:, _NEXT] - self._marks[:, _FIRST], self._window)
        slots = np.empty(held.sum(), np.int64)
        _in_order(self._marks, self._pool, self._window, slots)
        marks = np.column_stack([self._marks[:, _NEXT] - held, self._marks[:, _BORN]])
        return {"slots": slots, "marks": marks}

    def restore(self, state: dict[str, Any]) -> None:
        rows = len(state["marks"])
        self.reserve(rows - 1)
        self._marks[:rows, :_START] = state["marks"]
        self._marks[:, _FIRST] = self._marks[:, _NEXT]
        self.add(checked_slots(state["slots"] + 4, rows) - 4)


KeyTally = Totals | Recent


def tally_for(window: int | timedelta | None, half_life: float | None) -> KeyTally:
    check_one_way(window, half_life)
    if isinstance(window, timedelta):
        return Recent(as_span(window, "window"))
    if window is not None:
        return Latest(as_size(window))
    return Totals() if half_life is None else Fading(as_decay(half_life))


def with_former_keys(state: dict[str, Any]) -> dict[str, Any]:
    """A tally's part of a `KeyedScorer` of the first release, which dropped no key."""
    if isinstance(state["window"], timedelta):
        return state
    rows = len(state["keys"]) + 1
    blank = {"marks": np.zeros((rows, 2), np.int64), "left": np.zeros((rows, 4))}
    if "cells" in state:
        blank["cells"] = np.vstack([np.zeros(4), state["cells"].reshape(rows - 1, 4)])
    return state | blank


def renumbered(state: dict[str, Any], keys: Ints) -> dict[str, Any]:
    """The `dump` of a tally that has dropped no key, with key k now called `keys[k]`."""
    state = dict(state)
    if "slots" in state:
        state["slots"] = 4 * keys[state["slots"] >> 2] + (state["slots"] & 3)
    for name in state.keys() & {"cells", "marks", "left"}:
        rows = np.zeros((keys.max(initial=-1) + 2, *state[name].shape[1:]), state[name].dtype)
        rows[keys + 1] = state[name][1 : len(keys) + 1]
        state[name] = rows
    return state
