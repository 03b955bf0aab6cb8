"""Mean, deviation and extremes of a sliding window, in amortised constant time.

Nothing is ever subtracted from a running sum, so a huge value leaves no error behind when it goes.
The window is a ring. Each time the ring is full, every slot is replaced by the summary of itself
and all later slots. From then on, the window is one such summary joined to that of the values
that came since.
"""

import math
from typing import NamedTuple

import numpy as np

from streamgauge._arrays import Floats
from streamgauge._jit import inline
from streamgauge.detectors.buffers import take

_LARGEST = 1e140  # Sums of squares stay finite below this.


class Moments(NamedTuple):
    """A summary of some values. The sums are of offsets from one of them, to keep them accurate."""

    size: float
    origin: float
    total: float
    squares: float
    low: float
    high: float


_FIELDS = len(Moments._fields)


def new_ring(window: int) -> Floats:
    """One summary a slot, then that of the values since the ring was last full."""
    return np.zeros((window + 1, _FIELDS))


@inline
def take_ring(buffer: Floats, window: int) -> tuple[Floats, Floats]:
    return take(buffer, (window + 1, _FIELDS), np.float64)


@inline
def clamp(x: float) -> float:
    return min(max(x, -_LARGEST), _LARGEST)


@inline
def nothing() -> Moments:
    return Moments(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@inline
def only(x: float) -> Moments:
    return Moments(1.0, x, 0.0, 0.0, x, x)


@inline
def join(a: Moments, b: Moments) -> Moments:
    if a.size == 0:
        return b
    if b.size == 0:
        return a
    shift = b.origin - a.origin
    total = a.total + (b.total + b.size * shift)
    squares = a.squares + (b.squares + shift * (2 * b.total + b.size * shift))
    return Moments(
        a.size + b.size, a.origin, total, squares, min(a.low, b.low), max(a.high, b.high)
    )


@inline
def mean(m: Moments) -> float:
    return m.origin + m.total / m.size


@inline
def deviation(m: Moments) -> float:
    """The sample standard deviation; 0.0 for a lone value."""
    return math.sqrt(max(m.squares - m.total * (m.total / m.size), 0.0) / max(m.size - 1, 1.0))


@inline
def judge(x: float, m: Moments, limit: float, two_sided: bool) -> tuple[float, bool]:
    """Whether `x` is over `limit` deviations from the mean, and a score that is then over 0.5."""
    excess, spread = (x - m.origin) - m.total / m.size, deviation(m)
    if two_sided:
        excess = abs(excess)
    if excess == 0:
        spread = 1.0  # At the mean of a flat window, not 0 / 0 deviations from it.
    margin = excess - limit * spread
    return 0.5 + 0.5 * margin / (spread + abs(margin)), margin > 0


@inline
def _read(ring: Floats, i: int) -> Moments:
    return Moments(ring[i, 0], ring[i, 1], ring[i, 2], ring[i, 3], ring[i, 4], ring[i, 5])


@inline
def _write(ring: Floats, i: int, m: Moments) -> None:
    ring[i, 0], ring[i, 1], ring[i, 2], ring[i, 3], ring[i, 4], ring[i, 5] = m


@inline
def current(ring: Floats, slot: int) -> Moments:
    """The whole window, given the slot that is due next."""
    return join(_read(ring, slot), _read(ring, len(ring) - 1))


@inline
def push(ring: Floats, slot: int, newest: Moments) -> int:
    """Put `only(x)` or `nothing()` in the slot that is due, and return the one due after it."""
    window = len(ring) - 1
    _write(ring, slot, newest)
    if slot + 1 < window:
        _write(ring, window, join(_read(ring, window), newest))
        return slot + 1
    later = nothing()
    for i in range(window - 1, -1, -1):
        later = join(later, _read(ring, i))
        _write(ring, i, later)
    _write(ring, window, nothing())
    return 0
