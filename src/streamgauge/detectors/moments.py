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
from streamgauge._jit import inline, kernel
from streamgauge.detectors.buffers import take

_LARGEST = 1e290  # Sums stay finite below this.
# Squares of offsets would vanish or overflow outside these ranges, so they are scaled first.
_NARROW, _WIDE = 1e-140, 1e141
_SCALE = 2.0**600  # A power of two, which changes no digit.


class Moments(NamedTuple):
    """A summary of some values. The sums are of offsets from one of them, to keep them accurate."""

    size: float
    origin: float
    total: float
    squares: float  # Of the offsets times `_scale`.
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
def _ordinary(span: float) -> bool:
    return (span <= _WIDE) & ((span >= _NARROW) | (span == 0))


@inline
def _scale(span: float) -> float:
    return 1.0 if _ordinary(span) else _SCALE if span < 1 else 1 / _SCALE


@kernel
def _scaled_squares(a: Moments, b: Moments, span: float) -> float:
    """`join`'s sum of squares, where the values lie very near together or very far apart."""
    scale = _scale(span)
    shift = (b.origin - a.origin) * scale
    squares = shift * (2 * b.total * scale + b.size * shift)
    for part in (b, a):
        ratio = scale / _scale(part.high - part.low)
        squares += part.squares * ratio * ratio
    return squares


@inline
def join(a: Moments, b: Moments) -> Moments:
    if a.size == 0:
        return b
    if b.size == 0:
        return a
    shift, low, high = b.origin - a.origin, min(a.low, b.low), max(a.high, b.high)
    total = a.total + (b.total + b.size * shift)
    squares = a.squares + (b.squares + shift * (2 * b.total + b.size * shift))
    if not (_ordinary(high - low) & _ordinary(a.high - a.low) & _ordinary(b.high - b.low)):
        squares = _scaled_squares(a, b, high - low)
    return Moments(a.size + b.size, a.origin, total, squares, low, high)


@inline
def mean(m: Moments) -> float:
    return m.origin + m.total / m.size


@inline
def deviation(m: Moments) -> float:
    """The sample standard deviation; 0.0 for a lone value."""
    scale = _scale(m.high - m.low)
    total = m.total * scale
    scaled = math.sqrt(max(m.squares - total * (total / m.size), 0.0) / max(m.size - 1, 1.0))
    return scaled * (1.0 if scale == 1 else _SCALE if scale < 1 else 1 / _SCALE)


@inline
def judge(x: float, m: Moments, limit: float, two_sided: bool) -> tuple[float, bool]:
    """Whether `x` is over `limit` deviations from the mean, and a score that is then over 0.5."""
    excess, spread = (x - m.origin) - m.total / m.size, deviation(m)
    if two_sided:
        excess = abs(excess)
    if excess == 0:
        spread = 1.0  # At the mean of a flat window, not 0 / 0 deviations from it.
    margin = excess - limit * spread
    return 0.5 + 0.5 * (margin / (spread + abs(margin))), margin > 0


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
