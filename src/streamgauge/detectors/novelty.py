"""Our own detector for one series. docs/novelty.md explains the design and how it was tuned.

This module keeps the history; `evidence` weighs each value against it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamgauge._arrays import Bools, Floats
from streamgauge._errors import DataError
from streamgauge._jit import inline, kernel
from streamgauge.detectors import evidence
from streamgauge.detectors.base import MAX_WINDOW, Detector
from streamgauge.detectors.buffers import pack, take
from streamgauge.detectors.calling import CONFIRM, PEEK, STEP, Causes
from streamgauge.detectors.evidence import TALLY, WARM_UP, Tally, clip
from streamgauge.detectors.known import forget, nearest, remember

_RANKED, _REVIEW = 128, 256  # Events.
_SHORTEST, _LONGEST, _CHOOSE = 8, 1024, 16  # The periods that can be found, and how often.
_SLOTS, _MEMORY = 512, 8192  # How many values are remembered, and for how many events.
_STALE, _STALE_RANGE = 3.0, 100.0  # How many times the recent range makes a scale out of date.
_HUGE = 1e150  # Larger values are cut to this, so that squares stay finite.
_LASTING = list(Tally.__annotations__).index("age")
_FIGURES = len(Tally.__annotations__)

Singles = NDArray[np.float32]  # Twice as many fit a vector instruction, and ranks need no more.


class _State(NamedTuple):
    tally: Floats  # The fields of `Tally`.
    values: Floats  # (2 * _LONGEST,): a ring, newest first, stored twice so that no slice wraps.
    ranks: Singles  # The same shape: each value's rank among those before it, from 0 to 1.
    misfits: Singles  # (_LONGEST,): for each lag, the running mean distance between ranks.
    known: Floats  # (2, _SLOTS): see known.py.


@inline
def _open(state: Floats) -> _State:
    tally, rest = take(state, (_FIGURES,), np.float64)
    values, rest = take(rest, (2 * _LONGEST,), np.float64)
    ranks, rest = take(rest, (2 * _LONGEST,), np.float32)
    misfits, rest = take(rest, (_LONGEST,), np.float32)
    known, rest = take(rest, (2, _SLOTS), np.float64)
    return _State(tally, values, ranks, misfits, known)


@inline
def _head(t: Tally) -> int:
    """Where the newest event lies in the rings."""
    return -int(t.seen) % _LONGEST


@inline
def _push(t: Tally, values: Floats, ranks: Singles, x: float, rank: float) -> None:
    t.seen += 1
    head = _head(t)
    values[head] = values[head + _LONGEST] = x
    ranks[head] = ranks[head + _LONGEST] = rank


@inline
def _rank(t: Tally, values: Floats, x: float) -> float:
    head, count, halves = _head(t), min(int(t.age), _RANKED), 1
    for i in range(count):
        value = values[np.uint64(head + i)]
        halves += (value < x) + (value <= x)
    return halves / (2 * count + 2)


@inline
def _match(t: Tally, misfits: Singles, ranks: Singles, rank: float, rate: float) -> None:
    head = _head(t)
    for i in range(min(int(t.age), _LONGEST)):
        # The small extra keeps a perfect match from decaying into slow subnormal numbers.
        misfit = abs(ranks[np.uint64(head + i)] - np.float32(rank)) + np.float32(1e-6)
        misfits[i] += np.float32(rate) * (misfit - misfits[i])


@kernel
def _best_lag(misfits: Singles, age: int) -> int:
    """The lag that fits best. A tie goes to the shortest."""
    if age < _LONGEST:  # A lag that is about to come within reach starts as an average one.
        misfits[age : age + _CHOOSE] = misfits[:age].mean()
    # Positive floats sort as their bits do, and only a minimum of integers is vectorised.
    bits = misfits[_SHORTEST - 1 : age].view(np.int32)
    least = bits[0]
    for i in range(len(bits)):
        least = min(least, bits[i])
    i = 0
    while bits[i] != least:
        i += 1
    return _SHORTEST + i


@kernel
def _observe(
    state: _State, t: Tally, events: Floats, scores: Floats, hold: int, learn: int, notes: Floats
) -> None:
    """Score `events`. A PEEK changes only `t`, and leaves in `notes` what a CONFIRM needs."""
    _, values, ranks, misfits, known = state
    for i in range(len(events)):
        x, ago = clip(events[i], _HUGE), _head(t) + int(t.period) - 1
        if learn == CONFIRM:
            rank, slot, gap, rate = notes[0], int(notes[1]), notes[2], notes[3]
        else:
            t.age += 1
            rank, slot = _rank(t, values, x), nearest(known, int(t.known), x)
            gap, rate = x - known[0, slot], evidence.misfit_rate(t, x)
            scores[i] = evidence.judge(t, x, values[ago], gap, rank - ranks[ago], hold)
        if learn == PEEK:
            notes[0], notes[1], notes[2], notes[3] = rank, slot, gap, rate
        else:
            evidence.follow(t, x, values[ago])
            _match(t, misfits, ranks, rank, rate)
            _push(t, values, ranks, x, rank)
            if evidence.worth_remembering(t, gap):
                t.known = remember(known, int(t.known), x, t.age)
            else:
                known[1, slot] = t.age
            if int(t.age) % _CHOOSE == 0:
                t.period = _best_lag(misfits, int(t.age))


@kernel
def _restart(state: _State, t: Tally) -> None:
    """Learn afresh from the last few events, with any wild ones among them reined in."""
    recent = state.values[_head(t) : _head(t) + WARM_UP][::-1].copy()
    for count in range(WARM_UP):  # The memory sorts them; `np.sort` takes seconds to compile.
        remember(state.known, count, recent[count], 0.0)
    low, high = state.known[0, 2], state.known[0, WARM_UP - 3]
    for i in range(WARM_UP if low < high else 0):
        recent[i] = min(max(recent[i], low - 2 * (high - low)), high + 2 * (high - low))
    state.tally[_LASTING:], state.misfits[:] = 0.0, 0.0
    t.level = t.fast = t.slow = t.slow_low = t.slow_high = recent[0]
    t.known, t.period, state.known[0, 0] = 1, 1, recent[0]
    t.seen -= WARM_UP
    _push(t, state.values, state.ranks, recent[0], 0.5)
    # Not literals, for which Numba would compile `_observe` a second time.
    unread = np.empty(WARM_UP)
    _observe(state, t, recent[1:], unread, int(t.age), STEP + int(t.age), unread)


@kernel
def _review(state: _State, t: Tally) -> None:
    """Drop what is old, and restart if the data has become tiny beside what was learnt."""
    t.known = forget(state.known, int(t.known), t.age - _MEMORY)
    for i, figure in enumerate(state.tally):
        state.tally[i] = figure if abs(figure) > 1e-290 else 0.0  # Subnormal numbers are slow.
    recent = state.values[_head(t) : _head(t) + min(int(t.seen), _LONGEST)]
    span = recent.max() - recent.min()
    if 0 < span < max(math.sqrt(t.noise) / _STALE, (t.slow_high - t.slow_low) / _STALE_RANGE):
        _restart(state, t)


@inline
def _copy(source: Floats, target: Floats) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@kernel
def _scan(
    parameters: "Novelty",
    tables: Floats,
    state: Floats,
    values: Floats,
    scores: Floats,
    alarms: Bools,
    causes: Causes,
    learn: int,
) -> None:
    parts = _open(state)
    draft, notes = take(tables, (_FIGURES,), np.float64)  # The tally as a PEEK leaves it.
    if learn == PEEK:
        _copy(parts.tally, draft)
    elif learn == CONFIRM:
        _copy(draft, parts.tally)
    t = take(draft if learn == PEEK else parts.tally, (1,), TALLY)[0][0]
    aged = t.seen < WARM_UP or 0 <= t.age < 2**53
    if not (aged and 0 <= t.known < _SLOTS and 0 <= t.period <= _LONGEST):
        raise DataError("this novelty detector was loaded from a damaged file")
    events, start = values.ravel(), 0
    while start < len(events):
        stop = start + 1
        if t.seen >= WARM_UP:
            stop = min(start + _REVIEW - int(t.seen) % _REVIEW, len(events))
            _observe(
                parts, t, events[start:stop], scores[start:stop], parameters.hold, learn, notes
            )
            if learn and int(t.seen) % _REVIEW == 0:
                _review(parts, t)
        elif learn:
            _push(t, parts.values, parts.ranks, clip(events[start], _HUGE), 0.5)
            if t.seen == WARM_UP:
                _restart(parts, t)
        start = stop
    for i in range(len(scores)):
        alarms[i] = scores[i] >= parameters.threshold


@dataclass(eq=False)
class Novelty(Detector):
    """Finds spikes, dips, level shifts, unseen values and broken seasons in one series.

    Scores run from 0 to 1. An event that starts an incident or makes it worse scores 0.75 or more,
    and any other that is out of line 0.5 or more. The first 24 events score 0. Scale and offset do
    not matter.

    Args:
        threshold: The least score that raises an alarm. 0.75 leaves out an incident's repeats.
        hold: For this many events after an incident starts, only stronger evidence scores 0.75.

    >>> values = np.random.default_rng(0).uniform(95, 105, 200)
    >>> values[150:152] += 40
    >>> np.flatnonzero(Novelty().run(values).alarms)
    array([150, 151])
    >>> np.flatnonzero(Novelty(threshold=0.75).run(values).alarms)
    array([150])
    """

    kernel = staticmethod(_scan)
    alarm_settings = ("threshold", "hold")

    threshold: float = 0.5
    hold: int = 60

    def __post_init__(self) -> None:
        self._real("threshold", 1e-9, 1)
        self._whole("hold", 0, MAX_WINDOW)

    def new_state(self, width: int) -> Floats:
        return pack(
            np.zeros(_FIGURES),
            np.zeros(2 * _LONGEST),
            np.zeros(2 * _LONGEST, np.float32),
            np.zeros(_LONGEST, np.float32),
            np.zeros((2, _SLOTS)),
        )

    def new_tables(self, width: int) -> Floats:
        return np.zeros(_FIGURES + 4)  # The draft and the notes of a PEEK.
