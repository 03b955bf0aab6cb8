"""Half-space trees (Tan, Ting and Liu, 2011), for one feature or many.

Counts matter only when a window ends, so each leaf's mass is worked out then, and a score is one
look-up a tree.
Indices are unsigned in the hot loops, which spares Numba's test for a negative one.
"""

import math
import struct
import sys
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np

from streamgauge._arrays import Bools, Floats, Ints
from streamgauge._errors import DataError, UsageError
from streamgauge._jit import brief, inline, kernel
from streamgauge.detectors.base import MAX_WINDOW, Detector
from streamgauge.detectors.forest import Forest, descend, grow

_SPARSE = 0.1  # A path ends at a node that holds less than this share of a window.
_ROOM = 0.25  # Free space on each side of a window's range, so that outliers have empty leaves.
_MAX_LEAVES = 1 << 22
_LARGEST = sys.float_info.max  # Limits stay finite, so a value within them is not missing.

_CUT, _MASS = range(2)
_SEEN, _USUAL = range(2)


class _State(NamedTuple):
    nodes: Floats  # (2, trees, 2**height): each branch's cut in the data's units; each leaf's mass.
    events: Floats  # (window, d): the window being filled. d is 0 until an event is learnt.
    limits: Floats  # (2, d): the least and greatest value of each feature that the trees cover.
    totals: Floats  # (2,): events learnt, and the mean mass of the last window's events.


@kernel
def _stretch(forest: Forest, cuts: Floats, events: Floats, limits: Floats) -> None:
    """Fit the cuts to the range of `events`, which is cheaper than scaling each event."""
    for j in range(events.shape[1]):
        low = high = events[0, j]
        for x in events[:, j]:
            low, high = min(low, x), max(high, x)
        # A constant feature gets a sliver of room, so that any other value falls outside it.
        room = max((high - low) * _ROOM, 1e-12 * abs(low), 1e-300)
        limits[0, j], limits[1, j] = max(low - room, -_LARGEST), min(high + room, _LARGEST)
    for tree in range(len(cuts)):
        for node in range(1, cuts.shape[1]):
            k = np.uint64(forest.features[tree, node])
            cuts[tree, node] = limits[0, k] + forest.cuts[tree, node] * (
                limits[1, k] - limits[0, k]
            )


@inline
def _weigh(below: Ints, masses: Floats) -> float:
    """Sum count * 2**depth along each path, and return the mass of all the events.

    `below[k]` events reached a leaf to the left of leaf k. Leaves below a sparse node share a mass.
    """
    total, first = 0.0, 0
    while first < len(masses):
        width, weight, mass = len(masses), 1, 0
        while True:
            start = first & -width
            count = below[start + width] - below[start]
            mass += weight * count
            if width == 1 or count < _SPARSE * below[-1]:
                break
            width, weight = width // 2, weight * 2
        masses[first : first + width] = mass
        total, first = total + float(mass) * count, first + width
    return total


@kernel
def _turn(forest: Forest, state: _State, scale: bool) -> None:
    """Make the full window the reference."""
    nodes, events, limits, totals = state
    if scale:
        _stretch(forest, nodes[_CUT], events, limits)
    trees, leaves = forest.features.shape
    reached = np.empty(len(events), np.int64)
    below = np.empty(leaves + 1, np.int64)
    total = 0.0
    for tree in range(trees):
        descend(forest.features[tree], nodes[_CUT, tree], events, reached)
        below[:] = 0
        for node in reached:
            below[np.uint64(node - leaves + 1)] += 1
        for leaf in range(leaves):
            below[leaf + 1] += below[leaf]
        total += _weigh(below, nodes[_MASS, tree])
    totals[_USUAL] = total / len(events)


@inline
def _present(event: Floats) -> bool:
    present = True
    for j in range(len(event)):
        present &= math.isfinite(event[j])
    return present


@kernel
def _learn(forest: Forest, state: _State, values: Floats, scale: bool) -> None:
    _, events, _, totals = state
    row = int(totals[_SEEN]) % len(events)
    for i in range(len(values)):
        if _present(values[i]):
            for j in range(values.shape[1]):
                events[row, j] = values[i, j]
            totals[_SEEN] += 1
            row += 1
            if row == len(events):
                _turn(forest, state, scale)
                row = 0


@brief
def _score(features: Ints, nodes: Floats, event: Floats, most: float) -> float:
    """The score of a lone event. Its mass is 0 only if no window has ended."""
    trees, leaves = features.shape
    reached, level = np.ones(trees, np.int64), 1
    while level < leaves:
        for tree in range(trees):
            k = np.uint64(reached[tree])
            right = event[np.uint64(features[tree, k])] >= nodes[_CUT, tree, k]
            reached[tree] = 2 * reached[tree] + right
        level *= 2
    mass = 0.0
    for tree in range(trees):
        mass += nodes[_MASS, tree, np.uint64(reached[tree] - leaves)]
    return 1 - mass / most if mass and _present(event) else 0.0


@kernel
def _judge(forest: Forest, state: _State, values: Floats, share: float) -> tuple[Floats, Bools]:
    """Each event's mass (0 if it is missing) and its alarm, against the current reference."""
    nodes, _, limits, totals = state
    trees, leaves = forest.features.shape
    masses, alarms = np.zeros(len(values)), np.empty(len(values), np.bool_)
    reached = np.empty(len(values), np.int64)
    for tree in range(trees):
        descend(forest.features[tree], nodes[_CUT, tree], values, reached)
        for i in range(len(values)):
            masses[i] += nodes[_MASS, tree, np.uint64(reached[i] - leaves)]
    for i in range(len(values)):
        inside = True
        for j in range(limits.shape[1]):
            inside &= (limits[0, j] <= values[i, j]) & (values[i, j] <= limits[1, j])
        if not inside:
            masses[i] *= _present(values[i])
        # The mass cannot tell a value far beyond the trees from one at their edge.
        alarms[i] = masses[i] > 0 and (not inside or masses[i] < share * totals[_USUAL])
    return masses, alarms


@kernel
def _scan(
    forest: Forest,
    state: _State,
    values: Floats,
    scores: Floats,
    alarms: Bools,
    rules: tuple[float, float, bool],
    learn: bool,
) -> None:
    (most, share, scale), window = rules, len(state.events)
    start = 0
    while start < len(values):
        stop = min(start + window - int(state.totals[_SEEN]) % window, len(values))
        masses, odd = _judge(forest, state, values[start:stop], share)
        for i, mass in enumerate(masses):
            scores[start + i], alarms[start + i] = 1 - mass / most if mass else 0.0, odd[i]
        if learn:
            _learn(forest, state, values[start:stop], scale)
        start = stop


def _spread(x: Any) -> Any:
    return x.tolist() if type(x) is np.ndarray else (x,)


@dataclass(eq=False)
class HalfSpaceTrees(Detector):
    """Scores an event by how few of the last window's events lay near it, from 0 to 1.

    The first window scores 0. An event with any feature missing counts as missing.

    Args:
        trees: How many random trees vote.
        height: How many cuts lie between a tree's root and a leaf.
        window: How many events make a reference.
        share: An event raises an alarm if its mass is below this share of the reference's mean,
            or if it lies outside the space that the trees cover.
        scale: Whether to fit the trees to each window's range. If not, values should be in [0, 1].
        seed: Chooses the trees.

    >>> events = np.random.default_rng(0).normal([20, 5000], [1, 100], (600, 2))
    >>> events[500] = 26, 4400
    >>> scores, alarms = HalfSpaceTrees().run(events)
    >>> int(scores.argmax()), bool(alarms[500])
    (500, True)
    """

    multivariate: ClassVar[bool] = True

    trees: int = 10
    height: int = 8
    window: int = 250
    share: float = 0.1
    scale: bool = True
    seed: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._whole("height", 1, 20)
        self._whole("trees", 1, _MAX_LEAVES >> self.height)
        self._whole("window", 1, MAX_WINDOW)
        self._real("share", 0, 1)
        self._whole("seed", 0)
        if self.scale not in (False, True):
            raise UsageError(f"scale must be true or false, not {self.scale!r}")
        self.scale = bool(self.scale)
        self._most = self.trees * self.window * (2.0 ** (self.height + 1) - 1)
        self._start(0)

    def _start(self, width: int) -> None:
        nodes, events = np.zeros((2, self.trees, 2**self.height)), np.zeros((self.window, width))
        self._state = _State(nodes, events, np.array([[0.0] * width, [1.0] * width]), np.zeros(2))
        nodes[_CUT] = self._forest.cuts

    def _scan(self, values: Floats, scores: Floats, alarms: Bools, learn: bool) -> None:
        width, known = values.shape[1], self._state.events.shape[1]
        if known and width != known:
            raise DataError(f"an event has {width} features, but earlier events had {known}")
        if learn and not known and np.isfinite(values).all(axis=1).any():
            self._start(width)
        rules = self._most, self.share, self.scale
        _scan(self._forest, self._state, values, scores, alarms, rules, learn)

    # For a lone event, NumPy's conversions and a kernel call each cost more than the trees do. So
    # it is packed as bytes, and waits to be learnt until it could end a window or `_state` is read.
    # What will not pack goes the general way, which also words the errors.

    def score_one(self, x: Any) -> float:
        try:
            self._fill(*(x if type(x) is tuple or type(x) is list else _spread(x)))
        except (struct.error, TypeError):
            return super().score_one(x)
        return _score(self._features, self._nodes, self._event, self._most)

    def learn_one(self, x: Any) -> None:
        try:
            event = self._pack(*(x if type(x) is tuple or type(x) is list else _spread(x)))
        except (struct.error, TypeError):
            super().learn_one(x)
            return
        self._waiting.append(event)
        if len(self._waiting) == self._room:
            self._catch_up()

    def _catch_up(self) -> None:
        if self._waiting:
            values = np.frombuffer(bytearray().join(self._waiting)).reshape(len(self._waiting), -1)
            _learn(self._forest, self._learnt, values, self.scale)
            self._waiting.clear()
        self._room = self.window - int(self._learnt.totals[_SEEN]) % self.window

    @property
    def _state(self) -> Any:
        self._catch_up()
        self._room = 1  # The reader may change the arrays, so count again after the next event.
        return self._learnt

    @_state.setter
    def _state(self, state: Any) -> None:
        if not state:
            return
        shape, width = state.nodes.shape[1:], state.events.shape[1]
        self._forest = Forest(np.zeros(shape, np.int64), np.zeros(shape))
        if width:
            grow(self._forest, width, self.seed)
        self._learnt, self._features, self._nodes = state, self._forest.features, state.nodes
        self._waiting: list[bytes] = []
        self._room = 1
        # Until the width is known, a layout that `struct` refuses.
        layout = f"{width}d" if width else "unknown"
        self._event = np.zeros(width)
        self._pack = partial(struct.pack, layout)
        self._fill = partial(struct.pack_into, layout, cast(Any, self._event), 0)
