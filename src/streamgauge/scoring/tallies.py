"""How a `KeyedScorer` holds its counts. An event is a slot, 4 * key + cell. Callers validate."""

from typing import Any

import numpy as np

from streamgauge._arrays import Floats, Ints, grown
from streamgauge._jit import kernel
from streamgauge.scoring.formulas import Counts
from streamgauge.scoring.labels import as_weights
from streamgauge.scoring.recent import checked_slots
from streamgauge.scoring.windows import faded

_NEWEST, _SIZE = range(2)
_BLOCK = 1 << 16


@kernel
def _count(cells: Floats, slots: Ints) -> None:
    for slot in slots:
        cells[slot >> 2, slot & 3] += 1.0


@kernel
def _fade(cells: Floats, decay: float, slots: Ints) -> None:
    for slot in slots:
        row = cells[slot >> 2]
        before = Counts(row[0], row[1], row[2], row[3])
        row[0], row[1], row[2], row[3] = faded(before, decay, slot & 3, 1.0)


@kernel
def _slide(cells: Floats, rings: Ints, links: Ints, used: int, window: int, slots: Ints) -> int:
    """A link is 4 * the next link + a cell. A key's newest link points back to its oldest."""
    for slot in slots:
        key, cell = slot >> 2, slot & 3
        newest, size = rings[key, _NEWEST], rings[key, _SIZE]
        oldest = links[newest] >> 2 if size else used
        if size == window:
            cells[key, links[oldest] & 3] -= 1.0
            links[oldest] = links[oldest] & ~3 | cell
            rings[key, _NEWEST] = oldest
        else:
            if size:
                links[newest] = 4 * used + (links[newest] & 3)
            links[used] = 4 * oldest + cell
            rings[key, _NEWEST], rings[key, _SIZE] = used, size + 1
            used += 1
        cells[key, cell] += 1.0
    return used


@kernel
def _in_order(rings: Ints, links: Ints, slots: Ints) -> None:
    done = 0
    for key in range(len(rings)):
        at = rings[key, _NEWEST]
        for _ in range(rings[key, _SIZE]):
            at = links[at] >> 2
            slots[done] = 4 * key + (links[at] & 3)
            done += 1


class Totals:
    """All of each key's events."""

    def __init__(self) -> None:
        self.cells: Floats = np.zeros((0, 4))

    def reserve(self, keys: int) -> None:
        self.cells = grown(self.cells, keys)

    def add(self, slots: Ints) -> None:
        _count(self.cells, slots)

    def dump(self, keys: int) -> dict[str, Any]:
        return {"cells": self.cells[:keys]}

    def restore(self, state: dict[str, Any]) -> None:
        self.cells[:] = as_weights(state["cells"].ravel(), self.cells.size).reshape(-1, 4)


class Fading(Totals):
    """All of each key's events, weighing less with each one that follows."""

    def __init__(self, decay: float) -> None:
        super().__init__()
        self._decay = decay

    def add(self, slots: Ints) -> None:
        _fade(self.cells, self._decay, slots)


class Latest(Totals):
    """Each key's last `window` events.

    The rings are linked lists in one pool, so that a key with three events takes the memory of
    three, however long the window is.
    """

    def __init__(self, window: int) -> None:
        super().__init__()
        self._window = window
        self._rings: Ints = np.zeros((0, 2), np.int64)
        self._links: Ints = np.zeros(0, np.int64)
        self._used = 0

    def reserve(self, keys: int) -> None:
        super().reserve(keys)
        self._rings = grown(self._rings, keys)

    def add(self, slots: Ints) -> None:
        for start in range(0, len(slots), _BLOCK):
            block = slots[start : start + _BLOCK]
            self._links = grown(self._links, self._used + len(block))
            state = self.cells, self._rings, self._links, self._used
            self._used = _slide(*state, self._window, block)

    def dump(self, keys: int) -> dict[str, Any]:
        slots = np.empty(self._used, np.int64)
        _in_order(self._rings[:keys], self._links, slots)
        return {"slots": slots}

    def restore(self, state: dict[str, Any]) -> None:
        self.add(checked_slots(state["slots"], len(self.cells)))
