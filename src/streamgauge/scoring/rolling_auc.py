"""Exact ROC AUC over a sliding window.

AUC is the share of (anomaly, normal) pairs in which the anomaly scores higher, a tie counting
half. An event that enters or leaves changes that sum by its rank in the other class. The ranks
come from a treap (Seidel and Aragon, 1996) with one node for each distinct score.
"""

import math
from copy import deepcopy
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streamgauge._arrays import Ints, as_vector, check_lengths
from streamgauge._errors import DataError
from streamgauge._jit import brief, inline
from streamgauge._methods import DECLINED, Ref, compiled, compiled_property, ints, new, number
from streamgauge.scoring.labels import as_float, as_label, as_labels
from streamgauge.scoring.windows import as_size

MAX_WINDOW = 10_000_000

# All state is one array. Its kernels keep the GIL: two threads in one tree could tie it in knots.
# A node's columns. _CHILD, _OWN and _UNDER are pairs: left and right, or normals and anomalies.
_SCORE, _PARENT, _CHILD, _OWN, _UNDER = 0, 1, 2, 4, 6
_RING = 8  # Not the node's: 2 * node + label of the event at this place in the window.
# Row 0 is the empty tree, whose counts stay 0. Row 1 has the root as its left child.
_TOP = 1
_MARKS = 2
_SEEN, _FREE, _USED, _WINS = range(4)  # Its columns. Wins are doubled, to keep ties whole.
_FIRST = 3
_COLUMNS = _RING + 1
_BLOCK = 1 << 14  # Events a kernel call: other threads wait a few milliseconds at most.
_RULE = "a score must be a number, and not NaN"


@inline
def _priority(node: int) -> int:
    """A fixed shuffle of the 32-bit numbers, which leaves 0 in its place."""
    for _ in range(2):
        node = ((node ^ (node >> 16)) * 0x45D9F3B) & 0xFFFFFFFF
    return node ^ (node >> 16)


@inline
def _raise(tree: Ints, node: int) -> None:
    """Rotate `node` above its parent."""
    parent = tree[node, _PARENT]
    above, side = tree[parent, _PARENT], int(tree[parent, _CHILD + 1] == node)
    inner = tree[node, _CHILD + 1 - side]
    tree[above, _CHILD + int(tree[above, _CHILD + 1] == parent)], tree[node, _PARENT] = node, above
    tree[node, _CHILD + 1 - side], tree[parent, _PARENT] = parent, node
    tree[parent, _CHILD + side], tree[inner, _PARENT] = inner, parent
    for under in range(_UNDER, _UNDER + 2):
        whole = tree[parent, under]
        tree[parent, under] += tree[inner, under] - tree[node, under]
        tree[node, under] = whole


# The two walks index by unsigned numbers, or Numba would test each one for a sign at every level.


@inline
def _add(tree: Ints, label: int, score: float) -> int:
    """Count an event on the way down to the node of its score, which is made if there is none."""
    u = np.uint64
    own, other = u(_UNDER + label), u(_UNDER + 1 - label)
    parent, side, node, below = _TOP, 0, tree[_TOP, _CHILD], 0
    while node and np.int64(tree[u(node), _SCORE]).view(np.float64) != score:
        tree[u(node), own] += 1
        parent, side = node, int(score > np.int64(tree[u(node), _SCORE]).view(np.float64))
        node = tree[u(parent), u(_CHILD + side)]
        below += side * (tree[u(parent), other] - tree[u(node), other])
    if not node:
        node = tree[_MARKS, _FREE]
        if node:
            tree[_MARKS, _FREE] = tree[node, _PARENT]
        else:
            node = _FIRST + tree[_MARKS, _USED]
            tree[_MARKS, _USED] += 1
        tree[node, _SCORE] = np.float64(score).view(np.int64)
        tree[node, _PARENT], tree[parent, _CHILD + side] = parent, node
    _count(tree, node, label, below, 1)
    while tree[node, _PARENT] != _TOP and _priority(node) > _priority(tree[node, _PARENT]):
        _raise(tree, node)
    return int(node)


@inline
def _remove(tree: Ints, node: int, label: int) -> None:
    """Take an event away on the way up from its node, which is freed if it was the last there."""
    u = np.uint64
    own, other = u(_UNDER + label), u(_UNDER + 1 - label)
    child, parent, below = node, tree[node, _PARENT], 0
    while parent != _TOP:
        tree[u(parent), own] -= 1
        side = int(tree[u(parent), _CHILD + 1] == child)
        below += side * (tree[u(parent), other] - tree[u(child), other])
        child, parent = parent, tree[u(parent), _PARENT]
    _count(tree, node, label, below, -1)
    if not tree[node, _OWN] + tree[node, _OWN + 1]:
        left, right = tree[node, _CHILD], tree[node, _CHILD + 1]
        while left + right:
            _raise(tree, left if _priority(left) > _priority(right) else right)  # Row 0's is 0.
            left, right = tree[node, _CHILD], tree[node, _CHILD + 1]
        parent = tree[node, _PARENT]
        tree[parent, _CHILD + int(tree[parent, _CHILD + 1] == node)] = 0
        tree[node, _PARENT], tree[_MARKS, _FREE] = tree[_MARKS, _FREE], node


@inline
def _count(tree: Ints, node: int, label: int, below: int, sign: int) -> None:
    """Change a node's counts and the wins. `below` of the other class lie left of its subtree."""
    other = _UNDER + 1 - label
    lower = 2 * (below + tree[tree[node, _CHILD], other]) + tree[node, _OWN + 1 - label]
    higher = 2 * tree[tree[_TOP, _CHILD], other] - lower
    tree[_MARKS, _WINS] += sign * (label * lower + (1 - label) * higher)
    tree[node, _OWN + label] += sign
    tree[node, _UNDER + label] += sign


@inline
def _step(tree: Ints, label: int, score: float) -> None:
    window, seen = len(tree) - _FIRST, tree[_MARKS, _SEEN]
    place = seen % window
    if seen >= window:
        _remove(tree, tree[place, _RING] >> 1, tree[place, _RING] & 1)
    tree[place, _RING], tree[_MARKS, _SEEN] = 2 * _add(tree, label, score) + label, seen + 1


@inline
def _value(tree: Ints) -> float:
    root = tree[_TOP, _CHILD]
    pairs = tree[root, _UNDER] * tree[root, _UNDER + 1]
    return float(tree[_MARKS, _WINS] / (2 * pairs)) if pairs else 0.0


@brief
def _scan(tree: Ints, truth: NDArray[np.bool_], scores: NDArray[np.float64]) -> None:
    for i in range(len(truth)):
        _step(tree, 1 if truth[i] else 0, scores[i])


@brief
def _relabel(tree: Ints, ages: Ints, truth: NDArray[np.bool_]) -> None:
    window, seen = len(tree) - _FIRST, tree[_MARKS, _SEEN]
    for i in range(len(ages)):
        if ages[i] < min(window, seen):
            place, label = (seen - 1 - ages[i]) % window, 1 if truth[i] else 0
            node = tree[place, _RING] >> 1
            score = np.int64(tree[node, _SCORE]).view(np.float64)
            _remove(tree, node, tree[place, _RING] & 1)
            tree[place, _RING] = 2 * _add(tree, label, score) + label


@inline
def _as_tree(state: Ints) -> Ints:
    return state.reshape((len(state) // _COLUMNS, _COLUMNS))


def _update(state: Ref, y_true: Ref, score: Ref) -> Ref:
    words, label, value = ints(state), number(y_true), number(score)
    if len(words) <= _FIRST * _COLUMNS or not (label == 0 or label == 1) or math.isnan(value):
        return DECLINED
    _step(_as_tree(words), int(label), value)
    return new(None)


def _read_value(state: Ref, _: int) -> Ref:
    words = ints(state)
    return new(_value(_as_tree(words))) if len(words) > _FIRST * _COLUMNS else DECLINED


def _as_score(score: Any, name: str) -> float:
    if isinstance(score, (Real, np.bool_)) and score == score:
        return as_float(score)
    raise DataError(f"{name} is {score!r}; {_RULE}")


class RollingAUC:
    """ROC AUC of the last `window` events: exact, with ties, in logarithmic time an event.

    `value` is 0.0, and `defined` false, while the window lacks either class.

    >>> auc = RollingAUC(window=4)
    >>> auc.update_many([0, 0, 1, 1], [0.91, 0.92, 0.98, 0.99])
    >>> auc.value
    1.0
    >>> auc.update(False, 0.98)
    >>> auc.value
    0.875
    """

    __slots__ = ("_state", "window")

    def __init__(self, window: int = 10_000) -> None:
        self.window = as_size(window, MAX_WINDOW)
        self._state = np.zeros((_FIRST + self.window) * _COLUMNS, np.int64)

    value = compiled_property(
        property(lambda self: _value(self._tree), doc="The AUC of the window as it stands."),
        _read_value,
        "_state",
    )

    @property
    def _tree(self) -> Ints:
        return _as_tree(self._state)

    @property
    def defined(self) -> bool:
        return bool(self._tree[self._tree[_TOP, _CHILD], _UNDER : _UNDER + 2].all())

    @compiled(_update, "_state")
    def update(self, y_true: Any, score: Any) -> None:
        """Count one event. A higher score means more anomalous."""
        label, value = as_label(y_true, "y_true"), _as_score(score, "score")
        _scan(self._tree, np.array([label]), np.array([value]))

    def update_many(self, y_true: ArrayLike, scores: ArrayLike) -> None:
        """Count a batch: lists, or NumPy, Arrow, pandas or Polars columns."""
        truth, array = as_labels(y_true, "y_true"), as_vector(scores, "scores")
        check_lengths(y_true=len(truth), scores=len(array))
        if array.dtype.kind not in "biuf" or np.isnan(array).any():
            array = np.array([_as_score(s, f"scores[{i}]") for i, s in enumerate(array.tolist())])
        for start in range(max(len(truth) - self.window, 0), len(truth), _BLOCK):
            block = slice(start, start + _BLOCK)
            _scan(self._tree, truth[block], array[block].astype(np.float64))

    def relabel_many(self, ages: ArrayLike, y_true: ArrayLike) -> None:
        """Give new labels to events that were counted. An age is how many came after the event.

        An event that has left the window is passed over.
        """
        truth, array = as_labels(y_true, "y_true"), as_vector(ages, "ages")
        check_lengths(ages=len(array), y_true=len(truth))
        if not len(array):
            return
        if array.dtype.kind not in "iu" or (whole := array.astype(np.int64)).min() < 0:
            raise DataError("ages must be whole numbers, 0 or more")
        _relabel(self._tree, whole, truth)

    def __repr__(self) -> str:
        return f"RollingAUC(window={self.window}, value={self.value:.4f})"

    def __copy__(self) -> Self:
        return deepcopy(self)

    def to_saved(self) -> dict[str, Any]:
        seen = int(self._tree[_MARKS, _SEEN])
        events = self._tree[np.arange(max(seen - self.window, 0), seen) % self.window, _RING]
        scores = self._tree[events >> 1, _SCORE].view(np.float64)
        return {"window": self.window, "labels": events % 2 == 1, "scores": scores}

    @classmethod
    def from_saved(cls, state: dict[str, Any]) -> Self:
        auc = cls(state["window"])
        auc.update_many(state["labels"], state["scores"])
        return auc
